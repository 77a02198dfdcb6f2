"""How names are written, and what is said of one that is not known."""

from collections.abc import Collection
from difflib import get_close_matches
from keyword import iskeyword
from unicodedata import normalize

from chyll.wording import listing, quote


def written(name: str) -> str:
    """As it stands in an expression: in quotes, unless Python reads it bare as itself."""
    plain = name.isidentifier() and name.isprintable() and normalize("NFKC", name) == name
    return name if plain and not iskeyword(name) else repr(str(name))


def escaped(text: str) -> str:
    """With escapes for whatever does not print."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def choices(name: str, known: Collection[str]) -> str:
    """A sentence that offers the nearest of the `known` names, or else lists them."""
    folded = {own[:100].casefold(): own for own in known}
    if close := get_close_matches(name[:100].casefold(), folded, 1):
        return f"Did you mean {quote(folded[close[0]])}?"
    return f"Choose from {listing(known)}." if known else "There are none."
