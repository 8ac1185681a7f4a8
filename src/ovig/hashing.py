"""Stable hashes, and random draws made from them.

Saved models depend on these exact values, on every machine and with every NumPy: never change them.
"""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from numpy.typing import ArrayLike

from ovig.arrays import Floats, Keys

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def text_key(text: str) -> int:
    """Return one text's key as a Python int. It equals what `text_keys` gives, but is quicker."""
    digest = blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def text_keys(texts: Iterable[str]) -> Keys:
    """Return a 64-bit hash of each text."""
    encoded = (text.encode("utf-8", "surrogatepass") for text in texts)
    digests = b"".join(blake2b(text, digest_size=8).digest() for text in encoded)
    return np.frombuffer(digests, "<u8").astype(np.uint64)


def mix(*parts: ArrayLike) -> Keys:
    """Return keys that hash several whole numbers or keys, which are broadcast together.

    It applies SplitMix64's finaliser after each part, so the order of the parts matters.
    """
    key = np.zeros(1, np.uint64)
    for part in parts:
        key = (key ^ np.asarray(part).astype(np.uint64)) + _GOLDEN
        key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        key ^= key >> np.uint64(31)
    return key


def uniform(keys: Keys) -> Floats:
    """Return a draw from the open interval (0, 1) for each key that `mix` has made."""
    return ((keys >> np.uint64(12)) + 0.5) * 2.0**-52


def normal(keys: Keys) -> Floats:
    """Return a standard normal draw for each key that `mix` has made, by the Box-Muller method."""
    radius = np.sqrt(-2 * np.log(uniform(keys)))
    draws: Floats = radius * np.cos(2 * np.pi * uniform(mix(keys)))
    return draws
