import hashlib
import json
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import assert_alike

import ovig as library
from ovig import DataError, DataWarning, GaussianClassifier, LosslessClassifier, OvigError
from ovig.encoder.encoder import Encoder

TOPICS = {"pets": "cat dog pet fur", "money": "bank loan cash coin", "sky": "rain sun wind snow"}
both = pytest.mark.parametrize("kind", [LosslessClassifier, GaussianClassifier])


def notes(rows=90, seed=0):
    random = np.random.default_rng(seed)
    y = np.resize(list(TOPICS), rows)
    pools = [f"{TOPICS[label]} the a of cat bank rain".split() for label in y]
    texts = [" ".join(random.choice(pool, random.integers(1, 9))) for pool in pools]
    return pd.DataFrame({"note": texts, "size": random.normal(size=rows)}), y


def test_a_text_is_learned_as_the_mean_of_its_token_vectors(toy):
    encoder, (X, y) = toy(), notes()
    X.loc[[3, 40], "note"] = [None, "   "]
    X["colour"] = np.resize(["red", "blue"], len(X))
    vectors = pd.DataFrame([encoder.embed(t if isinstance(t, str) else "") for t in X["note"]])
    by_hand = X.drop(columns="note").join(vectors.add_prefix("v"))
    model = GaussianClassifier(text="note", encoder=encoder.folder).fit(X, y)
    expected = GaussianClassifier().fit(by_hand, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(by_hand), atol=1e-9)
    assert_allclose(model.score_samples(X), expected.score_samples(by_hand))
    assert list(model.feature_names_in_) == ["note", "size", "colour"]


@both
@pytest.mark.parametrize("width", [6, 260])
def test_chunks_merging_unlearning_and_saving_are_exact(kind, width, toy, tmp_path):
    folder, (X, y) = toy(width=width).folder, notes()
    whole = kind(encoder=folder).fit(X, y)
    assert whole.score(X, y) > 0.7
    shards = [kind(encoder=folder).fit(X[y == label], y[y == label]) for label in TOPICS]
    assert_alike(shards[0].merge(*shards[1:]), whole, X)
    whole.save(tmp_path / "m.ovig")
    assert_alike(library.load(tmp_path / "m.ovig"), whole, X)
    assert_alike(pickle.loads(pickle.dumps(whole)), whole, X)
    assert_alike(whole.unlearn(X[y == "sky"], y[y == "sky"]), shards[0].merge(shards[1]), X)


@both
def test_a_text_column_may_come_late_and_go_again(kind, toy):
    folder, (X, y) = toy().folder, notes()
    X.loc[:29, "note"] = None
    early = kind(text="note", encoder=folder).fit(X[:30], y[:30])
    late = pickle.loads(pickle.dumps(early)).partial_fit(X[30:], y[30:])
    assert_alike(late, kind(text="note", encoder=folder).fit(X, y), X)
    assert_alike(late.unlearn(X[30:], y[30:]), early, X[["size"]].assign(note=None))


def test_the_same_weights_are_accepted_from_elsewhere_and_others_refused(toy, tmp_path):
    first, copy, other, (X, y) = toy(), toy("copy"), toy("other", seed=1), notes()
    # Another checkout's line endings.
    tokenizer = Path(copy.folder, "tokenizer.json")
    tokenizer.write_bytes(tokenizer.read_bytes().replace(b"\n", b"\r\n"))
    model = LosslessClassifier(encoder=first.folder).fit(X[:45], y[:45])
    whole = LosslessClassifier(encoder=Path(first.folder)).fit(X, y)
    assert_alike(model.merge(LosslessClassifier(encoder=copy.folder).fit(X[45:], y[45:])), whole, X)
    for stranger in (LosslessClassifier(encoder=other.folder), LosslessClassifier()):
        with pytest.raises(DataError, match="encoder"):
            model.merge(stranger.fit(X, y))

    whole.save(tmp_path / "m.ovig")
    assert_alike(library.load(tmp_path / "m.ovig", encoder=copy.folder), whole, X)
    with pytest.raises(DataError, match="not the one this model learned with"):
        whole.set_params(encoder=other.folder).predict(X)
    assert_alike(whole.set_params(encoder=copy.folder), library.load(tmp_path / "m.ovig"), X)


