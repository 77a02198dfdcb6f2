"""Names and words as LaTeX that holds only ASCII commands and Latin letters."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection

_SMALL = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
)
_CAPITAL = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_GREEK = {
    unicodedata.lookup(f"GREEK {case} LETTER {name.replace('mb', 'm')}"): name
    for case, names in (("SMALL", _SMALL), ("CAPITAL", _CAPITAL))
    for name in names.split()
}
# These work in mathematics, both in TeX and in a notebook.
_SIGNS = (
    {c: f"\\{c}" for c in "#$%&_{}"}
    | {c: c for c in "<>|"}
    | {"\\": r"\backslash", "^": r"\wedge", "~": r"\sim", '"': "''", "`": "'"}
    | {"°": r"{}^\circ", "²": "{}^2", "³": "{}^3", "±": r"\pm", "·": r"\cdot"}
)
_SAFE = r"A-Za-z0-9 !'()*+,\-./:;=?@\[\]À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ"
_PIECES = re.compile(f"([{_SAFE}]+)|.", re.DOTALL)
_SYMBOL = re.compile(r"([A-Za-z]+)(?:_([A-Za-z0-9]+)|([0-9]+))?")
_LONGEST = 80


def symbols(names: Collection[str]) -> dict[str, str]:
    """Two names that would look alike, as x1 and x_1 would, are both spelled out."""
    found = {name: _symbol(name) for name in names}
    counts = Counter(found.values())
    return {name: own if counts[own] == 1 else words(name) for name, own in found.items()}


def words(text: str) -> str:
    """For mathematics. TeX cannot measure a very long line, so that loses its middle."""
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]}...{text[-_LONGEST // 2 :]}"
    pieces = _PIECES.sub(lambda m: rf"\text{{{m[1]}}}" if m[1] else f"{{{_sign(m[0])}}}", text)
    return f"{{{pieces}}}"


def prose(text: str) -> str:
    """For a paragraph."""
    return _PIECES.sub(lambda m: m[1] or f"${{{_sign(m[0])}}}$", text)


def _symbol(name: str) -> str:
    if not name[:1].isalpha():  # it could pass for a number or a sign
        return rf"{{\text{{`}}{words(name)}\text{{'}}}}"
    spelled = "".join(_greek(c) or c for c in name)
    found = _SYMBOL.fullmatch(spelled)
    if not found or len(name) > _LONGEST or _mixes_greek(name):
        return words(name)
    index = found[2] or found[3]
    return _word(found[1], "mathit") + (f"_{{{_word(index, 'mathrm')}}}" if index else "")


def _mixes_greek(name: str) -> bool:
    """Whether a Greek letter is only part of a word."""
    parts = re.split(r"[_0-9]", name)
    return any(len(part) > 1 and not part.isascii() for part in parts)


def _word(word: str, font: str) -> str:
    if word in _GREEK.values():
        return f"\\{word}"
    return word if len(word) == 1 or word.isdigit() else f"\\{font}{{{word}}}"


def _greek(c: str) -> str | None:
    return _GREEK.get(unicodedata.normalize("NFKC", c))


def _sign(c: str) -> str:
    if name := _greek(c):
        return f"\\{name}"
    return _SIGNS.get(c, rf"\text{{[U+{ord(c):04X}]}}")
