"""What a column is: an ID, a time, a rating, a code, a coordinate, or a row's time at risk.

A column's values decide wherever they can. Its name is consulted only where they fit two roles.

Common names are read in several languages.

- An ID is five or more whole numbers that come in runs, are equally common, or have a ragged
  histogram. Quantities, copies of the outcome and missing labels are never groups, and a smooth
  effect of the number is never clustering.
- A time is a date, even steps with a name such as `day`, or a predictor with one row at each of 30
  even steps or more.
- Coordinates are a pair of names. `x` and `y`, or `col` and `row`, must also have similar ranges.
- Time at risk is the offset in a table of rates or of single events. The event ends it, so no
  remedy makes it a predictor.
"""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import permutations, product

import numpy as np
import pandas as pd

from credibly.arrays import Floats, Ints
from credibly.formula.visits import in_time_order
from credibly.predict.covariates import Covariate

# Fewer groups are better served by a fixed effect each, and fewer values may be any scale.
FEWEST_IDS = 5
_MOST_ON_A_SCALE = 7
# In English, German, French, Spanish, Portuguese, Italian, Dutch, Russian, Chinese and Japanese.
_WORDS = {
    "id": r"id|code|codigo|codice|kennung|код|.*(?:编号|番号)|(?:subj(?:ect)?|patient|person|site"
    r"|school|class|study|fam(?:ily)?|item|cluster|group|firm|state)id",
    "group": "subject|subj|participant|patient|person|group|cluster|unit|site|school|class|family"
    "|block|batch|plot|herd|litter|item|judge|rater|firm|center|centre|region|district|county|state"
    "|country|village|hospital|clinic|study|no|nr|num|number|proband|gruppe|schule|klasse|sujet"
    "|groupe|ecole|classe|sujeto|paciente|grupo|escuela|escola|centro|soggetto|scuola|школа|学校",
    "time": "t|time|timestamp|date|datetime|second|minute|hour|day|week|month|quarter|year|yr"
    "|period|wave|trial|step|visit|zeit|datum|tag|woche|monat|jahr|temps|jour|semaine|mois|annee"
    "|tiempo|fecha|dia|semana|mes|ano|tempo|giorno|mese|anno|tijd|dag|maand|jaar|день|месяц|год"
    "|年|年份|年度|月|月份|日|日期|时间|時間",
    "quantity": "age|educ|education|year|yr|day|hour|time|count|size|score|rating|grade|rank|dose"
    "|income|height|weight|experience|price|cost|amount|quantity|alter|preis|menge|jahr|prix|annee"
    "|edad|precio|cantidad|idade|preco|eta|prezzo|leeftijd|prijs|возраст|цена|年龄|年齢|价格|価格",
    "at risk": "pyear|pyr|py|personyear|persontime|ptime|futime|followup|risk|risktime",
    "entry": "start|tstart|entry|enter|begin|piece|interval|episode",
    "of a place": "coord|coordinate|utm|pos|position|loc|location|centroid|cent|grid|point|proj|gps"
    "|decimal|dd|deg|degree|m|km|meter|metre|wgs",
}
# The words for two coordinates, across and up. Those of the first two pairs mean nothing else.
_AXES = [
    ("longitude|longitud|longitudine|lon|long|lng|laengengrad|langengrad|долгота|经度|経度",
     "latitude|latitud|latitudine|lat|breitengrad|широта|纬度|緯度"),
    ("easting|east|utme|rechtswert", "northing|north|utmn|hochwert"),
    ("x|xcoord|coordx|utmx|xutm|xpos|xloc", "y|ycoord|coordy|utmy|yutm|ypos|yloc"),
    ("col|column", "row"),
]  # fmt: skip


