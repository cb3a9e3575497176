"""Numbers as text, with the digits that their size and uncertainty deserve."""

import math
from collections.abc import Iterable, Sequence

# Beyond these powers of ten, exponents are easier to read than runs of zeros.
_SMALLEST_PLAIN = -5
_LARGEST_PLAIN = 7
_MOST_DIGITS = 15


def fixed(value: float, decimals: int = 1) -> str:
    """Format a number to so many decimals. NaN becomes `-`, and `-0.0` loses its sign."""
    if math.isnan(value):
        return "-"
    if math.isfinite(value) and abs(value) >= 10.0**_MOST_DIGITS:
        return f"{value:.3e}"
    return f"{value:z.{decimals}f}"


def significant(value: float, digits: int = 3) -> str:
    """Format a number to so many significant digits, keeping every digit before the point."""
    return matching([value], abs(value), digits)[0]


def matching(values: Iterable[float], uncertainty: float, digits: int = 2) -> list[str]:
    """Format numbers, all rounded where `uncertainty` has so many significant `digits`."""
    if not math.isfinite(uncertainty) or uncertainty <= 0:
        return [significant(v) if math.isfinite(v) and v else fixed(v, 0) for v in values]
    place = _exponent(uncertainty, digits) - digits + 1
    return [_rounded_at(value, place, digits) for value in values]


def with_interval(values: Sequence[float], is_ratio: bool = False) -> list[str]:
    """Return an estimate and its two limits, rounded where half of the interval has two digits.

    A ratio's interval can span powers of ten, so there each keeps two digits of its own.
    """
    half = (values[2] - values[1]) / 2
    if is_ratio:
        return [matching([value], min(half, value))[0] for value in values]
    return matching(values, half)


def probability(share: float) -> str:
    """Return a share of draws, which can never show that something is certain."""
    if share > 0.999 or share < 0.001:
        return "> 0.999" if share > 0.5 else "< 0.001"
    return fixed(share, 2 if 0.01 <= share <= 0.99 else 3)


def percent(share: float) -> str:
    """Format a share as a percentage: 0.95 as `95%`, and 0.975 as `97.5%`."""
    return f"{100 * share:.10g}%"


def _exponent(value: float, digits: int) -> int:
    return int(f"{value:.{digits - 1}e}".partition("e")[2])


def _rounded_at(value: float, place: int, digits: int) -> str:
    if not math.isfinite(value) or value == 0:
        return fixed(value, 0)
    exponent = _exponent(value, _MOST_DIGITS)
    leading = place + digits - 1
    is_tiny = max(exponent, leading) < _SMALLEST_PLAIN
    is_huge = place > 0 and max(exponent, leading) >= _LARGEST_PLAIN
    if is_tiny or is_huge or exponent - place >= _MOST_DIGITS:
        return f"{value:.{min(max(exponent - place, 0), _MOST_DIGITS - 1)}e}"
    if _exponent(value, 1) < place:
        # Rounding would show a value that is not zero as zero.
        return significant(value, 1)
    return fixed(value, max(0, -place))
