"""The base classes of the actor-critics with Q-critics, one for each kind of actor. They only construct and act."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Generator, Tensor, nn

from ding_like.config.common import ActionKind
from ding_like.learn.optimizer import Adam, unused_by
from ding_like.learn.target_network import TargetNetwork
from ding_like.model import ContinuousQAC, DiscreteQAC
from ding_like.model.heads import GaussianHead, SDEHead
from ding_like.model.layers import Obs, blank, rows_in
from ding_like.policy.base.off_policy import OffPolicyBase
from ding_like.policy.base.policy import ConfigT, Policy
from ding_like.policy.common.critics import q_tables, q_values
from ding_like.policy.common.distributions import OutputShapes
from ding_like.policy.common.exploration import CorrelatedNoise, GSDENoise
from ding_like.policy.common.temperature import Temperature
from ding_like.utils.errors import UsageError


def _update_actor(policy: Policy) -> bool:
    """Whether the next update also trains the actor, by ``learn.actor_update_freq``."""
    if policy.cfg.is_fine_tuned and policy.counters.env_step <= policy.cfg.fine_tuning.critic_steps:
        return False
    return (policy.counters.train_iter + 1) % policy.cfg.learn.actor_update_freq == 0


class DeterministicActorBase(OffPolicyBase[ConfigT]):
    """Base of DDPG, TD3 and their offline kin: a deterministic actor, which explores with Gaussian noise."""

    model_class: ClassVar[Callable[..., nn.Module]] = ContinuousQAC
    action_kinds: ClassVar[tuple[ActionKind, ...]] = ("continuous",)
    update_actor = property(_update_actor)

    def output_shapes(self, obs: Obs) -> OutputShapes:
        return _continuous_shapes(self, obs)

    def setup(self) -> None:
        learn: Any = self.cfg.learn
        self.actor_optimizer, self.critic_optimizer = make_optimizers(
            self, learn.learning_rate_actor, learn.learning_rate_critic
        )
        self.target_model = TargetNetwork(self.model, self.critic_optimizer, self.actor_optimizer)
        self.noise_per_row = (self.action_size,) if learn.noise else None  # for target policy smoothing
        _scale_returns_to_atoms(self)

    def start_exploring(self, n_env: int) -> None:
        self.exploration_noise = _correlated_noise(self, n_env)

    def greedy(self, obs: Obs, _mask: Tensor | None = None, /) -> Tensor:
        return self.model(obs, mode="compute_actor")["action"]

    def explore(self, obs: Obs, generator: Generator, _mask: Tensor | None = None, /) -> Tensor:
        cfg: Any = self.cfg
        action = self.greedy(obs)
        return (action + cfg.collect.noise_sigma * _normal_noise(self, obs, generator)).clamp_(-1, 1)


class SquashedGaussianActorBase(OffPolicyBase[ConfigT]):
    """Base of SAC and its offline kin: an actor whose action is a Gaussian through tanh, and a temperature."""

    model_class: ClassVar[Callable[..., nn.Module]] = ContinuousQAC
    action_kinds: ClassVar[tuple[ActionKind, ...]] = ("continuous",)
    update_actor = property(_update_actor)

    def output_shapes(self, obs: Obs) -> OutputShapes:
        return _continuous_shapes(self, obs)

    def build_model(self) -> nn.Module:
        learn: Any = self.cfg.learn
        model = super().build_model()
        head = next((module for module in model.modules() if isinstance(module, GaussianHead | SDEHead)), None)
        if head is not None:  # a user's model need not have one
            init_small(head.mu, learn.init_w)
        if isinstance(head, GaussianHead):
            init_small(head.log_sigma_layer, learn.init_w)
        return model

    def setup(self) -> None:
        learn: Any = self.cfg.learn
        self.actor_optimizer, self.critic_optimizer = make_optimizers(
            self, learn.learning_rate_policy, learn.learning_rate_q
        )
        self.target_model = TargetNetwork(self.model, self.critic_optimizer)
        self.temperature = Temperature(learn.alpha, log_space=learn.log_space, learned=learn.auto_alpha).to(self.device)
        if learn.auto_alpha:
            self.alpha_optimizer = Adam(self.temperature.parameters(), learn.learning_rate_alpha)
        self.target_entropy = -self.action_size if learn.target_entropy is None else learn.target_entropy
        self.noise_per_row = (2, self.action_size)  # to sample an action at `next_obs`, and one at `obs`
        _scale_returns_to_atoms(self)

    def start_exploring(self, n_env: int) -> None:
        cfg: Any = self.cfg
        if cfg.model.use_sde:
            output = self.model(blank(self.obs_shape, 2, self.device), mode="compute_actor")
            self.exploration_noise = GSDENoise(output, n_env, cfg.collect.sde_sample_freq, self.generator)
        else:
            self.exploration_noise = _correlated_noise(self, n_env)

    def gaussian(self, obs: Obs) -> tuple[Tensor, Tensor]:
        """The actor's mean and standard deviation before the tanh, [B, A] each."""
        mu, sigma = self.model(obs, mode="compute_actor")["logit"]
        return mu, sigma

    def greedy(self, obs: Obs, _mask: Tensor | None = None, /) -> Tensor:
        return self.gaussian(obs)[0].tanh()

    def explore(self, obs: Obs, generator: Generator, _mask: Tensor | None = None, /) -> Tensor:
        if isinstance(self.exploration_noise, GSDENoise) and self.exploration_noise.serves(generator):
            output = self.model(obs, mode="compute_actor")
            return (output["logit"][0] + self.exploration_noise.offset(output)).tanh_()
        mu, sigma = self.gaussian(obs)
        return (mu + sigma * _normal_noise(self, obs, generator)).tanh_()


