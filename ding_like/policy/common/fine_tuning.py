"""Fine-tuning: an online policy as a frozen offline one, plus a correction that starts at zero.

So any two algorithms fit together, whatever their networks, and the first actions are exactly the offline agent's.
"""

import copy
import json
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ding_like.config.common import FineTuningConfig
from ding_like.data.batch import Rollout
from ding_like.learn.schedule import Schedule
from ding_like.model.heads import GaussianHead, SDEHead
from ding_like.model.layers import Obs, output_layer
from ding_like.model.pretrained import PretrainedActor
from ding_like.policy.common.distributions import FORBIDDEN
from ding_like.utils.tensors import copy_module

_FIRST_SIGMA = 0.2
_RADIUS = 1.0  # the largest correction at a freedom of a half: before the tanh, or in logits
_MARGIN = 0.1  # by which a Q-network must then prefer another action, in scaled returns
_SATURATION = 0.05  # how far actions at a bound are drawn in, so that noise and gradients get through the tanh
_ANCHOR_WEIGHT = 3.0  # a gain in value must be this many TD errors to pay for a squared distance of 1
_LONGEST_EPISODE = 1000  # steps that count as one, so that the anchor also moves in a task that never ends


def _freedom(critic_steps: int, release_steps: int, step: int) -> float:
    """0 while the critics are fitted, and then rising to 1."""
    return min(max((step - critic_steps) / release_steps, 0), 1)


