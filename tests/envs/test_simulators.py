"""Batched simulators with the interfaces of Isaac Lab, ManiSkill and PufferLib, and how vector envs reset."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector.utils import batch_space
from helpers import Counting, replayed, small_agent

from ding_like.envs.factory import EnvFactory

pytestmark = pytest.mark.usefixtures("no_curve")
COUNT = Box(0, 9, (1,))


class Batch:
    """Env i counts up to 2 + i, and earns its count."""

    single_observation_space, single_action_space = COUNT, Discrete(2)
    made = 0
    array = staticmethod(np.array)

    def __init__(self):
        Batch.made += 1
        self.observation_space = batch_space(self.single_observation_space, 2)
        self.action_space = batch_space(self.single_action_space, 2)
        self.counts = self.array([0, 0])

    def observe(self):
        return self.counts[:, None] * 1.0

    def reset(self, *, seed=None, options=None):
        self.counts[options["env_idx"] if options else ...] = 0
        return self.observe(), {}

    def step(self, actions):
        assert type(actions) is type(self.counts) and actions.shape == (2,)
        self.counts += 1
        reward, ended = self.counts * 1.0, self.counts == self.array([2, 3])
        info = self.after_step(ended)
        return self.observe(), reward, ended, ended & False, info

    def after_step(self, ended):
        self.counts[ended] = 0
        return {}


class IsaacLab(Batch, gym.Env):
    is_vector_env, num_envs = True, 2
    single_observation_space = Dict(policy=COUNT, critic=COUNT)
    array = staticmethod(torch.tensor)

    def observe(self):
        return dict.fromkeys(("policy", "critic"), super().observe())


class ManiSkill(Batch, gym.Env):
    num_envs = 2
    array = staticmethod(torch.tensor)
    elapsed_steps = property(lambda self: self.counts)

    def after_step(self, ended):
        return {}


class PufferLib(Batch):
    num_agents, emulated = 2, False

    def after_step(self, ended):
        return [super().after_step(ended)]


class EmulatedByPufferLib(PufferLib):
    emulated = {"observation_dtype": np.float32}

    def step(self, actions):
        self.counts[self.counts == [2, 3]] = -1
        return super().step(actions)

    def after_step(self, ended):
        return []


class Undeclared(Batch, gym.vector.VectorEnv):
    num_envs, metadata = 2, {}


class ShowsFinals(Undeclared):
    def after_step(self, ended):
        return {"final_observation": self.observe()} | super().after_step(ended)


@pytest.mark.parametrize("kind", [IsaacLab, ManiSkill, PufferLib, EmulatedByPufferLib, ShowsFinals])
def test_it_trains_as_a_batch_and_loses_no_step(kind):
    agent = small_agent("DQN", instance=kind(), policy__nstep=1)
    agent.train(32)
    batch = replayed(agent)
    (counts,) = agent.components.state.observations.split(batch.obs)  # the one leaf that is no critic's
    steps = set(zip(counts.ravel().tolist(), batch.reward.tolist(), (batch.discount == 0).tolist(), strict=True))
    assert steps == {(0, 1, False), (1, 2, True), (1, 2, False), (2, 3, True)}
    assert agent.batch_evaluate(n_evaluator_episode=2).returns.tolist() == [3, 6]


@pytest.mark.parametrize("env", [PufferLib, lambda: ManiSkill(), "Isaac-v0"])
def test_a_simulator_is_made_once(env, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Isaac-v0", IsaacLab)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    monkeypatch.setattr(Batch, "made", 0)
    agent = small_agent("PPOF", env)
    agent.train(16), agent.best.batch_evaluate(), agent.collect_data(n_episode=2)
    assert Batch.made == 1 and agent.envs.get_attr("made") == (1, 1)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Undeclared, "Undeclared does not say how it resets"),
        (type("Own", (Batch, gym.Env), {"num_envs": 2}), "Own does not say how it resets"),
        (type("Own", (ManiSkill,), {"after_step": Batch.after_step}), "resets its own envs"),
        (type("Own", (PufferLib,), {"agents_per_batch": 1}), "only some of its agents"),
    ],
)
def test_what_is_not_known_is_asked_for(kind, message):
    with pytest.raises(ValueError, match=message):
        small_agent("DQN", instance=kind()).train(32)


def test_a_batch_of_one_that_a_wrapper_has_unpacked_is_one_env():
    env = Counting()
    vars(env).update(num_envs=1, single_observation_space=env.observation_space, single_action_space=env.action_space)
    assert not EnvFactory(gym.wrappers.FrameStackObservation(env, 2)).is_vector


def test_a_count_of_agents_beside_that_of_envs_says_nothing_of_resets():
    class Swarms(Batch):
        num_envs, num_agents = 2, 3

    with pytest.raises(ValueError, match="autoreset_mode"):
        small_agent("DQN", instance=Swarms()).train(8)
