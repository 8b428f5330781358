"""Networks in Stable-Baselines3's shapes, with the forward contracts of those in ``ding_like.model``."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.model.encoders import feature_size
from ding_like.model.heads import DiscreteHead, GaussianHead, SDEHead, for_each_choice
from ding_like.model.layers import Chain, HeadShape, Obs, Style
from ding_like.spec.extractors import Extractor

_HIDDEN_GAIN, _ACTION_GAIN = math.sqrt(2), 0.01


class Layers:
    """Makes the parts of a network as ``policy_kwargs`` asks."""

    def __init__(self, env_spaces: EnvSpaces, extractor: Extractor, activation: Any, orthogonal: bool) -> None:
        self.actions, self._shape = env_spaces.actions, env_spaces.observations.model_shape
        self._extractor, self._style, self._orthogonal = extractor, Style(activation()), orthogonal

    def _started(self, module: nn.Module, gain: float) -> Any:
        for layer in module.modules() if self._orthogonal else ():
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.weight.requires_grad:  # not a pretrained trunk's
                nn.init.orthogonal_(layer.weight, gain)
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
        return module

    def extractor(self) -> tuple[nn.Module, int]:
        module = self._started(self._extractor(), _HIDDEN_GAIN)
        return module, feature_size(module, self._shape)

    def tower(self, sizes: Sequence[int], head: Callable[[HeadShape], nn.Module], gain: float = 1) -> nn.Module:
        """From ``sizes[0]`` features through hidden layers of the other sizes."""
        hidden = self._started(self._style.hidden(sizes), _HIDDEN_GAIN)
        return Chain(hidden, self._started(head(HeadShape(sizes[-1], 1, 0, self._style)), gain))

    def choices(self, shape: HeadShape) -> nn.Module:
        return for_each_choice(DiscreteHead, shape, self.actions.discrete_sizes)


def _value(shape: HeadShape) -> nn.Module:
    return nn.Linear(shape.n_in, 1)


class QNetwork(nn.Module):
    def __init__(self, layers: Layers, widths: list[int]) -> None:
        super().__init__()
        self.features, size = layers.extractor()
        self.q = layers.tower([size, *widths], layers.choices)

    def forward(self, obs: Obs) -> dict[str, Any]:
        return {"logit": self.q(self.features(obs))}


class ActorValue(nn.Module):
    """For PPO and A2C. The two share their features."""

    def __init__(self, layers: Layers, pi: list[int], vf: list[int], log_std: float, use_sde: bool) -> None:
        super().__init__()
        amounts = layers.actions.continuous_dim

        def gaussian(shape: HeadShape) -> nn.Module:
            if use_sde:
                return SDEHead(shape, amounts, log_std, squashed=False)
            head = GaussianHead(shape, amounts, "independent")
            nn.init.constant_(head.log_sigma_param, log_std)
            return head

        self.features, size = layers.extractor()
        self.actor = layers.tower([size, *pi], gaussian if amounts else layers.choices, _ACTION_GAIN)
        self.critic = layers.tower([size, *vf], _value)

    def forward(self, obs: Obs, mode: str) -> dict[str, Any]:
        x = self.features(obs)
        outputs = {} if mode == "compute_critic" else {"logit": self.actor(x)}
        return outputs if mode == "compute_actor" else {**outputs, "value": self.critic(x).squeeze(-1)}


class _Critics(nn.Module):
    def __init__(self, layers: Layers, widths: list[int], count: int) -> None:
        super().__init__()
        self.features, size = layers.extractor()
        self.q = nn.ModuleList(
            layers.tower([size + layers.actions.continuous_dim, *widths], _value) for _ in range(count)
        )

    def forward(self, obs: Obs, action: Tensor) -> list[Tensor]:
        x = torch.cat([self.features(obs), action], 1)
        return [q(x).squeeze(-1) for q in self.q]


class ActorQ(nn.Module):
    """For SAC and DDPG. Actor and critics have features of their own, but for a frozen trunk."""

    def __init__(
        self, layers: Layers, pi: list[int], qf: list[int], n_critics: int, head: Callable[[HeadShape], nn.Module]
    ) -> None:
        super().__init__()
        features, size = layers.extractor()
        self.actor = Chain(features, layers.tower([size, *pi], head, _ACTION_GAIN))
        self.critic = _Critics(layers, qf, n_critics)

    def forward(self, inputs: Any, mode: str) -> dict[str, Any]:
        if mode == "compute_critic":
            return {"q_value": self.critic(inputs["obs"], inputs["action"])}
        output = self.actor(inputs)
        if isinstance(output, Tensor):
            return {"action": output.tanh()}
        return {"logit": [output.pop("mu"), output.pop("sigma")], **output}
