"""A toy ONNX encoder, small enough to write out here, and the real one where it can be had."""

import json

import numpy as np
import pytest

from ovig.encoder.encoder import Encoder
from ovig.errors import OvigError

WORDS = "[UNK] cat dog pet fur bank loan cash coin rain sun wind snow the a of".split()  # noqa: SIM905
FLOAT, INT64 = 1, 7


def varint(number):
    low, rest = number & 127, number >> 7
    return bytes([low | 128]) + varint(rest) if rest else bytes([low])


def message(*fields):
    """Protocol Buffers from (field number, value) pairs. The numbers are those of onnx.proto."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def lookup_network(table, external=None):
    """A network that answers each token with its row of `table`, which may be in another file."""

    def port(name, kind, *axes):
        shape = message(*((1, message((2, axis))) for axis in axes))
        return message((1, name), (2, message((1, message((1, kind), (2, shape))))))

    data = [(9, table.tobytes())]
    if external:
        data = [(13, message((1, "location"), (2, external))), (14, 1)]
    weights = message(*((1, size) for size in table.shape), (2, FLOAT), (8, "table"), *data)
    graph = message(
        (1, message((1, "table"), (1, "input_ids"), (2, "states"), (4, "Gather"))),
        (2, "lookup"),
        (5, weights),
        (11, port("input_ids", INT64, "texts", "tokens")),
        (12, port("states", FLOAT, "texts", "tokens", "width")),
    )
    return message((1, 8), (7, graph), (8, message((2, 17))))


class Toy:
    """A folder that holds an encoder, and what it should make of a text."""

    def __init__(self, folder, seed=0, width=6, external=None, pooling=None):
        self.folder = str(folder)
        self.table = np.random.default_rng(seed).normal(size=(len(WORDS), width)).astype("<f4")
        (folder / "onnx").mkdir(parents=True)
        (folder / "onnx" / "model.onnx").write_bytes(lookup_network(self.table, external))
        if external:
            (folder / "onnx" / external).write_bytes(self.table.tobytes())
        if pooling:
            (folder / "1_Pooling").mkdir()
            (folder / "1_Pooling" / "config.json").write_text(json.dumps(pooling))
        vocabulary = {word: place for place, word in enumerate(WORDS)}
        tokenizer = {
            "version": "1.0",
            "added_tokens": [],
            "pre_tokenizer": {"type": "WhitespaceSplit"},
            "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
        }
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer, indent=1))

    def embed(self, text):
        if not text or not text.split():
            return np.full(self.table.shape[1], np.nan)
        ids = [WORDS.index(word) if word in WORDS else 0 for word in text.split()]
        mean = self.table[ids].astype(float).mean(axis=0)
        return mean / np.linalg.norm(mean)


@pytest.fixture
def toy(tmp_path):
    """`toy(name, seed, width, external, pooling)` writes an encoder."""
    for module in ("onnxruntime", "tokenizers", "huggingface_hub"):
        pytest.importorskip(module, reason="needs the encoder extra")
    return lambda name="toy", **options: Toy(tmp_path / name, **options)


@pytest.fixture(scope="session")
def minilm():
    """The name of the real encoder."""
    name = "Xenova/all-MiniLM-L6-v2"
    try:
        Encoder(name).open()
    except OvigError as error:
        if not (isinstance(error, ImportError) or "cannot get the encoder" in str(error)):
            raise
        pytest.skip(f"needs the real encoder: {error}")
    return name
