"""From the text of an automaton to a `System`."""

from collections.abc import Collection
from typing import Any

from chyll.automaton.equations.document import tables_of
from chyll.automaton.equations.expressions import Expression, names_in, subtrees
from chyll.automaton.equations.grammar import finite, tree_of
from chyll.automaton.equations.limits import MOST, MOST_NODES, check_magnitude
from chyll.automaton.equations.names import choices
from chyll.automaton.equations.system import Parameter, System, Transition
from chyll.errors import InputError
from chyll.wording import listing, quote

_FIRST = ("states", "inputs", "period")
_KEYS = (*_FIRST, "parameters", "constants", "modes", "edges", "sensors", "delays")
_EDGE_KEYS = ("from", "to", "when", "reset", "sampled")
_AT_THE_TOP = "at the top, above the first [table]"


def parse(text: Any) -> System:
    if not isinstance(text, str):
        raise InputError(f"The structure is a {type(text).__name__}. Give its text, as a string.")
    tables = _table(tables_of(text), "The structure", _KEYS, "key")
    states, inputs = _names(tables, "states"), _names(tables, "inputs")
    if not states:
        raise InputError(f'The structure has no states. Write states = ["x", "v"] {_AT_THE_TOP}.')
    guesses, constants = _numbers(tables, "parameters"), _numbers(tables, "constants")
    _check_distinct(states=states, inputs=inputs, parameters=guesses, constants=constants)
    scope = _Scope(states, inputs, guesses | constants)
    modes = {
        name: scope.rates(rates, _place("modes", name))
        for name, rates in _table(tables.get("modes", {}), "modes").items()
    }
    if not modes:
        raise InputError("The structure has no modes. Add [modes.NAME], with each state's rate.")
    edges, period = tables.get("edges", []), _period(tables)
    if not isinstance(edges, list):
        raise InputError("edges is no list. Start each edge with [[edges]], in two brackets.")
    _check_count("edges", edges)
    sensors = _table(tables.get("sensors", {}), "sensors")
    _check_distinct(inputs=inputs, sensors=sensors)
    return System(
        states,
        inputs,
        modes,
        tuple(scope.edge(edge, f"edges[{k}]", modes, period) for k, edge in enumerate(edges)),
        {name: Parameter(value) for name, value in guesses.items()},
        constants,
        {name: scope.sensor(own, _place("sensors", name)) for name, own in sensors.items()},
        _delays(tables, inputs),
        period,
    )


def parse_expression(text: Any, names: Collection[str], place: str) -> Expression:
    """An expression of the `names`, and no condition. Messages begin with the `place`."""
    if not isinstance(text, str):
        raise InputError(f'{place} is no text. Give an expression, such as "sin(x)".')
    tree = tree_of(text, names, place)
    check_magnitude(tree, {}, place)
    return tree


