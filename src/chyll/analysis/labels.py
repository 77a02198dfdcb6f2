"""Names from the user's files, as text that a figure or a page shows and never interprets."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

_UNIT = re.compile(r"(?<=.)\s*(\([^()]{1,12}\)|\[[^\[\]]{1,12}\])\s*$")


def printable(text: str) -> str:
    """Control characters, such as those that reverse the direction of writing, become escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else _escape(c) for c in text)


def split_unit(name: str) -> tuple[str, str]:
    """ "height (m)" gives "height" and "m"."""
    found = _UNIT.search(name)
    return (name[: found.start()], found[1][1:-1]) if found else (name, "")


def with_unit(name: str, unit: str) -> str:
    """The name as it is if it has a unit already, or if `split_unit` would not find this one."""
    whole = f"{name} ({unit})"
    return whole if unit and not split_unit(name)[1] and split_unit(whole)[1] == unit else name


def shortened(text: str, width: int) -> str:
    """Without its middle, since names that are alike mostly differ at one end."""
    if _width(text) <= width:
        return text
    keep = next(k for k in range(width // 2, -1, -1) if _width(_ends(text, k)) <= width)
    return _ends(text, keep)


def label(name: str, qualifier: str = "", width: int = 26) -> str:
    """At most about `width` letters to a line. The unit is kept whole, and comes last."""
    stem, unit = (_drawable(printable(part)) for part in split_unit(name))
    rest = " ".join(filter(None, [qualifier, unit and f"({unit})"]))
    stem = shortened(stem, width)
    return f"{stem}{' ' if _width(stem + rest) < width else chr(10)}{rest}" if rest else stem


def write(text: Text, content: str) -> None:
    """Set a `label`, or words that hold one, in fonts that have its letters."""
    own = text.get_fontfamily()
    others = sorted(set(filter(None, map(_family_with, _missing(content)))))
    text.set(text=content, parse_math=False, usetex=False, fontfamily=[*own, *others])


def label_axes(axes: Axes, across: str | None = None, up: str | None = None) -> None:
    for axis, content in ((axes.xaxis, across), (axes.yaxis, up)):
        if content is not None:
            write(axis.label, content)


def legend(
    parent: Axes | Figure, handles: Sequence[Artist], labels: Sequence[str], **options: Any
) -> None:
    """The labels are set afterwards, because Matplotlib drops those that start with `_`."""
    made = parent.legend(handles, ["-"] * len(handles), frameon=False, **options)
    for text, content in zip(made.get_texts(), labels, strict=True):
        write(text, content)


def _escape(letter: str) -> str:
    return ascii(letter)[1:-1]


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _ends(text: str, keep: int) -> str:
    return f"{text[:keep]}…{text[len(text) - keep :]}"


def _drawable(text: str) -> str:
    """A letter that no installed font has would be an empty box, the same for every name."""
    return text.translate({ord(c): _escape(c) for c in _missing(text) if not _family_with(c)})


def _missing(text: str) -> set[str]:
    usual = _letters(font_manager.findfont(font_manager.FontProperties()))
    return {c for c in text if c != "\n" and ord(c) not in usual}


@cache
def _family_with(letter: str) -> str | None:
    # Matplotlib's Last Resort font claims every letter, and draws a box for each.
    fonts = [
        font
        for font in font_manager.fontManager.ttflist
        if (font.style, font.weight) == ("normal", 400) and "Last Resort" not in font.name
    ]
    fonts.sort(key=lambda font: ("Sans" not in font.name, font.name))
    return next((font.name for font in fonts if ord(letter) in _letters(font.fname)), None)


@cache
def _letters(font_file: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(font_file).get_charmap())
    except (OSError, RuntimeError):  # removed since Matplotlib listed it, or of bitmaps only
        return frozenset()
