"""What every estimator must declare: a descriptor, a true workspace size and its properties."""

from dataclasses import replace

import numpy as np
import pytest
from fastrobust._kernels.bindings.testing import measure_workspace
from helpers import ALL, make_contaminated_data, parametrize_methods

import fastrobust as fr
from fastrobust._kernels.bindings.methods import MethodConfig, evaluate_loss
from fastrobust._kernels.design.model import EstimatorKind, Status
from fastrobust._kernels.primitives.loss_functions import LossComponent, LossKind
from fastrobust.regression.methods.base import Capability, Method

METHODS = ALL | {"theil-sen": fr.TheilSen(), "mode": fr.Modal(target="mode")}
METHODS |= {name: fr.GLM("gamma", method=name) for name in ("robust", "mle")}


@pytest.mark.parametrize("kind", EstimatorKind)
def test_every_kind_has_a_descriptor(kind):
    assert 0 < MethodConfig(kind).estimate_seconds(100, 2) < 1


@pytest.mark.parametrize("kind", [max(EstimatorKind) + 1, 1000])
def test_an_unknown_estimator_is_refused(kind):
    with pytest.raises(ValueError, match=str(kind)):
        MethodConfig(kind)


def test_an_unknown_loss_is_refused():
    loss = replace(fr.Huber()._parameters, kind=max(LossKind) + 1)
    with pytest.raises(ValueError, match=r"loss\.kind"):
        MethodConfig(EstimatorKind.M, loss=loss)
    with pytest.raises(ValueError, match=r"loss\.kind"):
        evaluate_loss(loss, LossComponent.RHO, np.zeros(3))


def test_every_public_method_class_is_tested():
    classes = [getattr(fr, name) for name in fr.__all__]
    classes = {cls for cls in classes if isinstance(cls, type) and issubclass(cls, Method)}
    assert classes - {Method} == {type(method) for method in METHODS.values()}


@parametrize_methods(METHODS)
def test_every_method_declares_its_properties(method):
    efficiency, breakdown = fr.diagnostics.properties(method)
    assert np.isnan(efficiency) or 0 <= efficiency <= 1 + 1e-12
    assert 0 <= breakdown <= 0.5 or method == fr.GLM("gamma")  # it depends on the data
    assert method._describe(100, 2)


def test_a_method_without_properties_is_refused():
    class Undeclared(Method):
        pass

    with pytest.raises(NotImplementedError):
        fr.diagnostics.properties(Undeclared())


@parametrize_methods(METHODS)
@pytest.mark.parametrize(("n", "k"), [(9, 1), (257, 5), (700, 33), (2500, 8), (20_000, 1)])
@pytest.mark.parametrize("kind", ["plain", "counts", "weights"])
def test_workspace_size_matches_its_high_water_mark(method, n, k, kind):
    """An allocation past the size aborts. A size covers the worst data, so it may be larger."""
    is_search = Capability.HIGH_BREAKDOWN in method._capabilities or isinstance(method, fr.GM)
    is_line = isinstance(method, fr.TheilSen)
    X, y = make_contaminated_data(n=n, k=1 if is_line else min(k, 12 if is_search else k))
    rng, options = np.random.default_rng(n), {}
    if kind == "counts":
        X, y, options = np.exp(3 * X), y.round(), {"counts": rng.integers(1, 4, n).astype(float)}
    if kind == "weights":
        X, options = X.round() + 1e6, {"weights": None if is_line else rng.uniform(0.5, 2, n)}
    y = 1 + np.abs(y) if Capability.LINK in method._capabilities else y
    status, size, high_water_mark = measure_workspace(method._config, X, y, **options)
    assert status in (Status.OK, Status.NOT_CONVERGED)
    assert high_water_mark <= size
    if not is_search:
        assert size <= 2.2 * high_water_mark + 3000
    else:  # with frequencies, even a few rows may be expanded into full-size subsamples
        assert size <= 3 * high_water_mark + (200_000 if kind == "counts" else 5000)
