import importlib
import multiprocessing
import os
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import cloudpickle
import gymnasium as gym
import helpers
import numpy as np
import pytest
import torch
from helpers import PAIRS, Counting, DingCounting, Noisy, replayed, run_python, small_agent, weights

import ding_like
from ding_like.collect.collector import Collector
from ding_like.data import load_dataset
from ding_like.data.shaping import for_learning
from ding_like.envs import DingEnvWrapper
from ding_like.envs.factory import EnvFactory, StepCost
from ding_like.envs.opening import open_vec_env
from ding_like.envs.spaces.actions import Actions
from ding_like.envs.spaces.serialization import describe_space, rebuild_space
from ding_like.envs.vector.subproc import SubprocVecEnv
from ding_like.envs.vector.sync import SyncVecEnv
from ding_like.envs.wrappers.atari import LIFE_LOST
from ding_like.policy.state import stateless
from ding_like.utils.log import warn_once

pytestmark = pytest.mark.usefixtures("no_curve")

Box = gym.spaces.Box


def stored(agent):
    replay = agent.components.state.replay
    return {name: column[: len(replay)] for name, column in replay.columns.items()}


def vector(mode):
    return gym.vector.SyncVectorEnv([lambda: Counting(3)] * 2, autoreset_mode=mode)


@pytest.mark.parametrize(
    "env", [Counting(3), gym.wrappers.Autoreset(Counting(3)), *map(vector, gym.vector.AutoresetMode)]
)
@pytest.mark.parametrize("context", [None, "fork"])
def test_only_real_transitions_are_stored(env, context):
    agent = small_agent("DQN", env)
    agent.train(48, context=context)
    data = stored(agent)
    assert set(zip(data["obs"][:, 0].tolist(), data["next_obs"][:, 0].tolist(), strict=True)) == {
        (0, 1),
        (1, 2),
        (2, 3),
    }
    assert ((data["discount"] == 0) == (data["next_obs"][:, 0] == 3)).all()


@pytest.mark.parametrize(("truncate", "ignore_done"), [(True, False), (False, True)])
def test_ends_that_bootstrap(truncate, ignore_done):
    agent = small_agent("DQN", Counting(3, truncate), policy__learn__ignore_done=ignore_done)
    agent.train(32)
    assert stored(agent)["discount"].min() > 0


def test_an_env_that_changes_its_array_in_place():
    class InPlace(Counting):
        def observe(self):
            self.array = getattr(self, "array", np.zeros(1, np.float32))
            self.array[0] = self.count
            return self.array

    agent = small_agent("DQN", InPlace())
    agent.train(32)
    agent.collect_data(n_episode=3)
    for data in (stored(agent), load_dataset("run/demo_data")):
        assert (data["next_obs"] == data["obs"] + 1).all()


ODD_SPACES = {
    "discrete": [gym.spaces.Discrete(3, start=-5)],
    "continuous": [Box(np.array([2, -100.0]), np.array([2.1, 0.0]), dtype=np.float64), Box(0, 9, (2, 2), np.int32)],
}


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "kind"), PAIRS)
def test_actions_lie_in_the_space(algorithm, kind):
    noise = {"policy__collect__noise_sigma": 1000} if algorithm in ("DDPG", "TD3") else {}
    for space in ODD_SPACES[kind]:
        for act_scale in {kind == "continuous", False}:
            agent = small_agent(algorithm, Counting(action_space=space), env__act_scale=act_scale, **noise)
            agent.train(48)  # the env checks every action
            assert space.contains(agent.act([1])) and space.contains(agent.act([1], deterministic=False))


def test_scaling_by_hand():
    space, outputs = Box(np.float32([0, -np.inf]), np.float32([10, 1])), np.array([[-1, -7], [0.5, 0.5], [3, 3]])
    assert Actions(space, scale=True).to_env(outputs).tolist() == [[0, -7], [7.5, 0.5], [10, 1]]
    assert Actions(space, scale=False).to_env(outputs).tolist() == [[0, -7], [0.5, 0.5], [3, 1]]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [name for name, kind in PAIRS if kind == "continuous"])
def test_bounds_do_not_change_learning(algorithm):
    results = []
    for low, high in [(-1, 1), (-100, 100), (3, 7)]:
        agent = small_agent(algorithm, gym.wrappers.RescaleAction(Noisy(action_space="continuous"), low, high))
        agent.train(48)
        results.append(weights(agent))
    torch.testing.assert_close(results[1:], [results[0]] * 2, atol=2e-4, rtol=0)


