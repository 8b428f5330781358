"""An online agent that starts from an offline one."""

import math
from dataclasses import replace

import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers import (
    OFFLINE_PAIRS,
    Masked,
    Noisy,
    Target,
    assert_same,
    both_ways,
    random_play,
    replayed,
    small_agent,
    small_offline,
)

import ding_like
from ding_like.config.tasks import TASKS
from ding_like.data.batch import Batch, Rollout
from ding_like.model import ContinuousQAC
from ding_like.model.layers import output_layer

pytestmark = pytest.mark.usefixtures("no_curve")
TAKERS = {"continuous": ("SAC", "TD3", "DDPG", "PPOF", "A2C"), "discrete": ("DQN", "SAC", "PPOF", "A2C")}
TAKERS["multi-discrete"] = ("DQN", "PPOF", "A2C")
OBS = np.random.default_rng(0).normal(50, 3, (40, 3)).astype(np.float32)
SOON = {"policy__fine_tuning__critic_steps": 32, "policy__fine_tuning__release_steps": 32}


def env_of(kind):
    """Far from the origin, so that a lost normaliser shows."""
    return Noisy(50, action_space=gym.spaces.Box(-3, 5, (2,)) if kind == "continuous" else kind)


def trained(algorithm, kind="continuous", **options):
    agent = small_offline(
        algorithm, data=random_play(env_of(kind), 60), env=env_of(kind), exp_name="offline", **options
    )
    agent.train(10)
    return agent, agent.save("offline.pt")


@pytest.mark.parametrize(("source", "kind"), [*OFFLINE_PAIRS, ("BC", "multi-discrete"), ("CQL", "multi-discrete")])
def test_every_pair_acts_alike_until_the_critics_are_fitted(source, kind):
    offline, path = trained(source, kind)
    for algorithm in TAKERS[kind]:
        agent = small_agent(algorithm, env_of(kind), policy_state_dict=path, **SOON)
        assert agent.act(OBS) == pytest.approx(offline.act(OBS), abs=1e-4)
        result = agent.train(32)
        assert result.env_step == 32 and result.train_iter > 0
        assert agent.act(OBS) == pytest.approx(offline.act(OBS), abs=1e-4)


@pytest.mark.parametrize("algorithm", TAKERS["continuous"])
def test_then_it_learns_and_every_verb_works(algorithm):
    offline, path = trained("IQL")
    agent = small_agent(algorithm, env_of("continuous"), policy_state_dict=path, **SOON)
    agent.train(96)
    assert abs(agent.act(OBS) - offline.act(OBS)).max() > 1e-3
    assert_same(agent.policy.model.pretrained.network.state_dict(), offline.policy.model.state_dict())
    path.unlink()
    for again in (
        ding_like.load("run"),
        small_agent(algorithm, env_of("continuous"), policy_state_dict=agent.save("a.pt")),
    ):
        assert np.array_equal(again.act(OBS), agent.act(OBS))
    agent.cfg.policy.learn.batch_size = 4
    assert agent.best.train(16).env_step == 112


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["PPOF", "SAC"])
def test_from_a_q_network_it_explores_little(algorithm):
    offline, path = trained("CQL", "discrete")
    agent = small_agent(algorithm, env_of("discrete"), policy_state_dict=path)
    obs = np.tile(OBS, (25, 1))
    assert 0.92 < (agent.act(obs, deterministic=False) == offline.act(obs)).mean() < 0.98


def steps_with_ends(steps, ends):
    zeros = np.zeros((steps, 1))
    return Rollout(zeros, zeros, zeros, zeros, np.arange(steps)[:, None] < ends, zeros > 0)


@pytest.mark.parametrize(("steps", "ends", "episodes"), [(100, 4, 4), (100, 0, 1), (3000, 1, 3)])
def test_the_anchor_lags_by_episodes(steps, ends, episodes):
    """A first episode that goes on counts as one, and so do 1,000 steps."""
    cfg = {"policy__fine_tuning__anchor_episodes": 2}
    model = small_agent("TD3", env_of("continuous"), policy_state_dict=trained("BC")[1], **cfg).policy.model
    bias, average = (output_layer(each.actor_head).bias for each in (model.model, model.anchor))
    bias.data.fill_(1)
    model.move_anchor(steps_with_ends(steps, ends))
    assert average.tolist() == pytest.approx([1 - math.exp(-episodes / 2)] * 2)


