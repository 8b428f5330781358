"""Vector envs of arrays and of tensors, against values worked out by hand."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode
from helpers import Noisy, small_agent, weights
from torch.overrides import TorchFunctionMode

import ding_like
from ding_like.collect.acting import ExploringAct
from ding_like.collect.collector import Collector
from ding_like.collect.opening import open_envs
from ding_like.data.batch import Batch
from ding_like.learn.compilation import Compilation
from ding_like.utils.arrays import to_numpy

pytestmark = pytest.mark.usefixtures("no_curve")

SAME, NEXT, DISABLED = AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED


class Counters(gym.vector.VectorEnv):
    """Env i counts up to 2 + i % 2, earns its count, and is then cut. It reuses its buffers, as simulators do."""

    def __init__(self, n=2, tensors=True, mode=SAME, finals=True, nested=False, continuous=False):
        self.num_envs, self.finals, self.nested, self.mode = n, finals, nested, mode
        self.metadata = {"autoreset_mode": mode} if mode else {}
        box = gym.spaces.Box(0, 9, (1,))
        parts = {"count": gym.spaces.Discrete(4), "x": box, "action_mask": gym.spaces.MultiBinary(2)}
        self.single_observation_space = gym.spaces.Dict(parts) if nested else box
        self.single_action_space = gym.spaces.Box(2, 4, (1,)) if continuous else gym.spaces.Discrete(2, start=1)
        self.is_tensors = tensors
        self.buffer = self.array(np.zeros((n, 1), np.float32))

    def array(self, values):
        return torch.tensor(values) if self.is_tensors else values

    def observe(self, buffer):
        buffer[:, 0] = self.count
        if not self.nested:
            return buffer
        mask = self.array(np.eye(2, dtype=np.int8))[self.count % 2]
        return {"count": self.count, "x": buffer, "action_mask": mask}

    def reset(self, *, seed=None, options=None):
        self.count = self.count * ~options["reset_mask"] if options else self.array(np.zeros(self.num_envs, int))
        self.length = self.array(2 + np.arange(self.num_envs) % 2)
        return self.observe(self.buffer), {}

    def step(self, actions):
        assert isinstance(actions, torch.Tensor) == self.is_tensors
        if self.nested:
            assert (actions == 1 + self.count % 2).all()
        self.count = (self.count + 1) * (self.count < self.length)
        reward, cut = self.count * 1.0, self.count == self.length
        info = {"is_success": self.count == 3}
        if self.mode in (SAME, None):
            info |= {"final_obs": self.observe(self.buffer * 0)} if self.finals else {}
            self.count = self.count * ~cut
        return self.observe(self.buffer), reward, cut & False, cut, info


def collect(agent, steps):
    state = agent.components.state
    with open_envs(state, agent.components.envs.train, 2) as envs:
        collector = Collector(state, envs, lambda n: [0] * n)
        act = ExploringAct(state.policy, Compilation(state.policy), envs.size)
        return collector.collect(act, steps), collector


@pytest.mark.parametrize("tensors", [False, True])
@pytest.mark.parametrize("mode", [SAME, DISABLED, NEXT])
@pytest.mark.parametrize("nested", [False, True])
def test_stacked_steps_in_every_mode(tensors, mode, nested):
    agent = small_agent("PPOF", Counters(2, tensors, mode, nested=nested), env__frame_stack=2)
    rollout, collector = collect(agent, 5 if mode == NEXT else 4)
    assert all(isinstance(column, torch.Tensor) == tensors for column in rollout.columns().values())
    rollout = rollout.map(to_numpy)
    valid = slice(None) if rollout.valid is None else rollout.valid[:, 0]
    obs, next_obs = (
        agent.components.state.observations.split(x)[-1][valid, 0, :, 0] for x in (rollout.obs, rollout.next_obs)
    )
    assert obs.tolist() == [[0, 0], [0, 1]] * 2 and next_obs.tolist() == [[0, 1], [1, 2]] * 2
    assert rollout.reward[valid, 0].tolist() == [1, 2] * 2 and rollout.truncated[valid, 0].tolist() == [False, True] * 2
    assert list(collector.returns) == [3, 6, 3] and [info["success_rate"] for info in collector.infos] == [0, 1, 0]
    assert agent.batch_evaluate(n_evaluator_episode=2).returns.tolist() == [3, 6]


def test_without_final_observations_a_cut_is_valued_by_the_state_before_it():
    rollout, _ = collect(small_agent("PPOF", Counters(finals=False)), 4)
    assert rollout.next_obs[:, 0, 0].tolist() == [1, 1, 1, 1] and rollout.next_obs[:, 1, 0].tolist() == [1, 2, 2, 1]


@pytest.mark.parametrize("algorithm", ["PPOF", "A2C", "PPOOffPolicy", "PG", "DQN", "SAC"])
@pytest.mark.parametrize("mode", [SAME, NEXT])
def test_tensors_train_as_arrays_do(algorithm, mode):
    continuous = algorithm in ("SAC", "A2C")
    agents = [small_agent(algorithm, Counters(4, tensors, mode, continuous=continuous)) for tensors in (False, True)]
    start = weights(agents[0])
    for agent in agents:
        agent.train(96)
    torch.testing.assert_close(*map(weights, agents))
    assert not weights(agents[0]).equal(start)


@pytest.mark.parametrize("mode", [SAME, NEXT])
def test_tensors_train_a_policy_with_memory_as_arrays_do(mode):
    cfg = {"policy__model__memory": "lstm", "policy__learn__sequence_length": 4}
    agents = [small_agent("PPOF", Counters(4, tensors, mode, nested=True), **cfg) for tensors in (False, True)]
    for agent in agents:
        agent.train(48)
    torch.testing.assert_close(*map(weights, agents))


class HostReads(TorchFunctionMode):
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        reads = ("numpy", "__array__", "cpu", "item", "tolist", "__bool__", "__int__", "__float__", "nonzero")
        self.count += function.__name__ in reads
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("algorithm", ["PPOF", "SAC"])
def test_no_step_of_a_tensor_env_reads_a_value(algorithm):
    agent = small_agent(algorithm, Counters(64, continuous=True), policy__compile=False)
    counts = []
    for steps in (6, 60):
        with HostReads() as reads:
            collect(agent, steps)
        counts.append(reads.count)
    assert counts[0] == counts[1]


def test_a_nan_in_a_tensor_is_blamed_on_its_step():
    class Broken(Counters):
        def step(self, actions):
            obs, *rest = super().step(actions)
            return obs / (self.count != 2)[:, None], *rest

    with pytest.raises(FloatingPointError, match="observation at step 4"):
        collect(small_agent("PPOF", Broken(finals=False)), 4)


@pytest.mark.parametrize("kind", ["discrete", "continuous", "hybrid"])
def test_log_probs_are_recorded_when_acting(kind):
    agent = small_agent("PPOF", Noisy(action_space=kind))
    rollout, _ = collect(agent, 3)
    rows = Batch(obs=torch.from_numpy(rollout.flat(rollout.obs)), action=torch.from_numpy(rollout.flat(rollout.action)))
    expected = agent.policy.log_prob_entropy(agent.policy.preprocess(rows))[0].detach()
    assert rollout.extras["log_prob"].ravel() == pytest.approx(expected.numpy(), abs=1e-5)


@pytest.mark.parametrize("algorithm", ["PPOF", "A2C", "PPOOffPolicy", "DQN", "SAC"])
def test_presets_grow_with_the_number_of_envs(algorithm):
    policy = ding_like.supported_algo[algorithm](env=Counters(4096, continuous=algorithm == "SAC")).cfg.policy
    assert policy.collect.n_sample >= 4 * 4096 and policy.learn.batch_size >= 1024
