"""Training loops: one cycle of collecting and learning, for each way in which algorithms use their data."""

import math
import statistics
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from ding_like.checkpoint.checkpoint import check_finite, diverged
from ding_like.collect.acting import ExploringAct
from ding_like.collect.backends import Envs, collector_for, episode_runner_for
from ding_like.collect.collector import Collector
from ding_like.collect.episode_infos import EpisodeInfo, mean_infos
from ding_like.collect.episode_statistics import RECENT_EPISODES
from ding_like.data.batch import Batch, Rollout
from ding_like.data.replay.buffer import ReplayBuffer
from ding_like.data.replay.hindsight import Hindsight
from ding_like.data.replay.mixed import MixedSampler
from ding_like.data.replay.ring import RingBuffer
from ding_like.data.rewards import favours_states
from ding_like.data.shaping import for_learning
from ding_like.envs.vector.vec_env import VecEnv
from ding_like.learn.learner import Learner
from ding_like.learn.trainable import Counters
from ding_like.loggers.base import Row
from ding_like.loggers.csv import COLUMNS
from ding_like.policy.base.off_policy import OffPolicyBase
from ding_like.policy.state import MAIN, Act, AgentState
from ding_like.training.callbacks import CallbackList
from ding_like.training.slow_envs import SlowEnvNotice
from ding_like.utils.errors import UsageError
from ding_like.utils.log import log
from ding_like.utils.seeding import Stream, derive_seed

_STEPS_THAT_SHOW_REWARDS = 500


class Loop:
    """The cycle that a ``Runner`` repeats.

    A signal may break ``collect`` off at any point, so it changes what is saved only within ``uninterrupted``.
    ``learn`` runs to its end.
    """

    counters: Counters
    uninterrupted: Callable[[], AbstractContextManager[None]] = nullcontext  # the runner sets it

    @property
    def iteration(self) -> int:
        """The count in which the intervals of logging and saving are given."""
        return self.counters.train_iter

    def collect(self) -> None:
        pass

    def learn(self) -> None:
        raise NotImplementedError

    def metrics(self) -> Row:
        """The means since the last call."""
        return {}

    def check_finite(self, *, thoroughly: bool = False) -> None:
        """Raise if training has diverged. Unless ``thoroughly``, it is cheap enough for every cycle."""


