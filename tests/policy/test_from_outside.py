"""What a policy from outside relies on: a network of its own, further columns, and an agent's state."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import (
    OFFLINE_PAIRS,
    Counting,
    Masked,
    Noisy,
    Sampling,
    assert_same,
    random_play,
    small_agent,
    small_cfg,
    small_offline,
)
from torch import nn

import ding_like

pytestmark = pytest.mark.usefixtures("no_curve")


def agent_class(algorithm, policy=None, **attributes):
    parent = ding_like.supported_algo.get(algorithm) or getattr(ding_like, f"{algorithm}Agent")
    return type("Own", (parent,), {"policy_class": type("OwnPolicy", (policy or parent.policy_class,), attributes)})


@pytest.mark.parametrize("asks", [True, False])
@pytest.mark.parametrize(
    ("algorithm", "memory"), [("PG", None), ("A2C", None), ("PPOF", None), ("PPOF", "gru"), ("PPOOffPolicy", None)]
)
def test_an_on_policy_batch_has_rewards_and_next_observations_if_asked(algorithm, memory, asks):
    batches = []
    own = agent_class(algorithm, needs_next_obs=asks, update=lambda _, batch: batches.append(batch) or {})
    cfg = small_cfg(algorithm, env__norm_obs__use_norm=False, env__norm_reward__use_norm=False, env__reward_scale=2)
    cfg["policy"]["collect"]["discount_factor"] = 0.5
    cfg["policy"] |= {"model": {"memory": memory}} if memory else {}
    own(env=Counting(3, reward=7), cfg=cfg).train(16)
    assert batches and all(("next_obs" in batch) == ("reward" in batch) == asks for batch in batches)
    for batch in batches if asks else ():
        assert memory or batch.next_obs.equal(batch.obs + 1)
        assert set(batch.reward.tolist()) == {14} and batch.discount.equal(0.5 * (batch.next_obs[:, 0] < 3))


class Plain(nn.Module):
    """It has none of our heads, and answers in the form that each algorithm reads."""

    def __init__(self, obs_shape=3, action_shape=1):
        super().__init__()
        self.actor = nn.Linear(obs_shape, action_shape, bias=False)
        self.critic = nn.Linear(obs_shape, 1)
        nn.init.constant_(self.actor.weight, 0.25)

    def forward(self, x, mode=None):
        if isinstance(x, dict):
            return {"q_value": [self.critic(x["obs"])[:, 0] + x["action"][:, 0]] * 2}
        out, value = self.actor(x), self.critic(x)
        logit = [out, out.exp()] if out.shape[1] == 1 else out
        return {"logit": logit, "action": out.tanh(), "value": value[:, 0], "q_value": [out.detach() + value] * 2}


@pytest.mark.parametrize(
    ("algorithm", "kind"),
    [(name, "discrete") for name in ("A2C", "PG", "PPOF", "PPOOffPolicy", "DQN", "SAC", "BC", "CQL", "IQL", "ReBRAC")]
    + [(name, "continuous") for name in ("SAC", "TD3", "CQL", "IQL", "ReBRAC", "TD3BC", "MOPO")],
)
def test_a_plain_network_serves_as_model_class_and_keeps_its_weights(algorithm, kind):
    env = Noisy(action_space=kind)
    parent = agent_class(algorithm).__base__
    own = agent_class(algorithm, kind == "discrete" and parent.discrete_policy_class, model_class=Plain)
    model = own(*[random_play(env, 10)] if own.is_offline() else [], env=env).policy.model
    assert type(model) is Plain and set(model.actor.weight.flatten().tolist()) == {0.25}


def test_a_trained_network_of_ours_keeps_its_weights_as_model_class():
    trained = ding_like.PPOF(env=Noisy, seed=1).policy.model
    assert_same(agent_class("PPOF", model_class=trained)(env=Noisy).policy.model.state_dict(), trained.state_dict())


@pytest.mark.parametrize(
    "maker",
    [
        Plain(),
        lambda: Plain(),
        lambda cfg: Plain(cfg.obs_shape),
        lambda obs_shape, action_shape: Plain(obs_shape, action_shape),
    ],
    ids=["module", "no argument", "cfg", "keys"],
)
def test_model_class_takes_what_model_takes(maker):
    own, arguments = (
        agent_class("SAC", model_class=maker),
        {"env": Noisy(action_space="continuous"), "cfg": small_cfg("SAC")},
    )
    agents = [ding_like.SACAgent(**arguments, model=copy.deepcopy(maker)), own(**arguments), own(**arguments)]
    assert len({agent.policy.model.actor.weight for agent in agents}) == 3


def alone(agent):
    """A policy from the agent's cfg and state, which must then read, act and learn as the agent's does."""
    ours = agent.policy
    policy = type(ours)(agent.cfg.policy)
    torch.save(ours.state_dict(), "state.pth")
    policy.load_state_dict(torch.load("state.pth"))
    assert_same(policy.state_dict(), ours.state_dict())
    observations = ours.preprocessor.observations
    observations.space.seed(0)
    obs = np.stack([observations.array(observations.space.sample()) for _ in range(8)])
    assert_same(policy.preprocessor.obs(torch.as_tensor(obs)), ours.preprocessor.obs(torch.as_tensor(obs)))
    assert_same(policy.act(obs), ours.act(obs))
    assert policy.preprocessor.reward(torch.ones(())) == ours.preprocessor.reward(torch.ones(()))


@pytest.mark.parametrize(
    ("algorithm", "env", "cfg"),
    [
        *((algorithm, None, {}) for algorithm in ding_like.supported_algo_list),
        ("SAC", Noisy(action_space=gym.spaces.Box(-1, 1, (3,))), {}),  # which has categorical critics
        ("SAC", Masked("info"), {"env__reward_scale": 3}),
        ("PPOF", Sampling(gym.spaces.Discrete(5)), {"policy__rnd__when": "always"}),
        (
            "DQN",
            Sampling(gym.spaces.Dict(a=gym.spaces.Box(0, 255, (8, 8, 3), np.uint8), b=gym.spaces.Box(3, 9, (2,)))),
            {},
        ),
    ],
)
def test_a_policy_without_an_agent_loads_its_state(algorithm, env, cfg):
    agent = small_agent(algorithm, env, **cfg)
    agent.train(32)
    alone(agent)


@pytest.mark.parametrize(("algorithm", "kind"), OFFLINE_PAIRS)
def test_an_offline_policy_does_too(algorithm, kind):
    agent = small_offline(algorithm, kind)
    agent.train(2)
    alone(agent)
