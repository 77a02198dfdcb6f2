"""Systems with modes beyond those of the benchmark, and runs of them."""

from functools import cache, partial

import numpy as np

from chyll import Trajectory
from chyll.systems.modal import MODAL
from chyll.systems.switched import Exit, Switched, run_switched


def _surface(x, v, *_):
    return x + v / 2


def _pushed(force):
    return lambda x, v, u: [v, u + force]


def _tunnelling(v, i, u):
    return [6 * min(max(v, -1), 1) - 4 * v - 3 * i, v - i / 5]


def _room(number, heating):
    return Exit(
        "".join(str(int(on) ^ (k == number)) for k, on in enumerate(heating)),
        lambda *x: x[number] - 22 if heating[number] == "1" else 19 - x[number],
    )


def _house(heating):
    def law(*x):
        return [(2.2 + k / 3) * int(on) - (x[k] - 10) / (10 - k) for k, on in enumerate(heating)]

    return law, [_room(k, heating) for k in range(3)]


def _sided(law, depth):
    """A mode on each side of a surface. The `law` is first told whether it is the upper one."""
    return {
        "above": (partial(law, True), [Exit("below", lambda *x: -depth(*x) - 1e-12)]),
        "below": (partial(law, False), [Exit("above", depth)]),
    }


def _rubbing(force):
    """With dry friction, which is stronger at rest."""
    stops = [[Exit("stuck", lambda x, v, u, side=side: -side * v, pin=(1, 0))] for side in (1, -1)]
    starts = [Exit("up", lambda *x: force(*x) - 2), Exit("down", lambda *x: -force(*x) - 2)]
    return {
        "stuck": (lambda *x: [0, 0], starts),
        "up": (lambda x, v, u: [v, force(x, v, u) - 1.4], stops[0]),
        "down": (lambda x, v, u: [v, force(x, v, u) + 1.4], stops[1]),
    }


def _controlled(gain):
    return lambda y, i, u: [3 * i - 5 * y + 2 * u / 3, gain * (u / 3 - y)]


def _loaded(supply):
    return lambda i, v, gate: [supply - v - 0.3 * i, 2 * i - v * v / 6]


def _waves(rng, count):
    phases = np.arange(count)[:, None] * rng.uniform([0.03, 0.1], [0.09, 0.16])
    return np.sin(phases + rng.uniform(0, 6, 2)) @ [0.6, 0.4]


_STEPS = MODAL["backlash"].drive  # within ±3
_CLOSING = Exit("on", lambda i, v, gate: gate - 0.5)

