"""The selection kernels, against sorting."""

import numpy as np
import pytest

from fastrobust._kernels.bindings import testing

PATTERNS = {
    "random": lambda rng, n: rng.normal(size=n),
    "ascending": lambda rng, n: np.arange(float(n)),
    "descending": lambda rng, n: -np.arange(float(n)),
    "constant": lambda rng, n: np.full(n, 2.0),
    "tied": lambda rng, n: rng.integers(-2, 3, n).astype(float),
    "wide_range": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-200, 200, n),
}


@pytest.fixture(
    params=[(name, n) for name in PATTERNS for n in (1, 2, 8, 9, 17, 65, 3000)], ids=str
)
def values(request):
    name, n = request.param
    return PATTERNS[name](np.random.default_rng(n), n)


def list_ranks(n):
    return sorted({1, min(2, n), (n + 1) // 2, n // 10 + 1, max(n - 1, 1), n})


def get_order_statistics(values, rank):
    return tuple(np.append(np.sort(values), np.inf)[rank - 1 : rank + 1])


def test_sort(values):
    expected = np.sort(values)
    testing.sort(values)
    assert np.array_equal(values, expected)


def test_select_returns_two_neighbours_and_partitions(values):
    for rank in list_ranks(len(values)):
        x = values.copy()
        assert testing.select(x, rank) == get_order_statistics(values, rank)
        assert np.array_equal(np.r_[np.sort(x[:rank]), np.sort(x[rank:])], np.sort(values))


def test_select_weighted_permutes_weights_and_labels(values):
    counts = np.random.default_rng(0).integers(1, 5, len(values))
    for rank in list_ranks(counts.sum()):
        x, weights, labels = values.copy(), counts.astype(float), np.arange(len(values))
        index = testing.select_weighted(x, weights, labels, rank)
        assert x[index] == np.sort(np.repeat(values, counts))[rank - 1]
        assert weights[:index].sum() < rank <= weights[: index + 1].sum()
        assert np.array_equal([x, weights], [values[labels], counts[labels]])


@pytest.mark.parametrize("has_counts", [False, True])
def test_select_magnitude_does_not_depend_on_the_guess(values, has_counts):
    counts = np.random.default_rng(0).integers(1, 5 if has_counts else 2, len(values))
    magnitudes = np.repeat(abs(values), counts)
    for rank in list_ranks(counts.sum()):
        expected = get_order_statistics(magnitudes, rank)
        for guess in 0, 1e-300, 1, expected[0], 1e300:
            result = testing.select_magnitude(
                values, counts.astype(float) if has_counts else None, rank, guess
            )
            assert result == expected
