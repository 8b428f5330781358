import copy
import importlib
import json
import math
import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import ALGORITHMS, SCHEMAS, Counting, Noisy, small_agent, weights
from torch import nn

import ding_like
from ding_like import PPOF, DQNAgent
from ding_like.agent.registry import registered
from ding_like.config import ConfigError, Presets
from ding_like.config.q_learning import Epsilon
from ding_like.config.tasks import TASKS
from ding_like.config.tree import flatten
from ding_like.envs.factory import EnvFactory

pytestmark = pytest.mark.usefixtures("no_curve")


@pytest.mark.slow
def test_all_of_di_engines_cfgs_build_agents(ding_data):
    files = sorted(ding_data.glob("cfg/*/*.json"))
    assert len(files) == 36
    for file in files:
        cfg = json.loads(file.read_text())
        agent = ding_like.supported_algo[file.parent.name](cfg=cfg)
        resolved = flatten(agent.cfg)
        for key, value in flatten(cfg).items():
            assert key == "env.env_id" or resolved.get(key, value) == value, (file, key)


def test_a_partial_cfg_inherits_the_preset_and_a_whole_one_does_not(capsys):
    preset = DQNAgent("CartPole-v1").cfg
    partial = DQNAgent("CartPole-v1", cfg={"policy": {"learn": {"batch_size": 7}}}).cfg
    assert partial.policy.learn.batch_size == 7
    partial.policy.learn.batch_size = preset.policy.learn.batch_size
    assert partial == preset

    whole = {"policy": {"model": {"obs_shape": 4, "action_shape": 2}}}
    for cfg in (whole, {"preset": False}):
        agent = DQNAgent("CartPole-v1", cfg=cfg)
        assert (agent.cfg.policy.discount_factor, agent.cfg.policy.learn.update_per_collect) == (0.97, 3)
        agent.train(8)
        assert "with no preset (" in capsys.readouterr().err
    assert DQNAgent("CartPole-v1", cfg={**whole, "preset": True}).cfg.policy == preset.policy


def test_without_a_preset_actions_reach_their_bounds_unless_the_cfg_or_the_weights_say_otherwise():
    def largest_action(**arguments):
        agent = ding_like.TD3Agent("Pendulum-v1", **arguments)
        return agent.components.state.actions.to_env(np.ones((1, 1), np.float32))[0].item()

    assert largest_action(cfg={"preset": False}) == 2
    unscaled = {"preset": False, "env.act_scale": False}
    stored = ding_like.TD3Agent("Pendulum-v1", cfg=unscaled)
    assert largest_action(cfg=unscaled) == largest_action(cfg={"preset": False, "policy.model.obs_shape": 3}) == 1
    for source in (stored.save("ours.pth.tar"), {"model": stored.policy.model.state_dict()}):  # ours, and DI-engine's
        assert largest_action(cfg={"preset": False}, policy_state_dict=source) == 1


def test_an_algorithm_without_a_preset_for_the_env_is_not_said_to_use_one():
    class Bare(DQNAgent):
        presets = Presets(envs={"CartPole-v1": {"policy.nstep": 2}})

    assert Bare("CartPole-v1").components.settings == "the CartPole-v1 preset"
    assert Bare("Acrobot-v1").components.settings.startswith("no preset")


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_presets_are_whole_cfgs_that_equal_the_default(algorithm):
    module, kind = importlib.import_module(f"ding_like.config.example.{algorithm}"), ding_like.supported_algo[algorithm]
    assert list(module.supported_env_cfg) == list(module.supported_env) == kind.supported_env_list
    for env_id, cfg in module.supported_env_cfg.items():
        if "NoFrameskip" not in env_id or "Pong" in env_id:
            whole_images = {"env.image_side": None}  # which a model of the user's for such a cfg expects
            assert kind(cfg=cfg).cfg == kind(env_id, cfg=whole_images).cfg


@pytest.mark.parametrize("task", TASKS.values(), ids=list(TASKS))
def test_stated_env_facts_are_true(task):
    from ding_like.agent.building import task_of

    source = EnvFactory(task.env_id)
    assert replace(task_of(source), reward_threshold=source.spec.reward_threshold) == task


