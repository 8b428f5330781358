"""The scales of rewards and value targets, the timing of target networks, and noise at episode ends."""

import numpy as np
import pytest
import torch
from helpers import small_agent

from ding_like.data import Rollout

pytestmark = pytest.mark.usefixtures("no_curve")


def rollout_of(rewards):
    """One-step episodes of one env."""
    steps = len(rewards)
    obs = np.zeros((steps, 1, 3), np.float32)
    ends = np.ones((steps, 1), bool)
    return Rollout(obs, np.zeros((steps, 1), np.int64), np.array(rewards, np.float32)[:, None], obs, ends, ~ends)


@pytest.mark.parametrize(
    ("rewards", "normalised"),
    [([0] * 20_000 + [1], [10, 5]), ([0] * 20_000 + [-4], [2.5, 1.25]), ([2, -2] * 5, [0.5, 0.25])],
    ids=["sparse", "sparse and negative", "dense"],
)
def test_a_normalised_reward_is_at_most_ten_and_stays_linear(rewards, normalised):
    preprocessor = small_agent("DQN").policy.preprocessor
    preprocessor.observe(rollout_of(rewards))
    assert preprocessor.reward(torch.tensor([1, 0.5])).tolist() == pytest.approx(normalised)


def test_the_floor_under_the_reward_scale_is_saved():
    first, second = (small_agent("DQN").policy for _ in range(2))
    first.preprocessor.observe(rollout_of([0] * 1000 + [1]))
    second.load_state_dict(first.state_dict())
    second.preprocessor.observe(rollout_of([0] * 1000))
    assert second.preprocessor.reward(torch.tensor(1.0)).item() == pytest.approx(10)
