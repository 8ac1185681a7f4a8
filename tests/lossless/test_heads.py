"""The default model's heads against plain NumPy and scikit-learn."""

import numpy as np
import pytest
from scipy.optimize import brentq
from sklearn.linear_model import Ridge

from ovig.kernels import cell_loops, votes, wave_loops
from ovig.predictors import ridge
from ovig.sums.wave_map import FEATURES


def test_waves_are_the_cosine_and_sine_of_a_log_polar_phase():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 4)) * 10.0 ** rng.integers(-30, 30, (50, 1))
    X[::7, 1] = np.nan
    slopes, radial = rng.normal(size=(2, 4, 9)), rng.normal(size=18)
    sums = (
        wave_loops.values_and_roots(X)[:2] @ slopes,
        wave_loops.values_and_roots(X)[2:] @ np.ones((4, 1)),
        np.zeros(9, int),
    )
    got, nothing = np.empty((50, 36)), np.empty((0, 18))
    wave_loops.write_features(
        *sums, radial, np.empty((50, 0), int), nothing.astype(int), nothing, got
    )

    X, phases = np.nan_to_num(X), []
    for u, w, r in zip((X, np.sign(X) * abs(X) ** 0.5), slopes, np.split(radial, 2), strict=True):
        length = np.linalg.norm(u, axis=1, keepdims=True)
        phases.append(2 * np.pi * (u / length @ w + r * np.log(length**2)))
    np.testing.assert_allclose(got, np.hstack([*np.cos(phases), *np.sin(phases)]), atol=1e-8)


def test_a_category_shifts_a_wave_by_its_hash():
    rng = np.random.default_rng(0)
    categories, multipliers = rng.integers(-(2**63), 2**63, (2, 18, 18))
    sizes, got = rng.random((18, 18)) / 10, np.empty((18, 36))
    sums = np.zeros((2, 18, 9)), np.zeros((2, 18, 1)), np.zeros(9, int)
    wave_loops.write_features(*sums, np.zeros(18), categories, multipliers, sizes, got)
    phases = 2 * np.pi * (categories[:, :, None] * multipliers / 2.0**63 * sizes).sum(axis=1)
    np.testing.assert_allclose(got, np.hstack([np.cos(phases), np.sin(phases)]), atol=1e-8)


@pytest.mark.parametrize("rows", [60, 1000])
def test_both_solvers_give_scikit_learns_ridge(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, FEATURES)) / FEATURES**0.5
    Y = np.eye(3)[X[:, :3].argmax(axis=1)]
    X, Y = X - X.mean(axis=0), Y - Y.mean(axis=0)
    scatter = np.tril(X.T @ X)
    if rows < FEATURES:
        slopes, penalty, freedom = ridge._low_rank_solution(scatter, X.T @ Y, rows, (Y**2).sum())
    else:
        slopes, freedom = ridge._solution(scatter, X.T @ Y, penalty := 0.5)
    np.testing.assert_allclose(slopes, Ridge(penalty).fit(X, Y).coef_.T, atol=1e-7)
    values = np.linalg.svd(X, compute_uv=False) ** 2
    assert freedom == pytest.approx((values / (values + penalty)).sum(), rel=0.02)


def test_the_penalty_is_near_the_best_by_leaving_each_row_out():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 100)) / 10
    Y = np.eye(2)[(X.sum(axis=1) + rng.normal(size=300) > 0) * 1]
    X, Y = X - X.mean(axis=0), Y - Y.mean(axis=0)

    def left_out_loss(penalty):
        hat = X @ np.linalg.solve(X.T @ X + penalty * np.eye(100), X.T) + 1 / 300
        return (((Y - hat @ Y) / (1 - hat.diagonal()[:, None])) ** 2).sum()

    _, chosen, _ = ridge._low_rank_solution(np.tril(X.T @ X), X.T @ Y, 300, (Y**2).sum())
    assert left_out_loss(chosen) < 1.01 * min(map(left_out_loss, np.geomspace(0.01, 100, 30)))


def test_the_likeliest_penalty_is_the_noise_over_the_slopes_variance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 400)) / 20
    Y = X @ rng.normal(0, 0.5, (400, 1)) + rng.normal(size=(4000, 1))
    chosen = ridge._likeliest_penalty(np.tril(X.T @ X), X.T @ Y, 4000, (Y**2).sum())
    assert 0.5 < chosen / ridge._PILOT_FACTOR * 0.5**2 < 2  # Within one rung.


def test_rows_share_a_bucket_when_they_share_a_cell():
    rng = np.random.default_rng(0)
    X, colours = rng.integers(-3, 4, (200, 2)) * 1.0, rng.integers(1, 3, (200, 1))
    fineness, offsets = rng.uniform(0.5, 2, (2, 1)), rng.random((2, 1))
    buckets = cell_loops.find_buckets(
        X, colours, fineness, offsets, rng.integers(2**62, size=(2, 3, 1))
    )
    steps = np.floor(np.log(abs(X) + (X == 0)) * fineness.T + offsets.T)
    cell = np.hstack([steps, np.sign(X), colours])
    together = (cell[:, None] == cell).all(axis=2)
    assert (buckets == buckets.T)[together].all()
    assert (buckets == buckets.T)[~together].mean() < 0.002


@pytest.mark.parametrize("rows", [1, 131])
def test_buckets_are_the_hashes_that_saved_models_hold(rows):
    rng = np.random.default_rng(0)
    X = rng.choice([-1, 0, 1, np.nan], (rows, 5)) * 10 ** rng.uniform(-320, 100, (rows, 5))
    colours = rng.integers(2**63, size=(rows, 1))
    fineness, offsets = rng.uniform(0.1, 500, (5, 7)), rng.random((5, 7))
    multipliers = rng.integers(-(2**63), 2**63, (2, 6, 7)) * (rng.random((6, 7)) < 0.7)
    got = cell_loops.find_buckets(X, colours, fineness, offsets, multipliers)

    signs = np.sign(np.nan_to_num(X)).astype(int)
    steps = np.floor(np.log(np.where(signs, abs(X), 1))[:, :, None] * fineness + offsets)
    hashes = (steps.astype(int) * multipliers[0, :5]).sum(axis=1)
    hashes += signs @ multipliers[1, :5] + colours * multipliers[0, 5]
    stirred = (hashes ^ hashes >> 29) * 0x2545F4914F6CDD1D
    np.testing.assert_array_equal(got, (stirred >> 40) % 4096 + 4096 * np.arange(7))


def test_estimates_are_projected_on_the_simplex():
    estimates = np.random.default_rng(0).normal(size=(30, 6))
    for row in estimates:
        level = brentq(lambda level, row=row: np.maximum(row - level, 0).sum() - 1, -10, 10)
        assert votes.simplex_level(row) == pytest.approx(level, abs=1e-9)
