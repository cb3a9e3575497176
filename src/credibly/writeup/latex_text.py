"""Any text as LaTeX source that pdflatex compiles with no package loaded.

Unicode's own decompositions give the accents, superscripts and subscripts, and the tables below
hold only commands of the LaTeX kernel. pylatexenc does not fit: many of its commands, such as those
for Cyrillic, an ogonek or most relations, stop pdflatex unless the right package is loaded.
"""

import re
import unicodedata
from itertools import groupby

from credibly.display import plain

# XeLaTeX and LuaLaTeX set #2 as it is, and so does pdflatex if the font encoding #1 is loaded.
SCRIPT_MACRO = (
    r"\providecommand{\otherscript}[3]{\ifdefined\Umathchar#2\else\ifcsname T@#1\endcsname"
    "\n"
    r"  {\fontencoding{#1}\selectfont#2}\else\PackageWarning{credibly}{No font for #3}#3\fi\fi}"
)


def _named(form: str, pairs: str) -> dict[str, str]:
    """Return a table from words such as `≈approx`, each a character and its command's name."""
    return {word[0]: form % word[1:] for word in pairs.split()}


# ruff: noqa: RUF001
_GREEK = _named(
    r"\%s",
    "αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ϑvartheta ιiota κkappa "
    "λlambda μmu νnu ξxi πpi ϖvarpi ρrho ϱvarrho σsigma ςvarsigma τtau υupsilon φvarphi ϕphi χchi "
    "ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega",
)
_COMMANDS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # After a line's end, these would be read as its options.
    **{character: f"{{{character}}}" for character in "[]*"},
    **_named(
        r"\text%s{}",
        "\\backslash ~asciitilde ^asciicircum <less >greater |bar `asciigrave 'quotesingle",
    ),
    '"': r"\texttt{\char34}",
    **{letter: f"${command}$" for letter, command in _GREEK.items()},
    # These Greek letters look like Latin ones, and LaTeX has no command for them.
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
    **_named(
        r"$\%s$",
        "≈approx ≠neq ≤leq ≥geq ⩽leq ⩾geq ≦leq ≧geq ≪ll ≫gg ∼sim ≃simeq ≅cong ≡equiv ∝propto ∓mp "
        "∞infty √surd ∂partial ∇nabla ∆Delta ∑Sigma ∏Pi ∫smallint ∈in ∉notin ⊂subset ⊃supset "
        "⊆subseteq ⊇supseteq ∩cap ∪cup ∅emptyset ∧wedge ∨vee ∀forall ∃exists ⊥perp ∥parallel ∣mid "
        "∠angle ⋅cdot ∙bullet ●bullet ∘circ ○circ ∗ast ⋆star ★star ⊕oplus ⊗otimes ⊙odot "
        "△triangle ◇diamond ↔leftrightarrow ↕updownarrow ↗nearrow ↘searrow ⇒Rightarrow ⇐Leftarrow "
        "⇔Leftrightarrow ⇌rightleftharpoons ⟶longrightarrow ℓell ℏhbar ♭flat ♯sharp",
    ),
    **dict(zip("−′″∕∶ʼʻ‐", ["$-$", "$'$", "$''$", *"/:’‘-"], strict=True)),
    # The default font encoding lacks these, but the kernel can always switch to T1.
    **_named(
        r"{\fontencoding{T1}\selectfont\%s}",
        "«guillemotleft »guillemotright ‹guilsinglleft ›guilsinglright „quotedblbase "
        "‚quotesinglbase ÐDH ðdh ÞTH þth ĐDJ đdj ŊNG ŋng",
    ),
}
# What the kernel reads from UTF-8, and sets in any font encoding.
_AS_IT_IS = re.compile("[ -~¡-ª¬®-·¹-ÿıŁłŒœ–—‘’“”†‡•…‰‱€₩₫₦₱℃№™←↑→↓⟨⟩]")
# For each combining mark: its accent in text, and over other accents or a Greek letter.
_ABOVE = {
    "\u0300": ("`", "grave"),
    "\u0301": ("'", "acute"),
    "\u0302": ("^", "hat"),
    "\u0303": ("~", "tilde"),
    "\u0304": ("=", "bar"),
    "\u0305": ("=", "bar"),
    "\u0306": ("u", "breve"),
    "\u0307": (".", "dot"),
    "\u0308": ('"', "ddot"),
    "\u030a": ("r", "mathring"),
    "\u030b": ("H", ""),
    "\u030c": ("v", "check"),
}
_BELOW = {
    "\u0323": r"\d{%s}",
    "\u0326": r"\textcommabelow{%s}",
    "\u0327": r"\c{%s}",
    "\u0328": r"{\fontencoding{T1}\selectfont\k{%s}}",
    "\u0331": r"\b{%s}",
}
_RAISED = {"<super>": r"\textsuperscript{%s}", "<sub>": r"\textsubscript{%s}"}
# Soft hyphens, joiners, marks of direction and variation selectors, which print nothing.
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufe00-\ufe0f\ufeff]")
_CYRILLIC = re.compile("[Ѐ-џҐґ]+")


