"""The contents of a file of an older format, as the next format has them."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from credibly.formula.censored_column import CENSORED_COLUMN
from credibly.formula.centring import plain_means_key
from credibly.formula.time_grid import TIME_GRID
from credibly.rows import MEAN
from credibly.saving.arviz_groups import draws_group_name
from credibly.saving.writing import block_array

Arrays = dict[str, dict[str, Any]]


def _from_format_1(arrays: Arrays, saved: Any) -> None:
    """Convert format 1, which kept the named coefficients and a centred intercept.

    Its priors are all there as text, and none is centred(...), so they keep their meaning.
    """
    reported, own = arrays[draws_group_name(saved["request"]["prior_only"])], arrays["credibly"]
    names = list(saved["priors"])
    for key, centres, intercept in [
        (MEAN, saved["centres"], "centred_intercept"),
        ("sigma", saved["sigma_centres"] or [], "centred_sigma_intercept"),
    ]:
        draws, names = [reported[name] for name in names[: len(centres)]], names[len(centres) :]
        if intercept in own:
            draws[0], saved["learnt"][plain_means_key(key)] = own[intercept], centres
        if draws:
            own[block_array(key, "values")] = np.stack(draws, axis=-1)
    while names and not names[0].startswith("sd("):
        name = names.pop(0)
        own[block_array(name, "values")] = reported[name][..., None]
    for number in range(sum(name.startswith("cholesky_") for name in own)):
        root = own[block_array(f"term {number}", "root")] = own[f"cholesky_{number}"]
        count = root.shape[-1]
        while count < len(names) and names[count].startswith("cor("):
            count += 1
        draws, names = [reported[name] for name in names[:count]], names[count:]
        own[block_array(f"term {number}", "values")] = np.stack(draws, axis=-1)
    saved["rows_without_trials"] = 0
    # Its ar() errors were stationary whatever cov said.
    saved["formula"] = re.sub(r"(\bar\([^;]*?\bcov = )[^,)]+", r"\1TRUE", saved["formula"])


def _from_format_2(arrays: Arrays, saved: Any) -> None:
    """Convert format 2, which took survival times as exact, and cens() as of the first column."""
    learnt = saved["learnt"]
    learnt[TIME_GRID] = None
    if "the outcome falls" in learnt:
        learnt[CENSORED_COLUMN] = [0, learnt.pop("the outcome falls")]


# Each migration is keyed by the format that it reads, and changes its arguments in place.
MIGRATIONS: dict[int, Callable[[Arrays, Any], None]] = {1: _from_format_1, 2: _from_format_2}
