"""Simulated sizes of `anova`, pairwise comparisons, inverse prediction and equal slopes.

The nominal size is 5%. The design is 3 × 2 and unbalanced. With unequal variances, the smallest
cells have three times the standard deviation of the largest.
Run `python -m benchmarks.analysis_sizes [replicates]`.
"""

import itertools
import sys
from dataclasses import replace

import numpy as np

import fastrobust as fr
from fastrobust.inference.grid import build_mean_rows
from fastrobust.regression.single import fit_sample

CELL_SIZES = np.array([20, 16, 15, 15, 10, 14])


def simulate_sizes(method, multiple, errors, count):
    rng, cells = np.random.default_rng(0), np.arange(6).repeat(multiple * CELL_SIZES)
    data = {"a": cells // 2, "b": cells % 2, "y": rng.normal(size=len(cells))}
    template = fr.fit("y ~ C(a) * C(b)", data, method=method)
    means = build_mean_rows(template, ["C(a)"], {}).matrix
    pairs, rejections = means[[0, 0, 1]] - means[[1, 2, 2]], []
    x = np.linspace(0, 10, 20 * multiple)
    for _ in range(count):
        noise = rng.standard_t(3 if "t3" in errors else 1e6, len(cells))
        y = noise * (1 + cells // 2 if "unequal" in errors else 1)
        fit = fit_sample(replace(template._sample, y=y), template.method, 0, 1)
        row = list(fr.anova(fit)["pvalue"] < 0.05)
        row.append(fr.estimate_contrasts(fit, pairs)["pvalue"].min() < 0.05)
        y = 2 * x + noise[: len(x)] * (1 + x / 5 if "unequal" in errors else 1)
        limits = fr.predict_inverse(fr.fit(x, y, method=method), 14, interval="confidence")
        rejections.append([*row, not limits["lower"][0] < 7 < limits["upper"][0]])
    names = "a", "b", "a:b", "pairs", "inverse"
    sizes = dict(zip(names, 100 * np.mean(rejections, axis=0), strict=True))
    return {"method": method, "n": len(cells), "errors": errors, **sizes}


def simulate_slope_sizes(n, k, taus, count):
    """The unequal variances are symmetric in x, so the slopes of the quantiles are all zero."""
    rng, sizes = np.random.default_rng(0), {}
    for errors in "normal", "t3", "unequal t3":
        pvalues = []
        for _ in range(count):
            X, y = rng.normal(size=(n, k)), rng.standard_t(3 if "t3" in errors else 1e6, n)
            y *= 1 + np.abs(X[:, 0]) * ("unequal" in errors)
            pvalues.append(fr.fit_quantiles(X, y, taus).test_equal_slopes().pvalue)
        sizes[errors] = 100 * np.mean(np.array(pvalues) < 0.05)
    return {"n": n, "slopes": k, "levels": len(taus), **sizes}


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    cases = itertools.product(["mm"], [1, 3], ["unequal normal", "t3", "unequal t3"])
    print(fr.Table.from_rows([simulate_sizes(*case, count) for case in cases]))
    quartiles, deciles = [0.25, 0.5, 0.75], [0.1, 0.3, 0.5, 0.7, 0.9]
    cases = (100, 1, quartiles), (400, 1, quartiles), (200, 3, quartiles), (300, 1, deciles)
    print(fr.Table.from_rows([simulate_slope_sizes(*case, count) for case in cases]))