def test_spaces_that_do_not_fit_are_refused(scratch):
    with pytest.raises(ValueError, match="TD3 needs finite action bounds"):
        ding_like.TD3Agent(env=Counting(action_space=Box(-np.inf, np.inf, (1,))))
    with pytest.raises(
        ValueError, match="DQN needs discrete or multi-discrete actions.*Pendulum-v1 is continuous.*SAC"
    ):
        ding_like.DQNAgent("Pendulum-v1")
    with pytest.raises(
        ValueError, match="SAC needs.*is multi-discrete.*A2C, ARS, C51, DQN, PG, PPOF, PPOOffPolicy, SQL"
    ):
        ding_like.SACAgent(env=Counting(action_space=gym.spaces.MultiBinary(2)))
    with pytest.raises(ValueError, match=r"is hybrid. Use one of: A2C, PPOF, PPOOffPolicy\."):
        ding_like.PGAgent(env=Counting(action_space="hybrid"))
    with pytest.raises(ValueError, match="Text.*not supported"):
        ding_like.PPOF(env=Counting(action_space=gym.spaces.Text(2)))
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"env_id": "cartpole-v1"}, ValueError, "Unknown env id 'cartpole-v1'. Did you mean 'CartPole-v1'"),
        ({"env_id": "no such/env!"}, ValueError, "Unknown env id"),
        ({}, ValueError, "env_id=, env="),
        ({"env_id": Counting()}, TypeError, "as env="),
        ({"env": 3}, TypeError, "Gymnasium env"),
        ({"env": lambda: 3}, TypeError, "Gymnasium env"),
    ],
)
def test_bad_envs_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        ding_like.PPOF(**arguments)


def test_an_observation_of_the_wrong_shape_is_refused_before_any_file(scratch):
    env = Counting()
    env.observation_space = Box(0, 9, (2,))
    for algorithm in ("DQN", "PG"):
        with pytest.raises(ValueError, match=r"shape \(2,\), but got shape \(1,\)"):
            small_agent(algorithm, env).train(16)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("old", "new"), [("LunarLander-v2", "LunarLander-v3"), ("Hopper-v3", "Hopper-v5"), ("Ant-v2", "Ant-v5")]
)
def test_retired_ids_give_one_notice(old, new, capsys):
    warn_once.cache_clear()
    agents = [ding_like.A2CAgent(old) for _ in range(2)]
    assert (agents[1].cfg.env.env_id, agents[1].exp_name) == (new, f"{old}-A2C")
    assert capsys.readouterr().err.count("successor") == 1


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Blackjack-v1", "InvertedPendulum-v5"])
def test_envs_without_presets(env_id):
    agent = small_agent("PPOF", env_id)
    agent.train(32)
    env = gym.make(env_id)
    assert env.action_space.contains(ding_like.load("run").act(env.reset()[0]))


@pytest.mark.parametrize("algorithm", ["DQN", "PPOF", "PG", "SAC"])
def test_images_in_either_layout_give_the_same_input(algorithm):
    pixels, seen = np.random.default_rng(0).integers(256, size=(3, 12, 10), dtype=np.uint8), []
    pixels[0, 0, 0] = 255
    for image in (pixels, pixels.transpose(1, 2, 0)):
        env = Counting(action_space="continuous" if algorithm == "SAC" else "discrete")
        env = gym.wrappers.TransformObservation(env, lambda _, image=image: image, Box(0, 255, image.shape, np.uint8))
        agent = small_agent(algorithm, env)
        assert agent.train(32).train_iter
        seen.append(agent.policy.preprocessor.obs(torch.tensor(image[None])))
    assert seen[0].equal(seen[1]) and seen[0].max() == 1


def test_a_base_env():
    agent = small_agent("DQN", DingCounting())
    agent.train(32)
    assert stored(agent)["discount"].min() > 0  # its ends are time limits
    assert agent.deploy().eval_value == agent.batch_evaluate().eval_value == 40


def test_a_base_env_that_writes_its_own_replay():
    class Recording(DingCounting):
        def enable_save_replay(self, replay_path):
            Path("told").write_text(replay_path)

    small_agent("DQN", Recording()).deploy(True, replay_save_path="films")
    assert Path("told").read_text() == str(Path("films").resolve())


def test_ding_env_wrapper_by_hand():
    env = DingEnvWrapper(cfg={"env_id": "Pendulum-v1", "act_scale": True, "rew_clip": True})
    env.inner.unwrapped.screen_dim = 16
    env.seed(1, dynamic_seed=False)
    assert (env.reset() == env.reset()).all()
    env.enable_save_replay("films")
    env.reset()
    steps = [env.step(np.array([0.5])) for _ in range(200)]
    assert env.inner.unwrapped.last_u == 1 and min(step.reward[0] for step in steps) == -10
    assert steps[-1].done and steps[-1].info["eval_episode_return"] < sum(step.reward[0] for step in steps)
    assert len(list(Path("films").glob("*.mp4"))) == 1


