"""Datasets and videos."""

import os
from pathlib import Path

import gymnasium as gym
import h5py
import imageio.v2 as imageio
import numpy as np
import pytest
from helpers import Counting, Noisy, small_agent

from ding_like.data import load_dataset


@pytest.mark.parametrize("env_num", [1, 3, 8])
def test_a_dataset_cut_mid_episode_ends_truncated(env_num):
    small_agent("DQN", Counting(5)).collect_data(env_num, n_sample=7)
    data = load_dataset("run/demo_data")
    assert data.obs[:, 0].tolist() == [0, 1, 2, 3, 4, 0, 1] and (data.next_obs == data.obs + 1).all()
    assert (np.flatnonzero(data.terminated).tolist(), np.flatnonzero(data.truncated).tolist()) == ([4], [6])


@pytest.mark.parametrize("seed", range(10))
def test_counts_are_exact_and_episodes_contiguous(seed):
    rng = np.random.default_rng(seed)
    lengths, n = rng.integers(1, 12, size=rng.integers(1, 5)).tolist(), int(rng.integers(1, 30))
    agent = small_agent("A2C", gym.vector.SyncVectorEnv([lambda length=length: Counting(length) for length in lengths]))
    expected = np.concatenate([np.arange(lengths[k % len(lengths)]) for k in range(n)])
    agent.collect_data(len(lengths), "episodes", n_episode=n)
    agent.collect_data(len(lengths), "samples", n_sample=n)
    episodes, samples = load_dataset("episodes"), load_dataset("samples")
    assert (episodes.obs[:, 0] == expected).all() and episodes.terminated.sum() == n and not episodes.truncated.any()
    assert samples.obs[:, 0].tolist() == expected[:n].tolist()
    assert (
        samples.terminated.tolist() == episodes.terminated[:n].tolist()
        and samples.truncated[-1] != samples.terminated[-1]
    )


def test_the_file_has_di_engines_keys_raw_values_and_the_spaces():
    space = gym.spaces.Box(10, 20, (2,))
    agent = small_agent("SAC", Counting(4, True, space, reward=-50), env__rew_clip=True)
    agent.collect_data(save_data_path="d.h5", n_episode=2)
    with h5py.File("d.h5") as file:
        assert {name: (column.shape, column.dtype.name) for name, column in file.items()} == {
            **dict.fromkeys(["obs", "next_obs", "reward"], ((8, 1), "float32")),
            **dict.fromkeys(["done", "terminated", "truncated"], ((8,), "bool")),
            "action": ((8, 2), "float32"),
        }
        assert file.attrs["format_version"] == 1 and file["done"][:].tolist() == [False, False, False, True] * 2
    data = load_dataset("d.h5")
    assert data.action_space == space and data["reward"].tolist() == [-50] * 8
    np.testing.assert_allclose(data.action, [agent.act(obs) for obs in data.obs], rtol=1e-6)


def test_the_space_is_not_guessed_from_the_data():
    agent = small_agent("DQN", Counting(action_space=gym.spaces.Discrete(4)))
    agent.policy.greedy = lambda obs, mask: obs[:, 0].long() % 2 * 2
    agent.collect_data(n_episode=2)
    data = load_dataset("run/demo_data")
    assert set(data.action) == {0, 2} and data.action_space == gym.spaces.Discrete(4)


def test_collection_is_greedy_unless_asked():
    agent = small_agent("PPOF", Noisy(action_space="continuous"))
    for deterministic in (True, False):
        agent.collect_data(n_episode=2, deterministic=deterministic)
        data = load_dataset("run/demo_data")
        assert np.allclose(data.action, [agent.act(obs) for obs in data.obs], atol=1e-6) == deterministic


@pytest.mark.parametrize(
    ("path", "file"),
    [
        (None, "run/demo_data/demos.hdf5"),
        ("a/b", "a/b/demos.hdf5"),
        ("a/b.hdf5", "a/b.hdf5"),
        ("a/b.pkl", "a/b_demos.hdf5"),
    ],
)
def test_paths_and_earlier_data(path, file):
    agent = small_agent("DQN")
    for n in (3, 4):
        agent.collect_data(save_data_path=path, n_sample=n)
    assert len(load_dataset(file)) == len(load_dataset(path or "run/demo_data")) == 4
    assert sorted(len(load_dataset(each)) for each in Path(file).parent.iterdir()) == [3, 4]


def test_a_failed_collection_leaves_the_earlier_data():
    small_agent("DQN", Counting()).collect_data(save_data_path="d", n_sample=3)
    with pytest.raises(FloatingPointError):
        small_agent("DQN", Counting(reward=np.inf)).collect_data(save_data_path="d", n_sample=9)
    assert os.listdir("d") == ["demos.hdf5"] and len(load_dataset("d")) == 3


def test_bad_dataset_files():
    small_agent("DQN").collect_data(save_data_path="d.h5", n_sample=3)
    Path("short.h5").write_bytes(Path("d.h5").read_bytes()[:900])
    with h5py.File("d.h5", "a") as file:
        file.attrs["format_version"] = 99
    for name, message in [("short.h5", "not a whole HDF5"), ("d.h5", "version 99"), ("none", "no dataset")]:
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            load_dataset(name)


def frames(path):
    with imageio.get_reader(path) as reader:
        return np.array([frame for frame in reader])


def test_one_video_per_seed_or_one_in_all():
    agent = small_agent("DQN", Counting(3))
    assert agent.deploy(True, seed=[4, 5]).eval_value == 3
    assert sorted(os.listdir("run/videos")) == ["seed_4.mp4", "seed_5.mp4"]
    video = frames("run/videos/seed_4.mp4")
    assert video.shape == (4, 22, 34, 3)  # odd sides are padded, not rescaled
    assert video.mean((1, 2, 3)).tolist() == pytest.approx([0, 40, 80, 120], abs=3)
    agent.deploy(True, True, "-odd: name; $x", seed=[4, 5])
    assert (
        os.listdir("-odd: name; $x") == ["deploy.mp4"] and len(frames(Path("-odd: name; $x/deploy.mp4").resolve())) == 8
    )


@pytest.mark.slow
def test_filming_changes_no_return_and_needs_no_display(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    agent = small_agent("DQN", gym.make("CartPole-v1"))
    result = agent.deploy(True, seed=3)
    video = frames("run/videos/seed_3.mp4")
    assert result == agent.deploy(seed=3) and video.shape == (result.eval_value + 1, 400, 600, 3)
    assert video[0].std() > 0 and (video[0] != video[-1]).any()


def test_an_env_that_cannot_draw(scratch):
    class Blind(Counting):
        render = gym.Env.render

    with pytest.raises(ValueError, match=r"render\(\)"):
        small_agent("DQN", Blind()).deploy(True)
    assert not list(scratch.iterdir())
