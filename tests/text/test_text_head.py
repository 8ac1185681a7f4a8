import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import assert_alike
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import log_loss
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from ovig import DataError, DataWarning, LosslessClassifier, SettingError, load, prequential

LATIN = [
    "".join(letters) for letters in np.random.default_rng(0).choice(list("abcdeghio"), (300, 6))
]
HAN = [chr(0x4E00 + place) + chr(0x5E00 + place // 3) for place in range(300)]


def sentences(y, seed=0, signal=0.3, vocabulary=LATIN, space=" "):
    """From 2 to 14 words, a share `signal` of which come from 30 that belong to the class."""
    random = np.random.default_rng(seed)
    texts = []
    for k in y:
        places = random.integers(0, 300, random.integers(2, 15))
        own = random.random(len(places)) < signal
        texts.append(space.join(vocabulary[p] for p in np.where(own, places % 30 + 30 * k, places)))
    return texts


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(0, 3, rows)
    X = pd.DataFrame({"note": sentences(y, seed), "size": y + random.normal(size=rows)})
    X["place"] = random.choice(["north", "the far side of the river", "south"], rows)
    X.loc[::11, "note"] = None
    return X, y


@pytest.mark.parametrize("text", [None, "note"])
def test_order_chunks_shards_unlearning_and_files_change_nothing(text, tmp_path):
    (X, y), (new, _) = table(700), table(50, seed=1)
    weights = np.random.default_rng(0).choice([0.3, 1, 2], len(y))
    asked = pd.concat([X[:50], new])

    def learned(rows):
        return LosslessClassifier(text=text).fit(X.iloc[rows], y[rows], weights[rows])

    whole, chunked = learned(np.arange(700)), LosslessClassifier(text=text)
    # Short cells first: the column starts out looking like categories.
    order = np.argsort(X["note"].str.len().fillna(0).to_numpy(), kind="stable")
    for rows in np.split(order, [1, 2, 70, 71, 72, 300]):
        chunked.partial_fit(X.iloc[rows], y[rows], sample_weight=weights[rows])
    assert_alike(chunked, whole, asked)
    shards = [learned(np.flatnonzero(y == k)) for k in (2, 0, 1)]
    assert_alike(shards[0].merge(*shards[1:]), whole, asked)
    whole.save(tmp_path / "m.ovig")
    assert_alike(load(tmp_path / "m.ovig"), whole, asked)
    gone = order[200:]
    assert_alike(whole.unlearn(X.iloc[gone], y[gone], weights[gone]), learned(order[:200]), asked)


def test_a_column_of_prose_outlives_the_unlearning_of_other_rows():
    X = pd.DataFrame({"note": ["the cat sat on the mat", "pay the bill by next week"] * 3})
    model = LosslessClassifier().fit(X, ["pets", "money"] * 3).unlearn(X[:2], ["pets", "money"])
    assert model.predict(pd.DataFrame({"note": ["a cat on a red mat"]})) == ["pets"]
    with pytest.raises(DataError, match="never"):
        model.unlearn(pd.DataFrame({"note": ["this was never said to it"]}), ["pets"])


@pytest.mark.parametrize(("vocabulary", "space"), [(LATIN, " "), (HAN, "")], ids=["latin", "han"])
def test_it_comes_near_naive_bayes_that_is_told_the_words(vocabulary, space):
    y = np.random.default_rng(1).integers(0, 3, 3000)
    X = pd.DataFrame({"note": sentences(y, vocabulary=vocabulary, space=space)})
    split = sentences(y, vocabulary=vocabulary)
    peer = make_pipeline(CountVectorizer(), MultinomialNB()).fit(split[:2000], y[:2000])
    model = LosslessClassifier().fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > peer.score(split[2000:], y[2000:]) - 0.04


def test_text_and_numbers_together_beat_each_alone():
    (X, y), (new, truth) = table(1500), table(1000, seed=1)
    losses = [
        log_loss(truth, LosslessClassifier().fit(X[names], y).predict_proba(new[names]))
        for names in (["note", "size"], ["note"], ["size"])
    ]
    assert losses[0] < min(losses[1:]) - 0.05


def test_text_that_says_nothing_does_no_harm():
    X = pd.DataFrame(np.random.default_rng(0).uniform(-2, 2, (2000, 2)), columns=["a", "b"])
    y = (X["a"] * X["b"] > 0).to_numpy(int)
    noisy = X.assign(note=[f"we wrote that {text}" for text in sentences(y, signal=0)])
    plain, with_text = (
        log_loss(y[1000:], LosslessClassifier().fit(f[:1000], y[:1000]).predict_proba(f[1000:]))
        for f in (X, noisy)
    )
    assert with_text < plain + 0.01


def test_sentences_that_are_categories_keep_their_true_rates():
    answers = {"I agree with all of it": 0.8, "I do not agree with it": 0.3}
    X = pd.DataFrame({"answer": np.repeat(list(answers), 500)})
    y = np.concatenate([np.arange(500) < 500 * rate for rate in answers.values()])
    found = LosslessClassifier().fit(X, y).predict_proba(X[499:501])[:, 1]
    assert_allclose(found, list(answers.values()), atol=0.04)


def test_naming_a_column_makes_codes_into_text(ovig):
    y = np.arange(200) % 2
    codes = pd.DataFrame({"code": [f"{'AB'[k]}7/{row}" for row, k in enumerate(y)]})
    codes.assign(label=y)[:150].to_csv("a.csv", index=False)
    codes[150:].to_csv("b.csv", index=False)
    ovig("learn", "a.csv", "-o", "m.ovig", "--text", "code")
    assert ovig("predict", "m.ovig", "b.csv").out.split()[1:] == list(map(str, y[150:]))
    # The command line's list and Python's single name are the same setting.
    load("m.ovig").merge(LosslessClassifier(text="code").fit(codes, y.astype(str)))
    assert LosslessClassifier().fit(codes[:150], y[:150]).score(codes[150:], y[150:]) < 0.75


def test_a_wrong_name_is_reported():
    X, y = table(20)
    with pytest.warns(DataWarning, match="'notes'"):
        LosslessClassifier(text="notes").fit(X, y)
    with pytest.raises(DataError, match="'size' is named as text"):
        LosslessClassifier(text=["size"]).fit(X, y)
    with pytest.raises(SettingError, match="text must be"):
        LosslessClassifier(text=1).fit(X, y)


def test_no_sentence_is_kept_in_a_file_or_a_pickle(tmp_path):
    model = LosslessClassifier().fit([["my secret is in the drawer"], ["secret"]], ["a", "b"])
    model.predict([["secret"]])
    model.save(tmp_path / "m.ovig")
    assert b"secret" not in pickle.dumps(model) + (tmp_path / "m.ovig").read_bytes()


@pytest.mark.parametrize(
    ("name", "most"), [("sms-spam", 0.025), ("ag-news", 0.145), ("banking77", 0.26)]
)
def test_real_text(name, most, shared):
    X = pd.read_csv(shared / "data" / "text" / f"{name}.csv.gz", keep_default_na=False)
    X = X.iloc[np.random.default_rng(0).permutation(len(X))]
    assert prequential(LosslessClassifier(), X[["text"]], X["class"]).error <= most


def test_balanced_priors_give_a_class_of_five_sentences_its_due():
    y = np.repeat(np.arange(10), [5, *[150] * 9])
    model = LosslessClassifier(priors="balanced").fit(pd.DataFrame({"t": sentences(y)}), y)
    truth = np.repeat(np.arange(10), 200)
    asked = pd.DataFrame({"t": sentences(truth, seed=1)})
    balanced = model.predict(asked) == truth
    plain = model.set_params(priors=None).predict(asked) == truth
    assert balanced[:200].mean() > 0.28
    assert balanced[200:].mean() > plain[200:].mean() - 0.02
