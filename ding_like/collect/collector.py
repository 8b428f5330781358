"""Fixed numbers of steps from envs that run on and on. Only this file resets an env in the middle of a rollout."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ding_like.config.common import EnvConfig
from ding_like.data.batch import Rollout
from ding_like.envs.base_env import RAW_RETURN
from ding_like.envs.ding_wrapper import REWARD_FLOOR
from ding_like.envs.vector.vec_env import NO_STEP, VecEnv
from ding_like.envs.wrappers.atari import LIFE_LOST
from ding_like.policy.state import Act, AgentState
from ding_like.training.callbacks import Pilot
from ding_like.utils.errors import NonFiniteError

RECENT_EPISODES = 20
LARGEST_REWARD = float(np.finfo(np.float32).max)


class Collector:
    def __init__(self, core: AgentState, group: VecEnv, seeds: Callable[[int], list[int]]) -> None:
        """``seeds`` gives that many seeds, whenever all envs start anew."""
        self.core, self.group, self._seeds = core, group, seeds
        self._all = range(group.size)
        self.pilot: Pilot | None = None
        self.returns: deque[float] = deque(maxlen=RECENT_EPISODES)  # raw, of the latest finished episodes
        self._backlog: list[Rollout] = []
        self._start()

    def _start(self) -> None:
        self._obs = self.core.observations.first(self.group.reset(self._all, self._seeds(self.group.size)))
        self._running, self._lent = [0.0] * self.group.size, False
        self._between: Sequence[int] = self._all  # the envs that have taken no step of an episode

    def collect(self, act: Act, steps: int) -> Rollout:
        """``steps`` steps of every env, with raw rewards, after any that ``lend`` has taken."""
        if self._lent:
            self._start()
        while not (rollout := self._steps(act, steps)).size:
            pass
        # Steps that a vector env spends on resets do not count, or a budget of one rollout would take two.
        while self.pilot and not self.pilot.ends and (missing := steps * self.group.size - rollout.size) > 0:
            rollout = Rollout.joined([rollout, self._steps(act, -(-missing // self.group.size))])
        if self._backlog:
            rollout, self._backlog = Rollout.joined([*self._backlog, rollout]), []
        return rollout

    def lend(self, act: Act, most_steps: int) -> None:
        """Play the episodes under way to their ends, so that someone else may use the envs until ``collect``."""
        going = ~np.isin(self._all, self._between)
        for left in reversed(range(most_steps)):
            if not going.any():
                break
            step = self._steps(act, 1)
            self._backlog.append(replace(step, truncated=step.truncated | ~going | (not left), valid=going[None]))
            going = going & ~np.isin(self._all, self._between)
        self._lent, self._between = True, self._all

    def _steps(self, act: Act, steps: int) -> Rollout:
        group, running, current, pilot = self.group, self._running, self._obs, self.pilot
        as_batch, to_env = self.core.observations.batch, self.core.actions.to_env
        obs, next_obs = np.empty((2, steps, *current.shape), current.dtype)
        terminated, truncated = np.zeros((2, steps, group.size), bool)
        reward = np.empty((steps, group.size), np.float32)
        actions, real, fresh = [], None, self._between
        for t in range(steps):
            obs[t] = current
            if fresh:
                self._check(current, t - 1, "after a reset ")
            actions.append(act(current))
            results = group.step(self._all, taken := to_env(actions[t]))
            next_obs[t] = current[:] = as_batch([result[0] for result in results])
            self._check(current, t)
            ended, idle = [], []
            for index, (_, gain, ends, times_out, info) in enumerate(results):
                if not abs(gain) <= LARGEST_REWARD:
                    raise unusable("reward", f"at step {self._step_number(t, index)}")
                running[index] += gain
                if ends or times_out:
                    terminated[t, index], truncated[t, index] = ends, times_out
                    self.returns.append(episode_score(running[index], info))
                    running[index] = 0.0
                    ended.append(index)
                if info.get(LIFE_LOST):
                    terminated[t, index] = True
                elif NO_STEP in info:
                    idle.append(index)
            reward[t], fresh = [result[1] for result in results], ended
            if idle:
                real = np.ones_like(truncated) if real is None else real
                real[t, idle], truncated[t, idle] = False, True
            if ended:
                current[ended] = as_batch(group.reset(ended, [None] * len(ended)))
            if pilot:
                pilot.after_step(taken, results)
                if pilot.ends:
                    break
        self._between = ended + idle
        rollout = Rollout(obs, np.array(actions), reward, next_obs, terminated, truncated, real)
        return rollout if len(actions) == steps else rollout.map(lambda column: column[: t + 1])

    def _check(self, obs: np.ndarray, t: int, when: str = "") -> None:
        """At every step, or a NaN would come back to the env as an action, and fail there in some other way."""
        if found := self.core.observations.unusable(obs):
            raise unusable(found[1], f"{when}at step {max(self._step_number(t, found[0]), 0)}")

    def _step_number(self, t: int, index: int) -> int:
        return self.core.policy.counters.env_step + t * self.group.size + index + 1


def unusable(what: str, when: str) -> FloatingPointError:
    return NonFiniteError(f"The env gave a NaN or infinite {what} {when}.")


def episode_score(total_reward: float, info: dict) -> float:
    """An env that shapes its rewards may report the true score itself."""
    if not math.isfinite(score := float(np.asarray(info.get(RAW_RETURN, total_reward)).item())):
        raise unusable(f"info[{RAW_RETURN!r}]" if RAW_RETURN in info else "return", "at the end of an episode")
    return score


def for_learning(rollout: Rollout, cfg: EnvConfig, ignore_done: bool) -> Rollout:
    """Shape rewards and ends as the cfg asks. Reported returns never pass through here."""
    if cfg.rew_clip:
        rollout = replace(rollout, reward=np.maximum(rollout.reward, REWARD_FLOOR))
    if cfg.env_wrapper == "atari_default":
        rollout = replace(rollout, reward=np.sign(rollout.reward))
    if ignore_done:
        ended = rollout.terminated | rollout.truncated
        rollout = replace(rollout, terminated=np.zeros_like(ended), truncated=ended)
    return rollout
