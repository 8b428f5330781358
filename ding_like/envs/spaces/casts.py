"""Casts of observations to the dtype of their space, which never change a value in silence."""

import reprlib
from typing import Any

import numpy as np

from ding_like.utils.errors import UsageError

_NUMBERS = "biuf"  # NumPy's kinds of dtype


def shown(value: Any) -> str:
    """A value as an error message shows it: short, and on one line."""
    if isinstance(value, tuple):
        return f"({', '.join(map(shown, value[:6]))}{', ...' * (len(value) > 6)})"
    shape = getattr(value, "shape", None)
    return f"an array of shape {tuple(shape)}" if shape else " ".join(reprlib.repr(value).split())


def as_numbers(value: Any) -> np.ndarray | None:
    """A number, a nested list, an array or a tensor as an array of real numbers. None if it is not one."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    try:
        array = np.asarray(value)
        if array.dtype == object:  # such as a row of a table with columns of several types
            if any(isinstance(each, str | bytes) for each in array.flat):
                return None
            array = np.reshape([float(each) for each in array.flat], array.shape)
    except (ValueError, TypeError, OverflowError):
        return None
    return array if array.dtype.kind in _NUMBERS else None


def cast(value: Any, dtype: np.dtype, what: str, *, pixels: bool = False) -> np.ndarray:
    """``value`` as an array of ``dtype``. Floats may be rounded to fewer digits, and any other change is refused.

    ``pixels`` may lose their fractions, unless nothing else is left. ``what`` names the value in messages.
    """
    array = as_numbers(value)
    if array is None:
        raise UsageError(
            f"The {what} must be numbers that form one array, but is {shown(value)}. "
            "Give a NumPy array of the space's shape; np.hstack joins numbers and arrays."
        )
    if array.dtype == dtype:
        return array
    if dtype.kind == "f":
        return array.astype(dtype)  # an overflow gives an infinity, which is refused as such
    with np.errstate(invalid="ignore"):
        result = array.astype(dtype)
    changed = result != array
    if not changed.any():
        return result
    if pixels and array.min() >= 0 and 1 < array.max() < 256:
        return result
    found = array[changed][0]
    raise UsageError(
        f"The {what} holds {'NaN' if np.isnan(found) else found}, which its space's dtype {dtype} cannot hold. "
        "Give values of that dtype, or declare a space that holds them, such as a Box with dtype=np.float32."
    )
