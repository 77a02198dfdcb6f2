"""Rates and time bases that stand in the lines above a table."""

import re
from collections.abc import Iterator
from fractions import Fraction

from chyll.data.reading import names
from chyll.data.reading.dialect import Row
from chyll.data.reading.table import Table
from chyll.wording import flag, quote

_KEYS = {
    "rate": r"(?:(?:sampl(?:e|ing)|frame|data|scan|update|acquisition|(?:capture|export) frame) ?)?"
    r"(?:rate|freq|frequency)|fs|fps|(?:frames|samples) per second",
    "step": r"(?:sampl(?:e|ing)|time) ?(?:interval|period|step)|sampl(?:e|ing) time"
    r"|delta ?[xt]|dt|interval|(?:[xt] ?)?inc(?:rement)?",
    "start": r"start|[xt]0|x ?origin",
}
_QUANTITY = r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?) *([^\W\d_]*(?:/s)?)"
_STATEMENT = re.compile(rf"([^\W\d_][\w ()\[\]]{{0,40}}?) *[:= ] *{_QUANTITY}(?=$|[\s;)]|,(?!\d))")
_IN_PROSE = re.compile(
    r"(?P<verb>(?:sampled|recorded|captured|logged) at )?"
    r"(?<![\d.,])(?P<number>\d+(?:\.\d+)?) ?(?P<unit>k?hz|fps)\b"
)
_OTHER_HERTZ = r"(?i)filter|pass|cut.?off|bandwidth|driv|excit"
_HERTZ = {"": 1, "hz": 1, "fps": 1, "sps": 1, "s/s": 1, "sa/s": 1, "samples/s": 1, "khz": 1e3}


def kind_of(key: str) -> str | None:
    """Whether `key` announces a "rate", a "step" or a "start"."""
    words = names.words(re.sub(r"[(\[].*|=.*", "", key))
    return next((kind for kind, keys in _KEYS.items() if re.fullmatch(keys, words)), None)


def read_timebase(rows: list[Row], header: list[str], table: Table) -> None:
    """Give `table` each step, and the start, that `rows` state."""
    counts_frames = any(names.words(name).startswith("frame") for name in header)
    for row, key, number, unit in _statements(rows, counts_frames):
        kind, value = kind_of(key), float(number.replace(",", "."))
        unit = (unit or names.unit_of(key)).lower()
        scale = _HERTZ.get(unit) if kind == "rate" else names.seconds_in(unit or "s")
        origin = f"{'the rate' if key == 'rate' else quote(key)} at {table.line} {row.index + 1}"
        if scale and kind == "start" and abs(value) < 1e100:
            table.start = value * float(scale)
        state_step(table, kind, value * float(scale or 0), origin)


def state_step(table: Table, kind: str | None, value: float, origin: str) -> None:
    if kind in ("rate", "step") and 1e-100 < value < 1e100:
        table.steps.setdefault(1 / value if kind == "rate" else value, origin)


def _statements(rows: list[Row], counts_frames: bool) -> Iterator[tuple[Row, str, str, str]]:
    """Each number with its unit and the key before it, to its left or above it."""
    for above, row in zip([Row(-1, []), *rows], rows, strict=False):
        for k, cell in enumerate(row.cells):
            if not (quantity := re.fullmatch(_QUANTITY, cell)):
                continue
            number, unit = quantity.groups()
            if k and kind_of(row.cells[k - 1]):
                after = row.cell(k + 1).lower()
                unit = unit or (after if after in _HERTZ or names.seconds_in(after) else "")
                yield row, row.cells[k - 1], number, unit
            elif kind_of(above.cell(k)) and not re.fullmatch(_QUANTITY, above.cell(k + 1)):
                yield row, above.cell(k), number, unit
            elif counts_frames and row.filled == 1:
                yield row, "rate", number, unit
        text = row.text[:1000]
        yield from ((row, key, number, unit) for key, number, unit in _STATEMENT.findall(text))
        for verb, number, unit in _IN_PROSE.findall(text.lower()):
            # Alone, "50 Hz" could be a filter's or a drive's.
            if verb or unit == "fps" or (counts_frames and not re.search(_OTHER_HERTZ, text)):
                yield row, "rate", number, unit


def stated_step(table: Table, use: str) -> Fraction:
    """The step that the file states outside its columns."""
    step, *others = table.steps
    for other in (other for other in others if abs(other / step - 1) > 1e-3):
        both = ", but ".join(f"{table.steps[s]} gives a step of {s:g} s" for s in (step, other))
        raise table.fault(f"{both}. Give the right one with {flag('dt')}.")
    table.note(f"{use} of {step:g} s, from {table.steps[step]}.")
    # Dividing by a rate of 100 gives 0.07, where multiplying by 0.01 need not.
    return 1 / Fraction(f"{1 / step:.15g}")
