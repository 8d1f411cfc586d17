"""Small classic data sets."""

import os
from typing import Literal

import numpy as np

from fastrobust._utils.options import check_choice
from fastrobust._utils.types import Floats

_ROUSSEEUW_LEROY = (
    "Rousseeuw, P. J. and Leroy, A. M. (1987), Robust Regression and Outlier Detection, Wiley"
)

type DatasetName = Literal["stackloss", "stars", "phones", "hbk", "engel", "galaxy", "acidity"]

# The description and source of each.
_CATALOGUE: dict[DatasetName, tuple[str, str]] = {
    "stackloss": (
        "21 days of a plant that oxidises ammonia: air flow, cooling water temperature, acid "
        "concentration, and ten times the percentage of ammonia lost.",
        "Brownlee, K. A. (1960), Statistical Theory and Methodology in Science and Engineering, "
        "Wiley.",
    ),
    "stars": (
        "Surface temperature and light intensity, as logarithms, of 47 stars of the cluster "
        "CYG OB1. Four are giants.",
        f"{_ROUSSEEUW_LEROY}, from data of C. Doom.",
    ),
    "phones": (
        "International calls from Belgium, in tens of millions, 1950 to 1973. From 1964 to 1969, "
        "minutes were recorded instead of calls.",
        f"{_ROUSSEEUW_LEROY}, from the Belgian Statistical Survey.",
    ),
    "engel": (
        "Annual income and food expenditure of 235 Belgian working-class households, in francs.",
        "Engel, E. (1857), as used by Koenker, R. and Bassett, G. (1982), Robust tests for "
        "heteroscedasticity based on regression quantiles, Econometrica 50, 43-61, and distributed "
        "with the R package quantreg.",
    ),
    "galaxy": (
        "Velocities of 82 galaxies in Corona Borealis, in thousands of km/s.",
        "Postman, M., Huchra, J. P. and Geller, M. J. (1986), Astronomical Journal 92, 1238-1247, "
        "as used by Roeder, K. (1990), JASA 85, 617-624. Value 78 is 26.96, not MASS's 26.69.",
    ),
    "acidity": (
        "An acidity index, on a log scale, of 155 lakes in the north-eastern United States.",
        "Crawford, S. L. (1994), An application of the Laplace method to finite mixture "
        "distributions, JASA 89, 259-267.",
    ),
    "hbk": (
        "75 artificial rows. The first ten are bad leverage points, and the next four good ones.",
        "Hawkins, D. M., Bradu, D. and Kass, G. V. (1984), Location of several outliers in "
        "multiple-regression data using elemental sets, Technometrics 26, 197-208.",
    ),
}


class Dataset(dict[str, Floats]):
    """A mapping from column names to arrays, with a `description` and a `source`.

    Examples
    --------
    >>> fr.datasets.load("stackloss").source[:22]
    'Brownlee, K. A. (1960)'
    """

    description: str
    source: str


def names() -> list[DatasetName]:
    """List the names that `load` takes.

    Returns
    -------
    list of str

    Examples
    --------
    >>> "engel" in fr.datasets.names()
    True
    """
    return list(_CATALOGUE)


def load(name: DatasetName) -> Dataset:
    """Load a new copy of a data set.

    Parameters
    ----------
    name : str
        One of `names()`.

    Returns
    -------
    Dataset
        In regression data the response is the last column.

    Examples
    --------
    >>> list(fr.datasets.load("engel"))
    ['income', 'food']
    """
    check_choice("name", name, _CATALOGUE)
    with open(os.path.join(os.path.dirname(__file__), "data", f"{name}.csv")) as file:
        header = file.readline().strip().split(",")
        columns = np.loadtxt(file, delimiter=",", ndmin=2).T.copy()
    dataset = Dataset(zip(header, columns, strict=True))
    dataset.description, dataset.source = _CATALOGUE[name]
    return dataset


__all__ = ["Dataset", "load", "names"]
