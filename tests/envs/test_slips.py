"""An env's slip is mended where its meaning is clear. Otherwise the error names the method, the value and the fix."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Graph, Tuple
from helpers import Counting, Noisy, Sampling, small_agent

from ding_like.data import load_dataset
from ding_like.envs.factory import EnvFactory
from ding_like.envs.layers import layers
from ding_like.envs.wrappers.slips import MendSlips
from ding_like.utils.errors import UsageError, UsageTypeError

pytestmark = pytest.mark.usefixtures("no_curve")


class Slipping(Counting):
    """Puts other values in place of those that ``step`` returns, or passes its results through a function."""

    def __init__(self, on_reset=None, on_step=None, **values):
        super().__init__(3)
        self.on_reset, self.on_step, self.values = on_reset, on_step, values

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        return self.on_reset(result) if self.on_reset else result

    def step(self, action):
        named = dict(zip(("obs", "reward", "terminated", "truncated", "info"), super().step(action), strict=True))
        result = tuple((named | self.values).values())
        return self.on_step(result) if self.on_step else result


class SeedOnly(Noisy):
    def reset(self, seed=None):
        return super().reset(seed=seed)


class NoKeywords(Noisy):
    def reset(self):
        return super().reset()[0]


class HandsOn(SeedOnly):
    def reset(self, **keywords):
        return super().reset(**keywords)


def test_a_type_error_inside_reset_is_not_taken_for_a_missing_keyword():
    class Mistaken(Noisy):
        def reset(self, seed=None, options=None):
            (lambda random_state=None: None)(**{} if seed is None else {"seed": seed})
            return super().reset(seed=seed)

    with pytest.raises(TypeError, match="unexpected keyword argument 'seed'"):
        episodes(Mistaken())


def episodes(env, **cfg):
    small_agent("DQN", env, **cfg).collect_data(1, "data", n_episode=2)
    return load_dataset("data")


MENDED = {
    "reset without info": {"on_reset": lambda result: result[0]},
    "reset with info None": {"on_reset": lambda result: (result[0], None)},
    "lists": {"on_reset": list, "on_step": list},
    "info None": {"info": None},
    "info empty": {"info": []},
    "reward tensor": {"reward": torch.ones(1, requires_grad=True)},
    "reward list": {"reward": [1]},
    "reward matrix": {"reward": np.ones((1, 1))},
    "reward bool": {"reward": np.True_},
    "truncated None": {"truncated": None},
    "end tensor": {"on_step": lambda result: (*result[:2], torch.tensor([result[2]]), *result[3:])},
    "obs tensor": {"on_step": lambda result: (torch.tensor(result[0][None], requires_grad=True), *result[1:])},
}


@pytest.mark.parametrize("slip", MENDED)
def test_a_clear_slip_changes_no_transition(slip):
    data = episodes(gym.wrappers.TimeLimit(Slipping(**MENDED[slip]), 9))
    assert data.obs.ravel().tolist() == [0, 1, 2] * 2 and data.next_obs.ravel().tolist() == [1, 2, 3] * 2
    assert data.reward.tolist() == [1] * 6 and data.terminated.tolist() == [False, False, True] * 2


def test_slips_are_mended_in_training():
    env = Slipping(lambda result: (result[0], None), info=None, reward=torch.tensor([2.0]))
    assert small_agent("PPOF", env).train(32).best_eval_value == 6


@pytest.mark.parametrize("kind", [SeedOnly, NoKeywords, HandsOn])
@pytest.mark.parametrize("where", ["bare", "wrapped", "cfg", "instance"])
def test_reset_may_lack_keywords_and_is_still_seeded(kind, where):
    env, cfg = kind(), {}
    if where == "wrapped":
        env = gym.wrappers.TransformObservation(gym.wrappers.TimeLimit(env, 9), lambda obs: obs, None)
    elif where == "cfg":
        cfg = {"env__env_wrapper": [lambda env: gym.wrappers.TimeLimit(env, 9)]}
    elif where == "instance":
        cfg = {"instance": env}
    before = layers(env)
    np.testing.assert_array_equal(episodes(env, **cfg).obs, episodes(Noisy()).obs)
    assert layers(env) == before


def test_a_wrapper_may_replace_its_env_in_reset():
    class Growing(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            self.env = SeedOnly(length=self.env.length + 1)
            return self.env.reset(seed=seed)

    env = MendSlips(Growing(SeedOnly(length=0)))
    env.reset(), env.reset()
    assert type(env.env.env) is SeedOnly and env.unwrapped.length == 2


@pytest.mark.parametrize(
    "space", [Tuple([Discrete(2), Discrete(3)]), Tuple([Discrete(2), Dict(a=Discrete(3))]), Box(0, 1, (2,))]
)
def test_an_observation_of_two_parts_is_not_taken_for_a_pair(space):
    class Bare(Sampling):
        def reset(self, *, seed=None, options=None):
            return tuple(super().reset(seed=seed)[0])

    np.testing.assert_equal(episodes(Bare(space)).obs, episodes(Sampling(space)).obs)


NAMED = {
    r"step\(\) returned four values.*Return \(obs, reward, terminated, truncated": {"on_step": lambda r: r[:4]},
    r"step\(\) returned None, not five": {"on_step": lambda _: None},
    r"reset\(\) returned None.*return obs, \{\}": {"on_reset": lambda _: None},
    r"reset\(\) returned an observation.*shape \(1,\), but got shape \(2,\)": {"on_reset": lambda _: ([0, 0], {})},
    r"step\(\) returned None as the reward.*0\.0": {"reward": None},
    r"step\(\) returned '1' as the reward": {"reward": "1"},
    r"shape \(2,\) as the reward.*vector reward.*TransformReward": {"reward": np.ones(2)},
    r"\{'a': 1\} as the reward.*one number": {"reward": {"a": 1}},
    r"shape \(2,\) as terminated.*one bool": {"terminated": np.zeros(2, bool)},
    r"\{\} as truncated": {"truncated": {}},
    r"'fine' as the info.*dict": {"info": "fine"},
    r"step\(\) returned an observation.*shape \(1,\), but got shape \(4,\)": {"obs": np.zeros(4)},
    r"step\(\) returned an observation.*np\.hstack": {"obs": [0, np.zeros(2)]},
    r"step\(\) returned an observation.*is None": {"obs": None},
}


@pytest.mark.parametrize("message", NAMED)
@pytest.mark.parametrize("frames", [1, 2])
def test_an_unclear_slip_is_named(message, frames):
    with pytest.raises(UsageError, match=message):
        small_agent("DQN", Slipping(**NAMED[message]), env__frame_stack=frames).batch_evaluate()


def test_a_packed_observation_names_the_method_too():
    env = Slipping(lambda _: ({"a": 0}, {}), obs={"b": 0})
    env.observation_space = Dict(a=Discrete(2))
    with pytest.raises(UsageError, match=r"step\(\) returned an observation.*no part 'a'"):
        small_agent("DQN", env).batch_evaluate()


def test_a_slip_that_breaks_a_wrapper_is_blamed_on_the_env():
    env = gym.wrappers.TimeLimit(Slipping(on_step=lambda result: result[:4]), 9)
    with pytest.raises(UsageError, match=r"step\(\) returned.*got 4.*terminated, truncated"):
        small_agent("DQN", env).batch_evaluate()


def test_an_envs_own_error_is_left_as_it_is():
    with pytest.raises(TypeError, match="^cannot unpack"):
        small_agent("DQN", Slipping(on_step=lambda _: [a for a, _ in [None]])).batch_evaluate()


def test_a_vector_reward_may_be_weighed_as_the_error_says():
    env = gym.wrappers.TransformReward(Slipping(reward=np.ones(2)), lambda reward: float(np.dot(reward, [1, 2])))
    assert small_agent("DQN", env).batch_evaluate().eval_value == 9


def test_only_envs_that_run_a_users_code_are_checked():
    assert not any(isinstance(layer, MendSlips) for layer in layers(EnvFactory("CartPole-v1").make()))
    assert MendSlips in map(type, layers(EnvFactory(gym.wrappers.TransformReward(gym.make("CartPole-v1"), abs)).make()))


class Duck:
    """No ``gymnasium.Env``, with the old API and neither ``seed`` nor ``close``."""

    observation_space, action_space = Box(0, 1, (2,)), Discrete(2)

    def reset(self):
        return np.random.rand(2)

    def step(self, action):
        return np.ones(2), torch.tensor([3.0]), True, None


class NewDuck(Duck):
    def reset(self, seed=None, options=None):
        return np.random.default_rng(seed).random(2), {}

    def step(self, action):
        return np.ones(2), 3.0, True, False, {}


class NewDuckWithSeed(NewDuck):
    def seed(self, seed): ...


class NewDuckSeededOnlyByMethod(NewDuck):
    def seed(self, seed):
        self.rng = np.random.default_rng(seed)

    def reset(self):
        return self.rng.random(2), {}


class DuckWithANumberForSeed(Duck):
    seed = 7


@pytest.mark.parametrize("kind", [Duck, NewDuck, NewDuckWithSeed, NewDuckSeededOnlyByMethod, DuckWithANumberForSeed])
def test_an_env_need_be_no_gymnasium_env(kind):
    assert small_agent("DQN", kind()).train(16).best_eval_value == 3
    first, again = episodes(kind).obs, episodes(kind()).obs
    assert (first == again).all() and (first[0] != first[1]).all()


class DummyVecEnv(Duck):
    num_envs = 2

    def step_wait(self): ...


class Parallel(Duck):
    agents = ("x", "o")

    def observation_space(self, agent): ...
    def action_space(self, agent): ...


class Spaceless(gym.Env):
    action_space = Discrete(2)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (DummyVecEnv, "DummyVecEnv is a VecEnv of Stable-Baselines3.*env=lambda"),
        (Parallel, "Parallel is a multi-agent env.*PettingZoo's API"),
        (Spaceless, "Spaceless has no observation_space"),
    ],
)
def test_another_interface_is_refused_by_name(kind, message):
    for env in (kind, kind()):
        with pytest.raises(UsageTypeError, match=message):
            small_agent("DQN", env)


def test_an_asynchronous_envpool_is_refused_by_name():
    envpool = pytest.importorskip("envpool")
    with pytest.raises(UsageError, match="asynchronous EnvPool.*Leave batch_size out"):
        small_agent("DQN", envpool.make_gymnasium("CartPole-v1", num_envs=4, batch_size=2))


def test_a_vector_envs_vector_reward_is_named():
    class TwoGoals(gym.vector.VectorWrapper):
        def step(self, actions):
            obs, reward, *rest = self.env.step(actions)
            return obs, np.stack([reward, reward], 1), *rest

    with pytest.raises(UsageError, match="vector reward"):
        small_agent("DQN", TwoGoals(gym.make_vec("CartPole-v1", 2))).batch_evaluate()


def test_an_unsupported_part_is_named_by_its_key():
    space = Dict(arm=Dict(links=Graph(Discrete(2), None)), speed=Discrete(2))
    with pytest.raises(UsageError, match="under the key 'arm/links' is not supported.*FilterObservation"):
        small_agent("DQN", Sampling(space))
