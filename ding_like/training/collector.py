"""Fixed numbers of steps from envs that run on and on. Only this file resets an env in the middle of a rollout."""

from collections import deque

import numpy as np

from ding_like.config.common import EnvConfig
from ding_like.data.batch import Rollout
from ding_like.envs.base_env import RAW_RETURN
from ding_like.envs.ding_wrapper import REWARD_FLOOR
from ding_like.envs.group import EnvGroup
from ding_like.envs.wrappers import LIFE_LOST
from ding_like.training.core import Act, Core

RECENT_EPISODES = 20


class Collector:
    def __init__(self, core: Core, group: EnvGroup, seeds: list[int]) -> None:
        self.core, self.group = core, group
        self._all = range(group.size)
        self._obs = np.stack([core.observations.array(obs) for obs in group.reset(self._all, seeds)])
        self._running = [0.0] * group.size
        self.returns: deque[float] = deque(maxlen=RECENT_EPISODES)  # raw, of the latest finished episodes

    def collect(self, act: Act, steps: int) -> Rollout:
        """``steps`` steps of every env, with raw rewards."""
        group, running, current = self.group, self._running, self._obs
        as_rows, to_env = self.core.observations.rows, self.core.actions.to_env
        obs, next_obs = np.empty((2, steps, *current.shape), current.dtype)
        terminated, truncated = np.zeros((2, steps, group.size), bool)
        reward = np.empty((steps, group.size), np.float32)
        actions = []
        for t in range(steps):
            obs[t] = current
            actions.append(act(current))
            results = group.step(self._all, to_env(actions[t]))
            next_obs[t] = current[:] = as_rows([result[0] for result in results])
            reward[t] = [result[1] for result in results]
            ended = []
            for index, (_, gain, ends, times_out, info) in enumerate(results):
                running[index] += gain
                if ends or times_out:
                    terminated[t, index], truncated[t, index] = ends, times_out
                    self.returns.append(episode_score(running[index], info))
                    running[index] = 0.0
                    ended.append(index)
                if info.get(LIFE_LOST):
                    terminated[t, index] = True
            if ended:
                current[ended] = as_rows(group.reset(ended, [None] * len(ended)))
        return Rollout(obs, np.array(actions), reward, next_obs, terminated, truncated)


def episode_score(total_reward: float, info: dict) -> float:
    """An env that shapes its rewards may report the true score itself."""
    return float(np.asarray(info.get(RAW_RETURN, total_reward)).item())


def for_learning(rollout: Rollout, cfg: EnvConfig, ignore_done: bool) -> Rollout:
    """Shape rewards and ends as the cfg asks. Reported returns never pass through here."""
    if cfg.rew_clip:
        rollout = rollout._replace(reward=np.maximum(rollout.reward, REWARD_FLOOR))
    if cfg.env_wrapper == "atari_default":
        rollout = rollout._replace(reward=np.sign(rollout.reward))
    if ignore_done:
        ended = rollout.terminated | rollout.truncated
        rollout = rollout._replace(terminated=np.zeros_like(ended), truncated=ended)
    return rollout


def check_finite(rollout: Rollout, steps_before: int) -> None:
    """Stop before a NaN or an infinity from the env reaches any weight or file."""
    for name, values in (("observation", rollout.obs), ("reward", rollout.reward), ("observation", rollout.next_obs)):
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            row = np.isfinite(values).reshape(rollout.reward.size, -1).all(1).argmin()
            raise FloatingPointError(f"The env gave a NaN or infinite {name} at step {steps_before + row + 1}.")