def test_own_presets_override_each_other_in_the_order_of_their_arguments():
    presets = Presets(
        general={"policy.nstep": 2, "policy.learn.batch_size": 2, "policy.collect.n_sample": 2},
        discrete={"policy.learn.batch_size": 3, "policy.collect.n_sample": 3},
        continuous={"policy.nstep": 9},
        images={"policy.nstep": 9},
        envs={"CartPole-v1": {"policy.collect.n_sample": 4}},
    )
    own = type("Own", (DQNAgent,), {"presets": presets})
    for env_id, n_sample in (("CartPole-v1", 4), ("Acrobot-v1", 3)):
        policy = own(env_id).cfg.policy
        assert (policy.nstep, policy.learn.batch_size, policy.collect.n_sample) == (2, 3, n_sample)


def test_own_presets_without_a_size_of_replay_grow_with_many_envs():
    presets = Presets({"policy.random_collect_size": 1, "policy.collect.n_sample": 2, "policy.learn.batch_size": 2})
    _, settings = presets.choose(replace(TASKS["CartPole-v1"], num_envs=200))
    assert flatten(settings)["policy.other.replay_buffer.replay_buffer_size"] == 250 * 200


def test_presets_do_not_ask_whose_class_a_policy_is():
    own = type("Own", (ding_like.SACAgent,), {"policy_class": type("Same", (ding_like.policy.SACPolicy,), {})})
    ours, theirs = (kind("Ant-v5").cfg for kind in (ding_like.SACAgent, own))
    assert theirs == ours and ours.policy.model.n_atom


def test_the_checksum_of_presets_holds_no_address():
    assert not [name for name, agent in registered().items() if " at 0x" in repr(agent.presets)]


@pytest.mark.parametrize("algorithm", ["SAC", "A2C"])
def test_an_agent_can_be_pickled_though_its_schema_is_derived(algorithm):
    agent = ding_like.supported_algo[algorithm]("Pendulum-v1")
    assert pickle.loads(pickle.dumps(agent)).cfg == agent.cfg


def test_example_submodules():
    from ding_like.config.example.A2C.gym_lunarlander_v2 import cfg, env

    assert cfg.env.env_id == "LunarLander-v2"
    assert env(cfg.env).reset().shape == (cfg.policy.model.obs_shape,)


@pytest.mark.parametrize(
    ("cfg", "message"),
    [
        ({"policy": {"learn": {"learnig_rate": 1}}}, "'policy.learn.learnig_rate'.*'policy.learn.learning_rate'"),
        ({"policy": {"batch_size": 1}}, "nearest key is 'policy.learn.batch_size'"),
        ({"policy": {"learn": {"batch_size": 0}}}, "'policy.learn.batch_size'.*greater than 0"),
        ({"policy": {"nstep": True}}, "'policy.nstep': give a number"),
        ({"policy": {"discount_factor": math.nan}}, "'policy.discount_factor'"),
        ({"policy": {"model": {"obs_shape": 9}}}, "obs_shape' is 9, but CartPole-v1 needs 4"),
        ({"policy": {"model": {"activation": "swish"}}}, "one of relu"),
        ({"env": {"act_scale": True}}, "for continuous actions"),
        ({"policy": 3}, "'policy' must be a dict"),
        (["policy"], "must be a dict"),
    ],
)
def test_faults_are_named(cfg, message, scratch):
    with pytest.raises(ConfigError, match=message):
        DQNAgent("CartPole-v1", cfg=cfg)
    assert not list(scratch.iterdir())


def test_plumbing_keys_are_accepted():
    policy = {"on_policy": False, "collect": {"unroll_len": 1}, "learn": {"learner": {"hook": {}}}}
    cfg = {"wandb_logger": {"video_logger": True}, "env": {"manager": {}}, "policy": policy}
    assert DQNAgent("CartPole-v1", cfg=cfg).cfg == DQNAgent("CartPole-v1").cfg


def test_ppof_takes_flat_and_nested_cfgs():
    nested = {"env": {"env_id": "CartPole-v1"}, "policy": {"collect": {"n_sample": 48}, "learn": {"clip_ratio": 0.3}}}
    half = {"env": {"env_id": "CartPole-v1"}, "policy": {"n_sample": 48, "clip_ratio": 0.3}}
    agent = PPOF(cfg={"env_id": "CartPole-v1", "n_sample": 48, "clip_ratio": 0.3, "type": "ppo"})
    assert agent.cfg == PPOF(cfg=nested).cfg == PPOF(cfg=half).cfg
    assert (agent.cfg.n_sample, agent.cfg.env_id) == (48, "CartPole-v1")
    agent.cfg.n_sample = 32
    assert agent.train(1).env_step == 32


