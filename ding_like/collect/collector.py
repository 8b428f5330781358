"""The collector: rollouts of a fixed number of steps, from envs whose episodes run on from one rollout to the next."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ding_like.collect.acting import ExploringAct
from ding_like.collect.episode_statistics import EpisodeStatistics, non_finite
from ding_like.data.batch import Rollout
from ding_like.envs.vector.vec_env import ALL, Steps, VecEnv
from ding_like.policy.state import Act, AgentState
from ding_like.utils.arrays import Array, copy_of, is_tensor, like, namespace, to_numpy, where_rows, zeros

LARGEST_REWARD = float(np.finfo(np.float32).max)

StepHook = Callable[[Array, Steps], bool]  # is told of each step, with the policy's actions. True ends the rollout.
Seeds = Callable[[int], list[int]]  # gives that many seeds, whenever all envs start anew


class _Recording:
    """The [T, N, ...] columns of a rollout while it is collected. They are arrays or tensors, as ``example`` is."""

    def __init__(self, steps: int, example: Array) -> None:
        self._example = example
        self._shape = steps, len(example)
        self.obs, self.next_obs = zeros(example, (2, steps, *example.shape))
        self.reward = zeros(example, self._shape, np.float64)
        self.terminated, self.truncated, self.life_lost, self.invalid = zeros(example, (4, *self._shape), bool)
        self.has_invalid = False
        self.acted: dict[str, Array] = {}  # the action, and the extras
        self._infos: list[list[tuple[slice, Sequence[Mapping[str, Any]]]]] = [[] for _ in range(steps)]

    def add_acted(self, t: int, rows: slice, name: str, values: Array) -> None:
        if name not in self.acted:
            self.acted[name] = zeros(values, (*self._shape, *values.shape[1:]))
        self.acted[name][t, rows] = values[rows]

    def add_steps(self, t: int, rows: slice, steps: Steps) -> None:
        at = t, rows
        self.next_obs[at] = steps.next_obs
        self.reward[at] = steps.reward
        self.terminated[at] = steps.terminated
        self.truncated[at] = steps.truncated
        if steps.life_lost is not None:
            self.life_lost[at] = steps.life_lost
        if steps.valid is not None:
            self.invalid[at] = ~steps.valid
            self.has_invalid = True
        self._infos[t].append((rows, steps.infos))

    def info_at(self, t: int, env: int) -> Mapping[str, Any]:
        groups = ((range(self._shape[1])[rows], infos) for rows, infos in self._infos[t])
        return next(infos[indices.index(env)] for indices, infos in groups if env in indices)

    def rollout(self) -> Rollout:
        extras = dict(self.acted)
        action = extras.pop("action")
        reward = like(self._example, self.reward, np.float32)
        terminated = self.terminated | self.life_lost
        if not self.has_invalid:
            return Rollout(self.obs, action, reward, self.next_obs, terminated, self.truncated, extras=extras)
        truncated = self.truncated | self.invalid
        return Rollout(self.obs, action, reward, self.next_obs, terminated, truncated, ~self.invalid, extras=extras)


class Collector:
    """Collects rollouts from a ``VecEnv``.

    A vector env may spend steps on resets. With ``full_rollouts``, further steps make up for those.
    """

    def __init__(
        self,
        state: AgentState,
        envs: VecEnv,
        seeds: Seeds,
        on_step: StepHook | None = None,
        *,
        full_rollouts: bool = False,
    ) -> None:
        self._statistics = EpisodeStatistics(state.config.env.info_keys)
        self.returns = self._statistics.returns
        self.infos = self._statistics.infos
        self._state = state
        self._envs = envs
        self._seeds = seeds
        self._on_step = on_step
        self._full_rollouts = full_rollouts
        self._backlog: list[Rollout] = []  # the steps that `finish_episodes` has taken
        self._cut_short = False  # by `on_step`
        self._reset_all()

    def _reset_all(self) -> None:
        self._obs = copy_of(self._envs.reset(self._seeds(self._envs.size)))
        self._check_obs(to_numpy(self._obs), -1, ALL, "after a reset ")
        self._statistics.start_episodes()
        self._between_episodes = ~zeros(self._obs, (self._envs.size,), bool)  # the envs that have yet to take a step
        self._needs_reset = False
        size = self._state.state_size
        self._recurrent_state = zeros(self._obs, (self._envs.size, size), np.float32) if size else None
        if noise := self._state.policy.exploration_noise:
            noise.end_episodes(ALL, self._between_episodes)

    def collect(self, act: Act, steps: int, meanwhile: Callable[[], None] | None = None) -> Rollout:
        """``steps`` steps of every env, with raw rewards, after any that ``finish_episodes`` has taken.

        ``meanwhile`` is called during each step, so its work overlaps that of any workers.
        """
        if self._needs_reset:
            self._reset_all()
        rollout = self._take_steps(act, steps, meanwhile)
        while not rollout.size:
            rollout = self._take_steps(act, steps)
        wanted = steps * self._envs.size
        while self._full_rollouts and rollout.size < wanted and not self._cut_short:
            more = math.ceil((wanted - rollout.size) / self._envs.size)
            rollout = Rollout.joined([rollout, self._take_steps(act, more)])
        if self._backlog:
            rollout = Rollout.joined([*self._backlog, rollout])
            self._backlog = []
        return rollout

    def finish_episodes(self, act: Act, most_steps: int) -> None:
        """Play the episodes under way to their ends, so that evaluation may use the envs until the next ``collect``."""
        going = ~self._between_episodes
        for left in reversed(range(most_steps)):
            if not going.any():
                break
            step = self._take_steps(act, 1)
            self._backlog.append(replace(step, truncated=step.truncated | ~going | (not left), valid=going[None]))
            going = going & ~self._between_episodes
        self._needs_reset = True
        self._between_episodes = namespace(going).ones_like(going)

    def _take_steps(self, act: Act, steps: int, meanwhile: Callable[[], None] | None = None) -> Rollout:
        recording = _Recording(steps, self._obs)
        steps_apart = self._envs.groups and not (self._on_step or meanwhile)
        if steps_apart and isinstance(act, ExploringAct) and act.can_act_apart:
            self._step_apart(act, steps, recording)
            taken = steps
        else:
            taken = self._step_together(act, steps, recording, meanwhile)
        self._check_finite(recording)
        ended = recording.terminated | recording.truncated
        self._statistics.add(recording.reward, ended, recording.info_at)
        self._between_episodes = ended[taken - 1] | recording.invalid[taken - 1]
        rollout = recording.rollout()
        return rollout if taken == steps else rollout.map(lambda column: column[:taken])

    def _step_together(self, act: Act, steps: int, recording: _Recording, meanwhile: Callable[[], None] | None) -> int:
        for t in range(steps):
            action = act(self._obs) if self._recurrent_state is None else act(self._obs, self._recurrent_state)
            self._begin_step(t, ALL, action, act, recording)
            if meanwhile:
                meanwhile()
            result = self._envs.step_wait()
            self._end_step(t, ALL, result, recording)
            if self._on_step:
                self._cut_short = self._on_step(action, result)
                if self._cut_short:
                    return t + 1
        return steps

    def _step_apart(self, act: ExploringAct, steps: int, recording: _Recording) -> None:
        """No group of envs waits for another before the rollout's end. The result is that of stepping together."""

        def begin(t: int, rows: slice) -> None:
            self._begin_step(t, rows, act_at(self._obs, self._recurrent_state, t, rows), act, recording)

        with act.apart() as act_at:
            taken = dict.fromkeys((rows.start for rows in self._envs.groups), 0)
            for rows in self._envs.groups:
                begin(0, rows)
            for _ in range(steps * len(taken)):
                result = self._envs.step_wait()
                assert result.rows
                self._end_step(taken[result.rows.start], result.rows, result, recording)
                taken[result.rows.start] += 1
                if taken[result.rows.start] < steps:
                    begin(taken[result.rows.start], result.rows)

    def _begin_step(self, t: int, rows: slice, action: Array, act: Any, recording: _Recording) -> None:
        self._envs.step_async(self._state.actions.to_batch(action[rows]), rows)
        recording.obs[t, rows] = self._obs[rows]
        recording.add_acted(t, rows, "action", action)
        for name, values in getattr(act, "extras", {}).items():
            recording.add_acted(t, rows, name, values)
        if self._recurrent_state is not None:
            recording.add_acted(t, rows, "state", self._recurrent_state)
            self._recurrent_state[rows] = act.next_state[rows]

    def _end_step(self, t: int, rows: slice, steps: Steps, recording: _Recording) -> None:
        recording.add_steps(t, rows, steps)
        self._obs[rows] = steps.obs
        if type(steps.obs) is np.ndarray:
            self._check_obs(steps.next_obs, t, rows)
            if steps.obs is not steps.next_obs:
                self._check_obs(steps.obs, t, rows, "after a reset ")
        if noise := self._state.policy.exploration_noise:
            noise.end_episodes(rows, steps.terminated | steps.truncated)
        if self._recurrent_state is not None:
            state = self._recurrent_state[rows]
            if steps.valid is not None:  # a step that the env ignored leaves no trace
                state = where_rows(steps.valid, state, recording.acted["state"][t, rows])
            self._recurrent_state[rows] = where_rows(steps.terminated | steps.truncated, 0, state)

    def _check_obs(self, obs: np.ndarray, t: int, rows: slice, when: str = "") -> None:
        """At every step, or a NaN would come back to the env as an action, and fail there in some other way."""
        if found := self._state.observations.unusable(obs):
            row, what = found
            raise non_finite(what, f"{when}at step {max(self._step_number(t, range(self._envs.size)[rows][row]), 0)}")

    def _check_finite(self, recording: _Recording) -> None:
        """Tensors are checked only here, so that no step waits for their device."""
        if is_tensor(recording.next_obs):
            leaves = self._state.observations.split(recording.next_obs.flatten(0, 1))
            if not all(leaf.float().isfinite().all() for leaf in leaves if leaf.is_floating_point()):
                for t, obs in enumerate(to_numpy(recording.next_obs)):
                    self._check_obs(obs, t, ALL)
        if not abs(recording.reward).max() <= LARGEST_REWARD:
            t, index = np.argwhere(~(abs(to_numpy(recording.reward)) <= LARGEST_REWARD))[0].tolist()
            raise non_finite("reward", f"at step {self._step_number(t, index)}")

    def _step_number(self, t: int, index: int) -> int:
        return self._state.policy.counters.env_step + t * self._envs.size + index + 1
