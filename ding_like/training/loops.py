"""One cycle of collecting and learning, for each way in which algorithms use their data."""

from collections import deque

import torch

from ding_like.data.batch import Rollout
from ding_like.envs.group import EnvGroup
from ding_like.policy.actor import Actor
from ding_like.policy.from_replay import ReplayPolicy
from ding_like.policy.learner import Learner
from ding_like.policy.pg import PGPolicy
from ding_like.policy.rnd import Curiosity
from ding_like.training.collector import RECENT_EPISODES, Collector, check_finite, for_learning
from ding_like.training.core import Act, Core
from ding_like.training.episodes import Player
from ding_like.training.seeds import Stream, derive


class Loop:
    returns: deque[float]  # of the latest training episodes

    def __init__(self, core: Core, group: EnvGroup, learner: Learner) -> None:
        self.core, self.policy, self.cfg, self.learner = core, core.policy, core.policy.cfg, learner
        self.group = group
        self.policy.start_exploring(group.size)
        self.explore: Act = Actor(self.policy, learner.compilation, group.size, self.policy.generator)

    def cycle(self) -> None:
        raise NotImplementedError

    def lend_envs(self, episode_cap: int, /) -> None:
        """Evaluation is about to use the envs that collect."""
        self.collector.lend(self.behaviour, episode_cap)

    @property
    def behaviour(self) -> Act:
        return self.explore

    def env_seeds(self, n: int) -> list[int]:
        return [derive(self.core.config.seed, Stream.COLLECT, self.policy.counters.env_step, k) for k in range(n)]

    def start_collector(self, group: EnvGroup) -> None:
        self.collector = Collector(self.core, group, self.env_seeds)
        self.returns = self.collector.returns
        self.steps_per_env = -(-self.cfg.collect.n_sample // group.size)

    def accept(self, rollout: Rollout) -> Rollout:
        check_finite(rollout, self.core.observations, self.policy.counters.env_step)
        self.policy.counters.env_step += rollout.size
        return for_learning(rollout, self.core.config.env, self.cfg.learn.ignore_done)


class ReplayLoop(Loop):
    """Store ``n_sample`` steps, then take ``update_per_collect`` gradient steps on samples of all that is stored."""

    def __init__(self, core: Core, group: EnvGroup) -> None:
        self.replay = core.replay = core.policy.make_replay() if core.replay is None else core.replay
        self.replay.cut()
        super().__init__(core, group, Learner(core.policy, self.replay.gather))
        self.start_collector(group)
        self._enough = min(max(self.cfg.random_collect_size, self.cfg.learn.batch_size), self.replay.capacity)
        # PPO needs the probabilities of what it stores, so it warms up with its own policy.
        self._random_until = self.cfg.random_collect_size if isinstance(self.policy, ReplayPolicy) else 0
        self._owed = 0

    @property
    def behaviour(self) -> Act:
        return self.policy.random_actions if self.policy.counters.env_step < self._random_until else self.explore

    def cycle(self) -> None:
        policy, replay, learn = self.policy, self.replay, self.cfg.learn
        rollout = self.accept(self.collector.collect(self.behaviour, self.steps_per_env))
        replay.add(policy.to_store(rollout))
        if replay.written < self._enough or policy.counters.env_step < self.cfg.random_collect_size:
            return
        # All envs step together, which can give more than n_sample steps; updates keep their ratio to those.
        owed = self._owed + learn.update_per_collect * rollout.size
        updates, self._owed = divmod(owed, self.cfg.collect.n_sample)
        with policy.learning():
            for _ in range(updates):
                drawn = replay.draw(learn.batch_size, policy.generator)
                replay.learned(drawn, self.learner.step(drawn))


class OnPolicyLoop(Loop):
    """Shuffled passes over one rollout, which is then thrown away."""

    curiosity: Curiosity | None = None

    def learn(self, rollout: Rollout, batch_size: int) -> None:
        policy, learn = self.policy, self.cfg.learn
        steps = policy.record(self.accept(rollout))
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
                minibatches = self.shuffled(rollout.size, batch_size)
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
    def __init__(self, core: Core, group: EnvGroup, curious: bool) -> None:
        super().__init__(core, group, Learner(core.policy))
        self.start_collector(group)
        self.curiosity = core.policy.curiosity if curious else None

    def cycle(self) -> None:
        rollout = self.collector.collect(self.explore, self.steps_per_env)
        self.learn(rollout, min(self.cfg.learn.batch_size, self.steps_per_env * self.group.size))


class EpisodesLoop(OnPolicyLoop):
    def __init__(self, core: Core, group: EnvGroup, episode_cap: int) -> None:
        super().__init__(core, group, Learner(core.policy))
        core.observations.first(group.reset([0], [0]))  # a wrong shape shows now, as in the other loops
        self.player = Player(core, group, episode_cap)
        self.returns = deque(maxlen=RECENT_EPISODES)

    def lend_envs(self, _episode_cap: int, /) -> None:
        """No episode is under way between cycles."""

    def cycle(self) -> None:
        recorded = self.player.record(self.explore, self.env_seeds(self.cfg.collect.n_episode))
        scores, episodes = zip(*recorded, strict=True)
        self.returns.extend(scores)
        # End to end, the episodes are the rollout of a single env.
        self.learn(
            Rollout._make([*(column[:, None] for column in Rollout.joined(episodes)[:-1]), None]),
            self.cfg.learn.batch_size,
        )


def make_loop(core: Core, group: EnvGroup, episode_cap: int, curious: bool = False) -> Loop:
    if hasattr(core.policy, "make_replay"):
        return ReplayLoop(core, group)
    if isinstance(core.policy, PGPolicy):
        return EpisodesLoop(core, group, episode_cap)
    return StepsLoop(core, group, curious)
