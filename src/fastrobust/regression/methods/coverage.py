"""The options `h` and `fraction` of the trimmed methods."""

from fastrobust._utils.options import check_count, check_number


def check_coverage(h: int | None, fraction: float | None) -> None:
    if h is not None and fraction is not None:
        raise ValueError(f"Give h or fraction, not both; got h={h} and fraction={fraction}.")
    if h is not None:
        check_count("h", h, high=10**15)
    if fraction is not None:
        check_number("fraction", fraction, 0.5, 1, "[]")


def get_coverage_fraction(h: int | None, fraction: float | None, n: int | None) -> float:
    """The limit of h / n."""
    if h is None:
        return fraction or 0.5
    if n is None:
        raise ValueError(f"A method with h={h} needs n as well.")
    return h / n
