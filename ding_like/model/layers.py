"""Building blocks. Their nesting gives the weights the names that DI-engine's checkpoints use."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

Shape = int | Sequence[int]
Activation = nn.Module | str

_ACTIVATIONS = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "leaky_relu": nn.LeakyReLU,
}
_NORMS = {"BN": nn.BatchNorm1d, "LN": nn.LayerNorm}


def one_of(name: str, value: object, allowed: Sequence[object]) -> None:
    if value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")


def dims(shape: Shape) -> tuple[int, ...]:
    return tuple(map(int, shape)) if isinstance(shape, Sequence) else (int(shape),)


def action_size(shape: Shape) -> int:
    if len(dims(shape)) != 1:
        raise ValueError(f"action_shape must be one number, not {shape!r}.")
    return math.prod(dims(shape))


class Chain(nn.Sequential):
    """An ``nn.Sequential`` that skips the hook machinery for layers without hooks. On a small batch, that
    machinery costs about as much as the layers do.
    """

    def forward(self, x: Tensor) -> Tensor:
        layer: Any
        for layer in self._modules.values():
            hooked = layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks
            x = layer(x) if hooked or layer._backward_pre_hooks else layer.forward(x)
        return x


@dataclass(frozen=True)
class Style:
    """What follows each hidden linear layer."""

    activation: Activation = "relu"
    norm_type: str | None = None  # in the heads only, as in DI-engine
    dropout: float | None = None
    layer_norm: bool = False  # everywhere

    def __post_init__(self) -> None:
        one_of("norm_type", self.norm_type, [None, *_NORMS])
        if isinstance(self.activation, str):
            one_of("activation", self.activation, list(_ACTIVATIONS))

    def bare(self) -> nn.Module:
        return _ACTIVATIONS[self.activation]() if isinstance(self.activation, str) else copy.deepcopy(self.activation)

    def activate(self, size: int) -> nn.Module:
        return Chain(nn.LayerNorm(size), self.bare()) if self.layer_norm else self.bare()

    def hidden(self, sizes: Sequence[int], *, head: bool = False) -> nn.Sequential:
        """Hidden layers from ``sizes[0]`` through each later size."""
        layers: list[nn.Module] = []
        for n_in, n_out in pairwise(sizes):
            layers.append(nn.Linear(n_in, n_out))
            if head and self.norm_type:
                layers.append(_NORMS[self.norm_type](n_out))
            layers.append(self.activate(n_out))
            if self.dropout is not None:
                layers.append(nn.Dropout(self.dropout))
        return Chain(*layers)


@dataclass(frozen=True)
class HeadShape:
    """The hidden part of a head."""

    n_in: int
    hidden_size: int
    layer_num: int
    style: Style

    @property
    def n_out(self) -> int:
        return self.hidden_size if self.layer_num else self.n_in

    def hidden(self) -> nn.Sequential:
        return self.style.hidden([self.n_in] + [self.hidden_size] * self.layer_num, head=True)

    def tower(self, size: int) -> nn.Sequential:
        """The hidden layers and a linear output."""
        return Chain(self.hidden(), Chain(nn.Linear(self.n_out, size)))


def output_layer(module: nn.Module) -> nn.Linear:
    """The last linear layer that a module defines."""
    return [layer for layer in module.modules() if isinstance(layer, nn.Linear)][-1]
