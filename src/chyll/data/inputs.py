"""Check the inputs that a user gives against the times and the model that they go with."""

from typing import Any

import numpy as np

from chyll.data.naming import in_order
from chyll.data.trajectory import finite_array
from chyll.errors import InputError


def check_given(u: Any, names: list[str]) -> None:
    if u is None and names:
        raise InputError(
            f"This model is driven by the inputs {names}. Pass u=; row k holds from t[k] to t[k+1]."
        )
    if u is not None and not names:
        raise InputError("This model was fitted without inputs. Leave out u=, or fit with them.")


def inputs_for(u: Any, names: list[str], starts: int, times: int) -> np.ndarray:
    """(starts, times - 1, m), from one table for all the starts or one for each."""
    check_given(u, names)
    width, rows = len(names), (times, times - 1)
    if u is None:
        return np.zeros((starts, times - 1, 0))
    u = finite_array(in_order(u, names, "u"), "u")
    # A single input needs no axis of its own.
    for table in (u, u[..., None]):
        fits = table.ndim in (2, 3) and table.shape[-2] in rows and table.shape[-1] == width
        if fits and table.shape[:-2] in ((), (starts,)):
            return np.broadcast_to(table[..., : times - 1, :], (starts, times - 1, width))
    several = f", or ({starts}, {times}, {width}) for one table a start" if starts > 1 else ""
    raise InputError(
        f"u has shape {u.shape}, but there are {times} times and the inputs are {names}. "
        f"Give ({times}, {width}) or ({times - 1}, {width}){several}."
    )


def one_input(u: Any, names: list[str]) -> np.ndarray:
    """(m,): inputs that hold throughout."""
    check_given(u, names)
    row = finite_array([] if u is None else in_order(u, names, "u"), "u")
    if row.ndim > 1 or row.size != len(names):
        raise InputError(f"u has shape {row.shape}. Give one value for each of {names}, to hold.")
    return row.ravel()