def test_an_agent_takes_over_a_ding_env_wrapper():
    wrapped = DingEnvWrapper(Counting(reward=-50), {"rew_clip": True})
    agent = small_agent("DQN", wrapped)
    agent.train(16)
    assert agent.env is wrapped and stored(agent)["reward"].unique().tolist() == [-10]
    assert agent.deploy().eval_value == -250


def test_an_old_gym_env():
    class Old:
        observation_space, action_space = Box(0, 9, (1,)), gym.spaces.Discrete(2)

        def seed(self, seed): ...
        def close(self): ...

        def reset(self):
            return np.zeros(1)

        def step(self, action):
            return np.ones(1), 3.0, True, {}

    assert small_agent("DQN", DingEnvWrapper(Old())).deploy().eval_value == 3


def test_atari_scores_are_raw_and_per_game():
    class Lives(Counting):
        def step(self, action):
            *result, _ = super().step(action)
            return *result, {LIFE_LOST: True}

    agent = small_agent("DQN", Lives(3, reward=10))
    with SyncVecEnv(agent.components.envs.train.make, 1, agent.components.state.env_spaces) as group:
        collector = Collector(agent.components.state, group, lambda n: [0])
        atari = agent.config_class.parse({"env": {"env_wrapper": "atari_default"}})
        rollout = for_learning(collector.collect(stateless(agent.policy.act), 3), atari)
    assert rollout.reward.flatten().tolist() == [1, 1, 1] and rollout.terminated.all()
    assert list(collector.returns) == [30] and agent.batch_evaluate().eval_value == 30


def test_an_envs_own_report_of_a_lost_life_ends_nothing():
    class Lives(Counting):
        def step(self, action):
            return *super().step(action)[:-1], {"life_lost": True}

    agent = small_agent("DQN", Lives(truncate=True))
    agent.train(16)
    assert replayed(agent).discount.all()


@pytest.mark.parametrize("env_id", ["ALE/Pong-v5", "PongNoFrameskip-v4"])
def test_atari_ids_skip_four_frames_once(env_id):
    agent = ding_like.DQNAgent(env_id)
    assert agent.env.observation_space.shape == (4, 84, 84) and "/" not in agent.exp_name
    env = agent.components.envs.train.make()
    before = env.reset(seed=0)[1]["episode_frame_number"]
    assert env.step(0)[-1]["episode_frame_number"] == before + 4


@pytest.mark.slow
def test_mujoco_is_filmed_without_a_display_or_names_the_package():
    script = """
import ding_like
try:
    ding_like.SACAgent("InvertedPendulum-v5", exp_name="run").deploy(enable_save_replay=True)
except RuntimeError as error:
    print(error)
"""
    said = run_python(script, DISPLAY="", WAYLAND_DISPLAY="").stdout
    assert Path("run/videos/seed_0.mp4").is_file() != ("apt install libegl1" in said)


def test_atari_preprocessing():
    env = EnvFactory("BreakoutNoFrameskip-v4").make()
    assert env.reset(seed=0)[0].shape == (4, 84, 84)
    lost, over = 0, False
    while not over:  # without FIRE after each life, a paddle that never moves would wait for ever
        _, _, over, _, info = env.step(0)
        lost += info[LIFE_LOST]
    assert lost == 5


@pytest.mark.slow
@pytest.mark.parametrize(("env", "context"), [(Noisy(), "fork"), (DingCounting(), "fork"), (DingCounting(), "spawn")])
def test_results_are_the_same_in_any_process(env, context, request):
    cloudpickle.register_pickle_by_value(helpers)  # or each spawned worker would import it, and so torch
    request.addfinalizer(lambda: cloudpickle.unregister_pickle_by_value(helpers))
    here, apart = (small_agent("PPOF", env, env__evaluator_env_num=1) for _ in range(2))
    here.train(48, debug=True)
    apart.train(48, context=context)
    assert weights(here).equal(weights(apart))


class Slow(Counting):
    def step(self, action):
        time.sleep(0.005)
        return super().step(action)


def test_slow_envs_get_processes_unless_debugging(monkeypatch):
    monkeypatch.setattr("ding_like.envs.independence.STEPS", 3)
    slow = EnvFactory(Slow)
    fast = EnvFactory(Counting)
    fast.step_cost = StepCost(1e-5, waits=False)
    for source, how, expected in [
        (slow, {}, SubprocVecEnv),
        (slow, {"debug": True, "context": "fork"}, SyncVecEnv),
        (fast, {}, SyncVecEnv),
        (fast, {"context": "fork"}, SubprocVecEnv),
    ]:
        with open_vec_env(source, 2, **how) as group:
            assert isinstance(group, expected)