class CategoricalActorBase(OffPolicyBase[ConfigT]):
    """Base of discrete SAC and IQL: an actor that gives logits, and critics that value every action."""

    model_class: ClassVar[Callable[..., nn.Module]] = DiscreteQAC
    action_kinds: ClassVar[tuple[ActionKind, ...]] = ("discrete",)
    update_actor = property(_update_actor)

    def output_shapes(self, obs: Obs) -> OutputShapes:
        shapes = self.categorical.output_shapes(self.logit(obs))
        return shapes | self.categorical.output_shapes(q_tables(self.model, obs)[0], "q_value")

    def logit(self, obs: Obs) -> Tensor:
        return self.model(obs, mode="compute_actor")["logit"]

    def greedy(self, obs: Obs, mask: Tensor | None = None, /) -> Tensor:
        return self.categorical.mode(self.logit(obs), mask)

    def explore(self, obs: Obs, generator: Generator, mask: Tensor | None = None, /) -> Tensor:
        return self.categorical.sample(self.logit(obs), mask, generator)


def _continuous_shapes(policy: Policy, obs: Obs) -> OutputShapes:
    action = torch.zeros(rows_in(obs), policy.action_size, device=policy.device)
    q = q_values(policy.model, obs, action)[0]
    return {"action": (policy.greedy(obs), (policy.action_size,)), "q_value": (q, ())}


def make_optimizers(policy: Policy, actor_lr: float, critic_lr: float) -> tuple[Adam, Adam]:
    """The actor's optimiser and the critics'. A weight that both use, such as a shared encoder's, is the critics'."""
    model = policy.model
    if not (hasattr(model, "actor") and hasattr(model, "critic")):
        raise UsageError("The model needs the modules `actor` and `critic`, which say what each loss trains.")
    # Dicts serve as ordered sets.
    actor = dict.fromkeys(model.actor.parameters())
    critic = dict.fromkeys(model.critic.parameters())
    others = [p for p in model.parameters() if p not in actor and p not in critic]
    actor |= dict.fromkeys(_unused_by_critics(policy, others))
    critic |= dict.fromkeys(p for p in others if p not in actor)
    return Adam((p for p in actor if p not in critic), actor_lr), Adam(critic, critic_lr)


def _unused_by_critics(policy: Policy, parameters: list[Tensor]) -> list[Tensor]:
    obs = blank(policy.obs_shape, 2, policy.device)
    if policy.action_kind == "discrete":
        return unused_by(lambda: q_tables(policy.model, obs), parameters)
    return unused_by(lambda: q_values(policy.model, obs, policy.greedy(obs).detach()), parameters)


def init_small(layer: nn.Module, bound: float) -> None:
    """Start an output layer near 0, so that the first actions hardly depend on the observation."""
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -bound, bound)


def _correlated_noise(policy: Policy, n_env: int) -> CorrelatedNoise | None:
    collect = policy.cfg.collect
    if not collect.noise_correlation and collect.noise_hold == 1:
        return None
    return CorrelatedNoise(n_env, policy.action_size, collect.noise_correlation, policy.generator, collect.noise_hold)


def _scale_returns_to_atoms(policy: Policy) -> None:
    """Categorical critics can value nothing beyond their outermost atoms."""
    atoms = getattr(policy.model, "atoms", None)
    if isinstance(atoms, Tensor) and "q_logit" in _critic_output(policy):
        policy.preprocessor.bound_returns(float(atoms.abs().max()))


@torch.no_grad()
def _critic_output(policy: Policy) -> Any:
    action = torch.zeros(2, policy.action_size, device=policy.device)
    return policy.model({"obs": blank(policy.obs_shape, 2, policy.device), "action": action}, mode="compute_critic")


def _normal_noise(policy: Policy, obs: Obs, generator: Generator) -> Tensor:
    """Standard normal noise for each row. While training collects, it can be correlated in time."""
    fresh = torch.randn(rows_in(obs), policy.action_size, generator=generator, device=policy.device)
    if isinstance(noise := policy.exploration_noise, CorrelatedNoise) and noise.serves(generator):
        return noise.advance(fresh, may_hold=policy.cfg.collect.hold_after_warm_up)
    return fresh