def test_an_actor_pays_for_its_distance_from_the_anchor_in_td_errors():
    policy = small_agent("TD3", env_of("continuous"), policy_state_dict=trained("BC")[1], **SOON).policy
    policy.model.freedom.move_to(64)
    obs, td_error = torch.zeros(1, 3), torch.tensor([[1.0], [-3.0]])
    assert policy.model.anchor_loss(obs, td_error) == 0
    before = policy.greedy(obs)
    output_layer(policy.model.model.actor_head).bias.data.fill_(0.5)
    distance = (policy.greedy(obs) - before).square().sum().item()
    assert distance > 0.1 and policy.model.anchor_loss(obs, td_error).item() == pytest.approx(3 * 2 * distance)


@pytest.mark.parametrize(
    ("algorithm", "kind"), [(a, "continuous") for a in ("SAC", "TD3", "DDPG")] + [("SAC", "discrete")]
)
def test_an_anchor_changes_what_an_actor_learns(algorithm, kind):
    path, learned = trained("IQL", kind)[1], []
    for lag in (0, 1000):
        agent = small_agent(
            algorithm, env_of(kind), policy_state_dict=path, policy__fine_tuning__anchor_episodes=lag, **SOON
        )
        agent.train(96)
        learned.append(torch.cat([each.flatten() for each in agent.policy.model.actor.parameters()]))
    assert not torch.equal(*learned)


def test_the_anchor_heeds_no_forbidden_action():
    model = small_agent("SAC", env_of("discrete"), policy_state_dict=trained("BC", "discrete")[1], **SOON).policy.model
    model.freedom.move_to(64)
    bias = output_layer(model.model.actor_head).bias
    bias.data[0] += 3
    obs, td_error, allowed = torch.zeros(1, 3), torch.ones(1), torch.arange(len(bias))[None] > 0
    assert model.anchor_loss(obs, td_error) > 0.1 and model.anchor_loss(obs, td_error, allowed) == 0


def test_dropout_is_no_distance_from_the_anchor():
    def cfg():
        return {"policy__model__encoder": torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.Dropout())}

    policy = small_agent(
        "TD3", env_of("continuous"), policy_state_dict=trained("BC", **cfg())[1], **cfg(), **SOON
    ).policy
    policy.model.freedom.move_to(64)
    output_layer(policy.model.model.actor_head).weight.data.fill_(0.1)
    policy.rebuild_optimizers()
    policy.set_training(True)
    assert policy.anchor_loss(Batch(obs=torch.ones(8, 3)), torch.ones(8)) == 0


def test_the_anchor_follows_a_change_of_layers():
    agent = small_agent("TD3", env_of("continuous"), policy_state_dict=trained("BC")[1], **SOON)
    agent.train(32)
    agent.policy.model.model.actor_head.extra = torch.nn.Linear(2, 2)
    agent.policy.rebuild_optimizers()
    assert agent.train(64).env_step == 96 and agent.policy.model.anchor.actor_head.extra.weight.shape == (2, 2)


def test_many_envs_do_not_end_the_release_in_one_rollout():
    _, settings = ding_like.SACAgent.presets.choose(replace(TASKS["Pendulum-v1"], num_envs=512, fine_tunes=True))
    assert settings["policy"]["fine_tuning"] == {"critic_steps": 20_480, "release_steps": 30_720, "anchor_episodes": 64}


def test_a_q_network_acts_by_its_anchor():
    agent = small_agent("DQN", env_of("discrete"), policy_state_dict=trained("BC", "discrete")[1], **SOON)
    agent.train(96)
    policy = agent.policy
    best = policy.model.anchor(policy.preprocessor.obs(torch.from_numpy(OBS)))["logit"].argmax(-1).tolist()
    for weight in policy.model.model.parameters():
        weight.data.neg_()
    assert agent.act(OBS).tolist() == best == ding_like.load(agent.save("a.pt")).act(OBS).tolist()


def test_the_export_has_both_networks():
    (agent := small_agent("SAC", env_of("continuous"), policy_state_dict=trained("BC")[1], **SOON)).train(64)
    (action,) = onnxruntime.InferenceSession(agent.export("a.onnx")).run(None, {"obs": OBS})
    assert action == pytest.approx(agent.act(OBS), abs=1e-4)


