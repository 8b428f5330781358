"""A policy network without a critic."""

from collections.abc import Sequence
from typing import Any

from torch import nn
from torch.distributions import Categorical, Independent, Normal

from ding_like.model.encoders import choose_encoder
from ding_like.model.heads import DiscreteHead, GaussianHead, discrete_heads
from ding_like.model.layers import Activation, HeadShape, Obs, ObsShape, Shape, Style, action_size, one_of


class PG(nn.Module):
    """A policy network without a critic.

    ``forward(obs)`` gives ``logit`` ([B, A], or ``mu`` and ``sigma``) and the torch distribution ``dist``. For
    multi-discrete actions, both are lists.
    """

    def __init__(
        self,
        obs_shape: ObsShape,
        action_shape: Shape,
        action_space: str = "discrete",
        encoder_hidden_size_list: Sequence[int] = (128, 128, 64),
        head_hidden_size: int | None = None,
        head_layer_num: int = 1,
        activation: Activation = "relu",
        norm_type: str | None = None,
        *,
        sigma_type: str = "independent",
        fixed_sigma_value: float = 0.3,
        bound_type: str | None = None,
        encoder: nn.Module | None = None,
    ) -> None:
        super().__init__()
        one_of("action_space", action_space, ["discrete", "continuous"])
        self.action_space = action_space
        style = Style(activation, norm_type)
        self.encoder, features = choose_encoder(encoder, obs_shape, encoder_hidden_size_list, style)
        shape = HeadShape(features, head_hidden_size or encoder_hidden_size_list[-1], head_layer_num, style)
        self.head: nn.Module
        if action_space == "discrete":
            self.head = discrete_heads(DiscreteHead, shape, action_shape)
        else:
            self.head = GaussianHead(shape, action_size(action_shape), sigma_type, fixed_sigma_value, bound_type)

    def forward(self, x: Obs) -> dict[str, Any]:
        logit = self.head(self.encoder(x))
        if isinstance(logit, list):
            return {"logit": logit, "dist": [Categorical(logits=part, validate_args=False) for part in logit]}
        if self.action_space == "discrete":
            return {"logit": logit, "dist": Categorical(logits=logit, validate_args=False)}
        normal = Normal(logit["mu"], logit["sigma"], validate_args=False)
        return {"logit": logit, "dist": Independent(normal, 1, validate_args=False)}
