"""Files as DI-engine and Minari really write them."""

import json
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Text, Tuple

import ding_like
from ding_like.data import load_dataset
from ding_like.utils.log import warn_once


def write_di_engine_layout(env_id, draw, rows=400, *, stretches=True):
    """Store what ``draw`` gives, and return the actions that the env took."""
    env, rng, steps = gym.make(env_id), np.random.default_rng(1), []
    obs, high = env.reset(seed=1)[0], env.action_space.high
    for _ in range(rows):
        action = np.float32(draw(rng, high.shape))
        taken = np.clip(action, -1, 1) * high if stretches else np.clip(action, -high, high)
        next_obs, reward, *ends, _ = env.step(taken)
        steps.append((np.float32(obs), action, np.float32([reward]), np.float32(next_obs), any(ends), taken))
        obs = env.reset()[0] if any(ends) else next_obs
    *columns, taken = map(np.array, zip(*steps, strict=True))
    with h5py.File("demos.hdf5", "w") as file:
        file.update(zip(("obs", "action", "reward", "next_obs", "done"), columns, strict=True))
    warn_once.cache_clear()
    return taken


def gaussian(mean, sigma):
    return lambda rng, shape: rng.normal(mean, sigma, shape)


@pytest.mark.parametrize(
    ("env_id", "mean", "sigma"),
    [
        ("Pendulum-v1", 0, 0.35),  # a few samples lie beyond 1
        ("Pendulum-v1", 0.9, 0.25),  # many do, and all lie within the env's bounds
        ("Pendulum-v1", 0, 1.5),
        ("LunarLanderContinuous-v3", 0, 0.7),
        ("InvertedPendulum-v5", 0, 0.7),
        ("Humanoid-v5", 0, 0.5),  # whose bounds are narrower than [-1, 1]
    ],
)
def test_gaussian_samples_become_the_actions_that_the_env_took(env_id, mean, sigma, capsys):
    taken = write_di_engine_layout(env_id, gaussian(mean, sigma))
    assert load_dataset("demos.hdf5", env=env_id).action == pytest.approx(taken, abs=1e-6)
    assert "clipped to [-1, 1] and stretched" in capsys.readouterr().err


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "InvertedPendulum-v5"])
@pytest.mark.parametrize(
    "draw",
    [lambda rng, shape: rng.uniform(-2, 2, shape), lambda rng, shape: rng.normal(0, 0.5, shape).clip(-1.9, 1.9)],
    ids=["uniform", "timid"],
)
def test_another_programs_actions_in_that_layout_keep_their_units(env_id, draw, capsys):
    taken = write_di_engine_layout(env_id, draw, 1000, stretches=False)
    assert load_dataset("demos.hdf5", env=env_id).action.tolist() == taken.tolist()
    assert "seem to be in the env's units" in capsys.readouterr().err


def test_without_an_env_samples_are_not_stretched_over_guessed_bounds():
    write_di_engine_layout("Pendulum-v1", gaussian(0, 0.4))
    with h5py.File("demos.hdf5") as file:
        assert ding_like.offline.BCAgent("demos.hdf5").dataset.action.tolist() == file["action"][:].tolist()


def test_a_run_that_took_samples_for_the_envs_units_goes_on_with_them(monkeypatch):
    write_di_engine_layout("Pendulum-v1", gaussian(0, 0.4))
    with monkeypatch.context() as earlier:
        earlier.setattr("ding_like.data.datasets.validation.in_env_units", lambda dataset, stored, space: stored)
        agent = ding_like.offline.BCAgent("demos.hdf5", env_id="Pendulum-v1")
        agent.save("agent.pth")
    assert ding_like.load("agent.pth").dataset.action.tolist() == agent.dataset.action.tolist()


def write_minari_without_spaces(monkeypatch, observations, actions, env_spec, **spaces):
    """Minari then makes the env of ``env_spec`` to learn them."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").resolve()))
    minari = pytest.importorskip("minari")
    ends = {"terminations": [False, False], "truncations": [False, True]}
    episode = minari.data_collector.EpisodeBuffer(observations=observations, actions=actions, rewards=[1.0, 2], **ends)
    minari.create_dataset_from_buffers("old-v0", [episode], **spaces)
    path = Path("minari/old-v0/data/metadata.json")
    metadata = {key: value for key, value in json.loads(path.read_text()).items() if key not in spaces}
    path.write_text(json.dumps(metadata | {"env_spec": env_spec}))


@pytest.mark.filterwarnings("ignore")
def test_minari_data_without_spaces_has_those_of_its_registered_env(monkeypatch):
    env = gym.make("Pendulum-v1")
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    spec = env.spec.to_json().replace("gymnasium.envs.classic_control", "no_such_module")  # which is not imported
    write_minari_without_spaces(monkeypatch, np.zeros((3, 3), "f"), np.ones((2, 1), "f"), spec, **spaces)
    data = load_dataset("old-v0")
    assert (data.observation_space, data.action_space, data.env_id) == (*spaces.values(), "Pendulum-v1")
    assert ding_like.offline.BCAgent("old-v0").cfg.env.env_id == "Pendulum-v1"


@pytest.mark.filterwarnings("ignore")
def test_minari_data_without_spaces_or_a_known_env_is_read_by_its_layout(monkeypatch):
    space = Dict(eye=Box(0, 255, (32, 32, 3), np.uint8), rest=Tuple([Discrete(3), Box(-1, 1, (2,))]), say=Text(4))
    eye = np.ones((3, 32, 32, 3), np.uint8) * np.uint8([40, 120, 200])[:, None, None, None]
    obs = {"eye": eye, "rest": (np.arange(3), np.zeros((3, 2), "f")), "say": ["a", "b", "c"]}
    spec = json.dumps({"id": "Own-v0", "entry_point": "no_such_module:Own"})
    write_minari_without_spaces(monkeypatch, obs, np.arange(2), spec, observation_space=space, action_space=Discrete(2))
    data = load_dataset("old-v0")
    assert data.observation_space is None and data.action_space is None and set(data.obs) == {"eye", "rest"}
    assert np.abs(data.next_obs["eye"].astype(int) - eye[1:]).max() <= 2 and data.next_obs["rest"][0].tolist() == [1, 2]
    assert ding_like.offline.BCAgent("old-v0").dataset.action_space == Discrete(2)
