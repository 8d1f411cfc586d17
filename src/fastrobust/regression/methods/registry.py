"""The strings that stand for methods."""

from typing import Literal

from fastrobust._utils.options import check_choice
from fastrobust.losses import Bisquare
from fastrobust.regression.methods.adaptive import Adaptive
from fastrobust.regression.methods.base import Method, check_linear
from fastrobust.regression.methods.gm import GM
from fastrobust.regression.methods.lms import LMS
from fastrobust.regression.methods.ls import LS
from fastrobust.regression.methods.lts import LTS
from fastrobust.regression.methods.m import M
from fastrobust.regression.methods.mm import MM
from fastrobust.regression.methods.modal import Modal
from fastrobust.regression.methods.quantile import Quantile
from fastrobust.regression.methods.rank import Rank
from fastrobust.regression.methods.s import S
from fastrobust.regression.methods.theil_sen import TheilSen

type MethodName = Literal[
    "ls", "huber", "bisquare", "s", "mm", "lts", "lms", "lad", "rank", "gm", "adaptive", "modal",
    "theil-sen",
]  # fmt: skip

METHODS: dict[str, Method] = {
    "ls": LS(),
    "huber": M(),
    "bisquare": M(loss=Bisquare()),
    "s": S(),
    "mm": MM(),
    "lts": LTS(),
    "lms": LMS(),
    "lad": Quantile(),
    "rank": Rank(),
    "gm": GM(),
    "adaptive": Adaptive(),
    "modal": Modal(),
    "theil-sen": TheilSen(),
}


def as_method(method: str | Method, allow_link: bool = False) -> Method:
    """`allow_link` is for a driver that can serve a GLM."""
    if isinstance(method, str):
        if method not in METHODS:
            check_choice("method", method, METHODS)
        return METHODS[method]
    if not isinstance(method, Method):
        raise TypeError(
            f'method must be a name such as "mm", or a value such as fr.MM(), not {method!r}.'
        )
    if not allow_link:
        check_linear(method, "This function")
    return method
