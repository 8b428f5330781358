"""The discount factor that rises when rewards come late."""

import numpy as np
import pytest
from helpers import Counting, small_agent

import ding_like
from ding_like.data.batch import Rollout
from ding_like.policy.common.discount import AdaptiveDiscount

pytestmark = pytest.mark.usefixtures("no_curve")


@pytest.mark.parametrize(
    ("gap", "cost", "length", "expected"),
    [
        (1, 0, 1000, 0.99),
        (50, 0, 1000, 1 - 1 / 400),
        (50, 1e-6, 1000, 1 - 1 / 400),
        (500, 0, 1000, 0.999),
        (500, 0, 25, 1 - 1 / 200),  # a rare reward in short episodes is not a late one
        (2000, 0, 1000, 0.99),  # no reward at all
    ],
)
def test_the_horizon_is_eight_gaps(gap, cost, length, expected):
    step = np.arange(1, 1001)[:, None]
    reward = np.where(step % gap, -cost, 7).astype(np.float32)
    rollout = Rollout(step, step, reward, step, step % length == 0, step < 0)
    assert AdaptiveDiscount(0.99, 0.999).observe(rollout) == pytest.approx(expected, abs=1e-6)


class PaysAtTheEnd(Counting):
    def step(self, action):
        obs, _, terminated, *rest = super().step(action)
        return obs, float(terminated), terminated, *rest


@pytest.mark.parametrize("algorithm", ["A2C", "PPOF"])
@pytest.mark.parametrize(("stated", "gamma"), [({}, 1 - 1 / 320), ({"policy__collect__discount_factor": 0.9}, 0.9)])
def test_the_discount_of_advantages_rises_unless_it_is_stated(algorithm, stated, gamma):
    agent = small_agent(algorithm, PaysAtTheEnd(40), policy__collect__n_sample=80, **stated)
    agent.train(80)
    assert agent.policy.preprocessor.gamma == pytest.approx(gamma)


def test_the_statistics_are_saved():
    (agent := small_agent("A2C", PaysAtTheEnd(40), policy__collect__n_sample=80)).train(80)
    assert ding_like.load(agent.save("saved.pt")).policy.adaptive_discount.sums.tolist() == [80, 2, 2, 2]
