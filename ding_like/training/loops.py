"""One cycle of collecting and learning, for each way in which algorithms use their data."""

from collections import deque
from typing import Any

import torch

from ding_like.collect.acting import ExploringAct
from ding_like.collect.backends import Envs, collector_for, episode_runner_for
from ding_like.collect.collector import RECENT_EPISODES, for_learning
from ding_like.data.batch import Rollout
from ding_like.data.replay.mixed import MixedSampler
from ding_like.data.replay.ring import RingBuffer
from ding_like.envs.vector.vec_env import VecEnv
from ding_like.learn.learner import Learner
from ding_like.policy.base.off_policy import OffPolicyBase
from ding_like.policy.common.rnd import RND
from ding_like.policy.pg import PGPolicy
from ding_like.policy.state import Act, AgentState
from ding_like.training.callbacks import Pilot
from ding_like.utils.seeding import Stream, derive_seed


class Loop:
    """``collect`` changes nothing that is saved, so it can be broken off at any point. ``learn`` cannot."""

    owed = 0  # of an update, in parts of n_sample
    pilot: Pilot | None = None

    def __init__(self, core: AgentState, learner: Learner) -> None:
        self.core, self.policy, self.cfg, self.learner = core, core.policy, core.policy.cfg, learner
        self.returns: deque[float] = deque(maxlen=RECENT_EPISODES)  # of the latest training episodes

    def aim_at(self, _last_step: int, /) -> None:
        """Told where the run ends. A loop that collects may overshoot."""

    def collect(self) -> Any:
        raise NotImplementedError

    def learn(self, collected: Any, /) -> None:
        raise NotImplementedError


