"""Code that works alike on NumPy's arrays and on torch's tensors, as rollouts hold either. It never imports torch."""

import sys
from typing import Any

import numpy as np

Array = Any  # an np.ndarray or a torch.Tensor


def is_tensor(value: object) -> bool:
    return type(value) is not np.ndarray and "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def namespace(array: Array) -> Any:
    """``numpy`` or ``torch``, for the functions that both have under one name."""
    return sys.modules["torch"] if is_tensor(array) else np


def to_numpy(array: Array) -> np.ndarray:
    return array.detach().cpu().numpy() if is_tensor(array) else np.asarray(array)


def _dtype_for(example: Array, dtype: Any) -> Any:
    if dtype is None or not is_tensor(example):
        return dtype
    name = np.dtype(dtype).name
    return getattr(sys.modules["torch"], "float32" if name == "float64" and example.is_mps else name)


def like(example: Array, values: Any, dtype: Any = None) -> Array:
    """``values`` as the kind of array that ``example`` is, on its device. ``dtype`` is one of NumPy's."""
    if not is_tensor(example):
        return np.asarray(to_numpy(values) if is_tensor(values) else values, dtype)
    return sys.modules["torch"].as_tensor(values, dtype=_dtype_for(example, dtype), device=example.device).detach()


def zeros(example: Array, shape: tuple[int, ...], dtype: Any = None) -> Array:
    """An array of the kind and device of ``example``, and by default of its dtype."""
    if is_tensor(example):
        return example.new_zeros(shape, dtype=_dtype_for(example, dtype))
    return np.zeros(shape, dtype or example.dtype)


def copy_of(array: Array) -> Array:
    return array.detach().clone() if is_tensor(array) else array.copy()


def where_rows(chosen: Array, first: Array, second: Array) -> Array:
    """The ``chosen`` rows of ``first``, and the others of ``second``."""
    return namespace(second).where(chosen.reshape(-1, *[1] * (second.ndim - 1)), first, second)


def may_have_any(flags: Array) -> bool:
    """Whether any flag may be set. A tensor is not looked at, since that would wait for its device."""
    return is_tensor(flags) or bool(np.count_nonzero(flags))
