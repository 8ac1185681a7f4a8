import numpy as np
import pytest

from ovig.sums.tokens import has_words, in_groups, is_prose, token_buckets, words


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("Don't PAY £5!", ["don", "'", "t", "pay", "£", "5", "!"]),
        ("Ｓtraße cafe\u0301", ["strasse", "café"]),
        ("我的卡丢了ATM", ["我", "的", "卡", "丢", "了", "atm"]),
        ("मेरा कार्ड खो गया।", ["मेरा", "कार्ड", "खो", "गया", "।"]),
        ("Где моя карта?", ["где", "моя", "карта", "?"]),
        ("ok👍", ["ok", "👍"]),
        (" \n", []),
    ],
)
def test_words_in_any_script(cell, expected):
    assert words(cell) == expected


@pytest.mark.parametrize(
    ("cell", "read", "prose"),
    [
        ("u-1042", False, False),
        ("2024-05-01 12:00", False, False),
        ("1 2 3 4 5 6", False, False),
        ("Never-married", True, False),
        ("Braund, Mr. Owen Harris", True, False),
        ("北京市", True, False),
        ("where is my card 2", True, True),
        ("我的银行卡昨天在火车上被偷了", True, True),
    ],
)
def test_codes_phrases_and_prose_are_told_apart(cell, read, prose):
    assert (has_words(cell), is_prose(cell)) == (read, prose)


def test_a_cells_tokens_do_not_depend_on_its_neighbours():
    cells = ["one two three", "", "three one 42", "\ud800 x", "one one one"]
    owners, buckets = token_buckets(cells)
    for place, cell in enumerate(cells):
        assert np.array_equal(buckets[owners == place], token_buckets([cell])[1])
    # A word, its first letters and a pair, each once however often it comes.
    assert np.count_nonzero(owners == 4) == 3


def test_buckets_stay_what_saved_models_rely_on():
    assert token_buckets(["Win 100 元"])[1].tolist() == [
        16097,
        48167,
        221339,
        322264,
        659859,
        810335,
        878095,
        925823,
        948074,
    ]


def test_groups_cover_every_cell_and_bound_the_characters():
    cells = ["x" * 40_000] * 50
    groups = [cells[group] for group in in_groups(cells)]
    assert sum(map(len, groups)) == len(cells)
    assert max(map(len, groups)) < 20