class OnlineLoop(Loop):
    def __init__(self, core: AgentState, group: Envs, learner: Learner) -> None:
        super().__init__(core, learner)
        core.cut()
        self.explore = ExploringAct(self.policy, learner.compilation, group.size)

    def obey(self, pilot: Pilot) -> None:
        self.pilot = self.collector.pilot = pilot

    def collect(self) -> Rollout:
        if self.pilot:
            self.pilot.before_rollout()
        self.explore.start_rollout()
        return self.collector.collect(self.behaviour, self.steps_per_env)

    def lend_envs(self, episode_cap: int, /) -> None:
        """Evaluation is about to use the envs that collect."""
        self.collector.lend(self.behaviour, episode_cap)

    @property
    def behaviour(self) -> Act:
        return self.explore

    def env_seeds(self, n: int) -> list[int]:
        return [derive_seed(self.core.config.seed, Stream.COLLECT, self.policy.counters.env_step, k) for k in range(n)]

    def start_collector(self, group: Envs) -> None:
        self.collector = collector_for(self.core, group, self.env_seeds)
        self.returns = self.collector.returns
        self.steps_per_env = -(-self.cfg.collect.n_sample // group.size)

    def accept(self, rollout: Rollout) -> Rollout:
        self.policy.counters.env_step += rollout.size
        if self.pilot:
            self.pilot.before_learning(rollout.size)
        return for_learning(rollout, self.core.config.env, self.cfg.learn.ignore_done)


class ReplayLoop(OnlineLoop):
    """Store ``n_sample`` steps, then take ``update_per_collect`` gradient steps on samples of all that is stored."""

    def __init__(self, core: AgentState, group: Envs, demos: tuple[RingBuffer, float] | None = None) -> None:
        """``demos`` are further transitions, and their share of each batch."""
        core.replay = core.policy.make_replay() if core.replay is None else core.replay
        self._demos = demos
        super().__init__(core, group, Learner(core.policy, lambda drawn: self._sampled().gather(drawn)))
        self.start_collector(group)
        self._enough = min(max(self.cfg.random_collect_size, self.cfg.learn.batch_size), core.replay.capacity)
        # PPO needs the probabilities of what it stores, so it warms up with its own policy.
        self._random_until = self.cfg.random_collect_size if isinstance(self.policy, OffPolicyBase) else 0
        if self.policy.held_noise and getattr(self.cfg.collect, "use_sde_at_warmup", False):
            self._random_until = 0

    def obey(self, pilot: Pilot) -> None:
        """Updates then start after the warm-up, even if that is shorter than a batch."""
        super().obey(pilot)
        self._enough = min(max(self.cfg.random_collect_size, 1), self.core.replay.capacity)

    def _sampled(self) -> RingBuffer | MixedSampler:
        """Looked up late, since a stored buffer may yet take the place of the new one."""
        return (
            MixedSampler(self.core.replay, *self._demos, self.cfg.learn.batch_size) if self._demos else self.core.replay
        )

    @property
    def behaviour(self) -> Act:
        return self.policy.random_actions if self.policy.counters.env_step < self._random_until else self.explore

    def learn(self, rollout: Rollout) -> None:
        policy, replay, learn = self.policy, self.core.replay, self.cfg.learn
        replay.add(policy.to_store(self.accept(rollout)))
        if replay.written < self._enough or policy.counters.env_step < self.cfg.random_collect_size:
            return
        # All envs step together, which can give more than n_sample steps; updates keep their ratio to those.
        owed = self.owed + learn.update_per_collect * rollout.size
        updates, self.owed = divmod(owed, self.cfg.collect.n_sample)
        sampled = self._sampled()
        with policy.learning():
            for _ in range(updates):
                drawn = sampled.sample_indices(learn.batch_size, policy.generator)
                sampled.update_priorities(drawn, self.learner.step(drawn))


class OnPolicyLoop(OnlineLoop):
    """Shuffled passes over one rollout, which is then thrown away."""

    curiosity: RND | None = None
    batch_size: int

    def learn(self, rollout: Rollout) -> None:
        policy, learn = self.policy, self.cfg.learn
        steps = policy.record(self.accept(rollout))
        if self.pilot and self.pilot.ends:  # a rollout that was cut short could be overfitted
            return
        if self.curiosity:
            steps["bonus"] = self.curiosity.bonus(rollout, policy.generator)
        rows, target_kl = policy.estimate(steps), getattr(learn, "target_kl", None)
        with policy.learning():
            for epoch in range(policy.epochs):
                if epoch and learn.recompute_adv:
                    policy.set_training(False)
                    rows = policy.estimate(steps)
                    policy.set_training(True)
                kl_before = self.learner.total("approx_kl") if target_kl else 0
                minibatches = self.shuffled(rollout.size, self.batch_size)
                for index in minibatches:
                    self.learner.step(rows.rows(index))
                if target_kl and self.learner.total("approx_kl") - kl_before > target_kl * len(minibatches):
                    break

    def shuffled(self, n: int, batch_size: int) -> torch.Tensor:
        """Every row once, in minibatches of one size. The last is filled up with repeats, never left tiny."""
        order = torch.randperm(n, generator=self.policy.generator, device=self.policy.device)
        padded = -(-n // batch_size) * batch_size
        return order.repeat(-(-padded // n))[:padded].view(-1, batch_size)


class StepsLoop(OnPolicyLoop):
    def __init__(self, core: AgentState, group: Envs, curious: bool) -> None:
        super().__init__(core, group, Learner(core.policy))
        self.start_collector(group)
        self.curiosity = core.policy.curiosity if curious else None
        self.batch_size = min(self.cfg.learn.batch_size, self.steps_per_env * group.size)


class EpisodesLoop(OnPolicyLoop):
    def __init__(self, core: AgentState, group: Envs, episode_cap: int) -> None:
        super().__init__(core, group, Learner(core.policy))
        if isinstance(group, VecEnv):
            core.observations.first(group.reset([0], [0]))  # a wrong shape shows now, as in the other loops
        self.player, self.batch_size = episode_runner_for(core, group, episode_cap), self.cfg.learn.batch_size

    def lend_envs(self, _episode_cap: int, /) -> None:
        """No episode is under way between cycles."""

    def collect(self) -> Rollout:
        recorded = self.player.record(self.explore, self.env_seeds(self.cfg.collect.n_episode))
        scores, episodes = zip(*recorded, strict=True)
        self.returns.extend(scores)
        # End to end, the episodes are the rollout of a single env.
        return Rollout.joined(episodes).map(lambda column: column[:, None])


def make_loop(
    core: AgentState,
    group: Envs,
    episode_cap: int,
    curious: bool = False,
    demos: tuple[RingBuffer, float] | None = None,
) -> OnlineLoop:
    if hasattr(core.policy, "make_replay"):
        return ReplayLoop(core, group, demos)
    if isinstance(core.policy, PGPolicy):
        return EpisodesLoop(core, group, episode_cap)
    return StepsLoop(core, group, curious)
