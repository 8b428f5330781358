"""Action-value networks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ding_like.model.encoders import make_encoder
from ding_like.model.heads import DiscreteHead, DuelingHead
from ding_like.model.layers import Activation, HeadShape, Shape, Style, action_size, output_layer


class DQN(nn.Module):
    """``forward(obs)`` gives ``logit``, the Q-values [B, A]. ``init_bias`` sets their starting level."""

    def __init__(
        self,
        obs_shape: Shape,
        action_shape: Shape,
        encoder_hidden_size_list: Sequence[int] = (128, 128, 64),
        dueling: bool = True,
        head_hidden_size: int | None = None,
        head_layer_num: int = 1,
        activation: Activation = "relu",
        norm_type: str | None = None,
        dropout: float | None = None,
        init_bias: float | None = None,
        *,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        style, features = Style(activation, norm_type, dropout, layer_norm), encoder_hidden_size_list[-1]
        self.encoder = make_encoder(obs_shape, encoder_hidden_size_list, style)
        shape = HeadShape(features, head_hidden_size or features, head_layer_num, style)
        self.head = (DuelingHead if dueling else DiscreteHead)(shape, action_size(action_shape))
        if init_bias is not None:
            nn.init.constant_(output_layer(self.head).bias, init_bias)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        return {"logit": self.head(self.encoder(x))}


class C51DQN(nn.Module):
    """``forward(obs)`` gives ``distribution`` [B, A, atoms] and its means, ``logit`` [B, A]."""

    atoms: Tensor

    def __init__(
        self,
        obs_shape: Shape,
        action_shape: Shape,
        encoder_hidden_size_list: Sequence[int] = (128, 128, 64),
        head_hidden_size: int | None = None,
        head_layer_num: int = 1,
        activation: Activation = "relu",
        norm_type: str | None = None,
        v_min: float = -10,
        v_max: float = 10,
        n_atom: int = 51,
        *,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        self.v_min, self.v_max, self.n_atom = v_min, v_max, n_atom
        self.register_buffer("atoms", torch.linspace(v_min, v_max, n_atom), persistent=False)
        style, features = Style(activation, norm_type, layer_norm=layer_norm), encoder_hidden_size_list[-1]
        self.encoder = make_encoder(obs_shape, encoder_hidden_size_list, style)
        shape = HeadShape(features, head_hidden_size or features, head_layer_num, style)
        self.head = DiscreteHead(shape, action_size(action_shape) * n_atom)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        distribution = self.head(self.encoder(x)).unflatten(-1, (-1, self.n_atom)).softmax(-1)
        return {"logit": (distribution * self.atoms).sum(-1), "distribution": distribution}
