"""Leave-one-out results, kept for as long as the draws that they came from."""

from typing import Any
from weakref import WeakKeyDictionary

from credibly.predict import Predictions

_RESULTS: WeakKeyDictionary[object, dict[tuple[int, str], dict[str, Any]]] = WeakKeyDictionary()


def results_for(predictions: Predictions) -> dict[str, Any]:
    """Return the cache of scores for these rows and this seed. Nothing is kept for new rows."""
    if predictions.fitted_by is None:
        return {}
    key = predictions.seed, predictions.outcome.unit
    return _RESULTS.setdefault(predictions.fitted_by, {}).setdefault(key, {})
