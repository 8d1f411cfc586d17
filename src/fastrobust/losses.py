"""Loss functions of a standardised residual u. Each is u²/2 near zero."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.optimize import brentq

from fastrobust._kernels.bindings import methods as kernels
from fastrobust._kernels.primitives.loss_functions import LossComponent, LossKind
from fastrobust._utils.arrays import as_floats
from fastrobust._utils.options import check_number
from fastrobust._utils.types import Floats

# A loss this close to an efficiency or a breakdown point is not rescaled to it.
TUNING_TOLERANCE = 1e-12


@dataclass(frozen=True, kw_only=True)
class LossParameters:
    """The `Loss` struct of the kernels."""

    kind: LossKind
    tuning: float
    last_knot: float = 0
    cutoff: float = 0


class Loss:
    """A loss ρ of a standardised residual u, scaled to be u²/2 near zero. Use a subclass.

    Its methods take a number or an array, and return the same shape.

    Examples
    --------
    >>> loss = fr.Huber(1.0)
    >>> loss.rho([0.5, 3]), loss.psi([0.5, 3])
    (array([0.125, 2.5  ]), array([0.5, 1. ]))
    """

    @property
    def _parameters(self) -> LossParameters:
        raise TypeError(f"{type(self).__name__} has no kernel; use a loss such as fr.Huber().")

    @property
    def _is_bounded(self) -> bool:
        return kernels.describe_loss(self._parameters)["is_bounded"]

    @property
    def redescending(self) -> bool:
        """Whether ψ returns to zero, so that a far outlier has no influence at all."""
        return not kernels.describe_loss(self._parameters)["is_convex"]

    def _with_tuning(self, tuning: float) -> Self:
        """The loss of the same shape, with this `LossParameters.tuning`."""
        raise NotImplementedError

    def _with_efficiency(self, efficiency: float) -> Self:
        if abs(self.efficiency - efficiency) < TUNING_TOLERANCE:
            return self
        return self._with_tuning(_solve_efficiency_tuning(self._with_tuning(1), efficiency))

    def _with_breakdown(self, breakdown: float) -> Self:
        if abs(_compute_mean_rho_fraction(self) - breakdown) < TUNING_TOLERANCE:
            return self
        return self._with_tuning(_solve_breakdown_tuning(self._with_tuning(1), breakdown))

    def _evaluate(self, component: LossComponent, u: ArrayLike) -> Floats:
        values = as_floats(u, "u")
        result = kernels.evaluate_loss(self._parameters, component, values.ravel())
        return result.reshape(values.shape)[()]

    def rho(self, u: ArrayLike) -> Floats:
        """The loss ρ(u).

        Parameters
        ----------
        u : array_like
            Residuals, in units of the scale.

        Returns
        -------
        ndarray
            Of the shape of `u`.
        """
        return self._evaluate(LossComponent.RHO, u)

    def psi(self, u: ArrayLike) -> Floats:
        """The derivative ψ(u) of the loss, which is proportional to a residual's influence.

        Parameters
        ----------
        u : array_like
            Residuals, in units of the scale.

        Returns
        -------
        ndarray
            Of the shape of `u`.
        """
        return self._evaluate(LossComponent.PSI, u)

    def dpsi(self, u: ArrayLike) -> Floats:
        """The derivative of ψ.

        Parameters
        ----------
        u : array_like
            Residuals, in units of the scale.

        Returns
        -------
        ndarray
            Of the shape of `u`.
        """
        return self._evaluate(LossComponent.DPSI, u)

    def weight(self, u: ArrayLike) -> Floats:
        """ψ(u) / u, the weight of a row in reweighted least squares.

        Parameters
        ----------
        u : array_like
            Residuals, in units of the scale.

        Returns
        -------
        ndarray
            Of the shape of `u`.
        """
        return self._evaluate(LossComponent.WEIGHT, u)

    def _compute_normal_mean(self, even_function: Callable[[Floats], Floats]) -> float:
        """The mean under N(0, 1), by Gauss-Legendre rules between the loss's corners."""
        shape = self._parameters
        corners = shape.tuning * np.array([shape.last_knot, shape.cutoff, 1, 2, 4, 8, 16])
        edges = np.unique(np.minimum([0, 2, 5, 10, *corners], 10))
        nodes, weights = _get_gauss_legendre_rule()
        halves = np.diff(edges)[:, None] / 2
        u = edges[:-1, None] + halves * (1 + nodes)
        density = np.exp(-u * u / 2) / math.sqrt(2 * math.pi)
        return 2 * float(np.sum(halves * weights * density * even_function(u)))

    @property
    def efficiency(self) -> float:
        """The asymptotic efficiency against least squares, under normal errors."""
        return _compute_efficiency(self)

    @classmethod
    def from_efficiency(cls, efficiency: float) -> Self:
        """The loss of this family that has the given efficiency under normal errors.

        Parameters
        ----------
        efficiency : float
            Relative to least squares, between 0 and 1.

        Returns
        -------
        Loss

        Examples
        --------
        >>> round(fr.Huber.from_efficiency(0.95).tuning, 3)
        1.345
        """
        check_number("efficiency", efficiency, 0, 1)
        shape = cls()._with_tuning(1)
        return shape._with_tuning(_solve_efficiency_tuning(shape, efficiency))