@pytest.mark.parametrize("changed", ["onnx/model.onnx", "tokenizer.json"])
def test_files_that_changed_in_place_are_refused_before_anything_changes(changed, toy, tmp_path):
    encoder, (X, y) = toy(), notes()
    LosslessClassifier(encoder=encoder.folder).fit(X, y).save(tmp_path / "m.ovig")
    # Were this run before it is checked, the error would be another.
    Path(encoder.folder, changed).write_text("{}")
    model = library.load(tmp_path / "m.ovig")
    with pytest.raises(DataError, match="not the one this model learned with"):
        model.partial_fit(X[:1], ["new"])
    assert list(model.classes_) == sorted(TOPICS)


def test_a_moved_encoder_can_be_named_after_a_failure_even_with_a_half_life(toy, ovig, tmp_path):
    encoder, (X, y) = toy(), notes()
    X.assign(label=y).to_csv("a.csv", index=False)
    ovig("learn", "a.csv", "-o", "m.ovig", "--encoder", encoder.folder, "--half-life", 500)
    expected = library.load("m.ovig").predict_proba(X)
    shutil.move(encoder.folder, "moved")
    model = library.load("m.ovig")
    with pytest.raises(OvigError, match="pass encoder='FOLDER'"):
        model.predict(X)
    assert_allclose(model.set_params(encoder="moved").predict_proba(X), expected)


def test_the_command_line(toy, ovig):
    toy(), toy("other", seed=1)
    X, y = notes()
    X.assign(place=np.resize(["a", "b"], len(X)), label=y).to_csv("a.csv", index=False)
    learn = ("learn", "a.csv", "-o", "m.ovig")
    assert "--text" in ovig(*learn, "--encoder", "toy", status=2).err
    ovig(*learn, "--encoder", "toy", "--text", "note")
    ovig("learn", "a.csv", "-o", "o.ovig", "--encoder", "other", "--text", "note")
    answers = ovig("predict", "m.ovig", "a.csv").out
    assert np.mean(answers.split()[1:] == y) > 0.7
    refused = ovig("predict", "m.ovig", "a.csv", "--encoder", "other", status=1)
    assert "not the one" in refused.err
    assert refused.out == ""
    assert "encoders differ" in ovig("merge", "m.ovig", "o.ovig", "-o", "x.ovig", status=1).err

    shutil.move("toy", "moved")
    assert "--encoder FOLDER" in ovig("predict", "m.ovig", "a.csv", status=1).err
    ovig("merge", "m.ovig", "m.ovig", "-o", "twice.ovig")
    ovig(*learn, "--resume", "--encoder", "moved")
    assert json.loads(ovig("inspect", "m.ovig", "--json").out)["rows"] == 2 * len(X)
    ovig("unlearn", "twice.ovig", "a.csv", "-o", "once.ovig", "--encoder", "moved")
    assert ovig("predict", "once.ovig", "a.csv").out == answers


class Hub:
    """Stands in for Hugging Face's client, and notes each time it would go to the network."""

    def __init__(self, monkeypatch, folder):
        import huggingface_hub.errors

        self.folder, self.cached, self.online, self.requests = folder, False, True, []
        self._missing = huggingface_hub.errors.LocalEntryNotFoundError
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", self.download)

    def download(self, name, file, local_files_only=False):
        if not local_files_only:
            self.requests.append(name)
        if not (self.cached if local_files_only else self.online):
            raise self._missing("no such file in the cache")
        return f"{self.folder}/{file}"


def test_a_name_in_a_file_is_never_downloaded(toy, monkeypatch, tmp_path):
    hub, (X, y) = Hub(monkeypatch, toy().folder), notes()
    original = LosslessClassifier(encoder="someone/encoder").fit(X, y)
    original.save(tmp_path / "m.ovig")
    assert set(hub.requests) == {"someone/encoder"}
    hub.requests.clear()
    model = library.load(tmp_path / "m.ovig")
    for use in (
        lambda: model.predict(X),
        lambda: model.partial_fit(X, y),
        lambda: model.unlearn(X, y),
        lambda: model.merge().predict(X),
    ):
        with pytest.raises(OvigError, match="pass encoder='someone/encoder' to download it"):
            use()
    assert hub.requests == []
    assert_alike(library.load(tmp_path / "m.ovig", encoder="someone/encoder"), original, X)
    hub.requests.clear()
    hub.cached = True
    assert_alike(model, original, X)
    assert hub.requests == []


