"""The algorithms and settings that ``solve`` tries on an env, the most promising first."""

from dataclasses import dataclass, field, replace

from ding_like.agent.building import task_of
from ding_like.agent.online import Agent
from ding_like.config.common import SAMPLE_EFFICIENT
from ding_like.config.presets.base import takes_larger_networks
from ding_like.config.presets.continuous import WIDE_SAC
from ding_like.config.presets.shared import CAUTIOUS_STOP
from ding_like.config.tasks import Task
from ding_like.config.tree import Tree, nest
from ding_like.envs.goals import has_goals
from ding_like.experiments.probe import Probe
from ding_like.training.slow_envs import SLOW_STEP

_LONG_EPISODE = 300  # steps
_WIDE_REWARD_GAP = 20  # steps
_LARGEST_FLAT_IMAGE_SIDE = 12

# Short episodes are cheap, and it takes hundreds to show a failure that comes once in twenty.
_STOP_RULE: Tree = {**CAUTIOUS_STOP, "env.n_confirm_step": 10_000}


@dataclass(frozen=True)
class Candidate:
    """An algorithm, and dotted cfg keys that are laid over its preset."""

    algorithm: str
    variant: str = ""
    settings: Tree = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.algorithm}-{self.variant}" if self.variant else self.algorithm

    @property
    def cfg(self) -> Tree:
        return nest(self.settings)


PPO = Candidate("PPOF")
PPO_LONG = Candidate(
    "PPOF", "long-horizon", {"policy.collect.discount_factor": 0.999, "policy.collect.gae_lambda": 0.98}
)
PPO_SHORT = Candidate(
    "PPOF", "short-horizon", {"policy.collect.discount_factor": 0.9, "policy.collect.gae_lambda": 0.8}
)
PPO_MEMORY = Candidate("PPOF", "memory", {"policy.model.memory": "gru"})
PPO_NOVELTY = Candidate("PPOF", "novelty", {"policy.rnd.when": "always", "policy.rnd.weight": 0.1})
PPO_FLAT = Candidate("PPOF", "flat-input", {"env.image_input": "flat"})

DQN = Candidate("DQN")
DQN_LONG = Candidate("DQN", "long-horizon", {"policy.discount_factor": 0.998, "policy.nstep": 10})
DQN_SHORT = Candidate("DQN", "short-horizon", {"policy.discount_factor": 0.9, "policy.nstep": 1})

SAC = Candidate("SAC")
SAC_LONG = Candidate(
    "SAC",
    "long-horizon",
    {"policy.learn.discount_factor": 0.998, "policy.nstep": 10, "policy.collect.noise_correlation": 0.95},
)
SAC_SHORT = Candidate("SAC", "short-horizon", {"policy.learn.discount_factor": 0.9, "policy.nstep": 1})
SAC_WIDE = Candidate("SAC", "wide", WIDE_SAC)
TD3 = Candidate("TD3")


def candidates_for(scout: Agent, seen: Probe) -> list[Candidate]:
    """``scout`` is any agent on the env, and ``seen`` what its probe has found."""
    factory = scout.components.env_factory
    task = task_of(factory, factory.image_input)
    off_policy, off_policy_long, off_policy_short, *others = _off_policy_candidates(task)
    long = [PPO_LONG, off_policy_long]
    short = [PPO_SHORT, off_policy_short]
    needs_foresight = seen.episode_length >= _LONG_EPISODE or seen.reward_gap >= _WIDE_REWARD_GAP
    likely, unlikely = (long, short) if needs_foresight or not seen.has_task_reward else (short, long)
    flat = PPO_FLAT if any(task.images) and task.largest_image_side <= _LARGEST_FLAT_IMAGE_SIDE else None

    ranked = [PPO, off_policy, flat, *likely, PPO_MEMORY, *others[:1], PPO_NOVELTY, *unlikely, *others[1:]]
    if has_goals(factory.frame_space):  # the off-policy presets then use hindsight
        ranked = [off_policy, *others[1:], *ranked]
    if off_policy and seen.step_seconds >= SLOW_STEP:
        frugal = {"preset": SAMPLE_EFFICIENT}
        ranked = [Candidate(off_policy.algorithm, "sample-efficient", frugal), off_policy, PPO, off_policy_short]
    # The time is granted anyway, so stopping late costs little, unless the confirming episodes are slow.
    stop = _STOP_RULE if seen.step_seconds < SLOW_STEP else {}
    return list({each.name: replace(each, settings=each.settings | stop) for each in ranked if each}.values())


def _off_policy_candidates(task: Task) -> list[Candidate | None]:
    """The plain one, those with a long and a short horizon, and any others."""
    if task.action_kind in ("discrete", "multi-discrete"):
        return [DQN, DQN_LONG, DQN_SHORT]
    if task.action_kind == "continuous" and task.bounded:
        wide = None if takes_larger_networks(task) or any(task.images) else SAC_WIDE
        return [SAC, SAC_LONG, SAC_SHORT, wide, TD3]
    return [None] * 3