def test_arguments_beat_the_cfg():
    cfg = {"seed": 5, "exp_name": "a", "env": {"env_id": "Acrobot-v1", "collector_env_num": 3}, "n_sample": 1}
    assert (PPOF(cfg=cfg).seed, PPOF(cfg=cfg).exp_name) == (5, "a")
    agent = PPOF("CartPole-v1", seed=0, exp_name="b", cfg=cfg)
    assert (agent.seed, agent.exp_name, agent.cfg.env.env_id) == (0, "b", "CartPole-v1")
    assert agent.train(1).env_step == 3  # the signature's default of 4 yields to the cfg
    assert agent.train(1, 4).env_step == 7
    assert PPOF("CartPole-v1", Noisy(), cfg=cfg).cfg.policy.model.obs_shape == 3


def test_stop_value_defaults():
    assert DQNAgent("MountainCar-v0").cfg.env.stop_value == -110
    assert PPOF("Pendulum-v1").cfg.env.stop_value == -200
    assert DQNAgent(env=Noisy()).cfg.env.stop_value == math.inf


def test_numpy_scalars_and_modules_in_a_cfg():
    options = {"policy__learn__learning_rate": np.float64(1e-3), "policy__model__activation": nn.Tanh()}
    agent = small_agent("DQN", seed=np.int64(3), policy__model__encoder_hidden_size_list=np.array([4, 4]), **options)
    agent.train(np.int64(32))
    stored = torch.load("run/ckpt/final.pth.tar", weights_only=True)["cfg"]
    assert (stored["seed"], stored["policy"]["model"]["activation"]) == (3, "tanh")


def test_the_callers_cfg_is_left_alone():
    cfg = {"env_id": "CartPole-v1", "n_sample": 16, "model": {"encoder_hidden_size_list": [4], "popart_head": True}}
    before = copy.deepcopy(cfg)
    agent = PPOF(cfg=cfg)
    agent.train(16)
    agent.cfg.policy.model.encoder_hidden_size_list.append(1)
    assert cfg == before and agent.cfg.value_norm == "popart"


@pytest.mark.parametrize("algorithm", ["PG", "DQN", "SAC"])
def test_an_edit_before_training_equals_the_same_cfg(algorithm):
    edited = small_agent(algorithm, policy__model__activation="tanh")
    edited.cfg.policy.learn.batch_size = 5
    edited.cfg.env.norm_obs.use_norm = False
    options = {"policy__learn__batch_size": 5, "env__norm_obs__use_norm": False}
    direct = small_agent(algorithm, exp_name="other", policy__model__activation="tanh", **options)
    assert edited.train(48).train_iter == direct.train(48).train_iter
    assert weights(edited).equal(weights(direct))


def test_edits_after_training_take_effect_or_are_refused():
    agent = small_agent("DQN")
    agent.train(32)
    agent.cfg.policy.learn.learning_rate = 1e-30
    before = weights(agent)
    assert agent.train(32).env_step == 64
    torch.testing.assert_close(weights(agent), before)
    for section, key, value in [("policy", "nstep", 7), ("env", "act_scale", True), ("policy", "nstp", 1)]:
        agent.cfg[section][key] = value
        with pytest.raises(ConfigError, match=key):
            agent.train(1)
    assert agent.train(16).env_step == 80


def test_epsilon_schedules():
    assert Epsilon(start=1, end=0.2, decay=10).at(10) == pytest.approx(0.2 + 0.8 / math.e)
    assert [Epsilon(type="linear", start=1, end=0.2, decay=10).at(t) for t in (5, 99)] == pytest.approx([0.6, 0.2])


def test_default_config_has_di_engines_values():
    from ding_like.policy import A2CPolicy, SACPolicy, TD3Policy

    assert A2CPolicy.default_config().collect.discount_factor == 0.9
    assert SACPolicy.default_config().other.replay_buffer.replay_buffer_size == 1_000_000
    assert (TD3Policy.default_config().learn.actor_update_freq, TD3Policy.default_config().model.twin_critic) == (
        2,
        True,
    )
    assert list(SCHEMAS) == ALGORITHMS


