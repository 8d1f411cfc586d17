"""Count the wrong high-breakdown fits on designs with sparse columns or rare levels.

Usage: python -m benchmarks.sparse_designs [sample_count]
"""

import sys
import warnings
from collections import Counter

import numpy as np

import fastrobust as fr
from tests.sparse_samples import KINDS, is_wrong, make_sample

METHODS = ("mm", "s", "lts", "modal", "lms", "gm")


def main(sample_count: int) -> None:
    wrong_counts: Counter[str] = Counter()
    for seed in range(sample_count):
        rng = np.random.default_rng(seed)
        # Sizes run from 3,000 to 10**6, and most are small.
        row_count = int(3000 * (1e6 / 3000) ** ((seed / (sample_count - 1)) ** 8))
        nonzero_count = int(15 * 20 ** rng.random())
        kind = KINDS[seed % len(KINDS)]
        X, y, mean, clean_members = make_sample(kind, row_count, nonzero_count, rng)
        for method in METHODS:
            if is_wrong(fr.fit(X, y, method=method, workers=1).fitted, mean, clean_members):
                wrong_counts[method] += 1
                print(f"wrong: {method}, {kind}, {row_count=}, {nonzero_count=}, {seed=}")
    print(f"wrong fits in {sample_count}:", {method: wrong_counts[method] for method in METHODS})


if __name__ == "__main__":
    warnings.simplefilter("ignore", fr.RobustWarning)
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
