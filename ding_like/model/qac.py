"""Actor-critic networks whose critic values a state and a continuous action."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ding_like.model.encoders import make_encoder
from ding_like.model.heads import DiscreteHead, GaussianHead, RegressionHead
from ding_like.model.layers import Activation, Chain, HeadShape, Shape, Style, action_size, dims, one_of
from ding_like.model.vac import hybrid_sizes

_IMAGE_ENCODER = (32, 64, 64, 256)


class ContinuousQAC(nn.Module):
    """``forward(obs, 'compute_actor')`` gives ``action`` in [-1, 1] ('regression'), ``logit`` = [mu, sigma]
    ('reparameterization'), or ``logit`` and ``action_args`` ('hybrid').

    ``forward({'obs':, 'action':}, 'compute_critic')`` gives ``q_value`` [B], a list of two for twin critics.
    ``layer_norm`` normalises every hidden layer of the critics.
    """

    mode = ("compute_actor", "compute_critic")

    def __init__(
        self,
        obs_shape: Shape,
        action_shape: Any,
        action_space: str,
        twin_critic: bool = False,
        actor_head_hidden_size: int = 64,
        actor_head_layer_num: int = 1,
        critic_head_hidden_size: int = 64,
        critic_head_layer_num: int = 1,
        activation: Activation = "relu",
        norm_type: str | None = None,
        encoder_hidden_size_list: Sequence[int] | None = None,
        share_encoder: bool = False,
        *,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        one_of("action_space", action_space, ["regression", "reparameterization", "hybrid"])
        self.action_space, self.twin_critic = action_space, twin_critic
        style, critic_style = Style(activation, norm_type), Style(activation, norm_type, layer_norm=layer_norm)

        sizes = encoder_hidden_size_list or (_IMAGE_ENCODER if len(dims(obs_shape)) > 1 else None)
        if share_encoder and not sizes:
            raise ValueError("share_encoder needs an encoder: give encoder_hidden_size_list.")
        features = sizes[-1] if sizes else dims(obs_shape)[0]
        self.actor_encoder = make_encoder(obs_shape, sizes, style) if sizes else Chain()
        separate = sizes and not share_encoder
        self.critic_encoder = make_encoder(obs_shape, sizes, critic_style) if sizes and separate else self.actor_encoder

        def network(n_in: int, shape: HeadShape, head: nn.Module) -> nn.Sequential:
            return Chain(nn.Linear(n_in, shape.n_in), shape.style.activate(shape.n_in), head)

        actor = HeadShape(actor_head_hidden_size, actor_head_hidden_size, actor_head_layer_num, style)
        self.actor_head: nn.Module
        if action_space == "hybrid":
            n_type, n_args = hybrid_sizes(action_shape)
            n_action, heads = n_type + n_args, [DiscreteHead(actor, n_type), RegressionHead(actor, n_args)]
            self.actor_head = nn.ModuleList(network(features, actor, head) for head in heads)
        else:
            n_action, stochastic = action_size(action_shape), action_space == "reparameterization"
            head = GaussianHead(actor, n_action, "conditioned") if stochastic else RegressionHead(actor, n_action)
            self.actor_head = network(features, actor, head)

        critic = HeadShape(critic_head_hidden_size, critic_head_hidden_size, critic_head_layer_num, critic_style)
        critics = [network(features + n_action, critic, RegressionHead(critic, 1)) for _ in range(1 + twin_critic)]
        self.critic_head: Any = nn.ModuleList(critics) if twin_critic else critics[0]
        self.actor = nn.ModuleList([self.actor_encoder, self.actor_head])
        self.critic = nn.ModuleList([self.critic_encoder, self.critic_head])

    def forward(self, inputs: Any, mode: str) -> dict[str, Any]:
        one_of("mode", mode, self.mode)
        return getattr(self, mode)(inputs)

    def compute_actor(self, obs: Tensor) -> dict[str, Any]:
        features = self.actor_encoder(obs)
        if self.action_space == "hybrid":
            logit, arguments = (head(features) for head in self.actor_head.children())
            return {"logit": logit, "action_args": arguments.tanh()}
        output = self.actor_head(features)
        if self.action_space == "regression":
            return {"action": output.tanh()}
        return {"logit": [output["mu"], output["sigma"]]}

    def compute_critic(self, inputs: dict[str, Any]) -> dict[str, Any]:
        features, action = self.critic_encoder(inputs["obs"]), inputs["action"]
        parts = [inputs["logit"].softmax(-1), action["action_args"]] if self.action_space == "hybrid" else [action]
        x = torch.cat([features, *(part.unsqueeze(1) if part.dim() == 1 else part for part in parts)], dim=1)
        if self.twin_critic:
            return {"q_value": [critic(x).squeeze(-1) for critic in self.critic_head]}
        return {"q_value": self.critic_head(x).squeeze(-1)}
