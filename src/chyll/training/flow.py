"""Fit the chart's flow to the steps between jumps."""

from dataclasses import dataclass, replace

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.spatial import KDTree

from chyll.data.samples import Samples
from chyll.model.batching import in_batches
from chyll.model.chart import Angle, Flow
from chyll.model.maps import rk4, single
from chyll.training.batches import Window
from chyll.training.integration import integrate
from chyll.training.regression import least_squares, with_ones

MOST_PARTS = 4
_STEP_ERROR = 2e-5  # the integration error that is put up with, as a share of a step
_STIFF = 0.25  # rate times step, past which one Runge-Kutta step errs by more than that
_DIVERGED = 100.0  # times the squared miss of no flow at all
_MOST_ROUNDS = 30  # a stiff flow gains only a bit or so in each
_STRETCH = 0.6  # in standard time
_MOST_NOISY_ROWS, _MOST_CLEAN_ROWS = 150_000, 30_000
_SETTLED = 0.01  # of the usual miss: a change of the field that is not worth another round
_TRIALS = 20_000
_BATCH = (1024,)  # one size, so one compilation
_EXACT = 1e-5  # residual velocity, in standard units, that leaves a network nothing to add
_FEWEST_MOVING = 50
_REGIONS = 64
_PATTERN = 0.005  # the share of the residual that may depend on the region
_MARGIN = 0.25  # of each column's range: how far outside the data the correction still varies


def affine_flow(samples: Samples, rng: np.random.Generator) -> Flow:
    """The affine field that fits most of the motion, whatever missed jumps and glitches say."""
    start, end, middle, dt = _stretches(samples, rng)
    # Rest is often no equilibrium of the flow: a ball is held up by the floor.
    moving = np.linalg.norm(end - start, axis=1) > 4 * np.linalg.norm(samples.noise)
    if moving.sum() < _FEWEST_MOVING:
        moving[:] = True
    middle[:, samples.angles.columns] = 0  # no slope is periodic
    rated, rates = list(samples.rated), np.arange(samples.recorded, samples.x.shape[1])
    linear = np.zeros((start.shape[1] + 1, start.shape[1]))
    miss, keep = end - start, moving
    for _ in range(_MOST_ROUNDS):
        target = with_ones(middle) @ linear + miss / dt
        trial = least_squares(middle, target, keep * dt[:, 0] ** (2 if samples.is_noisy else 1))
        trial[:, rated] = 0
        trial[rates, rated], trial[-1, rated] = samples.kinematics
        fastest = np.abs(np.linalg.eigvals(trial[:-1])).max() * np.median(dt)
        parts = int(np.clip(np.ceil(fastest / _STIFF), 1, MOST_PARTS))
        left = end - _affine_path(trial, start, dt, parts)
        if np.mean(left**2) > _DIVERGED * np.mean((end - start) ** 2):
            break
        change, linear, miss = np.abs(trial - linear).max(), trial, left
        size = np.linalg.norm(miss, axis=1)
        if change < _EXACT / 10 + _SETTLED * np.median(size[moving] / dt[moving, 0]):
            break
        keep = moving & (size <= 4 * np.median(size[moving]) + _EXACT * dt[:, 0])
    low, high = (np.r_[f(samples.x, axis=0), f(samples.u, axis=0)] for f in (np.min, np.max))
    margin = _MARGIN * (high - low)
    left_over = np.sqrt(np.sum(miss**2, axis=0) / np.sum(dt**2))
    left_over[rated] = 0
    angles = tuple(
        Angle(int(k), single(samples.angles.low[k] + [0, samples.angles.period[k]]))
        for k in samples.angles.columns
    )
    bounds = single([low - margin, high + margin])
    return Flow(single(linear), None, single(left_over), bounds, angles)


def _affine_path(linear: np.ndarray, x: np.ndarray, dt: np.ndarray, parts: int) -> np.ndarray:
    for _ in range(parts):
        x = rk4(lambda x: x @ linear[:-1] + linear[-1], x, dt / parts)
    return x


