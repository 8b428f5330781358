"""The units in which a critic predicts returns (``learn.value_norm``)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ding_like.model.heads import PopArtStatistics
from ding_like.model.layers import output_layer
from ding_like.ops.statistics import RunningMoments
from ding_like.utils.errors import UsageError


class ValueScale(nn.Module):
    """Value normalisation: maps returns to a critic's units and back. This base class leaves them as they are."""

    def encode(self, value: Tensor) -> Tensor:
        return value

    def decode(self, prediction: Tensor) -> Tensor:
        return prediction

    def observe(self, returns: Tensor) -> None:
        """Adapt to the returns that are about to be targets."""


class RunningStd(ValueScale):
    """Divides returns by their running standard deviation."""

    def __init__(self) -> None:
        super().__init__()
        self.moments = RunningMoments()

    def encode(self, value: Tensor) -> Tensor:
        return value / self.moments.std

    def decode(self, prediction: Tensor) -> Tensor:
        return prediction * self.moments.std

    def observe(self, returns: Tensor) -> None:
        self.moments.update(returns)


class SymLog(ValueScale):
    """The symmetric logarithm of returns (Hafner et al., 2023)."""

    def encode(self, value: Tensor) -> Tensor:
        return value.sign() * value.abs().log1p()

    def decode(self, prediction: Tensor) -> Tensor:
        return prediction.sign() * prediction.abs().expm1()


class SquareRoot(ValueScale):
    """The signed square root of returns: the value rescaling of Pohlen et al., 2018."""

    EPS = 1e-2

    def encode(self, value: Tensor) -> Tensor:
        return value.sign() * ((value.abs() + 1).sqrt() - 1) + self.EPS * value

    def decode(self, prediction: Tensor) -> Tensor:
        level = prediction.abs() + 1 + self.EPS
        root = 2 * level / ((1 + 4 * self.EPS * level).sqrt() + 1)
        return prediction.sign() * (root.square() - 1)


class PopArt(ValueScale):
    """PopArt (van Hasselt et al., 2016): standardises returns, and rescales the critic's last layer to match."""

    RATE = 0.5

    def __init__(self, critic: Callable[[], nn.Module]) -> None:
        """``critic`` gives the critic as it is at the time, since the user may replace its layers."""
        super().__init__()
        layer = output_layer(critic())
        if layer.out_features != 1 or layer.bias is None:
            raise UsageError("value_norm='popart' needs a critic whose last layer is nn.Linear(n, 1) with a bias.")
        self._critic = critic
        # A model with a PopArt head carries the statistics itself.
        self.statistics = layer if isinstance(layer, PopArtStatistics) else PopArtStatistics()

    def encode(self, value: Tensor) -> Tensor:
        return (value - self.statistics.mu) / self.statistics.sigma

    def decode(self, prediction: Tensor) -> Tensor:
        return prediction * self.statistics.sigma + self.statistics.mu

    @torch.no_grad()
    def observe(self, returns: Tensor) -> None:
        statistics = self.statistics
        layer = output_layer(self._critic())
        weight, bias = layer.weight, layer.bias
        old_sigma = statistics.sigma.clone()
        level = self.decode(bias)
        statistics.mu.lerp_(returns.mean(), self.RATE)
        statistics.v.lerp_(returns.square().mean(), self.RATE)
        statistics.sigma.copy_((statistics.v - statistics.mu.square()).clamp(min=1e-8).sqrt())
        weight *= old_sigma / statistics.sigma
        bias.copy_(self.encode(level))


def make_value_scale(name: str | None, critic: Callable[[], nn.Module]) -> ValueScale:
    if name == "popart":
        return PopArt(critic)
    return {None: ValueScale, "baseline": RunningStd, "symlog": SymLog, "value_rescale": SquareRoot}[name]()