class PolicyLoop(Loop):
    """A loop that trains an agent's policy."""

    update_remainder = 0  # see ``ReplayLoop``

    def __init__(self, state: AgentState, callbacks: CallbackList, learner: Learner) -> None:
        self.states: Mapping[str, AgentState] = {MAIN: state}  # all that it trains, by name
        self.state = state
        self.policy = state.policy
        self.counters = state.policy.counters
        self.cfg: Any = state.policy.cfg  # each loop reads the keys of its own family
        self.callbacks = callbacks
        self.learner = learner
        callbacks.after_hook = learner.note_callback
        self.returns: deque[float] = deque(maxlen=RECENT_EPISODES)  # of the latest training episodes
        self.infos: deque[EpisodeInfo] = deque(maxlen=RECENT_EPISODES)  # of the same

    @property
    def iteration(self) -> int:
        return self.policy.iteration

    def state_dict(self) -> dict[str, Any]:
        """What else a snapshot must hold for this kind of loop to go on as if it had not been broken off."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """``state`` is empty if the snapshot is older than what ``state_dict`` holds."""

    def schedule_learning_rate(self, position: int) -> None:
        """Apply ``learn.lr_scheduler``: a linear decay to a share of the first rate."""
        if self.cfg.learn.lr_scheduler:
            length, final = self.cfg.learn.lr_scheduler
            progress = min(position / length, 1)
            for optimizer in self.policy.optimizers:
                torch.mul(optimizer.base_lr, 1 + (final - 1) * progress, out=optimizer.lr)

    def metrics(self) -> Row:
        means = self.learner.report()
        if taken := means.keys() & COLUMNS:
            raise UsageError(f"update() returns {taken.pop()!r}, which is a column of every run. Choose another name.")
        return (
            ({"train_return": statistics.fmean(self.returns)} if self.returns else {})
            | mean_infos(self.infos, "train_")
            | means
        )

    def check_finite(self, *, thoroughly: bool = False) -> None:
        names = [] if thoroughly else self.learner.non_finite_metrics()
        if losses := [name for name in names if "loss" in name]:
            raise diverged(losses[0], self.counters)
        if names or thoroughly:  # another metric, such as a mean over no rows, may be NaN while all is well
            check_finite(self.state)


@dataclass(frozen=True)
class LoopOptions:
    """Where an online loop can be made to count its steps as Stable-Baselines3 does."""

    full_rollouts: bool = False  # make up for the steps that a vector env spends on resets
    waits_for_batch: bool = True  # start updates only once the replay buffer holds a whole batch


class OnlineLoop(PolicyLoop):
    """A loop that collects a rollout from envs, and then learns."""

    def __init__(self, state: AgentState, callbacks: CallbackList, learner: Learner, envs: Envs) -> None:
        super().__init__(state, callbacks, learner)
        state.end_episodes()
        self.explore = ExploringAct(self.policy, learner.compilation, envs.size)
        self.on_step = callbacks.step_hook(state)
        self._rollout: Rollout | None = None
        self._collecting_seconds = 0.0
        self._slow_env_notice: SlowEnvNotice | None = None
        if state.config.preset in (None, True) and not getattr(self.cfg.collect, "overlap", False):
            self._slow_env_notice = SlowEnvNotice(has_replay=isinstance(self.policy, OffPolicyBase))

    def collect_rollout(self) -> Rollout:
        raise NotImplementedError

    def learn_rollout(self, rollout: Rollout, cut_short: bool) -> None:
        raise NotImplementedError

    def release_envs(self, episode_cap: int) -> None:
        """Evaluation is about to use the envs that collect, so no episode may be under way."""

    def collect(self) -> None:
        self.callbacks.dispatch("on_rollout_start")
        self.learner.refresh()
        began = time.perf_counter()
        self._rollout = None if self.callbacks.run.wants_stop else self.collect_rollout()
        self._collecting_seconds = time.perf_counter() - began

    def learn(self) -> None:
        if self._rollout is None:
            return
        run = self.callbacks.run
        cut_short = run.wants_stop
        self.counters.env_step += self._rollout.size
        run.uncounted_steps = 0
        rollout = for_learning(self._rollout, self.state.config)
        self._rollout = None
        self.callbacks.dispatch("on_rollout_end", rollout)
        began = time.perf_counter()
        self.learn_rollout(rollout, cut_short)
        if self._slow_env_notice:
            self._slow_env_notice.add_cycle(rollout.size, self._collecting_seconds, time.perf_counter() - began)

    def env_seeds(self, n: int) -> list[int]:
        return [derive_seed(self.state.config.seed, Stream.COLLECT, self.counters.env_step, k) for k in range(n)]


class StepsLoop(OnlineLoop):
    """A loop whose rollouts have ``n_sample`` steps, rounded up to a step of every env."""

    def __init__(
        self, state: AgentState, callbacks: CallbackList, learner: Learner, envs: Envs, options: LoopOptions
    ) -> None:
        super().__init__(state, callbacks, learner, envs)
        self.collector = collector_for(state, envs, self.env_seeds, self.on_step, options.full_rollouts)
        self.returns = self.collector.returns
        self.infos = self.collector.infos
        self.steps_per_env = math.ceil(self.cfg.collect.n_sample / envs.size)

    @property
    def behaviour(self) -> Act:
        return self.explore

    def collect_rollout(self) -> Rollout:
        self.explore.start_rollout()
        return self.collector.collect(self.behaviour, self.steps_per_env)

    def release_envs(self, episode_cap: int) -> None:
        assert isinstance(self.collector, Collector)  # only a single instance of an env is shared
        self.collector.finish_episodes(self.behaviour, episode_cap)


class ReplayLoop(StepsLoop):
    """The off-policy loop: store ``n_sample`` steps, then take ``update_per_collect`` steps on sampled batches.

    With ``collect.overlap``, those steps are spread over the next rollout, and taken while its envs step.

    ``demos`` are further transitions, and their share of each batch. ``hindsight`` relabels the others.
    """

    def __init__(
        self,
        state: AgentState,
        callbacks: CallbackList,
        envs: Envs,
        options: LoopOptions,
        demos: tuple[RingBuffer, float] | None = None,
        hindsight: Hindsight | None = None,
    ) -> None:
        if state.replay is None:
            state.replay = state.policy.make_replay()
        if hindsight and not isinstance(state.replay, ReplayBuffer):
            log.warning("There is no hindsight replay, since the policy's make_replay gives no ReplayBuffer.")
            hindsight = None
        self._hindsight = hindsight
        self._demos = demos
        self.after_warm_up: Callable[[], None] | None = None  # is called before each round of gradient steps
        # Not a method, or the compiler's guards would reach the whole loop, in which much keeps changing.
        gather = Batch if hindsight else partial(_gather, state, demos)
        learner = Learner(state.policy, gather, prioritized=getattr(state.policy.cfg, "priority", False))
        super().__init__(state, callbacks, learner, envs, options)
        least_rows = self.cfg.learn.batch_size if options.waits_for_batch else 1
        self._least_rows = min(max(self.cfg.random_collect_size, least_rows), state.replay.capacity)
        # PPO needs the probabilities of what it stores, so it warms up with its own policy.
        is_random = isinstance(self.policy, OffPolicyBase) and not self.cfg.is_fine_tuned
        if getattr(self.cfg.model, "use_sde", False) and getattr(self.cfg.collect, "use_sde_at_warmup", False):
            is_random = False
        self._random_steps = self.cfg.random_collect_size if is_random else 0
        # Goals and demonstrations bring their own rewards.
        may_wait = not (hindsight or demos) and isinstance(state.replay, ReplayBuffer)
        self._most_random_steps = getattr(self.cfg, "max_random_collect_size", 0) if may_wait else 0

    @property
    def replay(self) -> RingBuffer:
        """Looked up each time, since a stored buffer may yet take the place of the new one."""
        assert self.state.replay is not None
        return self.state.replay

    @property
    def behaviour(self) -> Act:
        is_random = self.counters.env_step < self._random_steps or self._waits_for_reward
        return self.policy.random_actions if is_random else self.explore

    @property
    def _waits_for_reward(self) -> bool:
        """Whether the warm-up is to last until there is a task reward. It has ended once a cycle has learned."""
        return self._random_steps > 0 and not self.counters.cycle and self.counters.env_step < self._most_random_steps

    def _finds_task_reward(self, new_steps: int) -> bool:
        """Looks at the latest steps each time that as many have come as the shortest warm-up has."""
        replay = self.replay
        block = max(self._random_steps, _STEPS_THAT_SHOW_REWARDS)
        is_due = self.counters.env_step - new_steps < self._random_steps or self.counters.env_step % block < new_steps
        if not is_due:
            return False
        index = np.arange(replay.written - min(len(replay), 2 * block + new_steps), replay.written) % replay.capacity
        reward, action, discount = (replay.read_array(name, index) for name in ("reward", "action", "discount"))
        return favours_states(reward, action, discount == 0)

    @property
    def _updates_due(self) -> int:
        return self.update_remainder // self.cfg.collect.n_sample

    def collect_rollout(self) -> Rollout:
        if not self._updates_due:
            return super().collect_rollout()
        self.schedule_learning_rate(self.counters.cycle - 1)  # already so, unless the run has just been resumed
        share = math.ceil(self._updates_due / self.steps_per_env)

        def meanwhile() -> None:
            with self.uninterrupted():
                self._take_updates(min(share, self._updates_due))

        self.explore.start_rollout()
        return self.collector.collect(self.behaviour, self.steps_per_env, meanwhile)

    def learn_rollout(self, rollout: Rollout, cut_short: bool) -> None:
        self._take_updates(self._updates_due)  # any that the rollout has left over
        self._store(rollout)
        if self.replay.written < self._least_rows or self.counters.env_step < self.cfg.random_collect_size:
            return
        if self._waits_for_reward and not self._finds_task_reward(rollout.size):
            return
        if self.after_warm_up:
            self.after_warm_up()
        # A rollout can have more or fewer than n_sample steps. Carrying the remainder keeps the update-to-data ratio.
        self.update_remainder += self.cfg.learn.update_per_collect * rollout.size
        self.schedule_learning_rate(self.counters.cycle)
        is_last = cut_short or self.counters.env_step >= self.callbacks.run.last_step
        if is_last or not getattr(self.cfg.collect, "overlap", False):
            self._take_updates(self._updates_due)
        self.counters.cycle += 1

    def _store(self, rollout: Rollout) -> None:
        rows = self.policy.to_store(rollout)
        if self._hindsight and isinstance(rows, Rollout) and rows.size:
            self.policy.preprocessor.observe_successes(*self._hindsight.successes(rows))
            rows = self._hindsight.to_store(rows)
        self.replay.add(rows)

    def _take_updates(self, count: int) -> None:
        if not count:
            return
        sampler: Any = _sampler(self.state, self._demos)
        size, generator = self.cfg.learn.batch_size, self.policy.generator
        if self._hindsight:
            batches = self._hindsight.batches(sampler, count, size, generator)
        else:
            batches = (sampler.sample_indices(size, generator) for _ in range(count))
        with self.learner.training():
            for sampled in batches:
                td_error = self.learner.step(sampled)
                sampler.update_priorities(sampled, td_error)
        self.update_remainder -= count * self.cfg.collect.n_sample


def _sampler(state: AgentState, demos: tuple[RingBuffer, float] | None) -> RingBuffer | MixedSampler:
    assert state.replay is not None
    return MixedSampler(state.replay, *demos, state.policy.cfg.learn.batch_size) if demos else state.replay


def _gather(state: AgentState, demos: tuple[RingBuffer, float] | None, sampled: Batch) -> Batch:
    return _sampler(state, demos).gather(sampled)


class OnPolicyLoop(StepsLoop):
    """The on-policy loop: the policy learns from each rollout, which is then thrown away."""

    def __init__(self, state: AgentState, callbacks: CallbackList, envs: Envs, options: LoopOptions) -> None:
        super().__init__(state, callbacks, Learner(state.policy), envs, options)
        self._batch_size = min(self.cfg.learn.batch_size, self.steps_per_env * envs.size)

    def learn_rollout(self, rollout: Rollout, cut_short: bool) -> None:
        if not cut_short:  # a few steps would be overfitted
            self.schedule_learning_rate(self.counters.cycle)
            self.policy.learn_rollout(rollout, self.learner, self._batch_size)
            self.counters.cycle += 1


class EpisodesLoop(OnlineLoop):
    """The on-policy loop whose rollouts are ``n_episode`` whole episodes."""

    def __init__(self, state: AgentState, callbacks: CallbackList, envs: Envs, episode_cap: int) -> None:
        super().__init__(state, callbacks, Learner(state.policy), envs)
        if isinstance(envs, VecEnv):
            envs.reset([0])  # a wrong shape shows now, as in the other loops
        self._runner = episode_runner_for(state, envs, episode_cap, self.on_step)

    def collect_rollout(self) -> Rollout:
        recorded = self._runner.record(self.explore, self.env_seeds(self.cfg.collect.n_episode))
        episodes, rollouts = zip(*recorded, strict=True)
        self.returns.extend(episode.score for episode in episodes)
        self.infos.extend(episode.info for episode in episodes)
        # End to end, the episodes are the rollout of a single env.
        return Rollout.joined(rollouts).map(lambda column: column[:, None])

    def learn_rollout(self, rollout: Rollout, cut_short: bool) -> None:  # noqa: ARG002
        self.schedule_learning_rate(self.counters.cycle)
        self.policy.learn_rollout(rollout, self.learner, self.cfg.learn.batch_size)
        self.counters.cycle += 1


def make_loop(
    state: AgentState,
    callbacks: CallbackList,
    envs: Envs,
    episode_cap: int,
    options: LoopOptions,
    demos: tuple[RingBuffer, float] | None = None,
    hindsight: Hindsight | None = None,
) -> OnlineLoop:
    """The loop that the policy's class asks for."""
    if state.policy.loop == "replay":
        return ReplayLoop(state, callbacks, envs, options, demos, hindsight)
    if state.policy.loop == "episodes":
        return EpisodesLoop(state, callbacks, envs, episode_cap)
    return OnPolicyLoop(state, callbacks, envs, options)
