"""How people write numbers, units, dates and missing values in text."""

import re
import unicodedata
from decimal import Decimal

MISSING_MARKS = frozenset(
    ["", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "\\N"]
)
_FOLDED_MISSING_MARKS = frozenset(mark.casefold() for mark in MISSING_MARKS)
NON_ANSWER = re.compile(
    r"\b(?:missing|refus\w+|declined|unknown|skipped|inapplicable|(?:don.?t|do not) know"
    r"|no (?:answer|response|data)|(?:prefer|rather) not"
    r"|not (?:applicable|answered|asked|stated|ascertained))\b|^\W*(?:dk|n/?a|iap)\b",
    re.IGNORECASE,
)

PLAIN_NUMBER = re.compile(
    r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?)", re.ASCII | re.IGNORECASE
)
CURRENCY = "[$€£¥₹₩₽₺₪]"
_UNIT = (
    r"(?:(?:[kcdmµμunp]?(?:g|m|l|s|mol|eq|pa|hz|j|w|v|cal|iu)|u|mmhg|bpm|pp[mb]|ha|lbs?|oz|ft|in"
    r"|(?:sec|second|min|minute|hr|hour|day|wk|week|month|yr|year|point|dollar|euro|count|score"
    r"|(?:kilo|centi|milli)?(?:gram|met(?:er|re)|lit(?:er|re))|mile|pound|degree|unit)s?|inch(?:es)?"
    rf"|h|d|mph|percent|usd|eur|gbp|(?:°|deg) ?[cf]?|[%‰]|{CURRENCY})(?:\^?-?\d|[²³])?)"
)
UNIT = re.compile(rf"(?:1/)?{_UNIT}(?:(?:[/·* ]| per ){_UNIT}){{0,3}}", re.IGNORECASE)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|[+-]\d\d(?::?\d\d)?))?"
DATE = re.compile(
    r"(?:(?P<year_first>\d{4}[-/.]\d\d?[-/.]\d\d?)"
    r"|(?P<first>\d\d?)[-/.](?P<second>\d\d?)(?=[-/.])"
    rf"|\d\d?[-. ]{{0,2}}{_MONTH}|{_MONTH} \d\d?)"
    r"(?(year_first)|[-/., ]{0,2}(?P<year>\d{4}|\d\d))"
    rf"(?:(?:t|,? )(?P<time>{_TIME}))?",
    re.ASCII | re.IGNORECASE,
)
_YEAR = r"(?:1[7-9]|2[01])\d\d"
YEAR = re.compile(_YEAR)
_MONTH_IN_FULL = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    "sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
YEAR_AND_MONTH = re.compile(
    rf"{_YEAR}-(?:0[1-9]|1[0-2])|(?:0[1-9]|1[0-2])/{_YEAR}|(?:{_MONTH_IN_FULL})[- ]{_YEAR}",
    re.ASCII | re.IGNORECASE,
)


def marks_a_gap(text: str) -> bool:
    """Return whether a cell among numbers marks a missing value, whatever its letter case."""
    return text.casefold() in _FOLDED_MISSING_MARKS


def folded(text: str) -> str:
    """Return what is left of a name or label without its letter case and spare spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def meaning_of(label: str) -> str | Decimal:
    """Return what two spellings of one ID share, whatever their case, spaces or padding zeros."""
    text = folded(label).removesuffix(".")
    # A hexadecimal ID such as 1e23456789 is no number that a table could hold.
    is_number = PLAIN_NUMBER.fullmatch(text) and len(text.partition("e")[2]) <= len("+308")
    return Decimal(text) if is_number else text


def visible(text: str) -> str:
    """Return text without its invisible characters, so that cells which look alike are alike."""
    # Byte-order marks, zero-width spaces, NULs and DOS's end-of-file mark; then terminal colours.
    for character in "\ufeff\u200b\x00\x1a":
        text = text.replace(character, "")
    if "\x1b" in text:
        text = re.sub(r"\x1b\[[\d;]*m", "", text)
    return unicodedata.normalize("NFC", text)
