"""The sliding windows that convolutions and pooling share, as strided views of a padded image."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from ding_like.compiler.emitter import Emitter


class Windows(NamedTuple):
    """Where the windows of an operation lie. Each field has a number for every spatial axis.

    Images are [batch, channels, *sides].
    """

    counts: Sequence[int]  # the sides of the result
    kernel: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]

    def padded_shape(self, image: Tensor) -> list[int]:
        """The shape that holds the image, the padding ahead of it, and every window."""
        sides = (
            max(padding + side, (count - 1) * stride + (kernel - 1) * dilation + 1)
            for side, count, kernel, stride, padding, dilation in zip(image.shape[2:], *self, strict=True)
        )
        return [*image.shape[:2], *sides]

    def inside(self, padded: Tensor, image: Tensor) -> Tensor:
        """The part of ``padded`` that is the image."""
        return padded.as_strided(image.shape, padded.stride(), padded[0, 0, *self.padding].storage_offset())

    def of(self, padded: Tensor) -> Tensor:
        """The view [batch, channels, *counts, *kernel]."""
        steps = padded.stride()[2:]
        strides = [step * n for scale in (self.stride, self.dilation) for step, n in zip(steps, scale, strict=True)]
        return padded.as_strided([*padded.shape[:2], *self.counts, *self.kernel], [*padded.stride()[:2], *strides])


def per_axis(values: Sequence[int], axes: int) -> list[int]:
    """Torch lets one number stand for all axes."""
    return list(values) * (axes // len(values))


class WindowEmitter(Emitter):
    """Emits the steps from an image to its windows, and from their gradient to the image's."""

    def windows_of(self, image: Tensor, windows: Windows, fill: float = 0.0) -> Tensor:
        """The view [batch, channels, *counts, *kernel] of the image or, if it needs padding, of a padded copy."""
        shape = windows.padded_shape(image)
        if shape == list(image.shape):
            return windows.of(image)
        padded = self.each(self.new(shape, like=image), "{fill}", fill=fill)
        self.each(windows.inside(padded, image), "{x}", x=image)
        return windows.of(padded)

    def add_up_windows(self, out: Tensor, windows: Windows, values: Tensor, like: Tensor) -> None:
        """Make each pixel of ``out`` the sum of the ``values`` of all windows on it, in a buffer laid out ``like``."""
        padded = self.each(self.new(windows.padded_shape(out), like=like), "0")
        self.loop(windows.of(padded), "{out} += {x}", {"x": values}, statement=True)
        self.each(out, "{x}", x=windows.inside(padded, out))
