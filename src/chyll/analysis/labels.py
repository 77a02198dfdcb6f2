"""Names from the user's files, as text that a figure or a page shows and never interprets."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.text import Text

from chyll.data.origins import time_at
from chyll.data.trajectory import Dataset
from chyll.wording import printable

_LONGEST = 30
_UNIT = re.compile(r"(?<=.)\s*(\([^()]{1,12}\)|\[[^\[\]]{1,12}\])\s*$")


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


def quoted(name: str) -> str:
    return f"“{shortened(printable(name), 60)}”"


def label(name: str, qualifier: str = "", width: int = 26) -> str:
    """At most about `width` letters to a line. The unit is kept whole, and comes last."""
    stem, unit = map(drawable, split_unit(name))
    rest = " ".join(filter(None, [qualifier, unit and f"({unit})"]))
    stem = shortened(stem, width)
    return f"{stem}{' ' if _width(stem + rest) < width else chr(10)}{rest}" if rest else stem


def run_title(data: Dataset, label: str, run: int, row: int) -> str:
    """Such as "run B" and, on a second line, "from 12.5 s". A start at 0 s goes without saying."""
    name, start = (shortened(printable(own), _LONGEST) for own in (label, time_at(data, run, row)))
    return f"run {name}" + f"\nfrom {start}" * (start != "0 s")


def write(text: Text, content: str) -> None:
    """Set words that hold the user's text. Only `\\n` keeps its meaning."""
    text.set(text="\n".join(map(drawable, content.split("\n"))), parse_math=False, usetex=False)


def column_title(axes: Axes, content: str) -> None:
    """Small enough for a date above one of three columns."""
    write(axes.title, content)
    axes.title.set_fontsize("medium")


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


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _ends(text: str, keep: int) -> str:
    return f"{text[:keep]}…{text[len(text) - keep :]}"


def drawable(text: str) -> str:
    """A letter that Matplotlib's fonts lack would be an empty box, the same for every name."""
    fonts = [get_font(findfont(FontProperties(family=[own]))) for own in rcParams["font.family"]]
    lacking = {c for c in text if not any(font.get_char_index(ord(c)) for font in fonts)}
    return "".join(ascii(c)[1:-1] if c in lacking else c for c in printable(text))
