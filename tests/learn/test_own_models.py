"""Habits of users' models that could make training go wrong in silence."""

import pytest
import torch
from helpers import small_agent, weights
from torch import nn


class OwnQ(nn.Module):
    def __init__(self, habit):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.habit = nn.Linear(3, 2), habit
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.habit(self)
        return {"logit": self.layer(x) + 0.01 * torch.randn(2)}


@pytest.mark.parametrize("compile", [False, "auto"])
def test_a_weight_whose_data_is_assigned_learns_as_one_changed_in_place(compile, monkeypatch):
    def assign(model):
        if torch.is_grad_enabled():
            model.layer.weight.data = model.layer.weight.data.clamp(-0.3, 0.3)

    def in_place(model):
        if torch.is_grad_enabled():
            model.layer.weight.data.clamp_(-0.3, 0.3)

    monkeypatch.setattr("ding_like.learn.learner.UPDATES_BEFORE_COMPILING", 2)
    assigned = small_agent("DQN", model=OwnQ(assign), policy__compile=compile)
    reference = small_agent("DQN", model=OwnQ(in_place), policy__compile=False)
    assigned.train(64), reference.train(64)
    assert weights(assigned).equal(weights(reference))


def test_a_buffer_that_is_replaced_reaches_the_target():
    def count(model):
        if model.training:
            model.calls = model.calls + 1

    agent = small_agent("DQN", model=OwnQ(count), policy__learn__target_update_freq=1)
    agent.train(64)
    assert agent.policy.target_model.module.calls == agent.policy.model.calls == agent.policy.counters.train_iter > 0


def test_evaluating_a_noisy_model_does_not_change_training():
    agents = [small_agent("DQN", model=OwnQ(id), policy__eval__evaluator__eval_freq=every) for every in (4, 1000)]
    for agent in agents:
        agent.train(96)
    assert weights(agents[0]).equal(weights(agents[1]))


class Trunked(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.actor, self.critic = nn.Linear(3, 4), nn.Linear(4, 1), nn.Linear(5, 1)
        self.gain = nn.Parameter(torch.ones(1))

    def forward(self, inputs, mode):
        if mode == "compute_actor":
            return {"action": (self.gain * self.actor(self.trunk(inputs))).tanh()}
        return {"q_value": self.critic(torch.cat([self.trunk(inputs["obs"]), inputs["action"]], 1))[:, 0]}


def test_weights_outside_actor_and_critic_learn_too():
    model = Trunked()
    before = [weight.clone() for weight in model.parameters()]
    small_agent("DDPG", model=model).train(64)
    assert not any(map(torch.equal, before, model.parameters()))
