"""Data and comparisons that many tests share."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fastrobust as fr

HIGH_BREAKDOWN = {
    "adaptive": fr.Adaptive(),
    "modal": fr.Modal(),
    "lms": fr.LMS(),
    "s": fr.S(),
    "mm": fr.MM(),
    "s-lqq": fr.S(loss=fr.LQQ()),
    "mm-welsch": fr.MM(loss=fr.Welsch()),
    "ks2014": fr.MM(loss=fr.LQQ(), scale="design-adaptive"),
    "lts": fr.LTS(),
    "rlts": fr.LTS(reweight=True),
}
# These resist wild responses.
ROBUST = {
    "huber": fr.M(),
    "proposal2": fr.M(scale="proposal2"),
    "bisquare": fr.M(loss=fr.Bisquare()),
    "hampel": fr.M(loss=fr.Hampel()),
    "welsch": fr.M(loss=fr.Welsch()),
    "lqq": fr.M(loss=fr.LQQ()),
    "cauchy": fr.M(loss=fr.Cauchy()),
    "lad": fr.Quantile(),
    "rank": fr.Rank(),
    "gm": fr.GM(),
    "schweppe": fr.GM(kind="schweppe"),
    **HIGH_BREAKDOWN,
}
ALL = {
    "ls": fr.LS(),
    "l1.3": fr.Lp(1.3),
    "l5": fr.Lp(5),
    "minimax": fr.Lp(np.inf),
    "q0.8": fr.Quantile(0.8),
    **ROBUST,
}


def parametrize_methods(methods):

    return pytest.mark.parametrize("method", methods.values(), ids=methods)


def load_dataset(name):
    *predictors, y = fr.datasets.load(name).values()
    return np.column_stack(predictors), y


def make_contaminated_data(seed=0, n=100, k=3, outlier_fraction=0.1):
    """Unit slopes and errors, with the first rows of y shifted by 30."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, k))
    y = 1 + X.sum(axis=1) + rng.normal(size=n)
    y[: int(outlier_fraction * n)] += 30
    return X, y


def assert_close(actual, desired, atol=0.0, rtol=0.0):
    np.testing.assert_allclose(actual, desired, rtol=rtol, atol=atol, equal_nan=False)


def run_python(code, **environment):
    """In a process of its own, which is killed if it hangs."""
    options = {"capture_output": True, "text": True, "timeout": 60}
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, **options)


def make_factorial_frame():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(1, 2, (400, 3)), columns=["y", "x", "exp"])
    return data.assign(
        a=rng.choice(["u", "t", "v"], 400).astype(object),
        b=pd.Categorical(rng.choice(list("pqrs"), 400), list("sqpr")),
        k=rng.choice([10, 9, 100], 400),
        flag=rng.random(400) < 0.5,
        **{"x y": rng.uniform(1, 2, 400)},
    )


START = [9, 4, 1.5]


def logistic(x, top, middle, width):
    return top / (1 + np.exp((middle - x) / width))


ignore_exact_fits = pytest.mark.filterwarnings(
    "ignore:.*(fit is|are) exact:fastrobust.RobustWarning"
)
