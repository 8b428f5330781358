"""Datasets that are damaged, or large, or of many short episodes."""

import json

import gymnasium as gym
import h5py
import numpy as np
import pytest
from helpers import Counting, Noisy, random_play, small_agent, small_offline

from ding_like.config.common import EnvConfig, Norm
from ding_like.data import load_dataset
from ding_like.data.batch import Rollout
from ding_like.envs.spaces.observations import Observations
from ding_like.policy.common.preprocessing import Preprocessor

BOX = {"type": "Box", "shape": [3], "dtype": "float32", "low": -9, "high": 9}
BAD_SPACES = ["{", "[]", "{}", "null", "[" * 5000, 3, json.dumps({"type": "Discrete", "n": -1, "start": 0})]
BAD_SPACES += [json.dumps(BOX | each) for each in ({"dtype": "x"}, {"low": 10}, {"shape": [10**13]}, {"shape": "a"})]


@pytest.mark.parametrize(
    ("name", "value"),
    [*(("observation_space", each) for each in BAD_SPACES), ("frames", 10**9), ("frames", "x"), ("env_id", 3)],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_attribute_is_named(name, value):
    with h5py.File(path := small_agent("DQN").collect_data(n_sample=5), "r+") as file:
        file.attrs[name] = value
    with pytest.raises(ValueError, match=f"demos.hdf5 is damaged: .*'{name}'"):
        load_dataset(path)


@pytest.mark.parametrize("column", ["obs", "next_obs", "action", "reward"])
def test_a_value_beyond_float32_is_named(column):
    data = random_play(Noisy(action_space="continuous"), 10)
    data[column] = data[column].astype(np.float64)
    data[column][7] = -1e39
    with pytest.raises(ValueError, match=f"'{column}' .* in row 7.*beyond the range of float32"):
        small_offline("BC", data=data)


def test_a_value_beyond_its_spaces_half_precision_is_named():
    data = random_play(Noisy(), 10)
    data["obs"][0] = 1e5
    with pytest.raises(ValueError, match="'obs' is too large for the space .* in row 0"):
        load_dataset(data, observation_space=gym.spaces.Box(-np.inf, np.inf, (3,), np.float16))


def test_short_episodes_are_written_in_blocks(monkeypatch):
    writes, write = [], h5py.Dataset.__setitem__
    monkeypatch.setattr("ding_like.data.datasets.hdf5._BLOCK_ROWS", 100)
    monkeypatch.setattr(h5py.Dataset, "__setitem__", lambda *call: writes.append(call[0].name) or write(*call))
    data = load_dataset(small_agent("DQN", Counting(2)).collect_data(n_sample=251))
    assert writes.count("/obs") == 3 and data.obs.ravel().tolist() == [0, 1] * 125 + [0]
    assert data.terminated.tolist() == [False, True] * 125 + [False] and data.truncated.nonzero()[0].tolist() == [250]


@pytest.mark.parametrize(("steps", "envs"), [(1, 3), (2, 1), (37, 2), (1000, 1)])
def test_discounted_returns_over_rollouts_of_any_length(steps, envs):
    cfg = EnvConfig(norm_reward=Norm(use_norm=True))
    preprocessor = Preprocessor(Observations(gym.spaces.Box(0, 1, (1,))), cfg, gamma=0.99)
    rng, running, expected = np.random.default_rng(0), np.zeros(envs), []
    for _ in range(3):
        reward, ends = rng.normal(size=(steps, envs)), rng.random((steps, envs)) < 0.01
        obs = np.zeros((steps, envs, 1))
        preprocessor.observe(Rollout(obs, obs, reward, obs, ends, np.zeros_like(ends)))
        for step in range(steps):
            expected.append(running + reward[step])
            running = np.where(ends[step], 0, 0.99 * expected[-1])
    moments = preprocessor.return_moments
    assert moments.exact_mean.item() == pytest.approx(np.mean(expected), rel=1e-9)
    assert (moments.squares / moments.count).item() == pytest.approx(np.var(expected), rel=1e-9)


def test_training_shares_the_datasets_observations_and_leaves_them_as_they_are(no_curve):
    agent = small_offline("MOPO", env=None)
    before = agent.dataset.obs.copy()
    replay = agent.bound_dataset().as_replay(agent.current_state())
    agent.train(5)
    assert np.shares_memory(replay.columns.obs.numpy(), agent.dataset.obs) and (agent.dataset.obs == before).all()


def test_a_dynamics_models_statistics_in_parts(monkeypatch, no_curve):
    monkeypatch.setattr("ding_like.offline.models.dynamics._STATISTICS_ROWS", 50)
    (agent := small_offline("MOPO", data=random_play(Noisy(action_space="continuous"), 203))).train(1)
    data, statistics = agent.dataset, agent.policy.dynamics.statistics
    seen = np.c_[np.r_[data.obs, data.next_obs], np.tile(data.reward, 2)]
    assert statistics.low.tolist() == seen.min(0).tolist() and statistics.high.tolist() == seen.max(0).tolist()
    assert statistics.inputs.std[:3].numpy() == pytest.approx(data.obs.std(0), rel=1e-5)