@lru_cache(maxsize=1)
def _get_gauss_legendre_rule() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(32)


@lru_cache(maxsize=256)
def _compute_efficiency(loss: Loss) -> float:
    slope = loss._compute_normal_mean(lambda u: u * loss.psi(u))
    return slope**2 / loss._compute_normal_mean(lambda u: loss.psi(u) ** 2)


def _solve_for_tuning(excess: Callable[[float], float], target: str) -> float:
    if excess(1e-3) * excess(1e4) > 0:
        raise ValueError(f"No tuning constant gives this loss {target}.")
    return float(brentq(excess, 1e-3, 1e4, xtol=1e-14))


@lru_cache(maxsize=256)
def _solve_efficiency_tuning(family: Loss, efficiency: float) -> float:
    return _solve_for_tuning(
        lambda tuning: family._with_tuning(tuning).efficiency - efficiency,
        f"an efficiency of {efficiency}",
    )


@lru_cache(maxsize=256)
def _compute_mean_rho_fraction(loss: Loss) -> float:
    """E ρ(Z) / max ρ, which up to 0.5 is the breakdown point of the consistent M-scale."""
    return loss._compute_normal_mean(loss.rho) / float(loss.rho(1e300))


@lru_cache(maxsize=256)
def _solve_breakdown_tuning(family: Loss, breakdown: float) -> float:
    return _solve_for_tuning(
        lambda tuning: _compute_mean_rho_fraction(family._with_tuning(tuning)) - breakdown,
        f"a breakdown point of {breakdown}",
    )


@dataclass(frozen=True)
class _OneConstant(Loss):
    tuning: float
    _kind: ClassVar[LossKind]

    def __post_init__(self) -> None:
        check_number("tuning", self.tuning, 1e-100, 1e100)

    @property
    def _parameters(self) -> LossParameters:
        return LossParameters(kind=self._kind, tuning=self.tuning)

    def _with_tuning(self, tuning: float) -> Self:
        return type(self)(tuning)

    def __str__(self) -> str:
        return f"{type(self).__name__}({self.tuning:.7g})"


@dataclass(frozen=True)
class Huber(_OneConstant):
    """Quadratic up to `tuning`, and linear beyond: ψ(u) = clip(u, −tuning, tuning).

    Parameters
    ----------
    tuning : float
        In units of the scale. The default gives 95% efficiency under normal errors.

    References
    ----------
    Huber, P. J. (1964). Robust estimation of a location parameter. Annals of Mathematical
    Statistics 35, 73-101.

    Examples
    --------
    >>> fr.Huber().psi([-5, 1, 5])
    array([-1.345,  1.   ,  1.345])
    """

    tuning: float = 1.345
    _kind = LossKind.HUBER


