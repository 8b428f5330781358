"""Networks in Stable-Baselines3's shapes, with the forward contracts of those in ``ding_like.model``."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.model.encoders import feature_size
from ding_like.model.heads import DiscreteHead, GaussianHead, SDEHead, discrete_heads
from ding_like.model.layers import HeadShape, Obs, Style
from ding_like.spec.extractors import Extractor

_HIDDEN_GAIN = math.sqrt(2)
_ACTION_GAIN = 0.01


class Layers:
    """A builder of a network's parts, with the activation and initialisation that ``policy_kwargs`` asks for."""

    def __init__(self, env_spaces: EnvSpaces, extractor: Extractor, activation: Any, orthogonal: bool) -> None:
        self.actions = env_spaces.actions
        self._obs_shape = env_spaces.observations.model_shape
        self._extractor = extractor
        self._style = Style(activation())
        self._orthogonal = orthogonal

    def _initialize(self, module: nn.Module, gain: float) -> Any:
        if not self._orthogonal:
            return module
        for layer in module.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.weight.requires_grad:  # not a pretrained trunk's
                nn.init.orthogonal_(layer.weight, gain)
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
        return module

    def extractor(self) -> tuple[nn.Module, int]:
        """A new feature extractor, and the number of its features."""
        module = self._initialize(self._extractor(), _HIDDEN_GAIN)
        return module, feature_size(module, self._obs_shape)

    def tower(self, sizes: Sequence[int], head: Callable[[HeadShape], nn.Module], gain: float = 1) -> nn.Module:
        """An MLP from ``sizes[0]`` features, through hidden layers of the other sizes, to ``head``."""
        hidden = self._initialize(self._style.hidden(sizes), _HIDDEN_GAIN)
        return nn.Sequential(hidden, self._initialize(head(HeadShape(sizes[-1], 1, 0, self._style)), gain))

    def discrete_head(self, shape: HeadShape) -> nn.Module:
        return discrete_heads(DiscreteHead, shape, self.actions.discrete_sizes)


def _value_head(shape: HeadShape) -> nn.Module:
    return nn.Linear(shape.n_in, 1)


class QNetwork(nn.Module):
    """DQN's Q-network."""

    def __init__(self, layers: Layers, widths: list[int]) -> None:
        super().__init__()
        self.features, size = layers.extractor()
        self.q = layers.tower([size, *widths], layers.discrete_head)

    def forward(self, obs: Obs) -> dict[str, Any]:
        return {"logit": self.q(self.features(obs))}


class ActorValue(nn.Module):
    """The actor-critic network of PPO and A2C. Actor and value function share one feature extractor."""

    def __init__(self, layers: Layers, pi: list[int], vf: list[int], log_std: float, use_sde: bool) -> None:
        super().__init__()
        continuous_dim = layers.actions.continuous_dim

        def gaussian(shape: HeadShape) -> nn.Module:
            if use_sde:
                return SDEHead(shape, continuous_dim, log_std, squashed=False)
            head = GaussianHead(shape, continuous_dim, "independent")
            nn.init.constant_(head.log_sigma_param, log_std)
            return head

        self.features, size = layers.extractor()
        self.actor = layers.tower([size, *pi], gaussian if continuous_dim else layers.discrete_head, _ACTION_GAIN)
        self.critic = layers.tower([size, *vf], _value_head)

    def forward(self, obs: Obs, mode: str) -> dict[str, Any]:
        x = self.features(obs)
        outputs = {} if mode == "compute_critic" else {"logit": self.actor(x)}
        return outputs if mode == "compute_actor" else {**outputs, "value": self.critic(x).squeeze(-1)}


class _Critics(nn.Module):
    """An ensemble of Q-functions that share one feature extractor."""

    def __init__(self, layers: Layers, widths: list[int], count: int) -> None:
        super().__init__()
        self.features, size = layers.extractor()
        self.q = nn.ModuleList(
            layers.tower([size + layers.actions.continuous_dim, *widths], _value_head) for _ in range(count)
        )

    def forward(self, obs: Obs, action: Tensor) -> list[Tensor]:
        x = torch.cat([self.features(obs), action], 1)
        return [q(x).squeeze(-1) for q in self.q]


class ActorQ(nn.Module):
    """The actor-critic network of SAC and DDPG. Actor and critics share no features, except a frozen trunk."""

    def __init__(
        self, layers: Layers, pi: list[int], qf: list[int], n_critics: int, head: Callable[[HeadShape], nn.Module]
    ) -> None:
        super().__init__()
        features, size = layers.extractor()
        self.actor = nn.Sequential(features, layers.tower([size, *pi], head, _ACTION_GAIN))
        self.critic = _Critics(layers, qf, n_critics)

    def forward(self, inputs: Any, mode: str) -> dict[str, Any]:
        if mode == "compute_critic":
            return {"q_value": self.critic(inputs["obs"], inputs["action"])}
        output = self.actor(inputs)
        if isinstance(output, Tensor):
            return {"action": output.tanh()}
        return {"logit": [output.pop("mu"), output.pop("sigma")], **output}
