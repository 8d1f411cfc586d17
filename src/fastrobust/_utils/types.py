"""Type aliases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
# Whatever numpy.random.default_rng takes.
type Seed = Any
