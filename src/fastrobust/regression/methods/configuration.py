"""Methods from a name and flat options, which is how C code configures them."""

from dataclasses import fields, replace
from typing import Any

from fastrobust._utils.options import check_choice
from fastrobust.losses import LQQ, Bisquare, Cauchy, Hampel, Huber, Loss, Welsch
from fastrobust.regression.methods.base import Method
from fastrobust.regression.methods.lp import Lp
from fastrobust.regression.methods.quantile import Quantile
from fastrobust.regression.methods.registry import METHODS

_METHODS = METHODS | {"quantile": Quantile(), "lp": Lp(power=2)}
_LOSSES: dict[str, Loss] = {
    loss.__name__.lower(): loss() for loss in (Huber, Bisquare, Hampel, Welsch, Cauchy, LQQ)
}


def _convert_value(value: float | str, default: object) -> Any:
    """C passes counts and flags as doubles."""
    if isinstance(default, bool) and value in (0, 1):
        return bool(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def build_method(name: str, options: dict[str, float | str]) -> Method:
    """The method called `name`, with some fields replaced.

    If it has a `loss` field, the options may also name the loss. Unless the method rescales it,
    they may give either the fields of that loss or its `efficiency`.
    """
    check_choice("method", name, _METHODS)
    method = _METHODS[name]
    values = {key: _convert_value(v, getattr(method, key, None)) for key, v in options.items()}
    method_fields = [field.name for field in fields(method)]
    loss_options = []
    if "loss" in values and "loss" in method_fields:
        check_choice("loss", values["loss"], _LOSSES)
        values["loss"] = _LOSSES[values["loss"]]
    if any(
        field.name == "loss" and not field.metadata.get("is_rescaled") for field in fields(method)
    ):
        loss = values.get("loss", vars(method)["loss"])
        loss_options = [field.name for field in fields(loss)]
        constants = {key: values.pop(key) for key in loss_options if key in values}
        if "efficiency" in values:
            if constants:
                raise ValueError(f"Set efficiency or {', '.join(constants)}, but not both.")
            loss = loss.from_efficiency(values.pop("efficiency"))
        values["loss"] = replace(loss, **constants)
        loss_options.append("efficiency")
    for key in values.keys() - method_fields:
        choices = ", ".join(method_fields + loss_options) or "none"
        raise ValueError(f"Method {name!r} has no option {key!r}. Its options are: {choices}.")
    return replace(method, **values)
