"""What an env's rewards are like: whether there is a task reward yet, and how far apart rewards are."""

import numpy as np

from ding_like.data.batch import Rollout
from ding_like.utils.arrays import to_numpy

_MOST_OPTIONS = 64  # of a discrete action, whose costs are fitted
_TOLERANCE = 1e-3  # of the largest reward


def has_task_reward(rollout: Rollout) -> bool:
    """Whether the rewards favour some states, and are not just a cost of time or of actions, or penalties."""
    columns = (rollout.reward, rollout.action, rollout.terminated)
    return favours_states(*(to_numpy(rollout.flat(column)) for column in columns))


def favours_states(reward: np.ndarray, action: np.ndarray, terminated: np.ndarray) -> bool:
    """``has_task_reward`` of single steps. Continuous actions are in the policy's units, within [-1, 1]."""
    if terminated.any() and reward.any():  # then it matters how long an episode lasts
        return True
    if reward.max() < 0 and (reward == reward.max()).mean() > 0.5:  # penalties say where not to go, but show no goal
        return False
    action = action.reshape(len(reward), -1)
    if action.dtype.kind == "f":
        action = action.clip(-1, 1)
        features = np.hstack([action, abs(action), action**2])
    else:
        features = np.hstack([part[:, None] == np.unique(part)[:_MOST_OPTIONS] for part in action.T])
    features = np.hstack([features, np.ones((len(reward), 1))])
    residual = reward - features @ np.linalg.lstsq(features, reward.astype(float), rcond=None)[0]
    return bool(abs(residual).max() > _TOLERANCE * abs(reward).max())


def reward_sums(rollout: Rollout) -> list[float]:
    """The arguments of ``reward_gap``. Those of several rollouts add up."""
    size = abs(to_numpy(rollout.flat(rollout.reward)).astype(float))
    ends = to_numpy(rollout.flat(rollout.terminated | rollout.truncated))
    return [len(size), float(size.sum()), float(size @ size), int(ends.sum())]


def reward_gap(steps: float, total: float, squares: float, episodes: float) -> float:
    """About the steps between rewards that matter: mean(r²) / mean(|r|)², but at most an episode's length.

    That is 1 if all rewards have the same size, and n if only every n-th step has one. Small costs hardly count.
    """
    gap = steps * squares / total**2 if total**2 else 1
    return min(gap, steps / episodes) if episodes else gap
