"""Defines the element-wise functions that no unit computes, and that therefore end up in a table."""

from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np

from iqflow.quant.rounding import Float64s


class Pointwise(Enum):
    """Names a function of one to three numbers as ONNX does. A truth value is 0 or 1."""

    ABS = "Abs"
    SIGN = "Sign"
    SIN = "Sin"
    COS = "Cos"
    SQRT = "Sqrt"
    LOG = "Log"
    RECIPROCAL = "Reciprocal"
    POW = "Pow"
    DIV = "Div"
    GREATER = "Greater"
    LESS = "Less"
    EQUAL = "Equal"
    IS_NAN = "IsNaN"
    WHERE = "Where"

    @property
    def is_test(self) -> bool:
        """Returns whether it gives a truth value."""
        return self in (Pointwise.GREATER, Pointwise.LESS, Pointwise.EQUAL, Pointwise.IS_NAN)

    @property
    def is_singular(self) -> bool:
        """Returns whether it is infinitely steep, or undefined, somewhere."""
        return self in (Pointwise.SQRT, Pointwise.LOG, Pointwise.RECIPROCAL, Pointwise.POW, Pointwise.DIV)

    def apply(self, *operands: Float64s) -> Float64s:
        """Returns the function's values, which may be infinite or NaN."""
        with np.errstate(all="ignore"):
            return np.asarray(_IN_NUMPY[self](*operands), np.float64)


_IN_NUMPY: dict[Pointwise, Callable[..., Any]] = {
    Pointwise.ABS: np.abs,
    Pointwise.SIGN: np.sign,
    Pointwise.SIN: np.sin,
    Pointwise.COS: np.cos,
    Pointwise.SQRT: np.sqrt,
    Pointwise.LOG: np.log,
    Pointwise.RECIPROCAL: np.reciprocal,
    Pointwise.POW: np.power,
    Pointwise.DIV: np.divide,
    Pointwise.GREATER: np.greater,
    Pointwise.LESS: np.less,
    Pointwise.EQUAL: np.equal,
    Pointwise.IS_NAN: np.isnan,
    Pointwise.WHERE: np.where,
}
