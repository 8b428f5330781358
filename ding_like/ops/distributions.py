"""The few distributions that policies need, without the checks that make ``torch.distributions`` slow."""

import math

import torch
from torch import Generator, Tensor
from torch.nn.functional import softplus

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


def sample_categorical(logit: Tensor, generator: Generator) -> Tensor:
    return gumbel_max(logit, torch.rand(logit.shape, generator=generator, device=logit.device))


def gumbel_max(logit: Tensor, uniform: Tensor) -> Tensor:
    """A sample along the last axis, given a uniform draw for each logit."""
    # A draw of exactly 0 would sink the only allowed option below the forbidden ones.
    return (logit - uniform.clamp(min=1e-30).log_().neg_().log_()).argmax(-1)


def sample_gaussian(mu: Tensor, sigma: Tensor, generator: Generator) -> Tensor:
    return mu + sigma * torch.randn(mu.shape, generator=generator, device=mu.device)


def categorical_log_prob_entropy(logit: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
    """The log-probability of ``action`` and the entropy, for logits along the last axis."""
    log_prob = logit.log_softmax(-1)
    return pick(log_prob, action), -(log_prob.exp() * log_prob).sum(-1)


def gaussian_log_prob_entropy(mu: Tensor, sigma: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
    """The log-density of ``action`` [B, A] and the entropy, each [B]."""
    log_norm = sigma.log() + _LOG_SQRT_2PI
    return -(0.5 * ((action - mu) / sigma).square() + log_norm).sum(-1), (log_norm + 0.5).sum(-1)


def squashed_gaussian(mu: Tensor, sigma: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """``tanh(mu + sigma * noise)`` [B, A] and its log-density [B]."""
    u = mu + sigma * noise
    gaussian_log_prob = -0.5 * noise.square() - sigma.log() - _LOG_SQRT_2PI
    # This is log(1 - tanh(u)^2), in a form that stays exact where tanh saturates.
    log_tanh_slope = 2 * (math.log(2) + u - softplus(2 * u))
    return u.tanh(), (gaussian_log_prob - log_tanh_slope).sum(-1)


def tanh_saturation(action: Tensor) -> Tensor:
    """Minus the log of tanh's slope at each row of ``action``, [B, A] to [B].

    Near a bound the slope vanishes, and with it the critic's gradient. This term's gradient does not.
    """
    slope = (1 - action.square()).clamp(min=0)
    return -(slope + 1e-6).log().sum(-1)


def pick(values: Tensor, action: Tensor) -> Tensor:
    """Each row's entry for its action: [..., A] and [...] to [...]."""
    return values.gather(-1, action.unsqueeze(-1)).squeeze(-1)
