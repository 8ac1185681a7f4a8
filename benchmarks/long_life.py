"""Whether rounding builds up: 200,000 rows learned and unlearned in turn, one at a time.

It takes about a quarter of an hour, so `python -m benchmarks` leaves it out.
"""

import numpy as np

from ovig import GaussianClassifier

WINDOW, STEPS = 500, 200_000


def main() -> None:
    random = np.random.default_rng(0)
    y = random.integers(3, size=STEPS + WINDOW)
    X = random.normal(y[:, None], size=(len(y), 4)) * [1, 1e-3, 50, 1] + [0, 0, 0, 1e4]
    model = GaussianClassifier().fit(X[:WINDOW], y[:WINDOW])
    print("| rows learned and unlearned | largest difference from a fresh model |\n|---|---|")
    for step in range(1, STEPS + 1):
        old, new = [step - 1], [step + WINDOW - 1]
        model.partial_fit(X[new], y[new]).unlearn(X[old], y[old])
        if step % (STEPS // 4) == 0:
            fresh = GaussianClassifier().fit(X[step : step + WINDOW], y[step : step + WINDOW])
            apart = model.predict_proba(X[:1000]) - fresh.predict_proba(X[:1000])
            print(f"| {step:,} | {np.abs(apart).max():.0e} |", flush=True)


if __name__ == "__main__":
    main()
