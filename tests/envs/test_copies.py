"""An agent learns on envs that behave as the one that it was given, or on that very instance."""

import functools
import gc
import pickle
import random
import threading
import weakref

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from gymnasium.utils import EzPickle
from helpers import Counting, Noisy, small_agent

import ding_like
from ding_like.data import load_dataset
from ding_like.envs.copies import streams
from ding_like.envs.factory import EnvFactory
from ding_like.envs.opening import open_vec_env
from ding_like.utils.log import warn_once
from ding_like.utils.seeding import Stream, derive_seed

pytestmark = pytest.mark.usefixtures("no_curve")


@pytest.fixture(autouse=True)
def fresh_notices(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    warn_once.cache_clear()


def play(env, seed=0, steps=12):
    space = pickle.loads(pickle.dumps(env.action_space))
    space.seed(0)
    seen = [np.ravel(env.reset(seed=seed)[0])]
    for _ in range(steps):
        obs, reward, terminated, truncated, _ = env.step(space.sample())
        seen += [np.ravel(obs).copy(), [reward]]
        if terminated or truncated:
            break
    return np.concatenate(seen).tolist()


def assert_copies_are_faithful(env):
    """Here, and after travelling as they do to a spawned process or to Ray."""
    factory = EnvFactory(env)
    assert factory.copy_error is None
    got = [play(each.make()) for each in (factory, pickle.loads(cloudpickle.dumps(factory)))]
    assert got == [play(env)] * 2


# Edits and arguments


@pytest.mark.parametrize("used", [False, True])
def test_mujoco_edits_reach_the_copies(used):
    env = gym.make("Hopper-v5")
    plain = play(env) if used else play(gym.make("Hopper-v5"))
    env.unwrapped.model.body_mass[1:] *= 3
    env.unwrapped.model.opt.gravity[0] = 2
    env.unwrapped.init_qpos[1] += 0.1
    assert_copies_are_faithful(env)
    assert play(env) != plain


@pytest.mark.parametrize("used", [False, True])
def test_box2d_edits_reach_the_copies(used):
    env = gym.make("BipedalWalker-v3")
    if used:
        play(env)
    env.unwrapped.world.gravity = (1, -3)
    env.unwrapped.fd_edge.friction = 0.125
    env.unwrapped.notes = {"a": [1]}
    duplicate = EnvFactory(env).make().unwrapped
    assert (tuple(duplicate.world.gravity), duplicate.fd_edge.friction) == ((1, -3), 0.125)
    assert duplicate.notes == {"a": [1]} and duplicate.notes is not env.unwrapped.notes
    if not used:  # a used world orders its contacts differently
        assert_copies_are_faithful(env)


def test_a_box2d_env_with_a_contact_listener_is_copied():
    factory = EnvFactory(gym.make("CarRacing-v3"))
    duplicate = factory.make().unwrapped
    assert factory.copy_error is None and duplicate.contactListener_keepref.env is duplicate


class Priced(Counting, EzPickle):
    def __init__(self, prices):
        Counting.__init__(self)
        EzPickle.__init__(self, prices)
        self.prices = prices
        self.stock = np.zeros(4)
        self.shelf = self.stock[2:]

    def step(self, action):
        self.shelf += 1
        obs, _, *rest = super().step(action)
        return obs, float(self.prices["a"][0] + self.stock.sum()), *rest


def test_an_ezpickle_env_keeps_attributes_of_any_type_and_its_views():
    env = Priced({"a": [1]})
    env.prices = {"a": torch.tensor([7.0])}
    assert play(EnvFactory(env).make(), steps=1) == play(env, steps=1) == [0, 1, 9]


def test_a_copy_that_forgets_an_edit_is_found_out(capsys):
    class Forgetful(Counting):
        def __deepcopy__(self, memo):
            return Forgetful()

    assert EnvFactory(Forgetful()).copy_error is None
    assert small_agent("DQN", Forgetful(reward=3.0)).batch_evaluate().eval_value == 15
    said = capsys.readouterr().err
    assert "Forgetful copies itself" in said and "factory" in said


def test_an_exact_copy_costs_no_step_and_leaves_the_instance_alone():
    env = Counting()
    EnvFactory(wrappers.TransformReward(env, lambda reward: env.count)).make().reset()
    assert not hasattr(env, "count")


def test_edits_to_the_envs_of_a_vector_env_count():
    vector = gym.vector.SyncVectorEnv([Counting] * 2)
    vector.set_attr("reward", [2.0, 4.0])
    assert small_agent("DQN", vector).batch_evaluate().eval_value == 15


# Functions that point at the env


def count_of(env, reward):
    return env.count


def through_a_global(env):
    scope = {"env": env, "__name__": "__main__"}
    return eval("lambda reward: env.count", scope)


def through_a_helper(env):
    holder = {"envs": [env]}

    def read():
        return holder["envs"][0].count

    return lambda reward: read()


def through_a_weak_reference(env):
    reference = weakref.ref(env)
    return lambda reward: reference().count


POINTERS = {
    "closure": lambda env: lambda reward: env.count,
    "default": lambda env: lambda reward, env=env: env.count,
    "partial": lambda env: functools.partial(count_of, env),
    "bound method": lambda env: (lambda observe: lambda reward: float(observe()[0]))(env.observe),
    "global": through_a_global,
    "helper": through_a_helper,
}


@pytest.mark.parametrize("kind", POINTERS)
def test_a_function_reads_the_copy_that_steps(kind):
    inner = Counting()
    env = wrappers.TransformReward(inner, POINTERS[kind](inner))
    assert small_agent("DQN", env).batch_evaluate().eval_value == 1 + 2 + 3 + 4 + 5
    assert_copies_are_faithful(env)


def test_a_weak_reference_points_at_the_copy():
    inner = Counting()
    env = wrappers.TransformReward(inner, through_a_weak_reference(inner))
    assert small_agent("DQN", env).batch_evaluate().eval_value == 15


def test_other_captures_stay_live():
    inner, wage = Counting(), [1]
    duplicate = EnvFactory(wrappers.TransformReward(inner, lambda reward: inner.count * wage[0])).make()
    wage[0] = 10
    assert play(duplicate, steps=1)[-1] == 10


def test_a_closure_with_state_of_its_own_gets_the_one_instance(capsys):
    inner, last = Counting(), {}

    def progress(reward):
        gain = inner.count - (last["count"] if inner.count > 1 else 0)
        last["count"] = inner.count
        return gain

    assert small_agent("DQN", wrappers.TransformReward(inner, progress)).batch_evaluate().eval_value == 5
    assert "keeps state outside the env" in capsys.readouterr().err


def test_a_closure_that_rebinds_a_variable_gets_the_one_instance():
    best = 0

    def record(reward):
        nonlocal best
        best = max(best, reward)
        return best

    assert "'best'" in EnvFactory(wrappers.TransformReward(Counting(), record)).copy_error


def test_a_closure_that_only_logs_is_copied():
    log = []
    assert EnvFactory(wrappers.TransformReward(Counting(), lambda reward: log.append(reward) or 1)).copy_error is None


def test_a_class_that_reads_the_instance_gets_the_one_instance(capsys):
    inner = Counting()

    class Paid(gym.RewardWrapper):
        def reward(self, reward):
            return inner.count

    assert small_agent("DQN", Paid(inner)).batch_evaluate().eval_value == 15
    assert "Paid.reward reads the env" in capsys.readouterr().err


# Drawing


def test_pygame_objects_are_game_state():
    import pygame

    class Game(Counting):
        def __init__(self):
            super().__init__()
            self.ball, self.speed, self.clock = pygame.Rect(0, 0, 2, 2), pygame.Vector2(3, 0), pygame.time.Clock()
            self.screen = pygame.Surface((20, 4))
            self.screen.fill((9, 0, 0), (6, 0, 1, 4))

        def step(self, action):
            self.ball.move_ip(self.speed)
            self.clock.tick()
            obs, _, *rest = super().step(action)
            return obs, self.screen.get_at(self.ball.topleft).r, *rest

    assert small_agent("DQN", Game()).batch_evaluate().eval_value == 9
    assert_copies_are_faithful(Game())


def test_rendered_observations_are_the_copys_own():
    env = wrappers.AddRenderObservation(gym.make("MountainCar-v0", render_mode="rgb_array"))
    assert_copies_are_faithful(wrappers.ResizeObservation(env, (32, 32)))


def test_render_mode_stays_only_where_observations_may_need_it():
    class Seeing(gym.ObservationWrapper):
        def observation(self, obs):
            return self.render()[0, 0, :1].astype(np.float32)

    (inner := Counting()).render_mode = "rgb_array"
    assert play(EnvFactory(Seeing(inner)).make(), steps=2) == [0, 40, 1, 80, 1]
    assert EnvFactory(lambda: gym.make("CartPole-v1", render_mode="human")).make().render_mode is None


# Random streams

SHARED = np.random.default_rng(0)
GENERATORS = {
    "default_rng": (lambda: np.random.default_rng(0), lambda rng: rng.random()),
    "RandomState": (lambda: np.random.RandomState(0), lambda rng: rng.rand()),
    "Random": (lambda: random.Random(0), lambda rng: rng.random()),
    "Random's method": (lambda: random.Random(0).random, lambda draw: draw()),
    "Generator's method": (lambda: np.random.default_rng(0).random, lambda draw: draw()),
    "torch": (lambda: torch.Generator().manual_seed(0), lambda rng: torch.rand((), generator=rng).item()),
    "torch's global": (lambda: None, lambda _: torch.rand(()).item()),
    "NumPy's global": (lambda: None, lambda _: np.random.rand()),
    "a module's": (lambda: None, lambda _: SHARED.random()),
    "space": (lambda: gym.spaces.Dict(x=gym.spaces.Box(0, 1, (), seed=0)), lambda space: float(space.sample()["x"])),
}


class Drawing(gym.RewardWrapper):
    def __init__(self, kind):
        super().__init__(Counting())
        make, self.draw = GENERATORS[kind]
        self.source = make()

    def reward(self, reward):
        return self.draw(self.source)


def in_a_lambda(kind):
    make, draw = GENERATORS[kind]
    source = make()
    return wrappers.TransformReward(Counting(), lambda reward: draw(source))


def draws(env, seeds, context=None):
    with open_vec_env(EnvFactory(env), len(seeds), context, debug=context is None) as envs:
        which = range(len(seeds))
        envs.reset(seeds)
        return np.array([envs.step(np.zeros(len(seeds), int), which).reward for _ in range(3)]).T.tolist()


@pytest.mark.parametrize("make", [Drawing, in_a_lambda])
@pytest.mark.parametrize("kind", GENERATORS)
def test_each_copy_has_its_own_stream_which_the_seed_fixes(kind, make):
    first, second = draws(make(kind), [1, 2])
    assert len({*first, *second}) == 6
    assert draws(lambda: make(kind), [2, 3, 1])[::2] == [second, first]


@pytest.mark.parametrize("kind", ["default_rng", "torch's global", "a module's"])
def test_streams_are_the_same_in_subprocesses(kind):
    assert draws(Drawing(kind), [1, 2], "fork") == draws(Drawing(kind), [1, 2])


def test_an_env_that_seeds_its_own_generator_has_the_last_word():
    class SelfSeeding(Noisy):
        rng = random.Random()

        def reset(self, *, seed=None, options=None):
            self.rng.seed(seed)
            return super().reset(seed=seed)

        def observe(self):
            return super().observe() + np.float32(self.rng.random())

    assert play(EnvFactory(SelfSeeding()).make(), 5) == play(SelfSeeding(), 5)


def test_gymnasiums_own_envs_get_no_further_wrapper():
    for env_id in ("CartPole-v1", "LunarLander-v3", "Hopper-v5"):
        assert str(EnvFactory(env_id).make()) == str(gym.make(env_id, disable_env_checker=True))


# Statistics


class Centred(gym.ObservationWrapper):
    """Subtracts a running mean, which it keeps in plain attributes."""

    def __init__(self, env):
        super().__init__(env)
        self.total, self.n = np.zeros(3), 0

    def observation(self, obs):
        self.total += obs
        self.n += 1
        return (obs - self.total / self.n).astype(np.float32)


LEARNERS = {
    "NormalizeObservation": (wrappers.NormalizeObservation, lambda env: env.obs_rms.count),
    "NormalizeReward": (wrappers.NormalizeReward, lambda env: env.return_rms.count),
    "Centred": (Centred, lambda env: env.n),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_there_is_one_set_of_statistics_which_checkpoints_hold(name, capsys):
    wrapper, count = LEARNERS[name]
    agent = small_agent("PPOF", env := wrapper(Noisy(50)))
    assert count(env) < 2  # finding out has taught it nothing
    agent.train(64)
    assert count(env) >= 64 and f"{name} learns" in capsys.readouterr().err
    path = agent.save("agent.pth")
    for restore in (
        lambda env: ding_like.load(path, env=env),
        lambda env: ding_like.load(path, eval_env=env),
        lambda env: ding_like.PPOF(env=env, policy_state_dict=path),
    ):
        restore(other := wrapper(Noisy(50)))
        assert count(other) == pytest.approx(count(env))
    assert EnvFactory(other).statistics.read() == EnvFactory(env).statistics.read()
    ding_like.load(path, env=Noisy(50))
    assert "cannot take them" in capsys.readouterr().err
    warn_once.cache_clear()
    before = count(env)
    agent.train(8, context="fork")
    assert count(env) > before and "must keep one set of statistics" in capsys.readouterr().err


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("given", ["factory", "cfg"])
def test_statistics_outlast_a_call_however_the_wrapper_came(given, name):
    wrapper, _ = LEARNERS[name]
    if given == "factory":
        agent = small_agent("PPOF", lambda: wrapper(Noisy()))
    else:
        agent = small_agent("PPOF", Noisy(), env__env_wrapper=[wrapper])
    agent.train(32)
    agent.train(32)
    learned = agent.components.env_factory.statistics.read()
    assert max(value for key, value in learned.items() if key.endswith((".count", ".n"))) >= 64


@pytest.mark.parametrize("name", LEARNERS)
def test_eval_env_follows_the_training_envs_statistics(name):
    wrapper, count = LEARNERS[name]
    agent = ding_like.PPOF(env=(env := wrapper(Noisy())), eval_env=(judge := wrapper(Noisy())))
    for seed in range(40):
        play(env, seed)
    agent.deploy()
    assert 200 <= count(env) < count(judge) < count(env) + 7


def test_frozen_statistics_are_copied():
    env = wrappers.NormalizeObservation(Noisy(50))
    play(env)
    env.update_running_mean = False
    assert_copies_are_faithful(env)


def test_replay_freezes_the_statistics_after_its_warm_up(capsys):
    agent = small_agent("DQN", env := wrappers.NormalizeObservation(Noisy(50)))
    agent.train(64)
    assert env.update_running_mean  # too few samples so far
    env.obs_rms.count = 990.0
    agent.train(32)
    count = env.obs_rms.count
    agent.train(32)
    assert env.obs_rms.count == count >= 1000 and "update_running_mean = False" in capsys.readouterr().err
    ding_like.load(agent.save("agent.pth"), env=(other := wrappers.NormalizeObservation(Noisy(50))))
    assert play(other) == play(env)


# Constructions


class Tracked(Counting):
    made = []

    def __init__(self, wage=1.0):
        super().__init__(reward=wage)
        self.closed = False
        self.made.append(self)

    def close(self):
        self.closed = True


@pytest.mark.parametrize("algorithm", ["DQN", "PPOF"])
def test_every_env_that_is_constructed_is_used_and_closed(algorithm):
    Tracked.made.clear()
    small_agent(algorithm, Tracked, env__evaluator_env_num=500).train(32)
    assert Tracked.made and all(hasattr(env, "count") and env.closed for env in Tracked.made)


def test_an_env_that_was_made_ahead_is_never_stale_or_left_open():
    Tracked.made.clear()
    wage = 1.0
    agent = small_agent("DQN", lambda: Tracked(wage))
    wage = 2.0
    assert agent.batch_evaluate().eval_value == 10
    EnvFactory(Tracked)
    gc.collect()
    assert all(env.closed for env in Tracked.made)


def test_the_seed_fixes_what_a_constructor_draws():
    values = {small_agent("DQN", lambda: Counting(reward=random.random())).deploy().eval_value for _ in range(2)}
    assert len(values) == 1


def test_an_env_that_became_uncopyable_is_named():
    agent = small_agent("DQN", env := Counting())
    env.lock = threading.Lock()
    with pytest.raises(ValueError, match="no longer be copied"):
        agent.deploy()


# Any stack of wrappers and edits


def scale(name):
    return lambda env, rng: setattr(env, name, getattr(env, name) * rng.uniform(0.5, 1))


def heavier(env, rng):
    env.model.body_mass[1:] *= rng.uniform(1, 3)


def tilted(env, rng):
    env.model.opt.gravity[0] = rng.uniform(-3, 3)


EDITS = {
    "CartPole-v1": [scale("gravity"), scale("force_mag")],
    "Pendulum-v1": [scale("g"), scale("l")],
    "Acrobot-v1": [scale("LINK_MASS_1"), lambda env, rng: setattr(env, "AVAIL_TORQUE", [-2.0, 0.5, 2.0])],
    "LunarLander-v3": [scale("gravity"), lambda env, rng: setattr(env, "enable_wind", True)],
    "InvertedPendulum-v5": [heavier, tilted],
    "HalfCheetah-v5": [heavier, tilted, lambda env, rng: env.init_qvel.fill(rng.uniform(-1, 1))],
}
WRAPPERS = [
    lambda env: wrappers.TransformReward(env, lambda reward: reward + env.unwrapped.np_random.random()),
    lambda env: wrappers.TransformReward(env, lambda reward: reward * env.get_wrapper_attr("_elapsed_steps")),
    lambda env: wrappers.TransformObservation(env, np.tanh, gym.spaces.Box(-1, 1, env.observation_space.shape)),
    lambda env: wrappers.ClipReward(env, -0.5, 0.5),
    lambda env: wrappers.StickyAction(env, 0.4),
    lambda env: wrappers.DelayObservation(env, 1),
    lambda env: wrappers.FlattenObservation(wrappers.FrameStackObservation(env, 2)),
    lambda env: wrappers.MaxAndSkipObservation(env, 2),
    wrappers.RecordEpisodeStatistics,
    wrappers.NormalizeObservation,
    wrappers.NormalizeReward,
]


def random_env(seed):
    rng = random.Random(seed)
    env_id = list(EDITS)[seed % len(EDITS)]
    env = gym.make(env_id, max_episode_steps=rng.randint(6, 12))
    for edit in rng.sample(EDITS[env_id], rng.randint(1, 2)):
        edit(env.unwrapped, rng)
    for wrapper in rng.sample(WRAPPERS, rng.randint(1, 4)):
        env = wrapper(env)
    return env


@pytest.mark.parametrize("seed", range(18))
def test_collect_data_holds_what_the_instance_gives(seed):
    env, twin = random_env(seed), random_env(seed)
    agent = small_agent("PPOF", env)
    if agent.components.env_factory.copy_error is None:
        twin = env
    elif isinstance(twin.action_space, gym.spaces.Discrete):
        twin.reset(seed=0)  # the agent has looked for action masks, and the statistics have seen that
    agent.collect_data(env_num=2, n_episode=3, deterministic=False, seed=seed)
    data = load_dataset("run/demo_data")
    episode, ended = 0, True
    for row, action in enumerate(data.action):
        if ended:
            obs, _ = twin.reset(seed=derive_seed(seed, Stream.DATASET, episode))
            episode += 1
        next_obs, reward, terminated, truncated, _ = twin.step(action)
        for got, expected in [(data.obs[row], obs), (data.next_obs[row], next_obs), (data.reward[row], reward)]:
            np.testing.assert_array_equal(np.float32(got), np.float32(expected))
        obs, ended = next_obs, terminated or truncated
    assert ended and episode == 3


@pytest.mark.parametrize("seed", range(3))
def test_swapping_a_random_states_bytes_is_swapping_its_state(seed):
    def draws(kind):
        shared, choices = np.random.RandomState(seed), np.random.default_rng(seed)
        shared.normal()
        stream, drawn = kind(shared), []
        stream.seed(7)
        for size in choices.integers(0, 400, 60):
            stream.swap()
            drawn += [*shared.normal(size=size), shared.randint(100)]
        return drawn

    assert draws(streams._MersenneStream) == draws(streams._Stream)
