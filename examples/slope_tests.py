"""
Size and power of slope tests
=============================

The classic Monte Carlo study of 16 tests of a regression slope.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import fastrobust as fr
from fastrobust.simulation import DropTest, LinearWorld, WaldTest, grid

FITS = {"Huber MAD": fr.M(), "proposal 2": fr.M(scale="proposal2"), "bisquare": "bisquare"}
TESTS: dict[str, WaldTest | DropTest] = {"least squares t": WaldTest("ls", drop=1, cov="model")}
for name, method in FITS.items():
    for cov, label in ("plain", "plain"), ("huber", "corrected"):
        for reference in "normal", "t":
            test = WaldTest(method, drop=1, cov=cov, reference=reference)
            TESTS[f"{name}: {label} Wald, {reference}"] = test
    TESTS[f"{name}: F_M"] = DropTest(method, drop=1)


def main(n: int = 20, n_replicates: int = 10_000) -> None:
    x = stats.norm.ppf((np.arange(n) + 0.5) / n)
    worlds = grid(LinearWorld(design=x), errors=["normal", "t3"], coef=[(0, 0), (0, 0.6)])
    study = fr.simulate(worlds, TESTS, n_replicates=n_replicates, rng=1)

    rates = 100 * study.tests["rate"].reshape(len(worlds), len(TESTS))
    columns = ["size, normal", "power, normal", "size, t3", "power, t3"]
    print(f"Rejections in %, at a nominal 5%, for n = {n}")
    print(fr.Table(test=list(TESTS), **dict(zip(columns, rates, strict=True))))
    print(f"Largest Monte Carlo standard error: {100 * study.tests['rate_se'].max():.2f}")

    probabilities = np.linspace(0.005, 0.995, 199)
    expected = stats.f.ppf(probabilities, 1, n - 2)
    _, ax = plt.subplots(figsize=(4.5, 4.5), layout="constrained")
    for name in FITS:
        null = study.statistics[next(iter(worlds)), f"{name}: F_M"]
        ax.plot(expected, np.nanquantile(null, probabilities), ".", markersize=4, label=name)
    ax.axline((0, 0), slope=1, color="grey", linewidth=1)
    ax.set(xlabel=f"quantile of F(1, {n - 2})", ylabel="quantile of F_M under the null")
    ax.legend()
    plt.savefig("slope_tests.png", dpi=110)


if __name__ == "__main__":
    main()