def test_every_gymnasium_pair_of_di_engine_has_a_preset():
    atari = [f"{game}NoFrameskip-v4" for game in ("Pong", "Qbert", "SpaceInvaders")]
    more_atari = [f"{game}NoFrameskip-v4" for game in ("Bowling", "Breakout", "Gopher", "Kangaroo")]
    continuous = ["BipedalWalker-v3", "LunarLanderContinuous-v2", "Pendulum-v1"]
    continuous += ["HalfCheetah-v3", "Hopper-v3", "Walker2d-v3"]
    pairs = {"A2C": ["BipedalWalker-v3", "LunarLander-v2"], "SQL": ["LunarLander-v2"], "PG": ["Pendulum-v1"]}
    pairs |= dict.fromkeys(["DQN", "C51", "PPOOffPolicy"], ("LunarLander-v2", *atari))
    pairs |= dict.fromkeys(["DDPG", "TD3", "SAC"], continuous)
    pairs["PPOF"] = ["LunarLander-v2", "acrobot", *continuous, *atari, *more_atari]
    assert not [(name, env) for name, envs in pairs.items() for env in envs if not ding_like.is_supported(env, name)]


def test_a_preset_bounds_the_mean_only_where_actions_have_bounds():
    for high, bound_type in ((3, "tanh"), (np.inf, None)):
        agent = ding_like.A2CAgent(env=Counting(action_space=gym.spaces.Box(-high, high, (1,))))
        assert agent.cfg.policy.model.bound_type == bound_type


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cfg.YML", "\ufeff# tuned\r\npolicy:\r\n  learn.learning_rate: 2e-3\r\n  collect: {n_sample: 1e3}\r\n"),
        ("cfg.json", '{"policy.learn": {"learning_rate": 0.002}, "policy": {"collect.n_sample": 1000,}}'),
    ],
)
def test_a_cfg_may_be_a_file_and_have_dotted_keys(name, text, scratch):
    (scratch / name).write_bytes(text.encode())
    nested = {"policy": {"learn": {"learning_rate": 0.002}, "collect": {"n_sample": 1000}}}
    assert ding_like.DQNAgent("CartPole-v1", cfg=name).cfg == ding_like.DQNAgent("CartPole-v1", cfg=nested).cfg
    (scratch / name).write_bytes(text.replace("n_sample", "samples").encode())
    with pytest.raises(ConfigError, match=f"{name}: Unknown cfg key 'policy.collect.samples'"):
        ding_like.DQNAgent("CartPole-v1", cfg=name)


def test_a_runs_cfg_file_makes_the_same_agent():
    (agent := ding_like.SACAgent("Pendulum-v1", seed=4, exp_name="run", cfg={"env.stop_value": float("inf")})).train(8)
    assert ding_like.SACAgent(cfg="run/cfg.json").cfg == agent.cfg


def test_a_cfg_that_is_too_deep_is_refused():
    deep, circular = {}, {}
    circular["env"] = circular
    for _ in range(100_000):
        deep = {"wandb_logger": [deep]}
    for cfg in (deep, circular):
        for kind in (ding_like.DQNAgent, ding_like.PPOF):
            with pytest.raises(ValueError, match="more than 16 levels deep"):
                kind("CartPole-v1", cfg=cfg)


@pytest.mark.parametrize(
    ("key", "near"),
    [("kappa", None), ("env.colour", None), ("env.kwarg", "env.kwargs"), ("lr", "policy.learn.learning_rate")],
)
def test_an_unknown_key_gets_a_hint_only_if_one_is_near(key, near):
    with pytest.raises(ConfigError) as error:
        DQNAgent("CartPole-v1", cfg={key: 1})
    assert str(error.value) == f"Unknown cfg key {key!r}." + (f" The nearest key is {near!r}." if near else "")


def test_an_activation_that_only_has_the_name_of_torchs_is_not_replaced():
    class Tanh(nn.Module):
        def forward(self, x):
            return 2 * x.tanh()

    agent = small_agent("DQN", policy__model__activation=Tanh())
    assert any(isinstance(module, Tanh) for module in agent.policy.model.modules())
    with pytest.raises(ValueError, match="give a torch module"):
        small_agent("DQN", policy__model__activation=Tanh)
