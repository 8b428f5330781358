"""The collector: rollouts of a fixed number of steps, from envs whose episodes run on from one rollout to the next."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ding_like.collect.episode_infos import EpisodeInfo, read_info
from ding_like.data.batch import Rollout
from ding_like.envs.base_env import RAW_RETURN
from ding_like.envs.vector.vec_env import NO_STEP, VecEnv
from ding_like.envs.wrappers.atari import LIFE_LOST
from ding_like.policy.state import Act, AgentState
from ding_like.utils.errors import NonFiniteError

RECENT_EPISODES = 20  # over which `train_return` is averaged
LARGEST_REWARD = float(np.finfo(np.float32).max)

# Is told of each step: the actions in the env's units, and what each env's `step` returned. True ends the rollout.
StepHook = Callable[[Any, list[Any]], bool]
Seeds = Callable[[int], list[int]]  # gives that many seeds, whenever all envs start anew


class Collector:
    """Collects rollouts from a ``VecEnv``, and resets each env when its episode ends.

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
        self.returns: deque[float] = deque(maxlen=RECENT_EPISODES)  # raw, of the latest finished episodes
        self.infos: deque[EpisodeInfo] = deque(maxlen=RECENT_EPISODES)  # of the same
        self._state = state
        self._envs = envs
        self._seeds = seeds
        self._on_step = on_step
        self._full_rollouts = full_rollouts
        self._all = range(envs.size)
        self._backlog: list[Rollout] = []  # the steps that `finish_episodes` has taken
        self._cut_short = False  # by `on_step`
        self._reset_all()

    def _reset_all(self) -> None:
        self._obs = self._state.observations.first(self._envs.reset(self._all, self._seeds(self._envs.size)))
        self._running_returns = [0.0] * self._envs.size
        self._between_episodes: Sequence[int] = self._all  # the envs that have taken no step of an episode
        self._needs_reset = False
        if noise := self._state.policy.exploration_noise:
            noise.end_episodes(list(self._all))

    def collect(self, act: Act, steps: int) -> Rollout:
        """``steps`` steps of every env, with raw rewards, after any that ``finish_episodes`` has taken."""
        if self._needs_reset:
            self._reset_all()
        rollout = self._take_steps(act, steps)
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
        going = ~np.isin(self._all, self._between_episodes)
        for left in reversed(range(most_steps)):
            if not going.any():
                break
            step = self._take_steps(act, 1)
            self._backlog.append(replace(step, truncated=step.truncated | ~going | (not left), valid=going[None]))
            going = going & ~np.isin(self._all, self._between_episodes)
        self._needs_reset = True
        self._between_episodes = self._all

    def _take_steps(self, act: Act, steps: int) -> Rollout:
        # Local names, since this loop runs for every env step.
        envs = self._envs
        running_returns = self._running_returns
        current = self._obs
        noise = self._state.policy.exploration_noise
        as_batch = self._state.observations.batch
        to_env = self._state.actions.to_env

        obs, next_obs = np.empty((2, steps, *current.shape), current.dtype)
        terminated, truncated = np.zeros((2, steps, envs.size), bool)
        reward = np.empty((steps, envs.size), np.float32)
        actions = []
        valid = None
        ended: Any = self._between_episodes
        for t in range(steps):
            obs[t] = current
            if ended:
                self._check_obs(current, t - 1, "after a reset ")
            actions.append(act(current))
            env_actions = to_env(actions[t])
            results = envs.step(self._all, env_actions)
            next_obs[t] = current[:] = as_batch([result[0] for result in results])
            self._check_obs(current, t)

            ended = []
            resetting = []  # the envs that have spent this step on a reset
            for index, (_, env_reward, terminates, truncates, info) in enumerate(results):
                if not abs(env_reward) <= LARGEST_REWARD:
                    raise non_finite("reward", f"at step {self._step_number(t, index)}")
                running_returns[index] += env_reward
                if terminates or truncates:
                    terminated[t, index], truncated[t, index] = terminates, truncates
                    self.returns.append(episode_score(running_returns[index], info))
                    self.infos.append(read_info(info, self._state.config.env.info_keys))
                    running_returns[index] = 0.0
                    ended.append(index)
                if info.get(LIFE_LOST):
                    terminated[t, index] = True
                elif NO_STEP in info:
                    resetting.append(index)
            reward[t] = [result[1] for result in results]
            if resetting:
                valid = np.ones_like(truncated) if valid is None else valid
                valid[t, resetting] = False
                truncated[t, resetting] = True
            if self._on_step:
                self._cut_short = self._on_step(env_actions, results)  # before a reset can overwrite an observation
            if ended:
                current[ended] = as_batch(envs.reset(ended, [None] * len(ended)))
                if noise:
                    noise.end_episodes(ended)
            if self._cut_short:
                break
        self._between_episodes = ended + resetting
        rollout = Rollout(obs, np.array(actions), reward, next_obs, terminated, truncated, valid)
        return rollout if len(actions) == steps else rollout.map(lambda column: column[: len(actions)])

    def _check_obs(self, obs: np.ndarray, t: int, when: str = "") -> None:
        """At every step, or a NaN would come back to the env as an action, and fail there in some other way."""
        if found := self._state.observations.unusable(obs):
            index, what = found
            raise non_finite(what, f"{when}at step {max(self._step_number(t, index), 0)}")

    def _step_number(self, t: int, index: int) -> int:
        return self._state.policy.counters.env_step + t * self._envs.size + index + 1


def non_finite(what: str, when: str) -> NonFiniteError:
    return NonFiniteError(f"The env gave a NaN or infinite {what} {when}.")


def episode_score(total_reward: float, info: dict) -> float:
    """An episode's return. An env that shapes its rewards may report the true one in its last info."""
    score = float(np.asarray(info.get(RAW_RETURN, total_reward)).item())
    if not math.isfinite(score):
        raise non_finite(f"info[{RAW_RETURN!r}]" if RAW_RETURN in info else "return", "at the end of an episode")
    return score
