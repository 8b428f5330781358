"""The storage format of observations, and the input shape that a network gets for each of their parts."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from ding_like.envs.spaces.tree import Path, categories, leaves, name_of, value_at
from ding_like.utils.errors import UsageError

_SMALLEST_GREY_IMAGE = 8
_UNPACKED_DTYPES = (np.float32, np.float64, np.uint8)
_MASK = "/mask"  # no leaf has this name


class Leaf:
    """One array of an observation: a vector, an image or categories. With ``frames > 1``, its first axis is time."""

    def __init__(self, path: Path, space: Any, frames: int) -> None:
        self.path = path
        self.name = name_of(path)
        self.shape: tuple[int, ...] = space.shape
        self.dtype: np.dtype = space.dtype if space.dtype.itemsize <= 8 else np.dtype(np.float64)  # torch's widest
        self.is_box = isinstance(space, spaces.Box)
        self.categories = categories(space)
        low, high = (space.low.min(), space.high.max()) if self.is_box else (0, 1)
        frame = self.shape[1:] if frames > 1 else self.shape
        is_grey = len(frame) == 2 and min(frame) >= _SMALLEST_GREY_IMAGE and low == 0 and high in (1, 255)
        self.is_image = self.categories is None and (is_grey or len(frame) in (3, 4))
        self.is_pixels = self.is_image and self.dtype == np.uint8 and high == 255
        self.channels_last = self.is_image and not is_grey and _channels_last(*frame[-3:])

    @property
    def model_shape(self) -> int | list[int]:
        """The network's input shape: a flat size, with categories one-hot, or [channels, height, width]."""
        if not self.is_image:
            return math.prod(self.shape) if self.categories is None else int(self.categories[1].sum())
        height, width = self.shape[-3:-1] if self.channels_last else self.shape[-2:]
        return [math.prod(self.shape) // (height * width), height, width]

    def checked(self, obs: Any) -> np.ndarray:
        """This leaf's array in one observation, checked for its shape and, if categorical, its range."""
        array = np.asarray(value_at(obs, self.path), self.dtype)
        what = self.name and f" part {self.name!r}"
        if array.shape != self.shape:
            if array.size != 1 or math.prod(self.shape) != 1:
                raise UsageError(f"Expected one observation{what} of shape {self.shape}, but got shape {array.shape}.")
            array = array.reshape(self.shape)
        if self.categories is not None:
            start, count = self.categories
            if not all(0 <= value < n for value, n in zip((array.ravel() - start).tolist(), count, strict=True)):
                raise UsageError(f"The observation{what} {array} lies outside its space.")
        return array


def _channels_last(first: int, middle: int, last: int) -> bool:
    """Guess an image's layout. The channels are the axis beside two equal ones, or else the shorter outer axis."""
    return first == middle != last or (middle != last and last < first)


class Observations:
    """Converter from observations of any supported space to their stored form, a single array.

    A Box of floats or bytes is stored as it is. Any other observation, and one with an action mask, is packed into a
    row of bytes that holds each leaf in its own dtype. So collectors and replay buffers need not know about nesting.
    """

    def __init__(self, space: spaces.Space, frames: int = 1, mask_size: int = 0) -> None:
        self.space = space
        self.frames = frames
        self.mask_size = mask_size
        self.leaves = [Leaf(path, leaf, frames) for path, leaf in leaves(space)]
        self.is_nested = bool(self.leaves[0].path)
        self.is_packed = not isinstance(space, spaces.Box) or space.dtype not in _UNPACKED_DTYPES or mask_size > 0
        self.has_images = any(leaf.is_image for leaf in self.leaves)
        fields = [(f"/{number}", leaf.dtype, leaf.shape) for number, leaf in enumerate(self.leaves)]
        if mask_size:
            fields.append((_MASK, np.dtype(bool), (mask_size,)))
        self._record = np.dtype(fields, align=True)
        self.shape = (self._record.itemsize,) if self.is_packed else self.leaves[0].shape
        self.dtype = np.dtype(np.uint8) if self.is_packed else self.leaves[0].dtype
        self.stored_bytes = math.prod(self.shape) * min(self.dtype.itemsize, 4)  # replay keeps floats as float32
        self._floats = [number for number, leaf in enumerate(self.leaves) if leaf.dtype.kind == "f"]

    @property
    def model_shape(self) -> Any:
        return {leaf.name: leaf.model_shape for leaf in self.leaves} if self.is_nested else self.leaves[0].model_shape

    @property
    def spans(self) -> list[slice]:
        """Where in a packed row each leaf lies, and after them the mask."""
        fields: Any = self._record.fields
        return [slice(start, start + dtype.itemsize) for dtype, start in fields.values()]

    def array(self, obs: Any, mask: np.ndarray | bool = True) -> np.ndarray:
        """One observation as it is stored. It may share memory with ``obs``."""
        arrays = [leaf.checked(obs) for leaf in self.leaves]
        if not self.is_packed:
            return arrays[0]
        row = np.zeros(self.shape, np.uint8)
        row.view(self._record)[0] = (*arrays, mask) if self.mask_size else (*arrays,)
        return row

    def rows(self, obs: Any, masks: np.ndarray | None = None) -> np.ndarray:
        """Many observations as they are stored, given an array of them for each leaf."""
        arrays = [np.asarray(value_at(obs, leaf.path), leaf.dtype) for leaf in self.leaves]
        for leaf, array in zip(self.leaves, arrays, strict=True):
            if array.shape[1:] != leaf.shape:
                raise UsageError(f"Expected a batch of observations of shape {leaf.shape}, but got {array.shape}.")
        if not self.is_packed:
            return np.array(arrays[0])
        rows = np.zeros((len(arrays[0]), *self.shape), np.uint8)
        for field, array in zip(self.split(rows), arrays, strict=True):
            field[:] = array
        if self.mask_size:
            self.masks(rows)[:] = True if masks is None else masks | ~masks.any(1, keepdims=True)
        return rows

    def batch(self, rows: list[Any]) -> np.ndarray:
        """Copy the observations of several envs, which are in stored form already, into one array."""
        return np.array(rows, self.dtype).reshape(len(rows), *self.shape)

    def first(self, rows: list[Any]) -> np.ndarray:
        """Like ``batch``, but validated, for the first observations of episodes.

        Validating an unpacked Box at every step would cost too much. Packed observations were validated when packed.
        """
        return self.batch(rows if self.is_packed else [self.array(row) for row in rows])

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        """Stored rows as an array for each leaf."""
        return [self._field(rows, f"/{n}") for n in range(len(self.leaves))] if self.is_packed else [rows]

    def unusable(self, rows: np.ndarray) -> tuple[int, str] | None:
        """The index of the first stored row with a NaN or an infinity, and a name for the part that has it."""
        for number in self._floats:
            values = self._field(rows, f"/{number}") if self.is_packed else rows
            # A dot product is the quickest test, but it can overflow, so a failure is confirmed elementwise.
            if math.isfinite(np.vdot(values, values)):
                continue
            bad = ~np.isfinite(values)
            if bad.any():
                name = self.leaves[number].name
                return int(bad.reshape(len(rows), -1).any(1).argmax()), f"observation{name and f' part {name!r}'}"
        return None

    def masks(self, rows: np.ndarray) -> np.ndarray:
        return self._field(rows, _MASK)

    def _field(self, rows: np.ndarray, name: str) -> np.ndarray:
        return rows.view(self._record)[name].squeeze(rows.ndim - 1)
