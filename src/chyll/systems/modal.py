"""The six systems on which the learning of modes is measured."""

from collections.abc import Callable

import numpy as np

from chyll.systems.switched import Exit, Law, Random, Switched

_GRAVITY = 9.81


def _staircase(low: float, high: float, rows: tuple[int, int]) -> Callable[..., np.ndarray]:
    def levels(rng: Random, count: int) -> np.ndarray:
        widths = rng.integers(*rows, count // rows[0] + 1, endpoint=True)
        return rng.uniform(low, high, len(widths)).repeat(widths)[:count]

    return levels


# A heater that is not recorded comes on at 19 degrees, and goes off at 22.
ROOM = Switched(
    names=("temperature",),
    step=15.0,
    modes={
        "off": (lambda warmth, _: [(10 - warmth) / 3000], [Exit("on", lambda w, _: 19 - w)]),
        "on": (lambda warmth, _: [(30 - warmth) / 1800], [Exit("off", lambda w, _: w - 22)]),
    },
    start=lambda rng: (("on", "off")[rng.integers(2)], [rng.uniform(17, 24)]),
    history=10,
)

_BELT_SPEED, _STATIC, _KINETIC = 0.1, 3.0, 2.0


def _pull(x: float, v: float) -> float:
    return -10 * x - 0.2 * v


def _slipping(side: int) -> tuple[Law, list[Exit]]:
    """Faster than the belt if `side` is 1, and slower if it is -1."""
    caught = Exit("stick", lambda x, v, _: side * (_BELT_SPEED - v), pin=(1, _BELT_SPEED))
    return lambda x, v, _: [v, _pull(x, v) - side * _KINETIC], [caught]


def _block(rng: Random) -> tuple[str, list[float]]:
    v, x = rng.uniform(-1, 1.5), rng.uniform(-0.2, 0.45)
    return "behind" if v < _BELT_SPEED else "ahead", [x, v]


# A block of 1 kg on a spring, dragged along by dry friction.
BELT = Switched(
    names=("x", "v"),
    step=0.02,
    modes={
        "stick": (
            lambda x, v, _: [_BELT_SPEED, 0],
            [
                Exit("behind", lambda x, v, _: -_pull(x, v) - _STATIC),
                Exit("ahead", lambda x, v, _: _pull(x, v) - _STATIC),
            ],
        ),
        "behind": _slipping(-1),
        "ahead": _slipping(1),
    },
    start=_block,
)

_LEG = 0.5


def _stance(thrust: float) -> Law:
    return lambda y, v, _: [v, 300 * (_LEG - y) - 2 * v + thrust - _GRAVITY]


# A mass on a springy leg, which pushes on the way up.
HOPPER = Switched(
    names=("y", "v"),
    step=0.01,
    modes={
        "flight": (lambda y, v, _: [v, -_GRAVITY], [Exit("landing", lambda y, v, _: _LEG - y)]),
        "landing": (_stance(0), [Exit("push", lambda y, v, _: v)]),
        "push": (_stance(6), [Exit("flight", lambda y, v, _: y - _LEG)]),
    },
    start=lambda rng: ("flight", [rng.uniform(0.55, 1.2), rng.uniform(-1, 1)]),
)

_HENRY, _FARAD, _LOAD, _WINDING = 1e-4, 47e-6, 20.0, 0.3
_CLOSES = Exit("on", lambda i, v, gate: gate - 0.5)


def _conducting(volts: float) -> Law:
    return lambda i, v, _: [(volts - v - _WINDING * i) / _HENRY, (i - v / _LOAD) / _FARAD]


def _gate(rng: Random, count: int) -> np.ndarray:
    """Pulses of 8 to 25 rows, one in every 50."""
    period, phase = np.divmod(np.arange(count), 50)
    return 1.0 * (phase < rng.integers(8, 26, count // 50 + 1)[period])


# A buck converter from 12 V, whose current falls to zero between the pulses.
BUCK = Switched(
    names=("i", "v"),
    step=1e-6,
    modes={
        "on": (_conducting(12), [Exit("diode", lambda i, v, gate: 0.5 - gate)]),
        "diode": (_conducting(-0.5), [_CLOSES, Exit("blocked", lambda i, v, _: -i, pin=(0, 0))]),
        "blocked": (lambda i, v, _: [0, -v / (_LOAD * _FARAD)], [_CLOSES]),
    },
    start=lambda rng: ("on", [rng.uniform(0, 1), rng.uniform(0, 9)]),
    drive=_gate,
)

_PLAY = 0.1  # on each side


def _gears(meshed: bool) -> Law:
    def law(twist: float, motor: float, load: float, torque: float) -> list[float]:
        contact = meshed * (60 * (twist - np.copysign(_PLAY, twist)) + 1.5 * (motor - load))
        return [motor - load, 2 * (torque - contact) - motor, contact - load / 2]

    return law


# A motor that drives its load through gears with play.
BACKLASH = Switched(
    names=("twist", "motor", "load"),
    step=0.01,
    modes={
        "free": (_gears(False), [Exit("meshed", lambda twist, *_: abs(twist) - _PLAY)]),
        "meshed": (_gears(True), [Exit("free", lambda twist, *_: _PLAY - abs(twist))]),
    },
    start=lambda rng: ("free", [rng.uniform(-_PLAY, _PLAY), *rng.uniform(-1, 1, 2)]),
    drive=_staircase(-3, 3, (10, 60)),
)

_BRIM = 10.0


def _surplus(upper: float, pump: float) -> float:
    return 0.04 * pump - 0.05 * max(upper, 0) ** 0.5


def _cascade(full: bool) -> Law:
    """Half of what spills from the upper tank falls into the lower."""

    def law(lower: float, upper: float, pump: float) -> list[float]:
        rise, surplus = -_surplus(upper, 0) - 0.06 * max(lower, 0) ** 0.5, _surplus(upper, pump)
        return [rise + surplus / 2, 0] if full else [rise, surplus]

    return law


# Two tanks, one above the other. The upper one can overflow, and is not recorded.
TANKS = Switched(
    names=("lower",),
    step=2.0,
    modes={
        "filling": (_cascade(False), [Exit("spilling", lambda _, up, u: up - _BRIM, (1, _BRIM))]),
        "spilling": (_cascade(True), [Exit("filling", lambda _, up, u: -_surplus(up, u))]),
    },
    start=lambda rng: ("filling", rng.uniform(2, 9, 2).tolist()),
    drive=_staircase(1, 7, (15, 60)),
    history=30,
)

MODAL = {
    "room": ROOM,
    "belt": BELT,
    "hopper": HOPPER,
    "buck": BUCK,
    "backlash": BACKLASH,
    "tanks": TANKS,
}
