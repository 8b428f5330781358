"""The sample-efficient preset, with its categorical critics and hyperspherical networks."""

import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import (
    CONTINUOUS_ONLY,
    DISCRETE_ONLY,
    Counting,
    Noisy,
    assert_same,
    both_ways,
    default_kind,
    small_agent,
)

import ding_like
from ding_like.collect.eval_schedule import EvalBudget
from ding_like.data.batch import Rollout
from ding_like.model import ContinuousQAC
from ding_like.model.hyperspherical import HypersphericalNetwork
from ding_like.ops.projection import spread
from ding_like.policy.common.critics import q_and_losses
from ding_like.training.slow_envs import SlowEnvNotice

pytestmark = pytest.mark.usefixtures("no_curve")
PRESET = {"preset": "sample_efficient"}
THREE_ACTIONS = Noisy(action_space=gym.spaces.Box(-1, 1, (3,)))


def test_a_spread_value_keeps_its_mean_and_stays_on_the_atoms():
    atoms = torch.linspace(-5, 5, 101)
    values = torch.empty(1000).uniform_(-4.5, 4.5, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(spread(values, atoms) @ atoms, values, atol=1e-4, rtol=0)
    assert (spread(torch.tensor([-1e4, 70.0]), atoms) @ atoms).tolist() == pytest.approx([-5, 5])


def test_the_cross_entropy_worked_out_by_hand():
    model = ContinuousQAC(1, 1, "regression", twin_critic=True, n_atom=2)
    for critic, odds in zip(model.critic_head, (3, 1), strict=True):
        critic[-1].last.weight.detach().zero_()
        critic[-1].last.bias.detach().copy_(torch.tensor([0, math.log(odds)]))
    q, losses = q_and_losses(model, torch.zeros(1, 1), torch.zeros(1, 1), torch.zeros(1))
    assert q.flatten().tolist() == pytest.approx([0.75 * 5 - 0.25 * 5, 0])
    assert losses.item() == pytest.approx(-(math.log(0.75) + math.log(0.25)) / 2 + math.log(2))


def test_returns_fit_the_atoms_also_beyond_a_short_time_limit():
    agent = small_agent("SAC", policy__model__n_atom=11, policy__learn__discount_factor=0.9, env__reward_scale=2)
    ones, ends = np.ones((200, 1), np.float32), np.arange(200)[:, None] % 2 == 1
    agent.policy.preprocessor.observe_rewards(Rollout(ones, ones, ones, ones, ends & False, ends))
    assert agent.policy.preprocessor.reward(torch.ones(())) / (1 - 0.9) == pytest.approx(5)


@pytest.mark.parametrize("algorithm", ["SAC", "DDPG"])
def test_a_categorical_critic_finds_the_values_of_a_counting_env(algorithm):
    cfg = {"policy__model__n_atom": 51, "policy__learn__discount_factor": 0.5, "policy__learn__update_per_collect": 50}
    cfg |= {"policy__learn__alpha": 1e-6, "policy__learn__auto_alpha": False} if algorithm == "SAC" else {}
    agent = small_agent(algorithm, Counting(2, action_space="continuous"), **cfg)
    agent.train(100)
    policy = agent.policy
    obs = policy.preprocessor.obs(torch.tensor([[0.0], [1.0]]))
    q = q_and_losses(policy.model, obs, torch.zeros(2, 1), torch.zeros(2))[0][0]
    assert (q / policy.preprocessor.reward(torch.ones(()))).tolist() == pytest.approx([1.5, 1], abs=0.05)


def test_hyperspherical_features_ignore_the_length_of_weights_but_not_of_inputs():
    network = HypersphericalNetwork(3, 16, 2)
    x = torch.randn(5, 3)
    before = network(x)
    for weight in (each for each in network.parameters() if each.dim() == 2):
        weight.detach().mul_(1 + 9 * torch.rand(len(weight), 1))
    torch.testing.assert_close(network(x), before, atol=1e-4, rtol=0)
    assert before.square().mean(1).tolist() == pytest.approx([1] * 5) and not network(2 * x).allclose(before, atol=0.01)


@pytest.mark.parametrize("algorithm", CONTINUOUS_ONLY + DISCRETE_ONLY)
def test_the_preset_trains_and_loads(algorithm):
    cfg = ding_like.supported_algo[algorithm](env=Noisy(action_space=default_kind(algorithm)), cfg=PRESET).cfg
    assert cfg.policy.learn.update_per_collect >= cfg.policy.collect.n_sample and cfg.env.collector_env_num == 1
    agent = small_agent(algorithm, THREE_ACTIONS if algorithm in CONTINUOUS_ONLY else None, **PRESET)
    assert algorithm in DISCRETE_ONLY or (agent.cfg.policy.model.hyperspherical and agent.cfg.policy.model.n_atom)
    agent.train(32)
    assert_same(ding_like.load(agent.save("saved.pt")).policy.state_dict(), agent.policy.state_dict())


@pytest.mark.parametrize(("stop_value", "is_evaluated"), [(20, True), (21, False)])
@pytest.mark.parametrize("options", [PRESET, {"policy__eval__evaluator": {"adaptive": True, "eval_freq": 4}}])
def test_training_returns_prompt_an_evaluation_beyond_the_budget(stop_value, is_evaluated, options, monkeypatch):
    monkeypatch.setattr(EvalBudget, "for_curve", lambda *_: False)
    agent = small_agent("DQN", Counting(20), env__stop_value=stop_value, **options)
    assert (agent.train(1000).env_step < 600) is is_evaluated


def test_the_preset_keeps_a_known_envs_stop_value():
    assert ding_like.SACAgent("Pendulum-v1", cfg=PRESET).cfg.env.stop_value == -200


@pytest.mark.parametrize(
    "options",
    [
        {"model": lambda cfg: ContinuousQAC(**cfg)},
        {"policy__model__activation": "tanh"},
        {"env__norm_reward__use_norm": False},
        {"env": Noisy()},
        {"env": Noisy(action_space="continuous")},
    ],
)
@pytest.mark.parametrize("preset", [None, "sample_efficient"])
def test_the_presets_networks_give_way(options, preset):
    assert small_agent("SAC", THREE_ACTIONS, preset=preset).cfg.policy.model.n_atom
    model = small_agent("SAC", preset=preset, **{"env": THREE_ACTIONS} | options).cfg.policy.model
    assert not model.hyperspherical and not model.n_atom


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("PPOF", PRESET, "SAC, TD3, DDPG, DQN, C51 and SQL have one"),
        ("SAC", {"preset": "sample-efficient"}, "give True, False or 'sample_efficient'"),
        ("SAC", {"policy__model__n_atom": 5, "env__norm_reward__use_norm": False}, "need cfg.env.norm_reward"),
        ("SAC", {"policy__model__n_atom": 5, "env": Noisy()}, "for continuous actions"),
        ("TD3", {"policy__model__hyperspherical": True}, "does not go with layer_norm"),
    ],
)
def test_refusals(algorithm, options, message):
    with pytest.raises(ValueError, match=message):
        small_agent(algorithm, **options)


@pytest.mark.slow
def test_compiled_is_eager():
    both_ways("SAC", env=THREE_ACTIONS, steps=64, policy__model__critic_head_hidden_size=16, **PRESET)


@pytest.mark.parametrize(
    ("cycle", "notices"),
    [((100, 2, 0.1), 1), ((100, 2, 1), 0), ((10_000, 2, 0.1), 0), ((10, 0.2, 0.01), 0)],
    ids=["slow env", "busy learner", "fast env", "short run"],
)
def test_the_notice_of_an_idle_learner(cycle, notices, caplog):
    notice = SlowEnvNotice("Advice.")
    for _ in range(20):
        notice.add_cycle(*cycle)
    assert caplog.text.count("of the time. Advice.") == notices


@pytest.mark.parametrize(("preset", "notices"), [(None, 1), ("sample_efficient", 0), (False, 0)])
def test_only_a_default_preset_gets_the_notice(preset, notices, monkeypatch, caplog):
    for name in ("SLOW_STEP", "_SECONDS_TO_WATCH", "_IDLE_SHARE"):
        monkeypatch.setattr(f"ding_like.training.slow_envs.{name}", 0)
    small_agent("DQN", preset=preset).train(32)
    assert caplog.text.count("would learn more from each step") == notices
