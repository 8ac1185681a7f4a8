"""Saving and opening model files, sound and unsound."""

import io
import json
import os
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import assert_alike, estimator, table

import ovig
from ovig import ModelFileError, limits
from ovig.storage import archive
from ovig.storage.lock import writing

X, y = table("gaussian", seed=0)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "m.ovig"
    estimator("gaussian", priors="balanced").fit(X, y).save(path)
    return path


def rewritten(sound, path, **changes):
    """A sound zip whose members, named without their endings, have been through a function."""
    with zipfile.ZipFile(sound) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, changes.get(name.rpartition(".")[0], bytes)(old.read(name)))
    return path


def header_with(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def test_the_file_is_plain_npz_and_json(sound):
    with np.load(sound, allow_pickle=False) as arrays:
        header = json.loads(arrays["model.json"])
        np.testing.assert_array_equal(arrays["counts"], np.unique(y, return_counts=True)[1])
    assert (header["ovig_format"], header["classes"]) == (archive.FORMAT, sorted(set(y)))
    assert ovig.load(sound).get_params()["priors"] == "balanced"


def test_the_same_model_gives_the_same_bytes(sound, tmp_path):
    ovig.load(sound).save(tmp_path / "again.ovig")
    assert (tmp_path / "again.ovig").read_bytes() == sound.read_bytes()


@settings(max_examples=150)
@given(place=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7), cut=st.booleans())
def test_damage_is_refused_by_name_or_harmless(sound, place, bit, cut):
    data, path = bytearray(sound.read_bytes()), sound.with_name("hurt.ovig")
    data[int(place * len(data))] ^= 1 << bit
    path.write_bytes(data[: int(place * len(data))] if cut else data)
    try:
        outcome = ovig.load(path)
    except ModelFileError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "hurt.ovig" in outcome
        assert "\n" not in outcome
    else:  # A zip has fields that nothing depends on, such as dates.
        assert not cut
        assert_alike(outcome, ovig.load(sound), X, tolerance=0)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model": header_with(ovig_format=99)}, "newer format 99.*upgrade"),
        ({"model": header_with(classes=list("abcd"))}, "altered.*checksum"),
        ({"counts": lambda _: npy(np.ones(4))}, "altered.*checksum"),
        ({"counts": lambda _: npy(np.array([print], dtype=object))}, "not a plain array"),
        (
            {"counts": lambda data: data.replace(b"(4,), }" + b" " * 12, b"(4000000000000,), }")},
            "dam",
        ),
    ],
)
def test_an_edited_file_is_refused(sound, tmp_path, changes, words):
    with pytest.raises(ModelFileError, match=rf"edited\.ovig.*{words}"):
        ovig.load(rewritten(sound, tmp_path / "edited.ovig", **changes))


def test_a_file_that_unpacks_past_the_limit_is_refused(sound, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    with pytest.raises(ModelFileError, match="would unpack to"):
        ovig.load(sound)


def test_other_files_are_told_from_models(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n")
    np.savez(tmp_path / "arrays.npz", a=[1])
    for name, words in (("rows.csv", "not an"), ("arrays.npz", "not an"), ("absent", "cannot")):
        with pytest.raises(ModelFileError, match=f"{name}.*{words}"):
            ovig.load(tmp_path / name)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(sound, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "m.ovig").write_bytes(sound.read_bytes())
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ModelFileError, match="No space left"):
        estimator("gaussian").fit(X[:20], y[:20]).save(tmp_path / "m.ovig")
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {"m.ovig": sound.read_bytes()}


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links and file modes")
def test_saving_keeps_a_link_and_the_file_s_mode(sound, tmp_path):
    real, link = tmp_path / "real.ovig", tmp_path / "link.ovig"
    real.touch(0o600)
    link.symlink_to(real)
    ovig.load(sound).save(link)
    assert link.is_symlink()
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (sound.read_bytes(), 0o600)


def test_a_second_writer_is_refused(sound, tmp_path):
    with writing(tmp_path / "m.ovig"), pytest.raises(ModelFileError, match="another process"):
        ovig.load(sound).save(tmp_path / "m.ovig")
    assert not list(tmp_path.iterdir())


def test_one_changed_byte_in_an_array_s_header_is_damage(sound, tmp_path):
    """A large array's header is parsed before the zip has checked it."""
    for old, new in ((b"(4,)", b"(4,("), (b"'shape'", b"\"shape'"), (b"<f8", b"<f9"), (b"{", b"[")):
        hurt = rewritten(sound, tmp_path / "m", counts=lambda it, a=old, b=new: it.replace(a, b, 1))
        with pytest.raises(ModelFileError, match="damaged"):
            ovig.load(hurt)


def test_a_recipe_s_version_comes_from_the_file(sound, tmp_path, monkeypatch):
    monkeypatch.setattr(type(ovig.load(sound)._model.recipe), "version", 2)
    old, new = ovig.load(sound), estimator("gaussian").fit(X, y)
    new.save(tmp_path / "new")
    with pytest.raises(ovig.DataError, match="version 1 of gaussian and the other version 2"):
        old.merge(new)
    assert old.merge(old).unlearn(X, y)._model.recipe.version == 1
    monkeypatch.undo()
    with pytest.raises(ModelFileError, match="newer version 2 of gaussian: upgrade"):
        ovig.load(tmp_path / "new")


def test_an_array_fits_the_columns_that_format_1_sorted_as_text(tmp_path):
    """river's adapter then gave a model x1, x10, x11, x2, ..., which an array has by number."""
    rng = np.random.default_rng(0)
    array, labels = rng.normal(size=(60, 11)) * np.arange(1, 12), np.arange(60) % 2
    frame = pd.DataFrame(array, columns=[f"x{j + 1}" for j in range(11)])
    model = estimator("gaussian").fit(frame[sorted(frame)], labels)
    model._model.change(
        lambda state: state._replace(
            schema=replace(state.schema, conventions=replace(state.schema.conventions, cleaning=1))
        )
    )
    model.save(tmp_path / "old.ovig")
    answers = ovig.load(tmp_path / "old.ovig").predict_proba(array)
    np.testing.assert_allclose(answers, model.predict_proba(frame), 0, 1e-12)
