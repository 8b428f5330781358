"""From observations to features: an MLP for vectors, a CNN for images."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ding_like.model.layers import Chain, Shape, Style, dims

_SMALLEST_FOR_NATURE_CNN = 36


class FCEncoder(Chain):
    def __init__(self, n_in: int, sizes: Sequence[int], style: Style) -> None:
        super().__init__()
        self.init = nn.Linear(n_in, sizes[0])
        self.act = style.activate(sizes[0])
        self.main = style.hidden(sizes)


class ConvEncoder(nn.Module):
    """Three convolutions with the first three sizes, then a linear layer with the last."""

    def __init__(self, shape: tuple[int, ...], sizes: Sequence[int], style: Style) -> None:
        super().__init__()
        if len(sizes) not in (3, 4):
            raise ValueError(f"For images, encoder_hidden_size_list needs 3 or 4 sizes, not {list(sizes)}.")
        large = min(shape[1:]) >= _SMALLEST_FOR_NATURE_CNN
        geometry = [(8, 4, 0), (4, 2, 0), (3, 1, 0)] if large else [(3, 1, 1), (3, 2, 1), (3, 2, 1)]
        layers: list[nn.Module] = []
        for n_in, n_out, (kernel, stride, padding) in zip([shape[0], *sizes], sizes, geometry, strict=False):
            layers += [nn.Conv2d(n_in, n_out, kernel, stride, padding), style.bare()]
        self.main = nn.Sequential(*layers, nn.Flatten())
        self.mid = nn.Linear(feature_size(self.main, shape), sizes[-1])

    def forward(self, x: Tensor) -> Tensor:
        return self.mid(self.main(x))


class _Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def impala_encoder(obs_shape: Shape, sizes: Sequence[int], style: Style) -> nn.Module:
    """IMPALA's residual CNN: a stage for each size but the last, which is a linear layer."""
    shape = dims(obs_shape)
    if len(shape) != 3:
        raise ValueError(f"impala_cnn_encoder needs images, but obs_shape is {obs_shape!r}.")
    stages = nn.Sequential()
    for n_in, n in zip([shape[0], *sizes], sizes[:-1], strict=False):
        stages += nn.Sequential(nn.Conv2d(n_in, n, 3, padding=1), nn.MaxPool2d(3, 2, padding=1))
        for _ in range(2):
            convolutions = [nn.Conv2d(n, n, 3, padding=1) for _ in range(2)]
            stages.append(_Residual(style.bare(), convolutions[0], style.bare(), convolutions[1]))
    stages += nn.Sequential(style.bare(), nn.Flatten())
    return stages + nn.Sequential(nn.Linear(feature_size(stages, shape), sizes[-1]), style.bare())


def make_encoder(obs_shape: Shape, sizes: Sequence[int], style: Style) -> nn.Module:
    shape = dims(obs_shape)
    if len(shape) == 1:
        return FCEncoder(shape[0], sizes, style)
    if len(shape) == 3:
        return ConvEncoder(shape, sizes, style)
    raise ValueError(f"obs_shape must be a size or (channels, height, width), not {obs_shape!r}.")


def feature_size(encoder: nn.Module, obs_shape: Shape) -> int:
    """Found by a dry run that leaves batch statistics as they are."""
    training = encoder.training
    with torch.no_grad():
        size = encoder.eval()(torch.zeros(1, *dims(obs_shape))).shape[-1]
    encoder.train(training)
    return size
