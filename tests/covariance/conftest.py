import numpy as np
import pytest
from oracles import HERE, answers
from oracles.cases import regressions


@pytest.fixture
def octane():
    return np.loadtxt(HERE / "examples" / "octane.csv", delimiter=",", skiprows=1)


@pytest.fixture
def r_cases():
    """Pairs of a data matrix and R's results for it."""
    stored = answers("scatter").items()
    return [(np.column_stack(regressions()[case]), values) for case, values in stored if values]