@dataclass(frozen=True)
class Bisquare(_OneConstant):
    """Tukey's loss, with weight (1 − (u/tuning)²)² up to `tuning`, and zero beyond.

    Parameters
    ----------
    tuning : float
        In units of the scale. The default gives 95% efficiency under normal errors.

    References
    ----------
    Beaton, A. E. and Tukey, J. W. (1974). The fitting of power series, meaning polynomials,
    illustrated on band-spectroscopic data. Technometrics 16, 147-185.

    Examples
    --------
    >>> fr.Bisquare(2).weight([0, 1, 3])
    array([1.    , 0.5625, 0.    ])
    """

    tuning: float = 4.685
    _kind = LossKind.BISQUARE

    @classmethod
    def from_breakdown(cls, breakdown: float) -> Self:
        """The bisquare whose M-scale has this breakdown point and is consistent at the normal.

        Parameters
        ----------
        breakdown : float
            In (0, 0.5].

        Returns
        -------
        Bisquare

        Examples
        --------
        >>> round(fr.Bisquare.from_breakdown(0.5).tuning, 4)
        1.5476
        """
        check_number("breakdown", breakdown, 0, 0.5, "(]")
        return cls(_solve_breakdown_tuning(Bisquare(1), breakdown))

    def _with_efficiency(self, efficiency: float) -> Self:
        return self._with_tuning(get_efficient_bisquare(efficiency).tuning)

    def _with_breakdown(self, breakdown: float) -> Self:
        return self._with_tuning(get_resistant_bisquare(breakdown).tuning)


@dataclass(frozen=True)
class Welsch(_OneConstant):
    """The loss with weight exp(−(u/tuning)²/2).

    Parameters
    ----------
    tuning : float
        In units of the scale. The default gives 95% efficiency under normal errors.

    References
    ----------
    Holland, P. W. and Welsch, R. E. (1977). Robust regression using iteratively reweighted
    least-squares. Communications in Statistics - Theory and Methods 6, 813-827.

    Examples
    --------
    >>> fr.Welsch(1).weight([0, 2]).round(3)
    array([1.   , 0.135])
    """

    tuning: float = 2.11
    _kind = LossKind.WELSCH


@dataclass(frozen=True)
class Cauchy(_OneConstant):
    """The loss with weight 1 / (1 + (u/tuning)²).

    Parameters
    ----------
    tuning : float
        In units of the scale. The default gives 95% efficiency under normal errors.

    References
    ----------
    Holland, P. W. and Welsch, R. E. (1977). Robust regression using iteratively reweighted
    least-squares. Communications in Statistics - Theory and Methods 6, 813-827.

    Examples
    --------
    >>> fr.Cauchy(1).weight([0, 2])
    array([1. , 0.2])
    """

    tuning: float = 2.385
    _kind = LossKind.CAUCHY


@dataclass(frozen=True)
class Hampel(Loss):
    """ψ rises up to `a`, is flat up to `b`, and falls to zero at `c`.

    `from_efficiency` keeps the three in the ratio 1 : 2 : 4.

    Parameters
    ----------
    a, b, c : float
        In units of the scale, with 0 < a ≤ b < c.

    References
    ----------
    Hampel, F. R. (1974). The influence curve and its role in robust estimation. JASA 69, 383-393.

    Examples
    --------
    >>> fr.Hampel().psi([1, 3, 6, 9])
    array([1., 2., 1., 0.])
    """

    a: float = 2.0
    b: float = 4.0
    c: float = 8.0

    def __post_init__(self) -> None:
        check_number("a", self.a, 1e-100, 1e100)
        check_number("b", self.b, self.a, 1e100, "[)")
        check_number("c", self.c, self.b, 1e100)

    @property
    def _parameters(self) -> LossParameters:
        return LossParameters(
            kind=LossKind.HAMPEL, tuning=self.a, last_knot=self.b / self.a, cutoff=self.c / self.a
        )

    def _with_tuning(self, tuning: float) -> Self:
        return type(self)(tuning, tuning * (self.b / self.a), tuning * (self.c / self.a))

    def __str__(self) -> str:
        return f"Hampel({self.a:.7g}, {self.b:.7g}, {self.c:.7g})"


