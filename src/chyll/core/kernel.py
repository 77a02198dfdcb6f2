"""Ways to compile that suit small arrays on a CPU.

They rest on options that XLA does not document, so they are used only on the versions on which they
were measured.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_MEASURED = jax.__version_info__[:2] == (0, 10)

# For `jax.jit` of a function that no other compiled one calls. Much of a fit is compilation. The
# older code generator and a lower level of optimisation each shorten it, and the code runs as fast.
_SOONER = {"xla_cpu_use_fusion_emitters": False, "xla_backend_optimization_level": 2}
SOONER: dict[str, Any] | None = _SOONER if _MEASURED else None
# For one that is compiled while other work goes on, which would else wait for XLA's threads.
ASIDE = SOONER and SOONER | {"xla_cpu_parallel_codegen_split_count": 1}


def compiled(function: Callable[..., Any], *examples: Any, small: bool) -> Callable[..., Any]:
    """As `jax.jit`, for arguments like the `examples`, so that one call takes microseconds.

    XLA runs each operation as a task of its own, and hands all but trivial programs to other
    threads, which takes several times as long as the arithmetic. So a `small` program becomes one
    kernel. Products of two matrices are slow in that, and loops are free. The first argument of
    the `function` tells it whether it is in one.
    """
    if small and _MEASURED and jax.default_backend() == "cpu":
        with suppress(ImportError, jax.errors.JaxRuntimeError):  # some operations fit no kernel
            kernel = _as_kernel(jax.jit(partial(function, True)))
            kernel(*examples)
            return kernel
    return jax.jit(partial(function, False))


def at_once(function: Callable[..., Any], needed: Any, *arrays: Any) -> Any:
    """The results for each row of the `arrays`. Only those that are `needed` mean anything."""
    return jax.vmap(function)(*arrays)


def in_turn(function: Callable[..., Any], needed: Any, *arrays: Any) -> Any:
    """As `at_once`, for a kernel, which then spends no time on the others."""

    def after(k: Any) -> Any:
        return jnp.min(jnp.where(needed & (places > k), places, len(places)))

    def one(carry: tuple) -> tuple:
        k, results = carry
        own = traced_once(*(rows[k] for rows in arrays))
        return after(k), jax.tree.map(lambda rows, row: rows.at[k].set(row), results, own)

    traced_once, places = jax.jit(function), np.arange(len(needed), dtype=np.int32)
    shapes = traced_once.eval_shape(*(rows[0] for rows in arrays))
    blank = jax.tree.map(lambda row: jnp.zeros((len(places), *row.shape), row.dtype), shapes)
    return jax.lax.while_loop(lambda carry: carry[0] < len(places), one, (after(-1), blank))[1]


def _as_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    from jax.experimental.scheduling_groups import xla_metadata_call

    whole = xla_metadata_call(function, xla_cpu_small_call="true", inlineable="false")

    def in_this_thread(*arrays: Any) -> Any:
        """A program that might call back stays in its caller's thread. This one never does."""
        shapes, first = jax.eval_shape(function, *arrays), arrays[0].ravel()[0]
        never = (first > 1) & (first < -1)
        return jax.lax.cond(never, lambda: jax.pure_callback(tuple, shapes), lambda: whole(*arrays))

    return jax.jit(in_this_thread, compiler_options={"xla_cpu_experimental_ynn_fusion_type": ""})