def _words(name: str) -> list[str]:
    """Return the words of a name, without their case and accents."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    plain = "".join(c for c in unicodedata.normalize("NFD", spaced) if not unicodedata.combining(c))
    joined = re.sub(r"\b(person|follow)[\W_]+(?=year|time|up)", r"\1", plain)
    return re.findall(r"[^\W\d_]+", joined)


def _says(name: str, role: str) -> list[bool]:
    """Return whether each word of a name speaks of a role."""
    return [bool(re.fullmatch(f"(?:{_WORDS[role]})s?", word)) for word in _words(name)]


def is_named_as_an_id(name: str) -> bool:
    """Return whether a name is like `school` or `id_school`, and unlike `school_size`."""
    groups = _says(name, "group")
    is_id = any(_says(name, "id")) or (any(groups) and all(groups))
    return is_id and not any(_says(name, "quantity"))


def is_id(column: Covariate) -> bool:
    """Return whether whole numbers only name groups. A quantity has a smooth histogram."""
    values = column.values[~np.isnan(column.values)]
    if column.kind != "number" or (values % 1).any() or len(column.distinct) < FEWEST_IDS:
        return False
    counts = np.unique(values, return_counts=True)[1]
    is_long, logs = len(counts) > _MOST_ON_A_SCALE, np.log(counts) - np.log(counts).mean()
    is_by_design = runs(values) == len(counts) or counts.var() <= 2 * counts.mean()
    smoothness = logs[1:] @ logs[:-1] / max(logs @ logs, 1e-9)
    if is_long and smoothness > 0.6 and not is_by_design:
        return any(_says(column.name, "id"))
    # Doses, years and prices can be as balanced as groups are.
    if is_named_as_an_id(column.name) or any(_says(column.name, "quantity")):
        return is_named_as_an_id(column.name)
    return bool(is_by_design or (is_long and smoothness <= 0.3))


def is_time(column: Covariate) -> bool:
    """Return whether a column holds dates, or comes in even steps and is named like a time."""
    if column.kind not in {"number", "date"} or np.isnan(column.values).any():
        return False
    return column.kind == "date" or (any(_says(column.name, "time")) and _is_even(column.distinct))


def visit_ranks(column: Covariate) -> Floats | None:
    """Return each row's place in time, if a column holds labels of visits that show their order."""
    if not (column.levels and any(_says(column.name, "time"))) or np.isnan(column.values).any():
        return None
    present = [column.describe(value) for value in column.distinct]
    if (order := in_time_order(present, is_ordered=False)) is None:
        return None
    ranks = np.array([order.index(label) for label in present], float)
    return ranks[column.codes]


def is_period(column: Covariate) -> bool:
    """Return whether a column holds the times at which rows were observed by design.

    Each has several rows, and about as many as any other. A duration, such as the days of a stay,
    has a lopsided histogram, and may be caused by a treatment.
    """
    if not is_time(column):
        return False
    counts = np.unique(column.values, return_counts=True)[1]
    return bool(counts.min() >= max(3, counts.max() / 2))


def is_index(column: Covariate) -> bool:
    """Return whether a column has one row at each of 30 even steps or more, unlike a dose."""
    values = column.values
    if column.kind != "number" or len(values) < 30 or np.isnan(values).any():
        return False
    # The smallest values rule out most columns, with no need to sort them all.
    smallest = np.partition(values, min(1000, len(values) - 1))[:1000]
    if not _is_even(np.unique(smallest)):
        return False
    return len(column.distinct) == len(values) and _is_even(column.distinct)


def _is_even(distinct: Floats) -> bool:
    gaps = np.diff(distinct)
    return len(gaps) > 2 and bool(np.mean(gaps < 1.1 * gaps.min()) >= 0.5)


def coordinates_among(
    columns: Sequence[Covariate], used: Collection[str] = ()
) -> tuple[Covariate, Covariate] | None:
    """Return two columns that place the rows on a map, the one across first, or else None.

    Any two numbers could, so their names must make a pair, such as `site_lon` and `site_lat`.
    Where a model has `used` x and not y, y may be another outcome, unless it is spread as evenly.
    """
    numbers = [column for column in columns if column.kind == "number"]
    for rank, axes in enumerate(_AXES):
        named = [[(c, r) for c in numbers if (r := _rest(c.name, own)) is not None] for own in axes]
        for (across, rest), (up, other) in product(*named):
            is_plain = rank < 2 or all(_says(" ".join(rest), "of a place"))
            if rank >= 2 and (across.name in used) != (up.name in used):
                is_plain = is_plain and _is_flat(across) and _is_flat(up)
            if rest == other and is_plain and _cover_a_plane(across, up, 100 if rank < 2 else 10):
                return across, up
    return None


def _rest(name: str, axis: str) -> list[str] | None:
    """Return a name's other words, if just one of them is a word for this axis."""
    words = _words(name)
    rest = [word for word in words if not re.fullmatch(axis, word)]
    return rest if len(rest) == len(words) - 1 else None


