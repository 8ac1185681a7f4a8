"""A sentence encoder's files, run on ONNX Runtime. Saved models depend on every rule here."""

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
"""How much of one text is read."""

_MAX_CHARACTERS = 32 * MAX_TOKENS
_TOKENS_AT_ONCE = 1024
_MOST_REMEMBERED = 64
# TensorProto.external_data, field 13 in onnx.proto, with the key "location" and its value's length.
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
"""From (texts, tokens, width) to (texts, width), by sentence-transformers' names and in its order.

Several are joined with +, and their vectors are put end to end.
"""


class Network:
    """Nothing in the files is run until `width` or `embed` is asked for: check `sha256` first."""

    def __init__(self, weights: Path, tokenizer: Path, pooling: str) -> None:
        self._paths, self._pooling = (weights, tokenizer), pooling
        try:
            self._weights = weights.read_bytes()
            names = external_files(weights, self._weights)
            self._external = {name: (weights.parent / name).read_bytes() for name in names}
            self._vocabulary = tokenizer.read_text("utf-8")
            # A checkout's line endings do not make another tokenizer.
            canonical = json.dumps(json.loads(self._vocabulary), sort_keys=True)
        except (OSError, ValueError) as error:
            raise OvigError(f"cannot read the encoder in {tokenizer.parent}: {error}") from error
        digest = hashlib.sha256(self._weights)
        digest.update(canonical.encode())
        self.graph_sha256 = digest.hexdigest()
        """Without the weights in other files, as ovig 0.1.0 recorded it."""
        for data in self._external.values():
            digest.update(hashlib.sha256(data).digest())
        self.sha256 = digest.hexdigest()
        self.files = [weights, tokenizer, *(weights.parent / name for name in names)]
        self.pools_itself = False
        """Whether the network gives a vector for each text. Known once it has run."""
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
        """The network's own sentence vectors if it has them, or else its tokens' pooled."""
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
            # From the very bytes that were hashed, and never from the working folder.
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

    def check(self) -> None:
        """Raise now whatever would go wrong with the first text."""
        self._run(np.array([self._tokens("a b") or [0]]))


def _unusable(path: Path, cause: object) -> OvigError:
    return OvigError(f"cannot use {path} as a sentence encoder: {' '.join(str(cause).split())}")


def external_files(path: Path, graph: bytes) -> list[str]:
    """The files beside a network that hold its weights, such as model.onnx_data, sorted."""
    names = set()
    for match in _LOCATION.finditer(graph):
        if _EXTERNAL_DATA.search(graph[max(match.start() - 3, 0) : match.start()]):
            length = sum((byte & 127) << 7 * at for at, byte in enumerate(match[1]))
            names.add(graph[match.end() : match.end() + length].decode(errors="replace"))
    for name in names:
        if (parts := PureWindowsPath(name)).anchor or ".." in parts.parts:
            raise _unusable(path, f"its weights are outside its folder, in {name}")
    return sorted(names)


def open_network(weights: Path, tokenizer: Path, pooling: str) -> Network:
    """The models of one process share a network for as long as its files stay as they are."""
    network, stamps = _shared(weights, tokenizer, pooling)
    if stamps != _stamps(network.files):
        _shared.cache_clear()
        network, _ = _shared(weights, tokenizer, pooling)
    return network


@lru_cache(maxsize=2)
def _shared(weights: Path, tokenizer: Path, pooling: str) -> tuple[Network, object]:
    network = Network(weights, tokenizer, pooling)
    return network, _stamps(network.files)


def _stamps(files: list[Path]) -> object:
    found = (path.stat() for path in files if path.exists())
    return [(it.st_mtime_ns, it.st_size, it.st_ino) for it in found]
