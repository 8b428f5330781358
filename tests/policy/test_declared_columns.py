"""The columns that a policy declares reach its update, whichever loop and replay buffer it has."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import Counting, random_play, small_cfg

import ding_like
from ding_like.data.batch import Batch

pytestmark = pytest.mark.usefixtures("no_curve")


class Costly(Counting):
    """Reports three times the count that a step began with, in a dict that it uses again."""

    def __init__(self):
        super().__init__()
        self.info = {}

    def step(self, action):
        self.info["cost"] = 3 * self.count
        return *super().step(action)[:4], self.info


def declaring(algorithm, env, batches, info_names=("cost",), **dotted):
    parent = ding_like.supported_algo[algorithm]

    class Policy(parent.policy_class):
        extra_names = (*parent.policy_class.extra_names, "doubled")

        def explore_with_extras(self, obs, generator, mask):
            action, extras = super().explore_with_extras(obs, generator, mask)
            return action, Batch(extras, doubled=2 * obs)

        def update(self, batch):
            batches.append(batch)
            return super().update(batch)

    Policy.info_names = info_names
    cfg = small_cfg(algorithm, env__norm_obs__use_norm=False, policy__compile=False, **dotted)
    return type("Agent", (parent,), {"policy_class": Policy})(env=env, cfg=cfg)


@pytest.mark.parametrize(
    ("algorithm", "env", "cfg", "context"),
    [
        *((name, Costly, {}, None) for name in ("PPOF", "PG", "PPOOffPolicy", "DQN")),
        ("DQN", Costly, {"policy__priority": True}, "fork"),
        ("A2C", lambda: gym.vector.SyncVectorEnv([Costly] * 2), {}, None),
    ],
)
def test_each_row_has_the_columns_of_its_own_step(algorithm, env, cfg, context):
    declaring(algorithm, env, batches := [], **cfg).train(48, context=context)
    assert any(batch.cost.any() for batch in batches)
    for batch in batches:
        assert batch.doubled.equal(2 * batch.obs) and batch.cost.equal(3 * batch.obs[:, 0])


def test_what_cannot_be_a_column_is_refused_by_name():
    with pytest.raises(ValueError, match=r"info\['cost'\] is missing"):
        declaring("DQN", Counting, []).train(16)
    with pytest.raises(ValueError, match="'reward', but that name is taken"):
        declaring("DQN", Costly, [], info_names=("reward",))
    with pytest.raises(ValueError, match="'doubled', which demonstrations do not have"):
        declaring("DQN", Costly, []).train(16, demonstrations=random_play(Costly(), 20))
    agent = declaring("DQN", Costly, [])
    agent.policy.extra_names = ("tripled",)
    with pytest.raises(ValueError, match=r"gives \['doubled'\], but .* are \['tripled'\]"):
        agent.train(16)


def test_an_act_that_training_would_not_run_is_refused():
    class Policy(ding_like.DQNAgent.policy_class):
        def act(self, obs, generator=None):
            return np.zeros(len(obs), int)

    with pytest.raises(ValueError, match="Override explore or greedy"):
        type("Agent", (ding_like.DQNAgent,), {"policy_class": Policy})(env=Counting())
