"""Estimators for scikit-learn's pipelines and searches."""

from fastrobust.sklearn.components import RobustPCA
from fastrobust.sklearn.detached import DetachedFit
from fastrobust.sklearn.detector import MCDOutlierDetector
from fastrobust.sklearn.elastic_net import RobustElasticNet
from fastrobust.sklearn.glm import RobustLogisticRegression, RobustPoissonRegressor
from fastrobust.sklearn.regressor import RobustRegressor

__all__ = [
    "DetachedFit",
    "MCDOutlierDetector",
    "RobustElasticNet",
    "RobustLogisticRegression",
    "RobustPCA",
    "RobustPoissonRegressor",
    "RobustRegressor",
]
