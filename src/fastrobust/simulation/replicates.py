"""The data of a run of replicates. Replicate i depends only on the world, the seed and i."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from hashlib import shake_128
from typing import Any
lazy from copy import deepcopy

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import DTypeLike

from fastrobust._kernels.design.model import Status
from fastrobust._utils.parallel import stop_if_cancelled
from fastrobust._utils.types import Floats, Indices
from fastrobust.regression.batch import Batch, fit_many, read_batch
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import Method
from fastrobust.simulation.worlds import LinearWorld, World

MAX_BLOCK_SIZE = 1000
MAX_BLOCK_VALUES = 2**18
_WORLD_STREAM, _PROCEDURE_STREAM = 0, 1


def get_block_size(world: World) -> int:
    """Return the number of replicates that are tallied, and by a `LinearWorld` drawn, together."""
    if not isinstance(world, LinearWorld):
        return MAX_BLOCK_SIZE
    return min(max(MAX_BLOCK_VALUES // (world.n_rows * len(world.coef)), 1), MAX_BLOCK_SIZE)


class _HashedSeed(ISpawnableSeedSequence):
    """The seed of one replicate. NumPy's `SeedSequence` costs more than a small draw does."""

    def __init__(self, seed: int, stream: int, index: int) -> None:
        self._key = seed, stream, index

    def generate_state(self, n_words: int, dtype: DTypeLike = np.uint32) -> Any:
        digest = shake_128(b"%d %d %d" % self._key).digest(8 * n_words)
        return np.frombuffer(digest, "<u8").astype(dtype)

    @cached_property
    def _parent(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self._key[0], spawn_key=self._key[1:])

    def spawn(self, n_children: int) -> list[Any]:
        return self._parent.spawn(n_children)


def _copy_arguments(draw: Any) -> tuple[Any, ...]:
    arguments = draw if isinstance(draw, tuple) else (draw,)
    if all(type(each) is np.ndarray and not each.dtype.hasobject for each in arguments):
        return tuple([each.copy("K") for each in arguments])
    return deepcopy(arguments)


class BlockCache:
    """A world's most recent block, so that tasks in one process need not each draw it again."""

    def __init__(self) -> None:
        self._entry: tuple[int, tuple[Floats, Floats]] | None = None

    def get_block(self, world: LinearWorld, seed: int, start: int) -> tuple[Floats, Floats]:
        entry = self._entry  # read once, because another thread may replace it
        if entry is None or entry[0] != start:
            rng = np.random.default_rng([seed, start])
            self._entry = entry = start, world.draw(rng, get_block_size(world))
        return entry[1]


class Replicates:
    """Consecutive replicates within one block, and the fits that procedures share."""

    def __init__(self, world: World, seed: int, indices: range, cache: BlockCache) -> None:
        self.indices, self._seed = indices, seed
        self._fits: dict[Method, list[tuple[slice | Indices, Batch]]] = {}
        self._stacked: tuple[Floats, Floats] | None = None
        self._draws: list[Any] = []
        if isinstance(world, LinearWorld):
            # Drawing the whole block keeps a replicate independent of which others are needed.
            offset = indices.start % get_block_size(world)
            X, Y = cache.get_block(world, seed, indices.start - offset)
            rows = slice(offset, offset + len(indices))
            self._stacked = X[rows] if X.ndim == 3 else X, Y[rows]
        else:
            for index in indices:
                stop_if_cancelled()
                self._draws.append(world(self._create_generator(_WORLD_STREAM, index)))

    def _create_generator(self, stream: int, index: int) -> np.random.Generator:
        seed: Any = _HashedSeed(self._seed, stream, index)  # NumPy's stubs omit the interface
        return np.random.Generator(np.random.PCG64(seed))

    def create_procedure_generator(self, index: int) -> np.random.Generator:
        """Return replicate `index`'s generator for procedures, independent of its data."""
        return self._create_generator(_PROCEDURE_STREAM, index)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """Yield a copy of each replicate's data, as a tuple of arguments."""
        if self._stacked is None:
            return map(_copy_arguments, self._draws)
        X, Y = self._stacked
        return (((X[b] if X.ndim == 3 else X).copy(), y.copy()) for b, y in enumerate(Y))

    @cached_property
    def _groups(self) -> list[tuple[slice | Indices, RegressionData]]:
        """One batch for each shape of data, with its rows. Shapes with n ≤ p are left out."""
        if self._stacked is not None:
            return [(slice(None), read_batch(*self._stacked, True))]
        rows_by_shape = defaultdict(list)
        for row, draw in enumerate(self._draws):
            if not (isinstance(draw, tuple) and len(draw) == 2):
                raise ValueError(
                    "A method requires the world to return a tuple (X, y); got "
                    f"{type(draw).__name__} in replicate {self.indices[row]}."
                )
            rows_by_shape[np.shape(draw[0]), np.shape(draw[1])].append(row)
        groups: list[tuple[slice | Indices, RegressionData]] = []
        for rows in rows_by_shape.values():
            X, Y = (np.array([self._draws[row][k] for row in rows], float) for k in (0, 1))
            X = X[..., None] if X.ndim == 2 else X
            if Y.shape[1] > X.shape[-1] + 1:
                groups.append((np.array(rows), read_batch(X, Y.reshape(Y.shape[:2]), True)))
        return groups

    def fit(self, method: Method, with_rows: bool = True) -> list[tuple[slice | Indices, Batch]]:
        """Return the fits by `method`, as batches with the rows that they cover."""
        if method not in self._fits:
            self._fits[method] = [
                (rows, fit_many(data, method, 0, with_rows=with_rows))
                for rows, data in self._groups
            ]
            for _, batch in self._fits[method]:
                if batch.status[0] in (Status.BAD_COVERAGE, Status.WRONG_MODEL):
                    batch[0]  # raises, with the cause
        return self._fits[method]
