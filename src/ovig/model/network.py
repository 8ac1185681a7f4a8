"""A sentence encoder's two files, run on ONNX Runtime. Saved models depend on every rule here."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.errors import OvigError
from ovig.extras import require
from ovig.kernels.threads import slices, thread_count

MAX_TOKENS = 256
"""How much of one text is read."""

_MAX_CHARACTERS = 32 * MAX_TOKENS
_TOKENS_AT_ONCE = 1024
_MOST_REMEMBERED = 64


class Network:
    """Nothing in the files is run until `width` or `embed` is asked for: check `sha256` first."""

    def __init__(self, weights: Path, tokenizer: Path) -> None:
        self._paths = weights, tokenizer
        try:
            self._weights = weights.read_bytes()
            self._vocabulary = tokenizer.read_text("utf-8")
            # A checkout's line endings do not make another tokenizer.
            canonical = json.dumps(json.loads(self._vocabulary), sort_keys=True)
        except (OSError, ValueError) as error:
            raise OvigError(f"cannot read the encoder in {tokenizer.parent}: {error}") from error
        digest = hashlib.sha256(self._weights)
        digest.update(canonical.encode())
        self.sha256 = digest.hexdigest()
        # Such a network picks its scales from the whole batch, so each text has to go alone.
        self._alone = b"DynamicQuantize" in self._weights
        self._last: dict[str, Floats] = {}

    @cached_property
    def width(self) -> int:
        """The length of an embedding."""
        return int(self._run(np.zeros((1, 2), np.int64)).shape[1])

    def embed(self, texts: Sequence[str]) -> Floats:
        """(texts, width) vectors of length 1, or NaN for a text that has no token."""
        last = self._last
        if texts and all(text in last for text in texts):
            return np.array([last[text] for text in texts])
        # Texts of one length share a batch, so that no padding can touch a result.
        by_length: dict[int, list[int]] = defaultdict(list)
        tokens = [self._tokens(text) for text in texts]
        for row, ids in enumerate(tokens):
            by_length[len(ids)].append(row)
        by_length.pop(0, None)
        vectors = np.full((len(texts), self.width), np.nan)
        for length, rows in by_length.items():
            for some in slices(len(rows), 1 if self._alone else _TOKENS_AT_ONCE // length):
                vectors[rows[some]] = self._run(np.array([tokens[row] for row in rows[some]]))
        # A stream predicts a row and then learns it.
        few = len(texts) <= _MOST_REMEMBERED
        self._last = dict(zip(texts, vectors.copy(), strict=True)) if few else {}
        return vectors

    def _tokens(self, text: str) -> list[int]:
        valid = text[:_MAX_CHARACTERS].encode("utf-8", "replace").decode()
        ids: list[int] = self._tokenizer.encode(valid).ids
        return ids

    def _run(self, ids: Ints) -> Floats:
        """The network's own sentence vectors if it has them, or else the mean over the tokens."""
        session = self._session
        known = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        feed = {
            given.name: known[given.name].astype(np.int32 if "int32" in given.type else np.int64)
            for given in session.get_inputs()
            if given.name in known
        }
        outputs = [output.name for output in session.get_outputs()]
        wanted = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        try:
            vectors: Floats = np.asarray(session.run([wanted], feed)[0], np.float64)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise _unusable(self._paths[0], error) from error
        if vectors.ndim == 3:
            vectors = vectors.mean(axis=1)
        elif wanted != "sentence_embedding" and "logits" in wanted:
            raise _unusable(self._paths[0], "it is a classifier, and gives no embedding")
        if vectors.ndim != 2 or len(vectors) != len(ids) or not np.isfinite(vectors).all():
            raise _unusable(self._paths[0], "it does not give a finite vector for each text")
        lengths: Floats = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
        return vectors / lengths

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizers = require("tokenizers", "encoder")
        try:
            tokenizer = tokenizers.Tokenizer.from_str(self._vocabulary)
            tokenizer.padding = None
            tokenizer.truncation = tokenizers.Truncation(max_length=MAX_TOKENS)
            return tokenizer.compile()
        except ValueError as error:
            raise _unusable(self._paths[1], error) from error

    @cached_property
    def _session(self) -> Any:
        runtime = require("onnxruntime", "encoder")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = thread_count(), 4
        try:
            # From the very bytes that were hashed.
            return runtime.InferenceSession(self._weights, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise _unusable(self._paths[0], error) from error

    def check(self) -> None:
        """Raise now whatever would go wrong with the first text."""
        self._run(np.array([self._tokens("a b") or [0]]))


def _unusable(path: Path, cause: object) -> OvigError:
    return OvigError(f"cannot use {path} as a sentence encoder: {' '.join(str(cause).split())}")


def open_network(weights: Path, tokenizer: Path) -> Network:
    """The models of one process share a network for as long as its files stay as they are."""
    stamps = [path.stat() for path in (weights, tokenizer)]
    return _shared(weights, tokenizer, tuple((s.st_mtime_ns, s.st_size, s.st_ino) for s in stamps))


@lru_cache(maxsize=2)
def _shared(weights: Path, tokenizer: Path, stamps: object) -> Network:
    return Network(weights, tokenizer)
