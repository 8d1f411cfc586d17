"""A method's fields as nested scikit-learn parameters, such as `method__efficiency`."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

from fastrobust.regression.methods.registry import as_method
from fastrobust.sklearn.inputs import SparseInputEstimator


def _get_fields(value: Any, prefix: str) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for field in fields(value) if is_dataclass(value) else ():
        name, child = f"{prefix}__{field.name}", getattr(value, field.name)
        parameters[name] = child
        if not field.metadata.get("is_rescaled"):  # other fields would override its constants
            parameters |= _get_fields(child, name)
    return parameters


def _replace_fields(value: Any, prefix: str, parameters: dict[str, Any]) -> Any:
    """Return a copy of `value`, with all changes at once because fields are validated jointly."""
    changes = {}
    for field in fields(value) if is_dataclass(value) else ():
        name = f"{prefix}__{field.name}"
        if any(key == name or key.startswith(f"{name}__") for key in parameters):
            child = parameters.pop(name, getattr(value, field.name))
            if not field.metadata.get("is_rescaled"):
                child = _replace_fields(child, name, parameters)
            changes[field.name] = child
    return replace(value, **changes) if changes else value


class MethodEstimator(SparseInputEstimator):
    """A base for estimators with a `method`, which is frozen and so is replaced when set."""

    method: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters.

        Parameters
        ----------
        deep : bool
            Whether to include the fields of a method object.

        Returns
        -------
        dict
        """
        return super().get_params(deep) | (_get_fields(self.method, "method") if deep else {})

    def set_params(self, **params: Any) -> Self:
        """Set parameters, including fields of the method such as `method__efficiency`.

        Parameters
        ----------
        **params
            The new values, by name.

        Returns
        -------
        self
        """
        nested = {key: params.pop(key) for key in list(params) if key.startswith("method__")}
        if nested:
            method = _replace_fields(as_method(params.get("method", self.method)), "method", nested)
            if nested:
                raise ValueError(
                    f"Invalid parameter {next(iter(nested))!r} for {method!r}. Valid parameters "
                    f"are: {list(_get_fields(method, 'method'))}."
                )
            params["method"] = method
        return super().set_params(**params)
