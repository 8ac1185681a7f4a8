"""Running a sentence encoder's files on ONNX Runtime.

Saved models hold sums of these embeddings, so a change to any rule here would invalidate them.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.errors import OvigError
from ovig.extras import require
from ovig.kernels.threads import slices, thread_count

MAX_TOKENS = 256
"""The most tokens that are read from one text. The rest is cut off."""

_MAX_CHARACTERS = 32 * MAX_TOKENS
_TOKENS_AT_ONCE = 1024
# The vectors of the latest call are remembered if it had at most this many texts.
_MOST_REMEMBERED = 64
# These find external weights without a protobuf parser. The first matches the key "location" and
# the length of its value; the second, the tag of TensorProto.external_data (field 13) before it.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")
_EXTERNAL_DATA = re.compile(rb"\x6a[\x80-\xff]?[\x00-\x7f]\Z")

POOLINGS: dict[str, Callable[[Floats], Floats]] = {
    "cls": lambda tokens: tokens[:, 0],
    "max": lambda tokens: tokens.max(axis=1),
    "mean": lambda tokens: tokens.mean(axis=1),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(axis=1) / np.sqrt(tokens.shape[1]),
    "weightedmean": lambda tokens: np.average(tokens, 1, np.arange(tokens.shape[1]) + 1),
    "lasttoken": lambda tokens: tokens[:, -1],
}
"""The ways to pool a (texts, tokens, width) array into (texts, width).

