"""Actor-critic networks whose critic values a state and an action."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ding_like.model.encoders import Concatenation, choose_encoder
from ding_like.model.heads import DiscreteHead, GaussianHead, RegressionHead, SDEHead
from ding_like.model.hyperspherical import HypersphericalNetwork
from ding_like.model.layers import (
    Activation,
    ActorCritic,
    HeadShape,
    Obs,
    ObsShape,
    Shape,
    Style,
    action_size,
    dims,
    has_images,
    hybrid_shapes,
    one_of,
)
from ding_like.ops.projection import LARGEST_VALUE
from ding_like.utils.errors import UsageError

_IMAGE_ENCODER = (32, 64, 64, 256)
_DICT_ENCODER = (64,)


def _network(n_in: int, shape: HeadShape, head: nn.Module) -> nn.Sequential:
    return nn.Sequential(nn.Linear(n_in, shape.n_in), shape.style.activate(shape.n_in), head)


def _hyperspherical(n_in: int, shape: HeadShape, head: nn.Module) -> nn.Sequential:
    return nn.Sequential(HypersphericalNetwork(n_in, shape.hidden_size, shape.layer_num), head)


class _QAC(ActorCritic):
    """The base of actor-critics with Q-critics: their encoders, and the modules ``actor`` and ``critic``."""

    mode = ("compute_actor", "compute_critic")
    actor_encoder: nn.Module
    critic_encoder: nn.Module
    actor_head: nn.Module

    def _make_encoders(
        self,
        own: nn.Module | None,
        obs_shape: ObsShape,
        sizes: Sequence[int] | None,
        shared: bool,
        concat: bool,
        actor_style: Style,
        critic_style: Style,
    ) -> int:
        """Set ``actor_encoder`` and ``critic_encoder``, and return the number of features. A vector needs neither."""
        if concat and own is None and isinstance(obs_shape, Mapping) and not has_images(obs_shape):
            join = Concatenation(obs_shape)
            features = self._make_encoders(None, join.size, sizes, shared, False, actor_style, critic_style)
            self.actor_encoder = nn.Sequential(join, self.actor_encoder)
            self.critic_encoder = self.actor_encoder if shared else nn.Sequential(join, self.critic_encoder)
            return features
        if not sizes:
            sizes = _IMAGE_ENCODER if has_images(obs_shape) else _DICT_ENCODER if isinstance(obs_shape, Mapping) else ()
        if own is None and not sizes and len(dims(obs_shape)) == 1:
            if shared:
                raise UsageError("share_encoder needs an encoder: give encoder_hidden_size_list.")
            self.actor_encoder = self.critic_encoder = nn.Sequential()
            return dims(obs_shape)[0]
        self.actor_encoder, features = choose_encoder(own, obs_shape, sizes, actor_style)
        if shared:
            self.critic_encoder = self.actor_encoder
        else:
            self.critic_encoder, _ = choose_encoder(copy.deepcopy(own), obs_shape, sizes, critic_style)
        return features

    def _complete(self, critics: list[nn.Sequential]) -> None:
        self.twin_critic = len(critics) > 1
        self.critic_head: Any = nn.ModuleList(critics) if self.twin_critic else critics[0]
        self.actor = nn.ModuleList([self.actor_encoder, self.actor_head])
        self.critic = nn.ModuleList([self.critic_encoder, self.critic_head])

    def forward(self, inputs: Any, mode: str) -> dict[str, Any]:
        one_of("mode", mode, self.mode)
        return getattr(self, mode)(inputs)


class ContinuousQAC(_QAC):
    """An actor and Q-critics for continuous actions.

    ``forward(obs, 'compute_actor')`` gives ``action`` in [-1, 1] ('regression'), ``logit`` = [mu, sigma]
    ('reparameterization'), or ``logit`` and ``action_args`` ('hybrid').

    ``forward({'obs':, 'action':}, 'compute_critic')`` gives ``q_value`` [B], a list of two for twin critics.
    With ``n_atom`` the critics are categorical, and also give ``q_logit``, a list of [B, n_atom], over ``atoms``.
    ``hyperspherical`` makes actor and critics ``HypersphericalNetwork``s, with a block for each ``head_layer_num``.
    ``layer_norm`` normalises every hidden layer of the critics. With ``use_sde`` the actor also gives ``features``
    and ``scale``; see ``SDEHead``. ``concat_obs`` joins a dict of vectors into one, in place of a layer for each.
    """

    atoms: Tensor | None

    def __init__(
        self,
        obs_shape: ObsShape,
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
        use_sde: bool = False,
        sde_log_std_init: float = -3,
        encoder: nn.Module | None = None,
        concat_obs: bool = False,
        n_atom: int | None = None,
        hyperspherical: bool = False,
    ) -> None:
        super().__init__()
        if hyperspherical and (layer_norm or norm_type or activation != "relu"):
            raise UsageError(
                "hyperspherical does not go with layer_norm, norm_type or activation. Turn those off, or leave it out."
            )
        network = _hyperspherical if hyperspherical else _network

        def last_layers(shape: HeadShape) -> HeadShape:
            return replace(shape, layer_num=0) if hyperspherical else shape

        one_of("action_space", action_space, ["regression", "reparameterization", "hybrid"])
        if use_sde and action_space != "reparameterization":
            raise UsageError("use_sde needs action_space='reparameterization'.")
        self.action_space = action_space
        style = Style(activation, norm_type)
        critic_style = Style(activation, norm_type, layer_norm=layer_norm)
        styles = style, critic_style
        features = self._make_encoders(encoder, obs_shape, encoder_hidden_size_list, share_encoder, concat_obs, *styles)

        actor = HeadShape(actor_head_hidden_size, actor_head_hidden_size, actor_head_layer_num, style)
        if action_space == "hybrid":
            type_shape, n_args = hybrid_shapes(action_shape)
            n_type = action_size(type_shape)
            n_action = n_type + n_args
            heads = [DiscreteHead(last_layers(actor), n_type), RegressionHead(last_layers(actor), n_args)]
            self.actor_head = nn.ModuleList(network(features, actor, head) for head in heads)
        else:
            n_action = action_size(action_shape)
            stochastic = action_space == "reparameterization"
            last = last_layers(actor)
            head = GaussianHead(last, n_action, "conditioned") if stochastic else RegressionHead(last, n_action)
            sde = SDEHead(last, n_action, sde_log_std_init, squashed=True) if use_sde else None
            self.actor_head = network(features, actor, sde or head)

        critic = HeadShape(critic_head_hidden_size, critic_head_hidden_size, critic_head_layer_num, critic_style)
        n_in = features + n_action
        last = last_layers(critic)
        self._complete([network(n_in, critic, RegressionHead(last, n_atom or 1)) for _ in range(1 + twin_critic)])
        atoms = torch.linspace(-LARGEST_VALUE, LARGEST_VALUE, n_atom) if n_atom else None
        self.register_buffer("atoms", atoms, persistent=False)

    def compute_actor(self, obs: Obs) -> dict[str, Any]:
        features = self.actor_encoder(obs)
        if self.action_space == "hybrid":
            logit, arguments = (head(features) for head in self.actor_head.children())
            return {"logit": logit, "action_args": arguments.tanh()}
        output = self.actor_head(features)
        if self.action_space == "regression":
            return {"action": output.tanh()}
        return {"logit": [output.pop("mu"), output.pop("sigma")], **output}

    def compute_critic(self, inputs: dict[str, Any]) -> dict[str, Any]:
        features = self.critic_encoder(inputs["obs"])
        action = inputs["action"]
        parts = [inputs["logit"].softmax(-1), action["action_args"]] if self.action_space == "hybrid" else [action]
        x = torch.cat([features, *(part.unsqueeze(1) if part.dim() == 1 else part for part in parts)], dim=1)
        if self.atoms is not None:
            logits = [critic(x) for critic in (self.critic_head if self.twin_critic else [self.critic_head])]
            means = [(logit.softmax(-1) * self.atoms).sum(-1) for logit in logits]
            return {"q_value": means if self.twin_critic else means[0], "q_logit": logits, "atoms": self.atoms}
        if self.twin_critic:
            return {"q_value": [critic(x).squeeze(-1) for critic in self.critic_head]}
        return {"q_value": self.critic_head(x).squeeze(-1)}


class DiscreteQAC(_QAC):
    """An actor and Q-critics for discrete actions.

    ``forward(obs, 'compute_actor')`` gives ``logit`` [B, A], and ``forward(obs, 'compute_critic')`` gives
    ``q_value`` [B, A], a list of two for twin critics.
    """

    def __init__(
        self,
        obs_shape: ObsShape,
        action_shape: Shape,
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
        encoder: nn.Module | None = None,
        concat_obs: bool = False,
    ) -> None:
        super().__init__()
        style = Style(activation, norm_type)
        critic_style = Style(activation, norm_type, layer_norm=layer_norm)
        styles = style, critic_style
        features = self._make_encoders(encoder, obs_shape, encoder_hidden_size_list, share_encoder, concat_obs, *styles)
        actor = HeadShape(actor_head_hidden_size, actor_head_hidden_size, actor_head_layer_num, style)
        critic = HeadShape(critic_head_hidden_size, critic_head_hidden_size, critic_head_layer_num, critic_style)
        n_action = action_size(action_shape)
        self.actor_head = _network(features, actor, DiscreteHead(actor, n_action))
        self._complete([_network(features, critic, DiscreteHead(critic, n_action)) for _ in range(1 + twin_critic)])

    def compute_actor(self, obs: Obs) -> dict[str, Any]:
        return {"logit": self.actor_head(self.actor_encoder(obs))}

    def compute_critic(self, obs: Obs) -> dict[str, Any]:
        x = self.critic_encoder(obs)
        return {"q_value": [critic(x) for critic in self.critic_head] if self.twin_critic else self.critic_head(x)}