def test_no_network_names_the_folder_option(toy, monkeypatch, ovig):
    Hub(monkeypatch, toy().folder).online = False
    X, y = notes()
    X.assign(label=y).to_csv("a.csv", index=False)
    outcome = ovig("learn", "a.csv", "-o", "m.ovig", "--encoder", "some/model", "--quiet", status=1)
    assert "cannot be reached" in outcome.err
    assert "--encoder FOLDER" in outcome.err
    assert len(outcome.err.splitlines()) == 1
    assert not Path("m.ovig").exists()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("onnx/model.onnx", None, "has no onnx/model.onnx"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("onnx/model.onnx", "version https://git-lfs", "cannot use .*model.onnx"),
        ("tokenizer.json", "[", "cannot read the encoder"),
        ("tokenizer.json", "{}", "cannot use .*tokenizer.json"),
    ],
)
def test_a_broken_folder_is_refused_in_one_line(file, content, message, toy):
    path = Path(toy().folder, file)
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(OvigError, match=message) as refusal:
        LosslessClassifier(encoder=str(path).removesuffix(file)).fit(*notes())
    assert "\n" not in str(refusal.value)


def test_without_the_extra_a_model_opens_and_merges_but_cannot_predict(toy, monkeypatch, tmp_path):
    encoder, (X, y) = toy(), notes()
    LosslessClassifier(encoder=encoder.folder).fit(X, y).save(tmp_path / "m.ovig")
    Path(encoder.folder, "onnx/model.onnx").touch()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    model = library.load(tmp_path / "m.ovig")
    assert model.merge(model).class_count_.sum() == 2 * len(X)
    with pytest.raises(ImportError, match=r"\[encoder\]"):
        model.predict(X)


def test_settings_that_cannot_work_are_explained(toy):
    X, y = notes()
    with pytest.raises(OvigError, match="only through an encoder"):
        GaussianClassifier(text="note").fit(X, y)
    with pytest.raises(OvigError, match="name or a folder"):
        GaussianClassifier(encoder=3).fit(X, y)
    with pytest.warns(DataWarning, match="no text column"):
        GaussianClassifier(encoder=toy().folder).fit(X[["size"]], y)


CLS = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}


@pytest.mark.parametrize(
    ("config", "pooled"),
    [
        (CLS, lambda a, b, c: a),
        ({"pooling_mode": "cls"}, lambda a, b, c: a),
        ({"pooling_mode_lasttoken": True}, lambda a, b, c: c),
        ({"pooling_mode_max_tokens": True}, lambda *tokens: np.max(tokens, axis=0)),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, lambda a, b, c: a + b + c),
        ({"pooling_mode_weightedmean_tokens": True}, lambda a, b, c: a + 2 * b + 3 * c),
        (CLS | {"pooling_mode_mean_tokens": True}, lambda a, b, c: np.append(a, (a + b + c) / 3)),
        ({"pooling_mode": ["lasttoken", "cls"]}, lambda a, b, c: np.append(c, a)),
    ],
)
def test_tokens_are_pooled_as_the_encoder_says(toy, config, pooled):
    encoder = toy(pooling=config)
    expected = pooled(*encoder.table[1:4].astype(float))
    got = Encoder(encoder.folder).open().embed(["cat dog pet"])[0]
    assert_allclose(got, expected / np.linalg.norm(expected))


@pytest.mark.parametrize("config", [{"pooling_mode": "median"}, ["cls"]])
def test_an_unknown_pooling_is_refused(toy, config):
    with pytest.raises(OvigError, match=r"cannot use .*config\.json"):
        Encoder(toy(pooling=config).folder).open()


