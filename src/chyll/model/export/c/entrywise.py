"""The primitives that act on each entry alone, as C formulas. Constants are worked out at once."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from jax.lax import RoundingMethod

from chyll.model.export.c.code import Code
from chyll.model.export.c.values import TYPES, Shape, Value, applied, constant, product
from chyll.model.export.tracing import Rule

_LONGEST = 250  # characters of a formula, beyond which it is stored

_OPERATORS: dict[str, tuple[str, Callable]] = {
    "div": ("/", np.divide),
    "eq": ("==", np.equal),
    "ne": ("!=", np.not_equal),
    "lt": ("<", np.less),
    "le": ("<=", np.less_equal),
    "gt": (">", np.greater),
    "ge": (">=", np.greater_equal),
    "and": ("&&", np.logical_and),
    "or": ("||", np.logical_or),
    "xor": ("!=", np.logical_xor),
}
_LIBRARY = ("sin", "cos", "tan", "atan", "tanh", "exp", "log", "sqrt", "pow", "floor", "ceil")
# Unlike fmax and fmin, JAX passes a NaN on.
_EXTREME = "{0} {{name}}({0} a, {0} b) {{ return a {1} b{2} ? a : b; }}"
# A cast of NaN, or of a number out of range, is undefined.
_TRUNCATE = """int{0}_t {{name}}(double a) {{
    if (a != a) return 0;
    return fabs(a) < {1}.0 ? (int{0}_t)a : a > 0 ? INT{0}_MAX : INT{0}_MIN;
}}"""
# XLA rounds a product and a sum only once. A stiff model drifts from `predict` unless C does too.
_FUSED = """float {name}(float a, float b, float c) {
#ifdef FP_FAST_FMAF
    return fmaf(a, b, c);
#else
    return (float)((double)a * (double)b + (double)c);
#endif
}"""


def added(code: Code, x: Value, y: Value, sign: str = "+") -> Value:
    """The sum or difference of two of one shape."""
    minus = sign.strip("+")
    if x.dtype != np.float32 or not (x.factors or y.factors):
        return applied(f"({{}} {sign} {{}})", x.dtype, x, y)
    name = code.helper("fused", _FUSED)
    if x.factors:
        return applied(f"{name}({{}}, {minus}{{}})", x.dtype, replace(x, formula=x.factors), y)
    return applied(f"{name}({minus}{{}}, {{}})", x.dtype, replace(y, formula=y.factors), x)


def extreme(code: Code, name: str, dtype: np.dtype) -> str:
    """The formula for the "max" or "min" of two."""
    parts = TYPES[dtype.name], ">" if name == "max" else "<", " || a != a" * (dtype.kind == "f")
    return code.helper(f"{name}_{dtype.name}", _EXTREME.format(*parts)) + "({}, {})"


def spread(code: Code, x: Value, shape: Shape) -> Value:
    """A formula is stored first, lest it be worked out for each copy."""
    return (code.stored(x) if x.size < np.prod(shape) else x).spread(shape)


def _apply(code: Code, eqn: Any, formula: Any, *operands: Value, fold: Any = None) -> Value:
    """The `formula` is text or a function of the operands. `fold` does the same in NumPy."""
    result = eqn.outvars[0].aval
    operands = tuple(spread(code, x, result.shape) for x in operands)
    if fold and all(x.known is not None for x in operands):
        with np.errstate(all="ignore"):
            return constant(fold(*(x.known for x in operands)), result.dtype)
    value = formula(*operands) if callable(formula) else applied(formula, result.dtype, *operands)
    return code.stored(value) if len(value.formula) > _LONGEST else value


def _formula(formula: str, fold: Callable) -> Rule:
    return lambda code, eqn, *operands: _apply(code, eqn, formula, *operands, fold=fold)


def _sum(sign: str, fold: Callable) -> Rule:
    return lambda code, eqn, x, y: _apply(
        code, eqn, partial(added, code, sign=sign), x, y, fold=fold
    )


def _product(code: Code, eqn: Any, x: Value, y: Value) -> Value:
    return _apply(code, eqn, partial(product, dtype=x.dtype), x, y, fold=np.multiply)


def _library(name: str, dtype: np.dtype) -> str:
    return name + "f" * (dtype == np.float32)


def _function(code: Code, eqn: Any, *operands: Value) -> Value:
    name = _library(eqn.primitive.name, operands[0].dtype)
    return _apply(code, eqn, f"{name}({', '.join(['{}'] * len(operands))})", *operands)


def _abs(code: Code, eqn: Any, x: Value) -> Value:
    if x.dtype.kind == "f":
        return _apply(code, eqn, _library("fabs", x.dtype) + "({})", x, fold=np.abs)
    x = code.stored(x)
    return _apply(code, eqn, "({} < 0 ? -{} : {})", x, x, x)


def _round(code: Code, eqn: Any, x: Value) -> Value:
    even = eqn.params["rounding_method"] == RoundingMethod.TO_NEAREST_EVEN
    return _apply(code, eqn, _library("rint" if even else "round", x.dtype) + "({})", x)


def _logistic(code: Code, eqn: Any, x: Value) -> Value:
    return _apply(code, eqn, f"(1 / (1 + {_library('exp', x.dtype)}(-{{}})))", x)


def _extreme(code: Code, eqn: Any, x: Value, y: Value) -> Value:
    name = eqn.primitive.name
    fold = np.maximum if name == "max" else np.minimum
    return _apply(code, eqn, extreme(code, name, x.dtype), x, y, fold=fold)


def _select(code: Code, eqn: Any, condition: Value, no: Value, yes: Value) -> Value:
    return _apply(code, eqn, "({} ? {} : {})", condition, yes, no, fold=np.where)


def _convert(code: Code, eqn: Any, x: Value) -> Value:
    dtype = eqn.outvars[0].aval.dtype
    if dtype == x.dtype:
        return x
    if dtype.kind == "i" and x.dtype.kind == "f":
        bits = 8 * dtype.itemsize
        name = code.helper(f"to_{dtype.name}", _TRUNCATE.format(bits, 2 ** (bits - 1)))
        return _apply(code, eqn, name + "({})", x)
    formula = "({} != 0)" if dtype == np.bool_ else f"({TYPES[dtype.name]}){{}}"
    return _apply(code, eqn, formula, x, fold=np.asarray)


RULES: dict[str, Rule] = {
    **{name: _formula(f"({{}} {sign} {{}})", fold) for name, (sign, fold) in _OPERATORS.items()},
    **dict.fromkeys(_LIBRARY, _function),
    "abs": _abs,
    "add": _sum("+", np.add),
    "convert_element_type": _convert,
    "logistic": _logistic,
    "max": _extreme,
    "min": _extreme,
    "mul": _product,
    "neg": _formula("(-{})", np.negative),
    "not": _formula("(!{})", np.logical_not),
    "round": _round,
    "select_n": _select,
    "sub": _sum("-", np.subtract),
}
