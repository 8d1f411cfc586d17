"""Selection and prediction error of penalised fits: n = 100, p = 500, 10% bad leverage points.

Usage: python -m benchmarks.penalised_accuracy [samples] [samples for robustHD::sparseLTS]

Five slopes are 1.5, and the errors are standard normal, so the least possible error is 1.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import fastrobust as fr

TRUTH = np.repeat([0, 1.5, 0], [1, 5, 495])
# The number of columns in which the bad rows are shifted, that shift, and the shift in y.
GEOMETRIES = {"1 column": (1, -10, 10), "5 true columns": (5, 5, 0), "all columns": (500, 10, 20)}
SPARSE_LTS = """
table <- as.matrix(read.table(commandArgs(TRUE)[1]))
set.seed(1)
fit <- robustHD::sparseLTS(table[, -1], table[, 1], lambda = c(0.2, 0.1, 0.05), mode = "fraction")
cat(coef(fit))
"""


def make_sample(geometry: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    column_count, x_shift, y_shift = GEOMETRIES[geometry]
    rng = np.random.default_rng([seed, column_count])
    X = rng.normal(size=(100, 500))
    y = X @ TRUTH[1:] + rng.normal(size=100)
    X[:10, :column_count] += x_shift
    y[:10] += y_shift
    return X, y


def fit_lasso(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return fr.fit_regularized(X, y, method="ls", workers=1).coef


def fit_sparse_lts(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as directory:
        np.savetxt(file := Path(directory, "data"), np.column_stack([y, X]))
        output = subprocess.check_output(["Rscript", "-e", SPARSE_LTS, file], text=True)
    return np.array(output.split(), float)


def main(sample_count: int = 100, peer_count: int = 0) -> None:
    fitters: dict[str, tuple[Callable[..., np.ndarray], int]] = {
        "default": (lambda X, y: fr.fit_regularized(X, y, workers=1).coef, sample_count),
        "lasso": (fit_lasso, sample_count),
        "lasso of the clean rows": (lambda X, y: fit_lasso(X[10:], y[10:]), sample_count),
        "sparseLTS": (fit_sparse_lts, peer_count),
    }
    print("| shifted | fit | samples | all five kept | prediction error |\n" + "| --- " * 5 + "|")
    for geometry in GEOMETRIES:
        for name, (fit, count) in fitters.items():
            if count:
                coef = np.array([fit(*make_sample(geometry, seed)) for seed in range(count)])
                kept = (coef[:, 1:6] > 0).all(axis=1).mean()
                error = np.sqrt(1 + ((coef - TRUTH) ** 2).sum(axis=1)).mean()
                print(f"| {geometry} | {name} | {count} | {kept:.0%} | {error:.2f} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