def test_a_saved_model_keeps_its_pooling_and_merges_with_no_other(toy, tmp_path):
    first, bare, (X, y) = toy(pooling=CLS), toy("bare"), notes()
    model = GaussianClassifier(encoder=first.folder).fit(X, y)
    model.save(tmp_path / "m.ovig")
    assert_alike(library.load(tmp_path / "m.ovig", encoder=bare.folder), model, X)
    with pytest.raises(DataError, match="pooling: cls in one and mean in the other"):
        model.merge(GaussianClassifier(encoder=bare.folder).fit(X, y))


@pytest.mark.parametrize("external", [None, "model.onnx_data"])
def test_a_record_of_the_first_release_keeps_its_meaning(toy, external):
    encoder = toy(pooling=CLS, external=external)
    tokenizer = json.loads(Path(encoder.folder, "tokenizer.json").read_text())
    hashed = Path(encoder.folder, "onnx/model.onnx").read_bytes()
    sha256 = hashlib.sha256(hashed + json.dumps(tokenizer, sort_keys=True).encode()).hexdigest()
    record = {"name": encoder.folder, "folder": encoder.folder, "sha256": sha256, "width": 6}
    for old in (Encoder.from_record(record), Encoder.from_record(record).found_at(encoder.folder)):
        assert_allclose(old.open().embed(["cat dog"])[0], encoder.embed("cat dog"))
        assert Encoder.from_record(record).shared_with(old).pooling == "mean"


@pytest.mark.parametrize("name", ["model.onnx_data", "weights " + "x" * 130, "./weights"])
def test_weights_in_another_file_are_its_own_and_are_hashed(toy, name, tmp_path, monkeypatch):
    if name.startswith("./"):  # Earlier versions cannot find a file of such a name in memory.
        pytest.importorskip("onnxruntime", minversion="1.31")
    encoder, other, (X, y) = toy(external=name), toy("other", seed=1, external=name), notes()
    monkeypatch.chdir(Path(other.folder, "onnx"))
    got = Encoder(encoder.folder).open().embed(["cat dog"])[0]
    assert_allclose(got, encoder.embed("cat dog"))
    model = GaussianClassifier(encoder=encoder.folder).fit(X, y)
    with pytest.raises(DataError, match="encoders differ"):
        model.merge(GaussianClassifier(encoder=other.folder).fit(X, y))
    model.save(tmp_path / "m.ovig")
    Path(name).replace(Path(encoder.folder, "onnx", name))
    with pytest.raises(DataError, match="not the one this model learned with"):
        library.load(tmp_path / "m.ovig").predict(X)
    Path(encoder.folder, "onnx", name).unlink()
    with pytest.raises(OvigError, match=f"cannot read the encoder.*{name[-8:]}"):
        Encoder(encoder.folder).open()


def test_weights_outside_the_folder_are_refused(toy):
    with pytest.raises(OvigError, match="outside its folder"):
        Encoder(toy(external="../weights").folder).open()


def test_the_hub_is_asked_for_weights_and_pooling_of_one_commit(toy, tmp_path, monkeypatch):
    encoder, snapshot = toy(external="data", pooling=CLS), tmp_path / "snapshots" / "abc"
    asked = {}

    def download(name, file, local_files_only=False, revision=None):
        if local_files_only:
            raise OSError("not in the cache")
        asked[file] = revision
        (snapshot / file).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(Path(encoder.folder, file), snapshot / file)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    got = Encoder("someone/encoder").open().embed(["cat dog"])[0]
    assert_allclose(got, encoder.embed("cat"))
    later = ["onnx/model.onnx", "onnx/data", "1_Pooling/config.json"]
    assert asked == {"tokenizer.json": None} | dict.fromkeys(later, "abc")


def test_a_real_embedding_does_not_depend_on_its_batch(minilm):
    network = Encoder(minilm).open()
    texts = [
        "I lost my card",
        "My card is gone",
        "It may rain today",
        "你好",
        "\ud800",
        "a " * 9000,
    ]
    together = network.embed(texts)
    alone = []
    for text in texts:
        network.embed(["something else"])
        alone.append(network.embed([text])[0])
    assert_allclose(together, alone, rtol=0, atol=1e-7)
    assert together.shape == (6, 384)
    assert together[0] @ together[1] > 0.6 > 0.3 > together[0] @ together[2]
