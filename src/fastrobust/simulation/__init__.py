"""Monte Carlo studies: worlds that draw data, procedures applied to it, and long-run results."""

from fastrobust._utils.distributions import Contaminated
from fastrobust.simulation.driver import simulate
from fastrobust.simulation.procedures import DropTest, Estimate, WaldTest
from fastrobust.simulation.study import Study
from fastrobust.simulation.worlds import LinearWorld, grid

__all__ = [
    "Contaminated",
    "DropTest",
    "Estimate",
    "LinearWorld",
    "Study",
    "WaldTest",
    "grid",
    "simulate",
]
