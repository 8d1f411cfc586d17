"""Gaussian mixtures: fits, a Gibbs sampler, relabelling, and modes."""

from fastrobust.mixture.draws import Draws, Relabelled, permute
from fastrobust.mixture.estimation import Mixture, fit, posterior_mode
from fastrobust.mixture.modes import Modes, find_modes
from fastrobust.mixture.problem import Prior
from fastrobust.mixture.relabelling.labels import relabel, relabel_by_allocations
from fastrobust.mixture.resampling import bootstrap
from fastrobust.mixture.sampler import gibbs

__all__ = [
    "Draws",
    "Mixture",
    "Modes",
    "Prior",
    "Relabelled",
    "bootstrap",
    "find_modes",
    "fit",
    "gibbs",
    "permute",
    "posterior_mode",
    "relabel",
    "relabel_by_allocations",
]
