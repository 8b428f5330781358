"""Lowering rules for max and average pooling. Torch makes the 1-d kinds out of these 2-d ones."""

import math
from itertools import product
from typing import Any

import torch
from torch import Tensor

from ding_like.compiler.tracing import Call
from ding_like.compiler.windows import WindowEmitter, Windows, per_axis

_LARGEST_WINDOW = 25  # each of its elements is a line of C++, so a larger one would slow the build


def pooling_obstacle(call: Call) -> str | None:
    """Why an operation is a pooling that is left to torch, if it is."""
    if "pool2d" not in call.name:
        return None
    given = call.named
    image = given["self"]
    pooled = given.get("grad_output", call.results[0])
    if image.dim() != 4:
        return "an image without a batch axis"
    if "adaptive" in call.name and any(side % n for side, n in zip(image.shape[2:], pooled.shape[2:], strict=True)):
        return "windows of unequal sizes"
    windows = _windows(image, pooled, given)
    if max(windows.dilation) > 1 and max(windows.padding) > 0:  # a window may then miss the image
        return "both dilation and padding"
    return "a large window" if math.prod(windows.kernel) > _LARGEST_WINDOW else None


class PoolingRules(WindowEmitter):
    """The rules for pooling and its gradients. Each takes a whole image for each element of the window in turn."""

    def rule_max_pool2d_with_indices(self, out: Tensor, indices: Tensor, x: Tensor, **given: Any) -> None:
        windows = _windows(x, out, given)
        view = self.windows_of(x, windows, fill=-math.inf)
        width = x.shape[3]
        top, left = (
            torch.arange(windows.counts[axis]) * windows.stride[axis] - windows.padding[axis] for axis in (0, 1)
        )
        corner = self.constant(top[:, None] * width + left)
        # As in torch, it is the first of the largest elements or the last NaN, and never one of the padding.
        self.each(out, "-INF")
        self.each(indices, "{first}", first=self.constant(top[:, None].clamp(min=0) * width + left.clamp(min=0)))
        for i, j in product(*map(range, windows.kernel)):
            offset = i * windows.dilation[0] * width + j * windows.dilation[1]
            values = {"x": view[..., i, j], "best": out, "index": indices, "corner": corner, "offset": offset}
            self.loop(indices, "choose(({x} > {best}) | ({x} != {x}), {corner} + {offset}, {index})", values)
            self.loop(out, "most({x}, {best})", values)

    def rule_max_pool2d_with_indices_backward(
        self, out: Tensor, grad_output: Tensor, indices: Tensor, **_: Any
    ) -> None:
        self.each(out, "0")
        planes = out.as_strided(indices.shape, [*out.stride()[:2], 0, 0])
        height, width = out.shape[2:]
        values = {"g": grad_output, "index": indices, "n": height * width, "step": out.stride(3 if width > 1 else 2)}
        self.loop(planes, "(&{out})[within({index}, {n}, fault) * {step}] += {g}", values, statement=True)

    def rule_avg_pool2d(self, out: Tensor, x: Tensor, **given: Any) -> None:
        windows = _windows(x, out, given)
        view = self.windows_of(x, windows)
        self.each(out, "0")
        for i, j in product(*map(range, windows.kernel)):
            self.loop(out, "{total} + {x}", {"total": out, "x": view[..., i, j]})
        self.each(out, "{total} / {n}", total=out, n=self._divisors(x, windows, given))

    def rule_avg_pool2d_backward(self, out: Tensor, grad_output: Tensor, x: Tensor, **given: Any) -> None:
        windows = _windows(x, grad_output, given)
        share = self.new(grad_output.shape, like=out)
        self.each(share, "{g} / {n}", g=grad_output, n=self._divisors(x, windows, given))
        self.add_up_windows(out, windows, share[..., None, None], like=out)

    rule_adaptive_max_pool2d = rule_max_pool2d_with_indices
    rule_adaptive_max_pool2d_backward = rule_max_pool2d_with_indices_backward
    rule_adaptive_avg_pool2d = rule_avg_pool2d
    rule_adaptive_avg_pool2d_backward = rule_avg_pool2d_backward

    def _divisors(self, x: Tensor, windows: Windows, given: dict[str, Any]) -> Tensor | int:
        """What the sum of each window is divided by. It differs between windows only at the image's edges."""
        if given.get("divisor_override"):
            return given["divisor_override"]
        lengths = []
        for side, count, kernel, stride, padding, _ in zip(x.shape[2:], *windows, strict=True):
            counted = padding if given.get("count_include_pad") else 0
            first = torch.arange(count) * stride - padding
            lengths.append((first + kernel).clamp(max=side + counted) - first.clamp(min=-counted))
        divisors = torch.outer(*lengths)
        return int(divisors.max()) if divisors.min() == divisors.max() else self.constant(divisors.float())


def _windows(image: Tensor, pooled: Tensor, given: dict[str, Any]) -> Windows:
    counts = pooled.shape[2:]
    kernel = given.get("kernel_size") or [side // count for side, count in zip(image.shape[2:], counts, strict=True)]
    geometry = kernel, given.get("stride") or kernel, given.get("padding") or [0], given.get("dilation") or [1]
    return Windows(counts, *(per_axis(values, 2) for values in geometry))