class FineTunedModel(nn.Module):
    """An algorithm's usual ``model``, whose actor gives a correction to the ``pretrained`` one.

    The correction is bounded by the ``freedom`` of the schedule, so that young critics cannot undo what was learned.
    From then on the ``anchor``, a slow average of the ``model``, steadies it: a Q-network acts by the anchor, and an
    actor pays for its distance from it. What the critics keep asking for adds up, and their errors average out.
    """

    played: Tensor

    def __init__(self, model: Any, cfg: FineTuningConfig, network: nn.Module | None, encoder: Any) -> None:
        super().__init__()
        self.model = model
        self.pretrained = PretrainedActor(json.loads(cfg.actor or ""), network, copy.deepcopy(encoder))
        self.freedom = Schedule(partial(_freedom, cfg.critic_steps, cfg.release_steps))
        self._is_squashed = getattr(model, "action_space", None) in ("regression", "reparameterization")
        if hasattr(model, "actor_head"):
            _start_at_zero(self.model.actor_head)
        self._lag = vars(cfg).get("anchor_episodes", 0)
        self.renew_anchor()
        if self._lag:
            self.register_buffer("played", torch.zeros(2))  # env steps, and episodes

    def renew_anchor(self) -> None:
        """Start it at the model, as that now is."""
        self.anchor = copy_module(self.model).requires_grad_(False) if self._lag else None

    @property
    def actor(self) -> nn.Module:
        return self.model.actor

    @property
    def critic(self) -> nn.Module:
        return self.model.critic

    @property
    def atoms(self) -> Tensor | None:
        return getattr(self.model, "atoms", None)

    def forward(self, inputs: Any, mode: str | None = None) -> Any:
        if mode is None:  # a Q-network, which has no actor: see ``preferences``
            return self.model(inputs)
        output = self.model(inputs, mode=mode)
        return output if mode == "compute_critic" else self._added(self.pretrained(inputs), output)

    def _added(self, base: Any, output: Any) -> Any:
        if isinstance(output, Mapping) and "action" in output:
            return {"action": (self._before_tanh(base) + self._bounded(_atanh(output["action"]))).tanh()}
        if isinstance(output, Mapping) and "logit" in output:
            return {**output, "logit": self._corrected(base, output["logit"])}
        return self._corrected(base, output)

    def _corrected(self, base: Any, logit: Any) -> Any:
        if isinstance(logit, Mapping):
            return {**logit, "mu": base + self._bounded(logit["mu"]), "sigma": self._held(logit["sigma"])}
        if self._is_squashed:
            mu, sigma = logit
            return [self._before_tanh(base) + self._bounded(mu), self._held(sigma)]
        if isinstance(logit, list):
            return [part + self._bounded(correction) for part, correction in zip(base, logit, strict=True)]
        return base + self._bounded(logit)

    def _before_tanh(self, action: Tensor) -> Tensor:
        limit = 1 - _SATURATION * self.freedom()
        return _atanh(torch.minimum(torch.maximum(action, -limit), limit))

    def _bounded(self, correction: Tensor) -> Tensor:
        freedom = self.freedom()
        radius = _RADIUS * (freedom + 1e-3) / (1.001 - freedom)
        return torch.where(freedom > 0, radius * (correction / radius).tanh(), 0)

    def _held(self, sigma: Tensor) -> Tensor:
        return torch.where(self.freedom() > 0, sigma, sigma.detach())

    @torch.no_grad()
    def move_anchor(self, rollout: Rollout) -> None:
        """Critics learn what a change is worth only as episodes end, so its lag is counted in episodes."""
        if self.anchor is None or not rollout.size:
            return
        ends = rollout.flat(rollout.terminated | rollout.truncated)
        steps, episodes = self.played.add_(self.played.new_tensor([len(ends), int(ends.sum())])).tolist()
        share = -math.expm1(-len(ends) / (self._lag * min(steps / max(episodes, 1), _LONGEST_EPISODE)))
        current, averages = (each.state_dict(keep_vars=True) for each in (self.model, self.anchor))
        names = {each: name for name, each in averages.items() if isinstance(each, Tensor)}  # a shared weight once
        for average, name in names.items():  # as in a target network, what is not trained is copied
            average.copy_(average.lerp(current[name], share) if current[name].requires_grad else current[name])

    def anchor_loss(self, obs: Obs, td_error: Tensor, mask: Tensor | None = None) -> Tensor | float:
        """The actor's squared distance from the anchor, in units of the critics' error."""
        if self.anchor is None:
            return 0.0
        base = self.pretrained(obs)
        own = _choice(self._added(base, self.model(obs, mode="compute_actor")), mask)
        with torch.no_grad():
            anchored = _choice(self._added(base, self.anchor(obs, mode="compute_actor")), mask)
        return _ANCHOR_WEIGHT * td_error.detach().abs().mean() * (own - anchored).square().sum(-1).mean()

    def preferences(self, obs: Obs, choose: Callable[[Any], Tensor]) -> Any:
        """What a Q-network chooses by: its values, with a margin for the pretrained action that falls to zero."""
        freedom = self.freedom()
        q = (self.anchor or self.model)(obs)["logit"]
        choice = choose(self.pretrained(obs))

        def with_margin(values: Tensor, index: Tensor) -> Tensor:
            is_chosen = index.unsqueeze(-1) == torch.arange(values.shape[-1], device=values.device)
            return freedom * values + (1 - freedom) * _MARGIN * is_chosen

        return list(map(with_margin, q, choice.unbind(-1))) if isinstance(q, list) else with_margin(q, choice)


def _choice(output: Mapping[str, Any], mask: Tensor | None) -> Tensor:
    """An actor's greedy action if that is continuous, and else the probability of each."""
    if "action" in output:
        return output["action"]
    if not isinstance(logit := output["logit"], Tensor):
        return logit[0].tanh()
    return (logit if mask is None else torch.where(mask, logit, FORBIDDEN)).softmax(-1)


def _atanh(x: Tensor) -> Tensor:
    x = x.clamp(-1 + 1e-6, 1 - 1e-6)
    return 0.5 * ((1 + x) / (1 - x)).log()


def _start_at_zero(actor_head: nn.Module) -> None:
    """No correction, and little noise."""
    gaussians = [each for each in actor_head.modules() if isinstance(each, GaussianHead | SDEHead)]
    heads = getattr(actor_head, "pred", [actor_head])
    for layer in [each.mu for each in gaussians] or map(output_layer, heads):
        nn.init.zeros_(layer.weight)
        nn.init.zeros_(layer.bias)
    for name, parameter in actor_head.named_parameters():
        if name.endswith(("log_sigma_layer.bias", "log_sigma_param")):
            nn.init.constant_(parameter, math.log(_FIRST_SIGMA))