def to_latex(text: str) -> str:
    """Return `text` as LaTeX. What the kernel cannot set goes through `SCRIPT_MACRO`."""
    parts = []
    for is_known, run in groupby(_letters(text), lambda letter: _set(letter) is not None):
        letters = list(run)
        if is_known:
            parts += [_set(letter) or "" for letter in letters]
            continue
        word = "".join(letters)
        encoding = "T2A" if _CYRILLIC.fullmatch(word) else "none"
        codes = " ".join(f"U+{ord(character):04X}" for character in word)
        own = "".join(_COMMANDS.get(c, c) if c.isascii() else c for c in word)
        parts.append(rf"\otherscript{{{encoding}}}{{{own}}}{{[{codes}]}}")
    return re.sub(r"([-,])(?=\1)", r"\1{}", "".join(parts))


def beyond_pdflatex(text: str) -> list[str]:
    """Return the letters of `text` that need another engine or another font encoding."""
    return list(dict.fromkeys(letter for letter in _letters(text) if _set(letter) is None))


def _letters(text: str) -> list[str]:
    """Return each character with the combining marks that follow it."""
    letters: list[str] = []
    text = plain(text)
    for at, character in enumerate(unicodedata.normalize("NFC", text)):
        # In other scripts a joiner changes the shapes of its neighbours, so there it stays.
        if _INVISIBLE.match(character) and (not letters or _set(letters[-1]) is not None):
            continue
        if at and letters and unicodedata.combining(character):
            letters[-1] += character
        else:
            letters.append(character)
    return letters


def _set(letter: str) -> str | None:
    """Return the kernel's commands for a letter, or None if it has none."""
    if letter in _COMMANDS:
        return _COMMANDS[letter]
    if _AS_IT_IS.fullmatch(letter) and letter not in "¹²³":
        return letter
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if marks:
        return _accented(base, marks)
    kind = unicodedata.decomposition(letter).partition(" ")[0]
    if kind not in (*_RAISED, "<compat>", "<noBreak>", "<wide>", "<square>", "<fraction>"):
        return None
    plainer = unicodedata.normalize("NFKC", letter)
    if kind == "<fraction>":
        above, _, below = plainer.partition("\N{FRACTION SLASH}")
        return rf"\textsuperscript{{{above}}}/\textsubscript{{{below}}}"
    if kind == "<square>":
        # One step only, so that ㎡ keeps its superscript.
        plainer = "".join(
            chr(int(code, 16)) for code in unicodedata.decomposition(letter).split()[1:]
        )
    return None if beyond_pdflatex(plainer) else _RAISED.get(kind, "%s") % to_latex(plainer)


def _accented(base: str, marks: list[str]) -> str | None:
    above = [_ABOVE[mark] for mark in marks if mark in _ABOVE]
    below = [_BELOW[mark] for mark in marks if mark in _BELOW]
    if len(above) + len(below) < len(marks) or not base.isalpha() or (letter := _set(base)) is None:
        return None
    if below and (len(below) > 1 or not base.isascii()):
        return None
    if above and base in "ij":
        letter = f"\\{base}"
    if len(above) == 1 and letter[0] not in "${":
        letter, above = f"\\{above[0][0]}{{{letter}}}", []
    if not all(name for _, name in above):
        return None
    if above:
        letter = _GREEK.get(base) or rf"\mbox{{{letter}}}"
        for _, name in above:
            letter = rf"\{name}{{{letter}}}"
        letter = f"${letter}$"
    return below[0] % letter if below else letter
