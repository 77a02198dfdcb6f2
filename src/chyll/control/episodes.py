"""Runs of a Gymnasium environment with box spaces, under random actions or a policy."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any
from unittest.mock import patch

import numpy as np

from chyll.data.arrays import as_dataset
from chyll.data.trajectory import Dataset, Trajectory
from chyll.errors import InputError, whole_number

Policy = Callable[[np.ndarray], np.ndarray]

_LONGEST_HOLD = 20  # steps, on average
_OVERSHOOT = 0.1  # of the span: draws beyond the bounds land on them, where planners often go


def collect(
    env: Any,
    *,
    runs: int,
    steps: int,
    state: Callable[[np.ndarray], Any] | None = None,
    dt: float | None = None,
    seed: int = 0,
) -> Dataset:
    """Record a Gymnasium environment under random actions, as data for `fit`.

    Args:
        env: Its actions and observations must be boxes, and the actions bounded.
        runs: The number of episodes.
        steps: The most steps in each. An episode also ends when the environment says so.
        state: Turns an observation into the states to record; by default, it is flattened.
        dt: The seconds that `env.step` lasts. By default, `env.unwrapped.dt` for each step that
            the wrappers take of the environment within them.
        seed: Of the starts and the actions.
    """
    for name, value, least in (("runs", runs, 1), ("steps", steps, 1), ("seed", seed, 0)):
        whole_number(value, name, least)
    low, high = _action_bounds(env)
    if state is not None and not callable(state):
        raise InputError(f"state={state!r} is no function. Give one such as lambda seen: seen[:2].")
    if state is None and not hasattr(env.observation_space, "low"):
        raise InputError(
            f"The observations, {env.observation_space}, are no box. Pass state=, a function "
            "that turns one into numbers."
        )
    record = _counted_episode if dt is None else episode
    dt = getattr(env.unwrapped, "dt", None) if dt is None else dt
    if not isinstance(dt, Real) or not 0 < float(dt) < np.inf:
        raise InputError(f"The environment's step is {dt!r}. Pass dt=, in seconds.")
    rng = np.random.default_rng(seed)
    episodes = []
    for index in range(runs):
        actions = iter(random_actions(low, high, steps, rng))
        policy: Policy = lambda _: next(actions)  # noqa: B023, E731
        try:
            episodes.append(record(env, policy, steps, float(dt), int(rng.integers(2**31)), state))
        except InputError as error:
            raise InputError(f"Episode {index}: {error}") from None
    return as_dataset(episodes)


def _action_bounds(env: Any) -> tuple[np.ndarray, np.ndarray]:
    if not hasattr(env, "action_space") or hasattr(env, "num_envs"):
        raise InputError(f"{env!r} is not one environment. Give the result of gymnasium.make.")
    space = env.action_space
    if not hasattr(space, "low") or space.low.dtype.kind != "f":
        raise InputError(f"The actions, {space}, are no box of real numbers.")
    if not np.isfinite([space.low, space.high]).all():
        raise InputError(f"The actions, {space}, are unbounded. Give the action space bounds.")
    return space.low.ravel().astype(float), space.high.ravel().astype(float)


def random_actions(
    low: np.ndarray, high: np.ndarray, steps: int, rng: np.random.Generator
) -> np.ndarray:
    """Each is held for a random time. Its mean differs by run, to stir fast and slow motion."""
    changes = rng.random((steps, len(low))) < _LONGEST_HOLD ** -rng.random()
    shares = rng.uniform(-_OVERSHOOT, 1 + _OVERSHOOT, (steps + 1, len(low))).clip(0, 1)
    return low + (high - low) * np.take_along_axis(shares, np.cumsum(changes, axis=0), axis=0)


def _counted_episode(env: Any, policy: Policy, steps: int, dt: float, *rest: Any) -> Trajectory:
    """Timed by the steps of the innermost environment, since a wrapper may repeat an action."""
    taken: list[int] = []
    inner_step = env.unwrapped.step

    def act(x: np.ndarray) -> np.ndarray:
        taken.append(0)
        return policy(x)

    def step(*arguments: Any, **options: Any) -> Any:
        if taken:  # a wrapper may also step during the reset
            taken[-1] += 1
        return inner_step(*arguments, **options)

    with patch.object(env.unwrapped, "step", step):
        run = episode(env, act, steps, dt, *rest)
    return replace(run, t=np.r_[0, np.cumsum(np.maximum(taken, 1))] * dt)


def episode(
    env: Any,
    policy: Policy,
    steps: int,
    dt: float,
    seed: int,
    state: Callable[[np.ndarray], Any] | None = None,
) -> Trajectory:
    def read(observation: Any) -> np.ndarray:
        return np.array(state(observation) if state else observation).ravel()  # a copy

    space = env.action_space
    x, u = [read(env.reset(seed=seed)[0])], []
    for _ in range(steps):
        action = np.asarray(policy(x[-1]), dtype=space.dtype).reshape(space.shape)
        u.append(action.flatten())
        observation, _, terminated, truncated, _ = env.step(action)
        x.append(read(observation))
        if terminated or truncated:
            break
    return Trajectory(np.arange(len(x)) * dt, np.array(x), np.array(u))