def _is_flat(column: Covariate) -> bool:
    """Return whether a column's kurtosis is nearer to a uniform's 1.8 than to a normal's 3."""
    squares = (column.values - np.nanmean(column.values)) ** 2
    return bool(np.nanmean(squares**2) < 2.2 * np.nanmean(squares) ** 2)


def _cover_a_plane(across: Covariate, up: Covariate, most_ratio: float) -> bool:
    """Return whether two columns have like ranges, and are not two measures of one size."""
    places = np.column_stack([across.values, up.values])
    places = places[np.isfinite(places).all(axis=1)]
    if len(places) < 10 or across.has_few_values(3) or up.has_few_values(3):
        return False
    ranges = np.ptp(places, axis=0)
    if not ranges.max() < most_ratio * ranges.min():
        return False
    return most_ratio > 10 or bool(abs(np.corrcoef(places.T)[0, 1]) < 0.8)


def is_rating(values: Floats, counts: Ints) -> bool:
    """Return whether distinct values make a short scale. Counts thin out, and a scale stops."""
    rows = counts.sum()
    if rows < 4 * len(values) or len(values) > 11:
        return False
    stops_short = counts[-1] >= max(5, counts[-2] / 2, rows / 40)
    if len(values) > _MOST_ON_A_SCALE:
        return bool(stops_short and values[0] in (0, 1) and (np.diff(values) == 1).all())
    return bool(stops_short or values[0] != 0 or (values % 1).any())


def is_code(column: Covariate) -> bool:
    """Return whether a few whole numbers in a row may stand for labels, which have no ratios."""
    return column.has_few_values(_MOST_ON_A_SCALE) and bool((np.diff(column.distinct) == 1).all())


def is_row_number(column: Covariate) -> bool:
    """Return whether a column names each row. Sample sizes differ too, but lie too far apart."""
    values, rows = column.values, len(column.values)
    is_dense = column.kind == "label" or (not (values % 1).any() and np.ptp(values) < 2 * rows)
    return bool(is_dense and len(column.distinct) == rows)


def is_time_at_risk(name: str, events: Floats, predictors: Sequence[Covariate]) -> bool:
    """Return whether an exposure is follow-up time, which ends at an event and so reveals it.

    It is if no row has two events, or if the rows are the cells of a table of rates.
    """
    if events.max() <= 1:
        return True
    cells = pd.DataFrame({p.name: p.values for p in predictors})
    is_tabled = all(p.has_few_values(len(events) // 2) for p in predictors) and len(predictors) > 1
    return (is_tabled and not cells.duplicated().any()) or any(_says(name, "at risk"))


def is_split_follow_up(time: Floats, events: Floats, columns: Sequence[Covariate]) -> bool:
    """Return whether rows may be pieces of follow-up, whose clocks do not all start at 0."""
    numbers = [column.values for column in columns if column.kind == "number"]
    # Some column is a start, and another a stop.
    pairs = ((a, b) for a, b in permutations(numbers, 2) if np.isclose(b[0] - a[0], time[0]))
    if any(a.any() and np.allclose(b - a, time) for a, b in pairs):
        return True
    for column in columns:
        rows = pd.DataFrame({"time": time, "event": events}).groupby(column.values)
        sizes, longest = rows.size(), rows["time"].transform("max")
        # A subject has several rows, and at most one event.
        if 10 <= len(sizes) <= 0.8 * sizes.sum() and rows["event"].sum().max() <= 1:
            return True
        # Those who survive a piece all have its full length, and make up the next piece.
        full = pd.Series((time == longest) & (events == 0)).groupby(column.values).sum()
        lengths = rows["time"].max()[full >= np.maximum(5, sizes / 4)]
        if lengths.nunique() > 1 or full[lengths.index].isin(sizes).sum() > (len(sizes) - 1) / 2:
            return True
        is_subject = is_named_as_an_id(column.name) and sizes.sum() / 10 <= len(sizes) < sizes.sum()
        if is_subject or (any(_says(column.name, "entry")) and column.kind != "date"):
            return True
    return False


def runs(values: Floats | Ints) -> int:
    """Count the runs of equal values, ignoring missing ones."""
    return 1 + int(np.count_nonzero(np.diff(values[~np.isnan(values)])))