@dataclass(frozen=True)
class LQQ(Loss):
    """Koller and Stahel's bounded loss, whose ψ is linear, quadratic, and quadratic again.

    ψ' is 1 up to `c`. It falls linearly to 1 − `s` at `b` + `c`, and then rises linearly, so that
    ψ and ψ' reach zero together. ψ descends more slowly than the bisquare's, which makes a fit less
    sensitive to an error in its scale. The defaults are 95% efficient at the normal.

    Parameters
    ----------
    b : float
        The length of the first quadratic piece.
    c : float
        The end of the linear piece.
    s : float
        One plus the steepest descent of ψ. It must be above 1 and below 2 + 2c/b.

    References
    ----------
    Koller, M. and Stahel, W. A. (2011). Sharpening Wald-type inference in robust regression for
    small samples. Computational Statistics & Data Analysis 55, 2504-2515.

    Examples
    --------
    >>> fr.LQQ().weight([0.5, 2, 4, 8]).round(2).tolist()
    [1.0, 0.74, 0.17, 0.0]
    """

    b: float = 1.4734061
    c: float = 0.9822707
    s: float = 1.5

    def __post_init__(self) -> None:
        check_number("c", self.c, 1e-100, 1e100)
        check_number("b", self.b, 1e-6 * self.c, 1e6 * self.c)
        check_number("s", self.s, 1, 2 + 2 * self.c / self.b)

    @property
    def _parameters(self) -> LossParameters:
        last_knot = 1 + self.b / self.c
        cutoff = 1 + (last_knot + 1) / (self.s - 1)
        return LossParameters(kind=LossKind.LQQ, tuning=self.c, last_knot=last_knot, cutoff=cutoff)

    def _with_tuning(self, tuning: float) -> Self:
        return type(self)(tuning * (self.b / self.c), tuning, self.s)

    def __str__(self) -> str:
        return f"LQQ({self.b:.7g}, {self.c:.7g}, {self.s:.7g})"


def check_loss(loss: object) -> None:
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be a loss such as fr.Huber(1.345), not {loss!r}.")


def check_bounded_loss(loss: Loss) -> None:
    check_loss(loss)
    if not loss._is_bounded:
        raise ValueError(
            f"loss must be bounded: fr.Bisquare, fr.LQQ, fr.Hampel or fr.Welsch; got {loss}. "
            "fr.M takes any loss."
        )


def get_efficient_bisquare(efficiency: float) -> Bisquare:
    """`Bisquare.from_efficiency`, without importing SciPy for the default."""
    if efficiency == 0.95:
        return Bisquare(4.685064948543368)
    return Bisquare.from_efficiency(efficiency)


def get_resistant_bisquare(breakdown: float) -> Bisquare:
    """`Bisquare.from_breakdown`, without importing SciPy for the default."""
    return Bisquare(1.547644980928226) if breakdown == 0.5 else Bisquare.from_breakdown(breakdown)


def compute_clipped_square_mean(tuning: float) -> float:
    """E min(Z², tuning²) for a standard normal Z, which makes Huber's proposal 2 consistent."""
    outside = math.erfc(tuning / math.sqrt(2))
    density = math.exp(-(tuning**2) / 2) / math.sqrt(2 * math.pi)
    return 1 - outside + tuning**2 * outside - 2 * tuning * density
