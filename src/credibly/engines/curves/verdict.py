"""Checks of a curve's draws that R-hat cannot make: for other modes, and limits set by priors."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from credibly.arrays import Floats
from credibly.engines.curves.climbing import Optimiser, Peak, is_sharp
from credibly.engines.curves.search import Modes, has_one_mode, modes_of, subsampled
from credibly.engines.curves.space import CurveSpace, gram, inverse
from credibly.errors import joined, listing, quoted
from credibly.model import Model, Posterior

# A mode with this share of the posterior is worth a mention.
_NOTABLE = 0.05
# This share of the draws can lie nearest to a mode that was never visited, in another's tail.
_STRAY = 0.002
_MOST_OUT_OF_ORDER = 0.1
# The average curve may leave this much more unexplained than the best, and still stand for it.
_MOST_EXCESS = 0.08
_STRONG_PULL = 1.0
_MOST_DRAWS, _TAIL_DRAWS = 2000, 15


@np.errstate(all="ignore")
def judged(model: Model, posterior: Posterior, rng: np.random.Generator) -> Posterior:
    """Return the draws of a curve, with its rates in order, and with any notes or trouble."""
    if not model.is_nonlinear and has_one_mode(model):
        return posterior
    is_in_order = model.is_in_order(posterior)
    if (share := 1 - is_in_order.mean()) > _MOST_OUT_OF_ORDER:
        assert model.mean.curve is not None
        return _troubled(
            posterior,
            f"the data can hardly tell {joined([*map(quoted, model.mean.curve.order)])} apart, and "
            f"they swap places in {share:.0%} of the draws. Try a curve with one rate.",
        )
    if share:
        # The draws that are in order are draws from the posterior under that constraint.
        kept = np.arange(posterior.size)
        kept[~is_in_order] = rng.choice(kept[is_in_order], np.count_nonzero(~is_in_order))
        posterior = posterior.take(kept)
    space, modes = CurveSpace(model), modes_of(model)
    points = space.at(posterior)[:, :: -(-posterior.size // _MOST_DRAWS)]
    peaks, shares = _separate_peaks(space, modes, points)
    notes = [*_notes_on_mirrors(space, modes)]
    notes += _notes_on_limits(subsampled(space), points) if model.is_nonlinear else []
    if (shares > _NOTABLE).sum() > 1:
        notes.append(
            _note_on_modes(space, [p for p, s in zip(peaks, shares, strict=True) if s > _NOTABLE])
        )
    masses = np.exp([peak.log_mass - peaks[0].log_mass for peak in peaks])
    for missed in np.flatnonzero((masses > _NOTABLE * masses.sum()) & (shares < _STRAY))[:1]:
        place = _largest_difference(space, peaks[missed], peaks[int(shares.argmax())])
        words = f"the curve has another mode, with {place}, which the sampler did not visit"
        if not model.latent:
            return _troubled(posterior, f"{words}. Give priors that choose between the modes.")
        notes.append(f"Without its group terms and smooths, {words}. Priors can rule one out.")
    if (excess := _excess(space, modes.highest, points)) > _MOST_EXCESS:
        best = space.values(modes.highest.point[:, None])[0][:, 0]
        values = joined([f"{space.names[j]} = {best[j]:.4g}" for j in space.in_curve[:8]])
        words = (
            f"curve fits best at {values}, but the average curve leaves {excess:.0%} more "
            "unexplained. The rows are too few to rule out the far wider region that the priors "
            "allow, so the estimates depend on how wide those are."
        )
        # A named curve's priors follow the data's ranges, so that region is a plausible one.
        names = {space.names[j] for j in space.in_curve}
        if all(each.default for each in model.layout.parameters if each.name in names):
            notes.append(f"The {words}")
        else:
            posterior = _troubled(posterior, f"the {words} Give narrower priors.")
    return replace(posterior, notes=tuple(notes))


def _troubled(posterior: Posterior, reason: str) -> Posterior:
    """Return the draws marked as unreliable for this reason, unless they already are."""
    return replace(posterior, trouble=posterior.trouble or f"Do not rely on this fit: {reason}")


def _separate_peaks(space: CurveSpace, modes: Modes, points: Floats) -> tuple[list[Peak], Floats]:
    """Return the peaks that have dips between them, and the share of the draws nearest to each."""
    peaks = modes.peaks[:1]
    for peak in modes.peaks[1:]:
        peaks += [peak] * all(Optimiser(space).are_apart(peak, other) for other in peaks)
    gaps = [(points - peak.point[:, None])[space.in_curve] for peak in peaks]
    distances = [(p.precision @ gap * gap).sum(axis=0) for p, gap in zip(peaks, gaps, strict=True)]
    return peaks, np.bincount(np.argmin(distances, axis=0), minlength=len(peaks)) / points.shape[1]


def _largest_difference(space: CurveSpace, peak: Peak, other: Peak) -> str:
    """Return the value at a peak of the parameter in which it differs most from another."""
    variances = sum(inverse(each.precision).diagonal() for each in (peak, other))
    j = space.in_curve[np.argmax((peak.point - other.point)[space.in_curve] ** 2 / variances)]
    here, there = space.values(np.column_stack([peak.point, other.point]))[0][j]
    return f"{quoted(space.names[j])} near {here:.3g} in place of {there:.3g}"


def _note_on_modes(space: CurveSpace, peaks: list[Peak]) -> str:
    """Return the note for draws that cover several modes."""
    place = _largest_difference(space, peaks[1], peaks[0])
    return (
        f"The posterior has {len(peaks)} separate modes; one has {place}. "
        "The draws cover them all, so a parameter's mean may lie between them, where it fits "
        "badly. Priors can choose one."
    )


def _notes_on_mirrors(space: CurveSpace, modes: Modes) -> Iterator[str]:
    """Yield a note if other parameter values give the same curve."""
    for mirror in modes.mirrors[:1]:
        place = _largest_difference(space, mirror, modes.peaks[0])
        yield (
            "The posterior has several modes with the very same curve, as when two terms swap or a "
            f"sign changes; one has {place}. The draws keep to one "
            "mode, which changes no prediction."
        )


def _notes_on_limits(space: CurveSpace, points: Floats) -> Iterator[str]:
    """Yield a note on the ends of intervals that the priors hold in place."""
    if points.shape[1] < 400:
        return
    tail = np.linspace(0.01 * points.shape[1], 0.04 * points.shape[1], _TAIL_DRAWS).astype(int)
    sides: dict[tuple[bool, ...], list[str]] = {}
    shares = {each.name for each in space.model.layout.parameters if each.simplex}
    for at, j in enumerate(space.in_curve):
        ends = points[:, np.argsort(points[j])[np.r_[tail, ~tail]]]
        information = space.scores(ends)[1]
        slopes, prior = space.prior_expansion(ends)
        precision = gram(space.linearised(ends, space.in_curve)[1], information)
        own = inverse(precision + prior[:, None] * np.eye(prior.shape[1]))[:, at]
        share = np.median(((own**2 * prior).sum(axis=1) / own[:, at]).reshape(2, -1), axis=1)
        # A long tail has little curvature, but it still pulls an end inward by some local sds.
        pull = np.median(((own * slopes).sum(axis=1) / own[:, at] ** 0.5).reshape(2, -1), axis=1)
        if space.names[j] not in shares:
            is_set = (share > 0.5) | (pull * [1, -1] > _STRONG_PULL)
            sides.setdefault(tuple(is_set), []).append(space.names[j])
    words: dict[tuple[bool, ...], str] = {
        (True, False): "the lower limit",
        (False, True): "the upper limit",
        (True, True): "both limits",
    }
    if parts := [
        f"{words[key]} of {listing(own, most=6)}" for key, own in sides.items() if any(key)
    ]:
        yield (
            f"The priors, more than the data, set {'; and '.join(parts)}. The rows show too little "
            "of the curve, as when an ED50 or an asymptote lies beyond the values that were tried, "
            "or a steep part falls between them."
        )


def _excess(space: CurveSpace, peak: Peak, points: Floats) -> float:
    """Return how much more the average curve leaves unexplained than a sharp least-squares peak.

    A narrow peak can hold little of the posterior beside a plateau that is as wide as the priors.
    """
    model, dispersion = space.model, str(space.model.family.dispersion)
    is_plain = model.has_normal_noise and model.predictor(dispersion).is_constant
    if not is_plain or model.latent or model.correlation or model.has_censoring:
        return 0.0
    if not model.is_nonlinear or len(space.rows) > 500 or not is_sharp(space, peak).any():
        return 0.0
    average = space.linearised(points, [])[0].mean(axis=1)
    squares = space.weights @ (space.y - np.column_stack([average, peak.eta])) ** 2
    return float(squares[0] / squares[1] - 1)
