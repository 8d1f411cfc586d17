import pandas as pd
import pytest
from oracles import HERE, answers
from oracles.cases import samples


@pytest.fixture(params=[(c, v) for c in samples() for v in ("continuous", "tied")], ids="-".join)
def wrs2_case(request):
    """Two samples, and WRS2's results for them."""
    case, variant = request.param
    x, y = samples()[case]
    if variant == "tied":
        x, y = (2 * x).round(), (2 * y).round()
    return x, y, answers("groups")[case][variant]


@pytest.fixture
def load_example():
    return lambda name: pd.read_csv(HERE / "examples" / f"{name}.csv", keep_default_na=False)
