"""The parts that messages and notes are made of."""

from collections.abc import Iterable, Sequence
from io import StringIO


def flag(option: str) -> str:
    """An option as the command line and as Python spell it."""
    return f"--{option.replace('_', '-')} ({option}=)"


def quote(value: object) -> str:
    """The user's own text, made short and safe to print."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def printable(text: str) -> str:
    """Control characters, such as those that reverse the direction of writing, become escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)


def listing(names: Iterable[str]) -> str:
    quoted = [quote(name) for name in names]
    return ", ".join(quoted[:12]) + (f" and {len(quoted) - 12} more" if quoted[12:] else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def route_in_data(route: str) -> str:
    """Programs that read ONNX metadata or the benchmarks' JSON know the automaton as "chart"."""
    return "chart" if route == "automaton" else route


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    return table(rows, markdown=True)


def table(rows: Sequence[Sequence[str]], markdown: bool = False) -> str:
    """The first row is the header. No cell is read as markup, wrapped or cut short."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(name, justify="right" if k else "left") for k, name in enumerate(rows[0])]
    grid, text = Table(*columns, box=box.MARKDOWN if markdown else None), StringIO()
    for row in rows[1:]:
        grid.add_row(*row)
    plain = {"markup": False, "emoji": False, "force_jupyter": False, "legacy_windows": False}
    Console(file=text, width=10**6, color_system=None, **plain).print(grid)  # type: ignore[arg-type]
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines() if line.strip())
