"""A base for results whose arrays cannot be changed."""

from typing import Any

import numpy as np


def freeze(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    return value


class Frozen:
    """For frozen dataclasses: arrays are read-only, also after unpickling."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            freeze(value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        Frozen.__post_init__(self)
