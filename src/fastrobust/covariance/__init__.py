"""Robust location, covariance and principal components of several variables."""

from fastrobust.covariance.components import PrincipalComponents, pca
from fastrobust.covariance.ellipsoids import mcd, mcd_batch, mve
from fastrobust.covariance.moments import chi_square_quantile as chi_square_quantile
from fastrobust.covariance.pairwise import ogk
from fastrobust.covariance.regularized import mrcd
from fastrobust.covariance.scatter import Hyperplane, Scatter, ScatterBatch

__all__ = [
    "Hyperplane",
    "PrincipalComponents",
    "Scatter",
    "ScatterBatch",
    "mcd",
    "mcd_batch",
    "mrcd",
    "mve",
    "ogk",
    "pca",
]
