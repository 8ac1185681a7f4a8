import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy import stats

from ovig.paper.study import published
from ovig.paper.study.significance import friedman, verdict, wilcoxon

ERRORS = np.array(published.ERRORS)


@pytest.fixture(scope="module")
def ranked():
    return friedman(ERRORS, published.METHODS)


def test_the_published_errors_average_to_the_last_rows_of_tables_2_and_3():
    printed = [0.2659, 0.3202, 0.3078, 0.3238, 0.3240, 0.4116, 0.4490]
    assert ERRORS.mean(axis=0) == pytest.approx(printed, abs=6e-5)


def test_tables_2_and_3_give_table_4(ranked):
    assert ranked.ranks == pytest.approx(published.RANKS, abs=5e-5)


def test_tables_2_and_3_give_table_5(ranked):
    assert ranked.hommel("ovig") == pytest.approx(published.HOMMEL, rel=4e-3, abs=0)


def test_tables_2_and_3_give_table_6(ranked):
    uncapped = ranked.bergmann_hommel(cap=math.inf)
    assert uncapped == pytest.approx(published.BERGMANN_HOMMEL, rel=4e-3, abs=0)
    assert ranked.bergmann_hommel() == {pair: min(p, 1) for pair, p in uncapped.items()}


def test_friedmans_p_is_scipys(ranked):
    assert ranked.p == pytest.approx(stats.friedmanchisquare(*ERRORS.T).pvalue, rel=1e-9, abs=0)


def test_holm_never_rejects_more_than_bergmann_hommel(ranked):
    sharper = ranked.bergmann_hommel()
    assert all(p >= sharper[pair] * (1 - 1e-12) for pair, p in ranked.holm().items())


def test_the_critical_difference_uses_demsars_value_for_seven_models(ranked):
    assert ranked.critical_difference() == pytest.approx(2.949 * math.sqrt(56 / 180), rel=1e-3)


def test_two_models_that_always_tie():
    tied = friedman(np.full((4, 2), 0.25), ["a", "b"])
    assert (tied.p, tied.hommel("a"), tied.bergmann_hommel()) == (1, {"b": 1}, {("a", "b"): 1})


def test_table_a1_gives_the_papers_counts():
    def tally(rival):
        pairs = [
            (published.FIGURES[s, "ovig"], published.FIGURES[s, rival]) for s in published.SHAPES
        ]
        return Counter(verdict(theirs.p, theirs.error - ours.error) for ours, theirs in pairs)

    assert tally("onbg") == {"win": 22, "draw": 5, "loss": 3}
    assert [tally(rival)["draw"] for rival in published.METHODS[1:]] == [5, 2, 7, 4, 1, 0]


@pytest.mark.parametrize("pairs", [1, 2, 6, 10, 16])
def test_wilcoxons_p_with_ties_is_that_of_every_way_to_sign_the_ranks(pairs):
    signs = np.array(list(product([-1, 1], repeat=pairs)))
    for seed in range(10):
        gains = np.random.default_rng(seed).choice([-2, -1, 1, 1, 2, 3], pairs)
        ranks = stats.rankdata(abs(gains))
        expected = np.mean(abs(signs @ ranks) >= abs(np.sign(gains) @ ranks))
        with_zeros = np.append(gains, [0, 0]) / 150
        assert wilcoxon(np.full(pairs + 2, 0.3), 0.3 + with_zeros).p == pytest.approx(expected)


def test_wilcoxons_p_is_exact_for_many_pairs():
    gains = np.random.default_rng(0).normal(0.3, size=80)
    expected = stats.wilcoxon(gains, method="exact").pvalue
    assert wilcoxon(np.zeros(80), gains).p == pytest.approx(expected)


def test_wilcoxon_gives_wins_draws_and_losses():
    low, high = np.full(10, 0.2), 0.2 + np.arange(1, 11) / 100
    assert wilcoxon(low, high) == (pytest.approx(2 / 2**10), "win")
    assert wilcoxon(high, low) == (pytest.approx(2 / 2**10), "loss")
    assert wilcoxon(low[:5], high[:5]) == (pytest.approx(2 / 2**5), "draw")
    assert wilcoxon(low, low) == (1, "draw")
    assert wilcoxon([0.1 + 0.2] * 10, [0.3] * 10) == (1, "draw")