They have sentence-transformers' names, in its order. A pooling such as "cls+mean" joins several
names with +, and puts their vectors end to end.
"""


class Network:
    """An ONNX network and its tokenizer, which are read into memory and hashed.

    Nothing in the files is run until `width` or `embed` is used, so check `sha256` before that.
    `pooling` names one or more of `POOLINGS`.
    """

    def __init__(self, weights: Path, tokenizer: Path, pooling: str) -> None:
        self._paths, self._pooling = (weights, tokenizer), pooling
        try:
            self._weights = weights.read_bytes()
            names = external_files(weights, self._weights)
            self._external = {name: (weights.parent / name).read_bytes() for name in names}
            self._vocabulary = tokenizer.read_text("utf-8")
            # The hash is of canonical JSON, so that a checkout's line endings do not change it.
            canonical = json.dumps(json.loads(self._vocabulary), sort_keys=True)
        except (OSError, ValueError) as error:
            raise OvigError(f"cannot read the encoder in {tokenizer.parent}: {error}") from error
        digest = hashlib.sha256(self._weights)
        digest.update(canonical.encode())
        self.graph_sha256 = digest.hexdigest()
        """The hash without the weights in external files, which is what ovig 0.1.0 recorded."""
        for data in self._external.values():
            digest.update(hashlib.sha256(data).digest())
        self.sha256 = digest.hexdigest()
        self.files = [weights, tokenizer, *(weights.parent / name for name in names)]
        self.pools_itself = False
        """Whether the network gives a vector for each text, not each token. It is set by a run."""
        # A dynamically quantised network takes its scales from the whole batch, which would make a
        # text's vector depend on the other texts.
        self._unbatched = b"DynamicQuantize" in self._weights
        self._last: dict[str, Floats] = {}

    @cached_property
    def width(self) -> int:
        """The length of an embedding. It comes from a trial text, which may raise `OvigError`."""
        return int(self._run(np.array([self._tokens("a b") or [0]])).shape[1])

    def embed(self, texts: Sequence[str]) -> Floats:
        """Return unit vectors of shape (texts, width). A text that has no token gives NaNs."""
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
            for batch in slices(len(rows), 1 if self._unbatched else _TOKENS_AT_ONCE // length):
                vectors[rows[batch]] = self._run(np.array([tokens[row] for row in rows[batch]]))
        # A stream predicts a row and then learns it, so the same texts often come twice in turn.
        few = len(texts) <= _MOST_REMEMBERED
        self._last = dict(zip(texts, vectors.copy(), strict=True)) if few else {}
        return vectors

    def _tokens(self, text: str) -> list[int]:
        """Return the token IDs of a text, which may hold lone surrogates."""
        valid = text[:_MAX_CHARACTERS].encode("utf-8", "replace").decode()
        ids: list[int] = self._tokenizer.encode(valid).ids
        return ids

    def _run(self, ids: Ints) -> Floats:
        """Return unit vectors of shape (texts, width) for token IDs of shape (texts, tokens).

        They are the network's own sentence vectors if it has them, and else its token vectors
        pooled.
        """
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
        self.pools_itself = vectors.ndim != 3
        if vectors.ndim == 3:
            vectors = np.hstack([POOLINGS[name](vectors) for name in self._pooling.split("+")])
        elif wanted != "sentence_embedding" and "logits" in wanted:
            raise _unusable(self._paths[0], "it is a classifier, and gives no embedding")
        if vectors.ndim != 2 or len(vectors) != len(ids) or not np.isfinite(vectors).all():
            raise _unusable(self._paths[0], "it does not give a finite vector for each text")
        lengths: Floats = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
        return vectors / lengths

    @cached_property
    def _tokenizer(self) -> Any:
        """The `tokenizers` tokenizer, set to cut long texts and never to pad."""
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
        """The ONNX Runtime session, on the processor."""
        runtime = require("onnxruntime", "encoder")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = thread_count(), 4
        try:
            # External weights must be the bytes that were hashed, never the working folder's files.
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", str(self._paths[0].parent)
            )
            if buffers := list(self._external.values()):
                options.add_external_initializers_from_files_in_memory(
                    list(self._external), buffers, [*map(len, buffers)]
                )
            return runtime.InferenceSession(self._weights, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise _unusable(self._paths[0], error) from error


def _unusable(path: Path, cause: object) -> OvigError:
    """Return the error for a file that cannot serve as an encoder, with its cause on one line."""
    return OvigError(f"cannot use {path} as a sentence encoder: {' '.join(str(cause).split())}")


def external_files(path: Path, graph: bytes) -> list[str]:
    """Return the sorted names of the files, such as model.onnx_data, that hold a graph's weights.

    `graph` holds the bytes of the ONNX file at `path`, and the names are relative to its folder. A
    name that leads out of that folder raises `OvigError`.
    """
    names = set()
    for match in _LOCATION.finditer(graph):
        if _EXTERNAL_DATA.search(graph[max(match.start() - 3, 0) : match.start()]):
            # The length is a protobuf varint: seven bits a byte, with the lowest first.
            length = sum((byte & 127) << 7 * place for place, byte in enumerate(match[1]))
            names.add(graph[match.end() : match.end() + length].decode(errors="replace"))
    for name in names:
        if (parts := PureWindowsPath(name)).anchor or ".." in parts.parts:
            raise _unusable(path, f"its weights are outside its folder, in {name}")
    return sorted(names)


def open_network(weights: Path, tokenizer: Path, pooling: str) -> Network:
    """Return the network in these files. Models share one while the files are unchanged."""
    network, stamps = _cached_network(weights, tokenizer, pooling)
    if stamps != _stamps(network.files):
        _cached_network.cache_clear()
        network, _ = _cached_network(weights, tokenizer, pooling)
    return network


@lru_cache(maxsize=2)
def _cached_network(weights: Path, tokenizer: Path, pooling: str) -> tuple[Network, object]:
    """Return a network, and the stamps that its files had when it was read."""
    network = Network(weights, tokenizer, pooling)
    return network, _stamps(network.files)


def _stamps(files: list[Path]) -> object:
    """Return a value that changes when any of these files is modified, replaced or deleted."""
    stats = (path.stat() for path in files if path.exists())
    return [(stat.st_mtime_ns, stat.st_size, stat.st_ino) for stat in stats]
