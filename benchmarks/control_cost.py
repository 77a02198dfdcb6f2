"""Juggling with and without the control-cost term of Williams et al., on the exact dynamics.

Usage: python benchmarks/control_cost.py [FIRST_SEED]
"""

import sys
from functools import partial
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np

from chyll.bench.juggling import TRIALS, exact_plant, run_trials
from chyll.control import mppi, planning
from chyll.wording import markdown_table

SHARES = (0.0, 0.01, 0.1, 1.0)


def improve(share, cost, plant, search, plan, key, start, params):
    """Each log weight falls by `share` of plan' inv(covariance) perturbation, over the horizon."""
    drawn = planning._perturbations(search, jax.random.split(key)[1])
    moves = jnp.clip(plan[:, None] + drawn, search.low, search.high) - plan[:, None]
    term = jnp.sum(plan[:, None] * moves / jnp.mean(search.noise**2, axis=0), axis=(0, 2))
    plain = planning.plan_weights

    def weights(costs, temperature):
        return jax.nn.softmax(jnp.log(plain(costs, temperature)) - share * term)

    with patch.object(planning, "plan_weights", weights):
        return planning.improve(cost, plant, search, plan, key, start, params)


def main() -> None:
    first = int(sys.argv[1]) if sys.argv[1:] else 0
    rows = [["Weight of the term", "Mean cost", "After 3 s", "Successes"]]
    for share in SHARES:
        with patch.object(mppi, "improve", partial(improve, share)):
            scores = run_trials(exact_plant(), [first + seed for seed in TRIALS])[0]
        costs = (f"{np.mean(own):.3g}" for own in (scores.costs, scores.late_costs))
        rows.append([f"{share:g}", *costs, str(scores.successes)])
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