def test_a_slow_env_of_the_users_is_not_forked_once_cuda_is_in_use(monkeypatch):
    monkeypatch.setattr("ding_like.envs.independence.STEPS", 1)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr("ding_like.envs.opening._fault_in_a_worker", lambda *_: None)
    monkeypatch.setattr("ding_like.envs.opening.SubprocVecEnv", workers := mock.MagicMock())
    with open_vec_env(EnvFactory(Slow), 2):
        assert "spawn" in workers.call_args.args


@pytest.mark.slow
@pytest.mark.parametrize(("edit", "kind"), [(None, SubprocVecEnv), ("price", SyncVecEnv), ("lock", SyncVecEnv)])
def test_a_worker_that_is_no_fork_must_repeat_the_env(edit, kind, monkeypatch, capsys):
    Path("plant.py").write_text(
        "import gymnasium as gym\n"
        "class Plant(gym.Env):\n"
        "    observation_space = action_space = gym.spaces.Discrete(2)\n"
        "    price = 1.0\n"
        "    def reset(self, seed=None): return 0, {}\n"
        "    def step(self, action): return 0, self.price, True, False, {}\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "plant", raising=False)
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: ["spawn"])
    plant, lock = importlib.import_module("plant").Plant, threading.Lock() if edit == "lock" else None
    plant.price = 5.0 if edit == "price" else 1.0
    factory = EnvFactory(lambda: (lock, plant())[1])
    factory.step_cost = StepCost(0.1, waits=True)
    with open_vec_env(factory, 2) as envs:
        envs.reset([0])
        assert type(envs) is kind and envs.step(np.zeros(1, int), [0]).reward[0] == plant.price
    assert ("step in this process" in capsys.readouterr().err) == bool(edit)


def test_a_coarse_clock_does_not_make_an_env_that_computes_seem_to_wait(monkeypatch):
    now = [0.0]

    def compute(reward):
        now[0] += 0.001
        return reward

    clocks = SimpleNamespace(perf_counter=lambda: now[0], process_time=lambda: now[0] // (1 / 64) / 64)
    monkeypatch.setattr("ding_like.envs.opening.time", clocks)
    monkeypatch.setattr("ding_like.envs.opening.usable_cores", lambda: 1)
    factory = EnvFactory(lambda: gym.wrappers.TransformReward(Counting(), compute))
    now[0] = 0.0
    with open_vec_env(factory, 2) as envs:
        assert isinstance(envs, SyncVecEnv)


@pytest.mark.parametrize(
    ("fault", "message"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: os._exit(3), "exit code 3")]
)
def test_a_failing_worker_is_reported_and_none_is_left(fault, message):
    parent = os.getpid()
    env = gym.wrappers.TransformReward(Counting(), lambda reward: reward if os.getpid() == parent else fault())
    with pytest.raises(RuntimeError, match=message):
        small_agent("DQN", env).train(16, context="fork")
    assert not multiprocessing.active_children()


@pytest.mark.slow
def test_spawn_needs_no_main_guard():
    done = run_python("""
import cloudpickle, gymnasium as gym, ding_like, helpers
cloudpickle.register_pickle_by_value(helpers)
print("top")
class Mine(helpers.Counting): pass
gym.register("Mine-v0", "__main__:Mine")
print(ding_like.DQNAgent("Mine-v0").batch_evaluate(1, 1, context="spawn").eval_value)
print(ding_like.DQNAgent(env=lambda: Mine(7)).batch_evaluate(1, 1, context="forkserver").eval_value)
""")
    assert done.stdout.split() == ["top", "5.0", "7.0"]


@pytest.mark.parametrize("env_id", ["birds:Bird-v0", "OwnBird-v0"])
def test_a_stored_run_names_the_module_that_registers_its_env(env_id, monkeypatch):
    Path("birds.py").write_text("""
import gymnasium, helpers
class Bird(helpers.Counting): pass
gymnasium.register("Bird-v0", "gymnasium.envs.classic_control:CartPoleEnv")
gymnasium.register("OwnBird-v0", Bird)
""")
    monkeypatch.syspath_prepend(".")
    with mock.patch.dict(gym.registry):
        importlib.import_module("birds")
        small_agent("DQN", env_id).save("first.pt")
        del sys.modules["birds"]
    with pytest.raises(ValueError, match="Bird-v0, is not registered.*import birds"):
        ding_like.load(ding_like.load("first.pt").save("second.pt")).deploy()
    assert "birds" not in sys.modules


def test_spaces_survive_storage():
    parts = {
        "z": Box(np.float32([0, -np.inf]), np.float32([1, 2])),
        "a": gym.spaces.MultiDiscrete([2, 3], start=[1, 1]),
    }
    nested = gym.spaces.Tuple([gym.spaces.Dict(parts), gym.spaces.MultiBinary([3, 2]), gym.spaces.Discrete(4, start=2)])
    for space in (nested, Box(0, 255, (4, 4, 3), np.uint8)):
        assert rebuild_space(describe_space(space)) == space
