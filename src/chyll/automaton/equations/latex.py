"""An automaton as LaTeX: a document that needs only amsmath, or one formula for a notebook."""

import re
from textwrap import wrap

from chyll.automaton.equations.expressions import Expression
from chyll.automaton.equations.latex_names import prose, symbols, words
from chyll.automaton.equations.notation import ATOM, Typeset, filled
from chyll.automaton.equations.outline import Estimate, Line, blocks, estimates, remarks
from chyll.automaton.equations.system import System

_COMMANDS = {"atan": r"\arctan"} | {
    name: f"\\{name}" for name in ("sin", "cos", "tan", "tanh", "exp", "log", "min", "max")
}
_LINE_WIDTH = 52  # in printed signs, roughly
_ROWS_TO_A_PAGE = 40
_NEXT = " \\\\\n"


def to_document(system: System) -> str:
    notation = _Latex(system)
    parts = [r"\documentclass{article}", r"\usepackage{amsmath}", r"\allowdisplaybreaks"]
    parts += [r"\begin{document}", *(f"\n\\noindent {prose(own)}" for own in remarks(system))]
    for title, lines in blocks(system):
        body = _NEXT.join(map(notation.line, lines))
        parts += [f"\n\\subsection*{{{prose(title)}}}", _within("align*", body)]
    rows = [notation.row(own) for own in estimates(system)]
    parts += ["\n\\subsection*{Parameters}"] * bool(rows)
    for start in range(0, len(rows), _ROWS_TO_A_PAGE):
        head = "Name & Value $\\pm$ standard error \\\\\n\\hline\n"
        body = head + _NEXT.join(rows[start : start + _ROWS_TO_A_PAGE])
        parts.append(_within("center", _within("tabular", body, "{ll}")))
    return "\n".join([*parts, "", r"\end{document}", ""])


def to_display(system: System) -> str:
    notation, rows = _Latex(system), []
    for title, lines in blocks(system):
        rows += [f"&{words(title)}", *map(notation.line, lines)]
    if found := estimates(system):
        rows += [f"&{words('Parameters')}"]
        rows += [f"{notation.name(own.name)} &= {_measured(own)}" for own in found]
    for remark in remarks(system):
        rows += [f"&{words(part)}" for part in wrap(remark)]
    return f"$${_within('aligned', _NEXT.join(rows))}$$"


class _Latex(Typeset):
    """A newline in a formula marks a place where it may be broken."""

    def __init__(self, system: System):
        names = (*system.states, *system.inputs, *system.parameters, *system.constants)
        super().__init__(has_pi="pi" in names or "π" in names)
        self.symbols = symbols({*names, *system.sensors})

    def line(self, line: Line) -> str:
        right = _broken(self.formula(filled(line.tree, {})))
        if line.kind == "guard":
            return r"\text{when} &\quad " + re.sub("^-", "{-}", right)
        name = self.name(line.name)
        if line.kind == "reset":
            return rf"{name} &\leftarrow {right}"
        if line.kind == "sensor":
            return rf"\text{{recorded }} {name} &= {right}"
        if letter := re.fullmatch(r"(\\?[A-Za-z]+)(_.*)?", name):
            return rf"\dot{{{letter[1]}}}{letter[2] or ''} &= {right}"
        return rf"\tfrac{{d}}{{dt}}\,{name} &= {right}"

    def row(self, estimate: Estimate) -> str:
        return f"${self.name(estimate.name)}$ & ${_measured(estimate)}$"

    def operation(self, name: str, *operands: Expression) -> str:
        if name == "/":
            above, below = map(self.whole, operands)
            return rf"\frac{{{above}}}{{{below}}}"
        if name == "sqrt":
            return rf"\sqrt{{{self.whole(operands[0])}}}"
        if name == "abs":
            return rf"\lvert {self.formula(operands[0])} \rvert"
        return super().operation(name, *operands)

    def whole(self, tree: Expression) -> str:
        return self.formula(tree).replace("\n", " ")

    def name(self, name: str) -> str:
        return self.symbols[name]

    def numeral(self, text: str) -> str:
        return _numeral(text)

    def bracketed(self, text: str) -> str:
        return rf"\Bigl({text}\Bigr)" if r"\frac" in text else f"({text})"

    def infix(self, left: str, sign: str, right: str) -> str:
        if sign == "*":
            right = self.bracketed(right) if right[0] == "-" else right
            return f"{left} \\cdot {right}" if right[0].isdigit() else f"{left}\\,{right}"
        sign = sign if len(sign) == 1 else rf"\text{{ {sign} }}"
        return f"{left}\n{sign} {right}"

    def power(self, base: Expression, exponent: Expression) -> str:
        return f"{self.formula(base, ATOM)}^{{{self.whole(exponent)}}}"

    def call(self, name: str, operands: tuple[Expression, ...]) -> str:
        command = _COMMANDS.get(name, rf"\operatorname{{{name}}}")
        return command + self.bracketed(", ".join(map(self.formula, operands)))


def _numeral(text: str) -> str:
    digits, _, power = text.partition("e")
    return rf"{digits} \cdot 10^{{{int(power)}}}" if power else text.replace("pi", r"\pi")


def _measured(estimate: Estimate) -> str:
    if estimate.error:
        return rf"{_numeral(estimate.value)} \pm {_numeral(estimate.error)}"
    return _numeral(estimate.value) + rf" \quad \text{{({estimate.remark})}}" * bool(
        estimate.remark
    )


def _broken(formula: str) -> str:
    lines = [""]
    for term in formula.split("\n"):
        if lines[-1] and _width(lines[-1] + term) > _LINE_WIDTH:
            lines.append("")
        lines[-1] += f" {term}"
    return (_NEXT + r"&\qquad {}").join(lines).strip()


def _width(formula: str) -> int:
    return len(re.sub(r"\\[a-zA-Z]+|[{}^_\\, ]", "", formula)) + formula.count("\\") // 2


def _within(environment: str, body: str, argument: str = "") -> str:
    return f"\\begin{{{environment}}}{argument}\n{body}\n\\end{{{environment}}}"
