"""The mean of a transformed or clipped outcome in any family: a closed form, or else quadrature."""

from functools import cache

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError
from credibly.families import LINKS, Family, ParameterValues
from credibly.predict.transforms import EXP, Step, Transform

_SQUARE = Step("power", 2)
# Gauss-Legendre nodes on each side of the centre, and how many scales they reach.
_NODES, _REACH, _HEAVY_REACH = 56, 200, 1e6
# Counts up to this are summed. Beyond it their probabilities are smooth enough to integrate.
_MOST_SUMMED = 150
# The share of a row's distribution that may lie where a transform is undefined.
_MOST_UNDEFINED = 0.05


def has_closed_form(family: Family, transform: Transform) -> bool:
    """Return True if the unclipped mean of a transform needs no quadrature."""
    if transform.bends == (EXP,) and type(family).exponential_mean is not Family.exponential_mean:
        return True
    return transform.bends in ((), (_SQUARE,)) or _of_a_normal(family, transform) is not None


def why_no_mean(family: Family, transform: Transform) -> str | None:
    """Return the reason why an unclipped transform has no mean whatever the parameters, if any."""
    first = transform.bends[0] if transform.bends else Step("linear")
    if first.kind == "power" and first.a < 0:
        pole = Transform((transform.ends[0],)).inverse()(np.zeros(1))
        if family.support.holds(pole).all():
            return (
                f"the {family.name} family allows values near {pole[0] + 0:g}, where it is infinite"
            )
    if first == EXP and transform.bends[-1] == EXP and _has_heavy_tails(family):
        return (
            f"the tails of the {family.name} family are too heavy for its exponential to have one"
        )
    return None


@np.errstate(all="ignore")
def transformed_mean(
    family: Family, at: ParameterValues, transform: Transform, lower: float, upper: float
) -> Floats:
    """Return E transform(clip(Y, lower, upper)), as rows x draws. It is infinite if it diverges."""
    lower, upper = (
        limit if np.isfinite(limit) and family.support.spans(limit) else side
        for limit, side in ((lower, -np.inf), (upper, np.inf))
    )
    if (of_working := _of_a_normal(family, transform)) is not None:
        ends = (family.working(np.array(e)) if np.isfinite(e) else e for e in (lower, upper))
        return _normal_mean(at.mu, at["sigma"], of_working, *map(float, ends))
    before, after = transform.ends
    if not transform.bends and lower == -np.inf:
        if upper == np.inf:
            return transform(family.mean(at))
        if (restricted := family.restricted_mean(upper, at)) is not None:
            return transform(restricted)
    if transform.bends == (_SQUARE,) and lower == -upper == -np.inf:
        return after.of(before.of(family.mean(at)) ** 2 + before.a**2 * family.variance(at))
    is_exponential = transform.bends == (EXP,) and lower == -upper == -np.inf
    if is_exponential and (mean := family.exponential_mean(before.a, at)) is not None:
        return after.of(np.exp(before.b) * mean)
    return _by_quadrature(family, at, transform, lower, upper)


def _of_a_normal(family: Family, transform: Transform) -> Transform | None:
    """Return the transform as one of a normal variable, if that is linear or exponential."""
    if not family.normal:
        return None
    whole = Transform((EXP,) * family.models_logs).then(*transform.steps)
    return whole if whole.bends in ((), (EXP,)) else None


def _normal_mean(
    mu: Floats, sigma: Floats, transform: Transform, lower: float, upper: float
) -> Floats:
    from scipy.special import log_ndtr, ndtr

    before, after = transform.ends
    mu, sigma = before.of(mu), abs(before.a) * sigma
    lower, upper = sorted(before.of(np.array([lower, upper])))
    if lower == -upper == -np.inf:
        return after.of(np.exp(mu + sigma**2 / 2) if transform.bends else mu)
    low, high = (lower - mu) / sigma, (upper - mu) / sigma
    if transform.bends:
        top, bottom = (log_ndtr(z - sigma) + mu + sigma**2 / 2 for z in (high, low))
        total = np.exp(top) - np.exp(bottom)
    else:
        densities = (np.exp(-(low**2) / 2) - np.exp(-(high**2) / 2)) / np.sqrt(2 * np.pi)
        total = mu * (ndtr(high) - ndtr(low)) + sigma * densities
    for limit, z in ((lower, low), (upper, -high)):
        if np.isfinite(limit):
            total += (np.exp(limit) if transform.bends else limit) * ndtr(z)
    return after.of(total)