def test_there_is_no_random_warm_up_and_demonstrations_join():
    offline, path = trained("TD3BC")
    agent = small_agent("TD3", env_of("continuous"), policy_state_dict=path, policy__collect__noise_sigma=0)
    agent.train(32, demonstrations=offline.dataset)
    rows = replayed(agent)
    assert rows.action.numpy() * 4 + 1 == pytest.approx(offline.act(rows.obs.numpy()), abs=1e-4)


def test_a_logs_narrow_range_of_actions_keeps_its_units_and_names():
    frame = pd.DataFrame(OBS, columns=list("abc")).assign(u=OBS[:, 0] / 20, v=OBS[:, 1] / -50)
    offline = ding_like.BCAgent(frame, columns={"obs": list("abc"), "action": ["u", "v"]})
    offline.train(10)
    agent = small_agent("SAC", env_of("continuous"), policy_state_dict=offline.save("log.pt"))
    assert agent.act(frame) == pytest.approx(offline.act(OBS), abs=1e-4)


def test_masks_hold():
    data = random_play(Noisy(action_space=Masked("info").action_space), 60)
    path = small_offline("BC", env=Masked("info"), data=data).save("a.pt")
    agent = small_agent("DQN", Masked("info"), policy_state_dict=path, **SOON)
    assert agent.train(96).env_step == 96  # the env refuses a forbidden action


def test_a_model_of_the_users_is_the_offline_agents():
    def model():
        return ContinuousQAC(3, 2, "regression", True, 7, activation="tanh")

    data = random_play(env_of("continuous"), 60)
    (offline := ding_like.TD3BCAgent(data, env=env_of("continuous"), model=model)).train(4)
    with pytest.raises(ValueError, match="your own model. Pass one like it"):
        small_agent("PPOF", env_of("continuous"), policy_state_dict=offline.save("own.pt"))
    small_agent("PPOF", env_of("continuous"), policy_state_dict="own.pt", model=model).train(16)
    assert ding_like.load("run", model=model).act(OBS) == pytest.approx(offline.act(OBS), abs=1e-4)


def test_an_encoder_of_the_users():
    offline, path = trained("BC", policy__model__encoder=torch.nn.Linear(3, 5))
    agent = small_agent(
        "TD3", env_of("continuous"), policy_state_dict=path, policy__model__encoder=torch.nn.Linear(3, 5)
    )
    agent.train(32)
    assert ding_like.load("run", encoder=torch.nn.Linear(3, 5)).act(OBS) == pytest.approx(offline.act(OBS), abs=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("PG", {}, "can fine-tune it, but not PG"),
        ("PPOF", {"env": env_of("discrete")}, "2 continuous actions, but the agent has"),
        ("SAC", {"env": Noisy(action_space="continuous")}, "2 continuous actions, but the agent has"),
        ("PPOF", {"policy__model__memory": "gru"}, "has no memory"),
        ("SAC", {"env__norm_obs__use_norm": False}, "needs cfg key 'env.norm_obs.use_norm' = True"),
        ("SAC", {"policy_state_dict": None, **SOON}, "needs an offline agent's checkpoint"),
    ],
)
def test_refusals(algorithm, options, message):
    with pytest.raises(ValueError, match=message):
        small_agent(algorithm, **{"env": env_of("continuous"), "policy_state_dict": trained("BC")[1]} | options)


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "kind"), [("SAC", "continuous"), ("DQN", "discrete"), ("PPOF", "discrete")])
def test_compiled_is_eager(algorithm, kind):
    both_ways(algorithm, env=env_of(kind), policy_state_dict=trained("IQL", kind)[1], **SOON)


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "kind"), [("TD3", "continuous"), ("DQN", "discrete"), ("PPOF", "discrete")])
def test_it_gets_beyond_the_data(algorithm, kind):
    """The clone of random play is right half the time."""
    (offline := ding_like.BCAgent(random_play(Target(kind), 2000), env=lambda: Target(kind))).train(200)
    assert offline.batch_evaluate(4, 200).eval_value < 0.8
    cfg = {"env.stop_value": 0.9}
    agent = ding_like.supported_algo[algorithm](
        env=lambda: Target(kind), policy_state_dict=offline.save("a.pt"), cfg=cfg
    )
    assert agent.train(60_000).solved
