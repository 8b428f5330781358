"""Learning rates, minibatches and buffers, as whole agents use them."""

import numpy as np
import pytest
import torch
from helpers import Counting, small_agent, weights

from ding_like.model import DQN


@pytest.mark.parametrize("algorithm", ["A2C", "PPOF"])
def test_degenerate_minibatches_leave_finite_weights(algorithm):
    options = {"policy__collect__n_sample": 65, "policy__learn__batch_size": 64, "env__collector_env_num": 1}
    agent = small_agent(algorithm, Counting(length=1), policy__learn__adv_norm=True, **options)  # equal advantages
    assert agent.train(130).train_iter >= 4
    assert weights(agent).isfinite().all()


def test_batch_norm_and_dropout_in_a_users_model():
    model = DQN(3, 2, norm_type="BN", dropout=0.5)
    agent = small_agent("DQN", model=model, policy__learn__target_update_freq=4, policy__learn__target_tau=1)
    assert agent.train(64).train_iter % 4 == 0
    assert model.head.A[0][1].running_mean.abs().sum() > 0
    torch.testing.assert_close(agent.policy.target_model.state_dict(), model.state_dict(), atol=0, rtol=0)
    obs, before = np.random.default_rng(0).normal(size=(200, 3)), weights(agent)
    assert [agent.act(row) for row in obs] == [agent.act(row) for row in obs]
    assert weights(agent).equal(before)


def test_learning_rate_schedule_follows_the_cfg():
    learn = {"learning_rate": 0.01, "learning_rate_critic": 0.1, "lr_scheduler": (4, 0.2)}
    agent = small_agent("PPOF", policy__learn=learn)
    agent.train(3 * 16)
    assert agent.policy.optimizer.lr.unique().tolist() == pytest.approx([0.006, 0.06])
    agent.train(5 * 16)
    assert agent.policy.optimizer.lr.unique().tolist() == pytest.approx([0.002, 0.02])


@pytest.mark.parametrize("shared", [False, True])
def test_only_the_critics_own_weights_get_its_rate(shared):
    rates = {"learning_rate": 1e-5, "learning_rate_critic": 1e-2, "batch_size": 16}
    agent = small_agent("A2C", policy__model__share_encoder=shared, policy__learn=rates)
    before = {name: weight.clone() for name, weight in agent.policy.model.named_parameters()}
    agent.train(16)
    for name, weight in agent.policy.model.named_parameters():  # Adam's first step is as long as the rate
        expected = 1e-2 if name.startswith("critic") else 1e-5
        assert (weight - before[name]).abs().max().item() == pytest.approx(expected, rel=0.05), name