SYSTEMS = MODAL | {
    "damper": Switched(
        ("x", "v"),
        0.02,
        _sided(lambda up, x, v, u: [v, u - 9 * x - (1.6 if up else 0.3) * v], lambda x, v, u: v),
        lambda rng: ("below", rng.uniform(-1, 1, 2)),
        _STEPS,
    ),
    "rectifier": Switched(
        ("v",),
        0.01,
        _sided(lambda on, v, u: [8 * on * (u - v - 0.3) - v], lambda v, u: u - v - 0.3),
        lambda rng: ("below", rng.uniform(0, 2, 1)),
        _STEPS,
    ),
    "harvest": Switched(
        ("prey", "predators"),
        0.03,
        _sided(
            lambda on, a, b, u: [a * (1.2 - b) - on * (a - 1.2) / 2, b * (a - 1)],
            lambda a, b, u: a - 1.2,
        ),
        lambda rng: ("below", rng.uniform(0.4, 2.2, 2)),
    ),
    "parachute": Switched(
        ("x", "v"),
        0.02,
        _sided(lambda up, x, v, u: [v, u - 7 * x - 0.3 * v - up * v * v], lambda x, v, u: v),
        lambda rng: ("below", rng.uniform(-1, 1, 2)),
        _STEPS,
    ),
    "soft limit": Switched(
        ("x", "v"),
        0.02,
        {"flow": (lambda x, v, u: [v, 3 * np.tanh(u - 3 * x - v) - v / 2], [])},
        lambda rng: ("flow", rng.uniform(-1, 1, 2)),
        _STEPS,
    ),
    "crate": Switched(
        ("x", "v"),
        0.02,
        _rubbing(lambda x, v, u: 4 * u - 6 * x - 0.3 * v),
        lambda rng: ("up", rng.uniform([-1, 0], 1)),
        _waves,
    ),
    "hinge": Switched(
        ("angle", "rate"),
        0.02,
        _rubbing(lambda x, v, u: 1.2 * u - 9 * np.sin(x) - 0.2 * v),
        lambda rng: ("up", rng.uniform([-2, 0], 2)),
        _STEPS,
    ),
    "curved buck": Switched(
        ("i", "v"),
        0.02,
        {
            "on": (_loaded(6), [Exit("diode", lambda i, v, gate: 0.5 - gate)]),
            "diode": (_loaded(-0.4), [_CLOSING, Exit("idle", lambda i, *_: -i, pin=(0, 0))]),
            "idle": (lambda i, v, gate: [0, -v * v / 6], [_CLOSING]),
        },
        lambda rng: ("on", rng.uniform([0, 1], [1, 5])),
        lambda rng, count: 1.0 * (np.arange(count) % 40 < rng.integers(8, 22)),
    ),
    "windup": Switched(
        ("y", "i"),
        0.02,
        {
            "free": (
                _controlled(4),
                [
                    Exit("high", lambda y, i, u: i - 0.5, pin=(1, 0.5)),
                    Exit("low", lambda y, i, u: -i - 0.5, pin=(1, -0.5)),
                ],
            ),
            "high": (_controlled(0), [Exit("free", lambda y, i, u: y - u / 3)]),
            "low": (_controlled(0), [Exit("free", lambda y, i, u: u / 3 - y)]),
        },
        lambda rng: ("free", rng.uniform(-0.45, 0.45, 2)),
        _STEPS,
    ),
    "relay": Switched(
        ("x", "v"),
        0.02,
        {
            "above": (_pushed(-2), [Exit("sliding", lambda *x: -_surface(*x) - 1e-7)]),
            "below": (_pushed(2), [Exit("sliding", lambda *x: _surface(*x) - 1e-7)]),
            "sliding": (
                lambda x, v, u: [v, -2 * v],
                [
                    Exit("above", lambda x, v, u: min(u - 2 + 2 * v, _surface(x, v) + 1e-3)),
                    Exit("below", lambda x, v, u: min(-u - 2 - 2 * v, 1e-3 - _surface(x, v))),
                ],
            ),
        },
        lambda rng: ("above" if _surface(*(x := rng.uniform(-1, 1, 2))) > 0 else "below", x),
    ),
    "timer": Switched(
        ("level",),
        0.01,
        {
            "filling": (
                lambda level, clock, u: [5 + u - 2 * level, 0],
                [Exit("draining", lambda level, clock, u: level - 0.5, pin=(1, 0))],
            ),
            "draining": (
                lambda level, clock, u: [u - 3 * level - 4, 1],
                [Exit("filling", lambda level, clock, u: clock - 0.333)],
            ),
        },
        lambda rng: ("filling", [rng.uniform(0, 0.4), 0]),
        _STEPS,
    ),
    "house": Switched(
        ("a", "b", "c"),
        0.04,
        {f"{k:03b}": _house(f"{k:03b}") for k in range(8)},
        lambda rng: (f"{rng.integers(8):03b}", rng.uniform(19, 22, 3)),
    ),
    "diode": Switched(
        ("v", "i"),
        0.02,
        {
            "between": (
                _tunnelling,
                [Exit("high", lambda v, *_: v - 1), Exit("low", lambda v, *_: -1 - v)],
            ),
            "high": (_tunnelling, [Exit("between", lambda v, *_: 1 - v)]),
            "low": (_tunnelling, [Exit("between", lambda v, *_: v + 1)]),
        },
        lambda rng: ("between", rng.uniform(-1, 1, 2) * [1, 2]),
    ),
    "pendulum": Switched(
        ("angle", "rate"),
        0.02,
        {"swing": (lambda angle, rate, u: [rate, -9 * np.sin(angle) - rate / 10], [])},
        lambda rng: ("swing", rng.uniform(-2, 2, 2)),
    ),
}


@cache
def recorded(name, seed=0, runs=10):
    system = SYSTEMS[name]
    return run_switched(system, np.random.default_rng(seed), runs, 400, system.step)


def runs_of(recording, noise=0.0):
    t, x, u, _ = recording
    x = x + noise * x.std(axis=(0, 1)) * np.random.default_rng(0).standard_normal(x.shape)
    return [Trajectory(t, own, None if u is None else u[k]) for k, own in enumerate(x)]
