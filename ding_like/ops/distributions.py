"""The few distributions that policies need, without the checks that make ``torch.distributions`` slow."""

import math

import torch
from torch import Generator, Tensor
from torch.nn.functional import softplus

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


def sample_categorical(logit: Tensor, generator: Generator) -> Tensor:
    """Gumbel-max sampling along the last axis."""
    # A draw of exactly 0 would sink the only allowed option below the forbidden ones.
    uniform = torch.rand(logit.shape, generator=generator, device=logit.device).clamp_(min=1e-30)
    return (logit - uniform.log_().neg_().log_()).argmax(-1)


def sample_gaussian(mu: Tensor, sigma: Tensor, generator: Generator) -> Tensor:
    return torch.addcmul(mu, sigma, torch.randn(mu.shape, generator=generator, device=mu.device))


def categorical_log_prob_entropy(logit: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
    """The log-probability of ``action`` and the entropy, for logits along the last axis."""
    log_p = logit.log_softmax(-1)
    return pick(log_p, action), -(log_p.exp() * log_p).sum(-1)


def gaussian_log_prob_entropy(mu: Tensor, sigma: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
    """The log-density of ``action`` [B, A] and the entropy, each [B]."""
    log_norm = sigma.log() + _LOG_SQRT_2PI
    return -(0.5 * ((action - mu) / sigma).square() + log_norm).sum(-1), (log_norm + 0.5).sum(-1)


def squashed_gaussian(mu: Tensor, sigma: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """``tanh(mu + sigma * noise)`` [B, A] and its log-density [B]."""
    u = torch.addcmul(mu, sigma, noise)
    # log(1 - tanh(u)^2) = 2 (log 2 + u - softplus(2u)), which stays exact where tanh saturates.
    surprise = sigma.log().addcmul(noise, noise, value=0.5).add(u.sub(softplus(u, beta=2), alpha=2), alpha=2)
    return u.tanh(), -u.shape[-1] * (_LOG_SQRT_2PI + 2 * math.log(2)) - surprise.sum(-1)


def pick(values: Tensor, action: Tensor) -> Tensor:
    """Each row's entry for its action: [..., A] and [...] to [...]."""
    return values.gather(-1, action.unsqueeze(-1)).squeeze(-1)
