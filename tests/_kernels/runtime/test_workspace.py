"""The arena allocator."""

import numpy as np
import pytest
from fastrobust._kernels.bindings.testing import Arena
from helpers import run_python


@pytest.mark.parametrize("offset", range(8))
def test_arrays_are_aligned_and_adjacent(offset):
    arena = Arena(100, offset)
    indices = [arena.allocate(n) for n in (1, 8, 0, 9, 3)]
    assert indices[0] < 8
    assert (arena.memory.ctypes.data + 8 * indices[0]) % 64 == 0
    assert np.diff(indices).tolist() == [8, 8, 0, 16]
    assert arena.find_high_water_mark() == 0


@pytest.mark.parametrize(("n", "padding"), [(1, 7), (7, 1), (8, 0), (13, 3)])
def test_only_the_padding_of_a_vector_is_cleared(n, padding):
    arena = Arena(100)
    end = arena.allocate(n, padded=True) + n
    assert arena.find_high_water_mark() == (end + padding if padding else 0)
    assert np.flatnonzero(arena.memory == 0).tolist() == list(range(end, end + padding))


def test_exceeding_the_workspace_aborts():
    result = run_python(
        "from fastrobust._kernels.bindings.testing import Arena; arena = Arena(23);"
        "arena.allocate(16); print('allocated', flush=True); arena.allocate(1)"
    )
    assert result.stdout.strip() == "allocated"
    assert result.returncode != 0
    assert "more than its declared workspace size" in result.stderr
