"""An automaton as a piece of HTML, which needs no script, font or style sheet."""

from collections.abc import Sequence
from html import escape

from chyll.automaton.equations.expressions import Expression, names_in
from chyll.automaton.equations.names import escaped
from chyll.automaton.equations.notation import ATOM, Typeset, filled
from chyll.automaton.equations.outline import Estimate, Line, blocks, estimates, remarks
from chyll.automaton.equations.printing import numbers_of
from chyll.automaton.equations.system import System

_MINUS = "\N{MINUS SIGN}"
_SIGNS = {"-": _MINUS, "*": "·", "<": "&lt;", ">": "&gt;"}
_LEFT = {
    "rate": "d&thinsp;{}&thinsp;/&thinsp;dt =",
    "guard": "when",
    "reset": "{} ←",
    "sensor": "recorded {} =",
}
_CELL = 'style="text-align: left; white-space: normal"'


def to_html(system: System, first: Sequence[str] = ()) -> str:
    """The paragraphs given as `first` are plain text."""
    notation = _Html(system)
    parts = [f"<p>{_text(remark)}</p>" for remark in (*first, *remarks(system))]
    parts += [_table(title, [*map(notation.row, lines)]) for title, lines in blocks(system)]
    if rows := [(f"{notation.name(e.name)} =", notation.measured(e)) for e in estimates(system)]:
        parts.append(_table("Parameters, with standard errors", rows))
    # The last two classes keep a notebook from reading a $ in a name as mathematics.
    return f'<div class="equations tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class _Html(Typeset):
    digits = 4

    def __init__(self, system: System):
        self.numbers = numbers_of(system)
        super().__init__(has_pi="π" in (*system.states, *system.inputs, *self.numbers))

    def row(self, line: Line) -> tuple[str, str]:
        right = self.formula(filled(line.tree, {}))
        if names_in(line.tree) & self.numbers.keys():
            worked = self.formula(filled(line.tree, self.numbers))
            right += f'<br><span style="opacity: 0.7">{worked}</span>'
        return _LEFT[line.kind].format(self.name(line.name)), right

    def measured(self, estimate: Estimate) -> str:
        if estimate.error:
            return f"{self.numeral(estimate.value)} ± {self.numeral(estimate.error)}"
        return self.numeral(estimate.value) + f" ({estimate.remark})" * bool(estimate.remark)

    def name(self, name: str) -> str:
        text = f"<var><bdi>{_text(name)}</bdi></var>"
        return text if name.isidentifier() else f"&lsquo;{text}&rsquo;"

    def numeral(self, text: str) -> str:
        digits, _, power = text.replace("pi", "π").partition("e")
        return (f"{digits}·10<sup>{int(power)}</sup>" if power else digits).replace("-", _MINUS)

    def infix(self, left: str, sign: str, right: str) -> str:
        return f"{left} {_SIGNS.get(sign, sign)} {right}"

    def negative(self, tree: Expression) -> str:
        return _MINUS + super().negative(tree)[1:]

    def power(self, base: Expression, exponent: Expression) -> str:
        return f"{self.formula(base, ATOM)}<sup>{self.formula(exponent)}</sup>"


def _text(text: str) -> str:
    return escape(escaped(text))


def _table(title: str, rows: list[tuple[str, str]]) -> str:
    body = "".join(f"<tr><td>{left}</td><td {_CELL}>{right}</td></tr>" for left, right in rows)
    return f"<h4>{_text(title)}</h4><table>{body}</table>"
