"""Swing up and hold Gymnasium's Pendulum with default settings, from ten starts.

Usage: python benchmarks/pendulum.py
"""

import gymnasium
import jax.numpy as jnp
import numpy as np

import chyll

STEPS, LAST = 200, 60  # 10 s and 3 s
UPRIGHT = 0.2  # rad


def state(observation: np.ndarray) -> list[float]:
    return [np.arctan2(observation[1], observation[0]), observation[2]]


def cost(x: jnp.ndarray, u: jnp.ndarray) -> jnp.ndarray:
    """The environment's own."""
    return x[0] ** 2 + 0.1 * x[1] ** 2 + 0.001 * u[0] ** 2


def main() -> None:
    env = gymnasium.make("Pendulum-v1")
    model = chyll.fit(chyll.collect(env, runs=200, steps=STEPS, state=state))
    planner = chyll.MPPI(model, cost, u_min=-2, u_max=2, horizon=1.0)
    worst = []
    for seed in range(10):
        planner.reset()
        path = [state(env.reset(seed=seed)[0])]
        for _ in range(STEPS):
            path.append(state(env.step(planner.command(path[-1]))[0]))
        worst.append(np.abs(path)[-LAST:, 0].max())
        print(f"From {path[0][0]:5.2f} rad: within {worst[-1]:.3f} rad for the last 3 s")
    print(f"Held within {UPRIGHT} rad from {np.sum(np.array(worst) <= UPRIGHT)} starts of 10.")


if __name__ == "__main__":
    main()
