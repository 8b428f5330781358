"""From features to logits, values and Gaussians."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ding_like.model.layers import HeadShape, Shape, dims, one_of


class DiscreteHead(nn.Sequential):
    """A head with an output for each discrete action: logits or Q-values."""

    def __init__(self, shape: HeadShape, size: int) -> None:
        super().__init__()
        self.Q = shape.tower(size)


class PPOFDiscreteHead(nn.Sequential):
    """A ``DiscreteHead`` under the weight names of PPOF's checkpoints."""

    def __init__(self, shape: HeadShape, size: int) -> None:
        super().__init__()
        self.main = shape.tower(size)


class DuelingHead(nn.Module):
    """A dueling head (Wang et al., 2016): Q = V + A - mean A."""

    def __init__(self, shape: HeadShape, size: int) -> None:
        super().__init__()
        self.A = shape.tower(size)
        self.V = shape.tower(1)

    def forward(self, x: Tensor) -> Tensor:
        advantage = self.A(x)
        return advantage + (self.V(x) - advantage.mean(-1, keepdim=True))


class MultiHead(nn.Module):
    """A head for each part of a multi-discrete action."""

    def __init__(self, heads: list[nn.Module]) -> None:
        super().__init__()
        self.pred = nn.ModuleList(heads)

    def forward(self, x: Tensor) -> list[Tensor]:
        return [head(x) for head in self.pred]


def discrete_heads(head: Callable[[HeadShape, int], nn.Module], shape: HeadShape, sizes: Shape) -> nn.Module:
    """One head, or for multi-discrete actions one that gives a list."""
    heads = [head(shape, size) for size in dims(sizes)]
    return heads[0] if len(heads) == 1 else MultiHead(heads)


class RegressionHead(nn.Sequential):
    """A head that gives unbounded values."""

    def __init__(self, shape: HeadShape, size: int) -> None:
        super().__init__()
        self.main = shape.hidden()
        self.last = nn.Linear(shape.n_out, size)


class GaussianHead(nn.Module):
    """A head that gives the ``mu`` and ``sigma`` of a diagonal Gaussian."""

    def __init__(
        self,
        shape: HeadShape,
        size: int,
        sigma_type: str,
        fixed_sigma_value: float = 1.0,
        bound_type: str | None = None,
    ) -> None:
        super().__init__()
        one_of("sigma_type", sigma_type, ["independent", "fixed", "conditioned"])
        one_of("bound_type", bound_type, [None, "tanh"])
        self.sigma_type = sigma_type
        self.fixed_sigma_value = fixed_sigma_value
        self.bound_type = bound_type
        self.main = shape.hidden()
        self.mu = nn.Linear(shape.n_out, size)
        if sigma_type == "independent":
            self.log_sigma_param = nn.Parameter(torch.zeros(1, size))
        elif sigma_type == "conditioned":
            self.log_sigma_layer = nn.Linear(shape.n_out, size)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        x = self.main(x)
        mu = self.mu(x).tanh() if self.bound_type else self.mu(x)
        if self.sigma_type == "independent":
            sigma = self.log_sigma_param.exp().expand_as(mu)
        elif self.sigma_type == "conditioned":
            sigma = self.log_sigma_layer(x).clamp(-20, 2).exp()
        else:
            sigma = torch.full_like(mu, self.fixed_sigma_value)
        return {"mu": mu, "sigma": sigma}


class SDEHead(nn.Module):
    """The head of generalised state-dependent exploration, gSDE (Raffin et al., 2021).

    Its noise is ``features`` times a random matrix with the standard deviations ``scale``.
    A ``squashed`` one, for SAC, keeps its mean within 2, and lets its spread train the features.
    """

    def __init__(self, shape: HeadShape, size: int, log_std_init: float, *, squashed: bool) -> None:
        super().__init__()
        self.squashed = squashed
        self.main = shape.hidden()
        self.mu = nn.Linear(shape.n_out, size)
        self.log_scale = nn.Parameter(torch.full((shape.n_out, size), float(log_std_init)))

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        x = self.main(x)
        mu, features = (self.mu(x).clamp(-2, 2), x) if self.squashed else (self.mu(x), x.detach())
        scale = self.log_scale.exp()
        sigma = (features.square() @ scale.square() + 1e-6).sqrt()
        return {"mu": mu, "sigma": sigma, "features": features, "scale": scale}


class PopArtStatistics(nn.Module):
    """PopArt's statistics: the mean, standard deviation and second moment of a value output's targets."""

    mu: Tensor
    sigma: Tensor
    v: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mu", torch.zeros(1))
        self.register_buffer("sigma", torch.ones(1))
        self.register_buffer("v", torch.ones(1))


class PopArtLinear(nn.Linear, PopArtStatistics):
    """A value output that carries its own statistics."""


class PopArtHead(nn.Module):
    """A value head that carries PopArt's statistics."""

    def __init__(self, shape: HeadShape) -> None:
        super().__init__()
        last = PopArtLinear(shape.n_out, 1)
        self.Q = nn.Sequential(shape.hidden(), last)
        self.popart = last

    def forward(self, x: Tensor) -> Tensor:
        return self.Q(x)
