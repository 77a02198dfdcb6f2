"""The parts that messages and notes are made of."""

from collections.abc import Iterable


def flag(option: str) -> str:
    """An option as the command line and as Python spell it."""
    return f"--{option.replace('_', '-')} ({option}=)"


def quote(value: object) -> str:
    """The user's own text, made short and safe to print."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(names: Iterable[str]) -> str:
    quoted = [quote(name) for name in names]
    return ", ".join(quoted[:12]) + (f" and {len(quoted) - 12} more" if quoted[12:] else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
