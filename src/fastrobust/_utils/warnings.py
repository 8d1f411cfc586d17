"""The warnings that mark a doubtful result."""

import os
import sys
import warnings
from types import FrameType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class RobustWarning(UserWarning):
    """The base class of the warnings that a returned result may be unreliable.

    Examples
    --------
    Raise every warning of the package as an exception:

    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=fr.RobustWarning):
    ...     fr.fit("calls ~ year", fr.datasets.load("phones")).converged
    True
    """


class ConvergenceWarning(RobustWarning):
    """A solver reached its iteration limit before it met its stopping rule.

    Examples
    --------
    >>> import warnings
    >>> phones = fr.datasets.load("phones")
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     fit = fr.fit("calls ~ year", phones, method=fr.M(max_iter=1))
    >>> fit.converged, caught[0].category.__name__
    (False, 'ConvergenceWarning')
    """


class WeakSupportWarning(RobustWarning):
    """Part of the result is estimated from too few rows.

    Examples
    --------
    >>> import warnings
    >>> x = np.r_[np.arange(20.0), np.arange(100.0, 120.0)]
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     curve = fr.smooth.local_polynomial(x, np.sin(x), bandwidth=1)
    >>> caught[0].category.__name__
    'WeakSupportWarning'
    """


def find_caller_frame() -> tuple[FrameType, int]:
    """The first caller outside the package, and how many calls up it is."""
    frame, level = sys._getframe(), 0
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    return frame, level


def warn(message: str, category: type[RobustWarning]) -> None:
    warnings.warn(message, category, stacklevel=find_caller_frame()[1])