class _Scope:
    """Reads the parts that hold expressions, and counts their nodes."""

    def __init__(self, states: tuple[str, ...], inputs: tuple[str, ...], numbers: dict[str, float]):
        self.states, self.inputs, self.numbers = states, inputs, numbers
        self.names = dict.fromkeys((*states, *inputs, *numbers))
        self.nodes = 0

    def tree(self, value: Any, place: str, condition: bool = False) -> Expression:
        if type(value) in (int, float):
            value = repr(finite(value, place))
        if not isinstance(value, str):
            raise InputError(f"{place} is no expression. Write one in double quotes.")
        tree = tree_of(value, self.names, place, condition)
        self.nodes += sum(1 for _ in subtrees(tree))
        if self.nodes > MOST_NODES:
            raise InputError(
                f"By {place}, the structure has over {MOST_NODES:,} numbers, names and "
                "operations. Simplify it."
            )
        check_magnitude(tree, self.numbers, place)
        return tree

    def rates(self, value: Any, place: str) -> dict[str, Expression]:
        if not isinstance(value, dict):
            raise InputError(f"{place} is no mode. Put the rates under a line [modes.NAME].")
        rates = _table(value, place, self.states, "state")
        if missing := [name for name in self.states if name not in rates]:
            raise InputError(
                f"{place} has no rate for {listing(missing)}. Give every state one, "
                "which is 0 if it stays as it is."
            )
        return {name: self.tree(rates[name], _place(place, name)) for name in self.states}

    def edge(
        self, value: Any, place: str, modes: Collection[str], period: float | None
    ) -> Transition:
        edge = _table(value, place, _EDGE_KEYS, "key")
        if missing := [key for key in ("from", "to", "when") if key not in edge]:
            raise InputError(f"{place} lacks {listing(missing)}. An edge needs from, to and when.")
        for key in ("from", "to"):
            if not isinstance(edge[key], str):
                raise InputError(f"{place}.{key} is no name. Give one mode, in double quotes.")
            if edge[key] not in modes:
                offer = choices(edge[key], modes)
                raise InputError(f"{place}.{key} is {quote(edge[key])}, which is no mode. {offer}")
        if not isinstance(sampled := edge.get("sampled", False), bool):
            raise InputError(f"{place}.sampled is not true or false. Write one, without quotes.")
        if sampled and period is None:
            raise InputError(f"{place} is sampled. Write period = SECONDS {_AT_THE_TOP}.")
        guard = self.tree(edge["when"], f"{place}.when", condition=True)
        reset = _table(edge.get("reset", {}), f"{place}.reset", self.states, "state")
        reset = {k: self.tree(own, _place(f"{place}.reset", k)) for k, own in reset.items()}
        return Transition(edge["from"], edge["to"], guard, reset, sampled)

    def sensor(self, value: Any, place: str) -> Expression:
        tree = self.tree(value, place)
        if used := sorted(names_in(tree) & set(self.inputs)):
            raise InputError(
                f"{place} uses the input {quote(used[0])}. A sensor can read only states, "
                "parameters and constants: add a state that follows the input."
            )
        return tree


def _place(table: str, key: str) -> str:
    return f"{table}.{key if key.isidentifier() and len(key) <= 60 else quote(key)}"


def _table(
    value: Any, place: str, known: Collection[str] | None = None, kind: str = ""
) -> dict[str, Any]:
    """Its keys must be among those `known`, each of which is a `kind`."""
    if not isinstance(value, dict):
        form = '{ v = "-v" }' if place.endswith("reset") else "name = value lines under a [heading]"
        raise InputError(f"{place} is no table. Write it as {form}.")
    _check_count(place, value)
    for key in value:
        if known is not None and key not in known:
            offer = f"It belongs {_AT_THE_TOP}." if key in _FIRST else choices(key, known)
            raise InputError(f"{place} has {quote(key)}, which is no known {kind}. {offer}")
    return value


def _names(tables: dict[str, Any], key: str) -> tuple[str, ...]:
    names = tables.get(key, [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f'{key} is no list of names. Write it as {key} = ["a", "b"].')
    _check_count(key, names)
    return tuple(names)


def _number(value: Any, place: str) -> float:
    if type(value) not in (int, float):
        remedy = f"Put it {_AT_THE_TOP}." if place.endswith(".inputs") else "Write it as in 0.5."
        raise InputError(f"{place} is {quote(value)}, not a number without quotes. {remedy}")
    return finite(value, place)


def _numbers(tables: dict[str, Any], key: str) -> dict[str, float]:
    table = _table(tables.get(key, {}), key)
    return {name: _number(value, _place(key, name)) for name, value in table.items()}


def _period(tables: dict[str, Any]) -> float | None:
    period = _number(tables["period"], "period") if "period" in tables else None
    if period is not None and period <= 0:
        raise InputError(f"period is {period:g}. Give the seconds between samples, above 0.")
    return period


def _delays(tables: dict[str, Any], inputs: tuple[str, ...]) -> dict[str, float]:
    delays = _table(_numbers(tables, "delays"), "delays", inputs, "input")
    for name, seconds in delays.items():
        if seconds < 0:
            raise InputError(f"{_place('delays', name)} is {seconds:g}. Give seconds, from 0 up.")
    return delays


def _check_count(key: str, items: Collection[Any]) -> None:
    if key in MOST and len(items) > MOST[key]:
        raise InputError(f"The structure has {len(items)} {key}. Keep to {MOST[key]} or fewer.")


def _check_distinct(**groups: Collection[str]) -> None:
    homes: dict[str, str] = {}
    for group, names in groups.items():
        for name in names:
            if name in homes:
                where = f"twice in {group}"
                if homes[name] != group:
                    where = f"in both {homes[name]} and {group}"
                raise InputError(f"The name {quote(name)} is {where}. Rename or remove one.")
            homes[name] = group