def _by_quadrature(
    family: Family, at: ParameterValues, transform: Transform, lower: float, upper: float
) -> Floats:
    """Sum over the limits and the values that have a probability, and integrate over the rest.

    The result is conditional on the transform's being defined, which it must nearly always be.
    """
    total, defined, rest = np.zeros(at.eta.shape), np.zeros(at.eta.shape), np.ones(at.eta.shape)
    singles = range(_MOST_SUMMED + 1) if family.discrete else family.piles
    masses = [(lower, 1 - family.survival(lower, at))] if np.isfinite(lower) else []
    masses += [(upper, family.survival(upper, at))] if np.isfinite(upper) else []
    inside = (y for y in singles if lower < y <= upper and family.support.spans(y))
    drawn = ((y, np.exp(family.log_density(np.full((1, 1), float(y)), at))) for y in inside)
    for y, mass in (each for source in (masses, drawn) for each in source):
        rest -= mass
        if np.isfinite(value := transform(np.array(float(y)))):
            total += value * mass
            defined += mass
    if family.discrete:
        lower, upper = np.floor(max(lower, _MOST_SUMMED)) + 0.5, np.floor(upper) + 0.5
    elif transform.bends and transform.bends[-1].kind in ("log", "logit"):
        low, high = sorted(transform.inverse()(np.array([-np.inf, np.inf])))
        if lower < low and family.support.spans(low - 1e-9):
            lower, rest = low, rest - (1 - family.survival(low, at)) * np.isinf(lower)
        if high < upper and family.support.spans(high + 1e-9):
            upper, rest = high, rest - family.survival(high, at) * np.isinf(upper)
    if lower < upper and (has_more := rest > 1e-12).any():
        mean = _between(family.positive_part, at, transform, lower, upper)
        total += np.where(has_more, rest * mean, 0)
        defined += rest * has_more
    if (defined.mean(axis=1) < 1 - _MOST_UNDEFINED).any():
        raise ModelError(
            f"The {family.name} model expects many outcomes where the transform that was asked "
            "for is undefined, as a log is at 0 or less, so it has no mean on that scale."
        )
    return total / defined


def _between(
    family: Family, at: ParameterValues, transform: Transform, lower: float, upper: float
) -> Floats:
    """Return the transform's mean, given that the outcome lies between two limits.

    The nodes are sinh-spaced around each distribution's centre, on the scale where it is unbounded.
    """
    link, centre, scale = family.location_and_scale(at)
    reach = np.arcsinh(_HEAVY_REACH if link.is_identity and _has_heavy_tails(family) else _REACH)
    low, high = (
        np.arcsinh((link.forward(np.array(limit)) - centre) / scale).clip(-reach, reach)
        if np.isfinite(limit)
        else np.full(at.eta.shape, np.sign(limit) * reach)
        for limit in (lower, upper)
    )
    middle = np.clip(0, low, high)
    total, mass, far = np.zeros((3, *at.eta.shape))
    for end in (low, high):
        for node, weight in zip(*_legendre_nodes(), strict=True):
            u = middle + node * (end - middle)
            t = centre + scale * np.sinh(u)
            y = link.mean(t)
            slope = 1.0 if link.is_identity else y if link.is_log else y * (1 - y)
            height = np.exp(family.log_density(y, at)) * slope * scale
            share = np.where(np.isfinite(height), weight * np.abs(end - middle) * height, 0)
            share *= np.cosh(u)
            term = np.where(share > 0, share * transform(y), 0)
            total, mass = total + term, mass + share
            far += np.abs(term) * ((share < 1e-30) | (np.abs(u) > 0.98 * reach))
    # A sum that its farthest terms still move does not converge.
    size = np.abs(total) + mass * np.abs(np.nan_to_num(transform(link.mean(centre + scale))))
    mean = np.where((mass > 1e-12) & (far > 0.01 * size), np.inf, total / mass)
    return np.where(mass > 0, mean, transform(link.mean(centre + scale * np.sinh(middle))))


@cache
def _legendre_nodes() -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    return (nodes + 1) / 2, weights / 2


@np.errstate(all="ignore")
def _has_heavy_tails(family: Family) -> bool:
    """Return True if the density falls more slowly than any exponential."""
    others = {name: np.array([0.5]) for name in family.parameter_names}
    at = ParameterValues(np.ones((1, 1)), LINKS[family.links[0]], others)
    far = 1e12
    return family.support.spans(far) and bool(family.log_density(np.full((1, 1), far), at) > -1e4)
