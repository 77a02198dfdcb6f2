"""A position that no spring holds, recorded in closed loop."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from chyll.data.trajectory import Trajectory

_STEP, _SUBSTEPS = 0.005, 5


@dataclass(frozen=True)
class Servo:
    """A mass with viscous and dry friction, which a controller takes round one cycle."""

    mass: float
    viscous: float
    dry: float

    def run(
        self,
        rows: int,
        seed: int,
        share: float | np.ndarray = 1,
        start: float = 0,
        steady: float = 0,
        creep: float = 0,
    ) -> Trajectory:
        """Over a `share` of the stroke, which may differ by row, and on by `creep` in each cycle.

        An unrecorded load wanders about `steady` by 0.1 N.
        """
        cycle = np.outer([1, -1], [0.08, 0, 0.1, 0, 0.14, 0]).repeat([150, 20] * 3, axis=1)
        speeds = lfilter(np.ones(20) / 20, 1, share * np.resize(cycle, rows))
        speeds += creep / (_STEP * cycle.size)
        kicks = np.random.default_rng(seed).standard_normal(rows)
        places = start + _STEP * np.cumsum(speeds)
        loads = steady + lfilter([0.004], [1, -0.999], kicks)
        y, v, recorded = start, 0.0, []
        for place, speed, load in zip(places, speeds, loads, strict=True):
            u = self.mass * (1500 * (place - y) + 50 * (speed - v))
            recorded.append([y, u])
            for _ in range(_SUBSTEPS):
                force = u + load - self.viscous * v - self.dry * np.tanh(v / 0.002)
                v += _STEP / _SUBSTEPS * force / self.mass
                y += _STEP / _SUBSTEPS * v
        return Trajectory(_STEP * np.arange(rows), *np.transpose(recorded))