def _stretches(samples: Samples, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The start, end, mean and duration of single steps or, under noise, of longer stretches.

    The noise in the mean is uncorrelated with that in end - start, so it biases no slope.
    """
    most = _MOST_NOISY_ROWS if samples.is_noisy else _MOST_CLEAN_ROWS
    rows = np.sort(rng.permutation(np.flatnonzero(samples.smooth))[:most])
    longest = round(_STRETCH / samples.usual_step) if samples.is_noisy else 1
    steps = np.minimum(samples.steps_ahead()[rows], samples.steady_steps(longest))
    clock = samples.clock
    areas = (samples.x[1:] + samples.x[:-1]) / 2 * samples.dt[:-1, None]
    integral = np.concatenate([0 * areas[:1], np.cumsum(areas, axis=0)])
    dt = (clock[rows + steps] - clock[rows])[:, None].clip(1e-12)
    states = (
        samples.x[rows],
        samples.x[rows + steps],
        (integral[rows + steps] - integral[rows]) / dt,
    )
    inputs = samples.mean_inputs(rows, rows + steps)
    return *(np.hstack([x, inputs]) for x in states), dt


def is_enough(flow: Flow, samples: Samples, rng: np.random.Generator) -> bool:
    """Whether an affine flow leaves nothing, or only noise that is the same in every region."""
    gain = np.asarray(flow.gain)
    if gain.max() < _EXACT:
        return True
    start, end, middle, dt = _stretches(samples, rng)
    linear = np.asarray(flow.linear, dtype=np.float64)
    miss = (end - start - with_ones(middle) @ linear * dt)[:, gain > _EXACT]
    limit = 4 * np.median(np.abs(miss), axis=0) + 1e-12
    miss = np.clip(miss / limit, -1, 1)
    region = KDTree(rng.choice(middle, _REGIONS)).query(middle, eps=1.0)[1]
    sums = np.array([np.bincount(region, column, _REGIONS) for column in miss.T])
    explained = np.sum(sums**2 / np.bincount(region, minlength=_REGIONS).clip(1), axis=1)
    by_chance = min(1.5 * _REGIONS / len(miss), 0.04)
    plain = explained < (_PATTERN + by_chance) * np.sum(miss**2, axis=0)
    return samples.is_noisy and bool(plain.all())


def reflagged(flow: Flow, samples: Samples) -> Samples:
    """With a flow in hand, the jumps are the steps that it does not explain."""
    if samples.certain:
        return samples
    rows = np.flatnonzero(samples.smooth | samples.jump)
    start, end = samples.points(rows), np.hstack([samples.x[rows + 1], samples.u[rows]])
    expected = flow_for(flow, start, samples.dt[rows], parts=1)
    close = 0.3 * samples.usual_step + 4 * np.linalg.norm(samples.noise)
    doubtful = np.linalg.norm(end - expected, axis=1) > close
    expected[doubtful] = flow_for(flow, start[doubtful], samples.dt[rows[doubtful]])
    miss = np.linalg.norm(end - expected, axis=1)
    travel = np.linalg.norm(expected - start, axis=1)
    usual = max(0.3 * samples.usual_step, 3 * np.quantile(miss[samples.smooth[rows]], 0.9))
    # Changing a flag takes clear evidence, either way.
    limit = np.where(samples.jump[rows], np.maximum(0.5 * travel, usual), 2 * travel + 2 * usual)
    jump = samples.wrap.copy()
    jump[rows] |= (miss > limit) | (start != end)[:, samples.modes].any(axis=1)
    return replace(samples, jump=jump, smooth=(samples.smooth | samples.jump) & ~jump)


def parts_needed(flow: Flow, samples: Samples, rng: np.random.Generator) -> int:
    """Into how many Runge-Kutta steps a sample must be cut to follow the fastest phases."""
    rows = rng.choice(np.flatnonzero(samples.smooth | samples.jump), 4096)
    x, dt = samples.points(rows), samples.dt[rows]
    coarse = flow_for(flow, x, dt, parts=1)
    error = np.linalg.norm(coarse - flow_for(flow, x, dt), axis=1).mean() / samples.usual_step
    return int(np.clip(np.ceil((error / _STEP_ERROR) ** 0.25), 1, MOST_PARTS))


def step_misses(flow: Flow, samples: Samples) -> np.ndarray:
    """The distances by which the flow misses smooth steps."""
    rows = np.flatnonzero(samples.smooth)
    rows = rows[:: 1 + len(rows) // _TRIALS]
    end = flow_for(flow, samples.points(rows), samples.dt[rows])[:, : samples.x.shape[1]]
    return np.linalg.norm(end - samples.x[rows + 1], axis=1)


def window_errors(flow: Flow, batch: Window, parts: int) -> Float[Array, " batch"]:
    """How far each window strays from the flow, less the offset that a noisy start explains."""
    path = integrate(lambda x, u: flow.under(u)(x), batch.x[0], batch, parts)
    miss = jnp.concatenate([0 * path[:1], path - batch.x[1:]]) / batch.tolerance
    counted = jnp.concatenate([jnp.ones_like(batch.dt[:1]), jnp.sign(batch.dt)])
    miss -= jnp.sum(miss * counted, axis=0) / counted.sum(axis=0)
    return jnp.sqrt(jnp.sum(counted * miss**2, axis=(0, 2)) + 1e-8)


@dataclass(frozen=True)
class FlowLoss:
    """Unsquared, so that a missed jump pulls no harder than any other window."""

    parts: int

    def __call__(self, flow: Flow, batch: Window) -> Float[Array, ""]:
        return window_errors(flow, batch, self.parts).mean()


def flow_for(flow: Flow, x: np.ndarray, dt: np.ndarray, parts: int = MOST_PARTS) -> np.ndarray:
    """Each point of `x` after its own time `dt`, of about one sample, with no regard for guards."""
    if flow.correction is None:  # too little work to be worth compiling
        return _affine_path(np.asarray(flow.linear, np.float64), x, dt[:, None], parts)
    for _ in range(parts):
        x = in_batches(_flow_for, flow, x, dt[:, None] / parts, sizes=_BATCH)
    return x


@eqx.filter_jit
def _flow_for(flow: Flow, x: Array, dt: Array) -> Array:
    return rk4(flow, x, dt)
