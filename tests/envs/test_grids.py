"""Grids of small codes are told from pixels."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import Counting, small_agent

import ding_like
from ding_like.model import PPOFModel

pytestmark = pytest.mark.usefixtures("no_curve")


class Grid(Counting):
    """One cell holds ``value`` at an episode's start, and ``later`` from then on."""

    def __init__(self, value=8, side=7, high=255, dtype=np.uint8, later=None, nested=False):
        super().__init__()
        self.values, self.nested = (value, later or value), nested
        self.image = gym.spaces.Box(0, high, (side, side, 3), dtype)
        self.observation_space = (
            gym.spaces.Dict(image=self.image, turn=gym.spaces.Discrete(4)) if nested else self.image
        )

    def observe(self):
        grid = np.zeros(self.image.shape, self.image.dtype)
        grid[self.count, 0, 1] = self.values[self.count > 0]
        return {"image": grid, "turn": 1} if self.nested else grid


@pytest.mark.parametrize(
    ("env", "image_input", "obs_shape"),
    [
        (Grid(), "flat", 147),
        (Grid(nested=True), "flat", {"image": 147, "turn": 4}),
        (Grid(high=10, dtype=np.int64), "flat", 147),
        (Grid(side=20), "raw", [3, 20, 20]),
        (Grid(value=1), "raw", [3, 7, 7]),
        (Grid(value=1, high=1, dtype=bool), "pixels", [3, 7, 7]),
        (Grid(value=255), "pixels", [3, 7, 7]),
        (Grid(value=0), "pixels", [3, 7, 7]),
        (Grid(value=0, later=2), "flat", 147),
        (Grid(later=255), "pixels", [3, 7, 7]),
        (Grid(value=2.5, dtype=np.float32), "pixels", [3, 7, 7]),
    ],
)
def test_the_guess(env, image_input, obs_shape):
    cfg = small_agent("DQN", env).cfg
    assert (cfg.env.image_input, cfg.policy.model.obs_shape) == (image_input, obs_shape)


@pytest.mark.parametrize(("image_input", "largest"), [("pixels", 8 / 255), ("raw", 8), ("flat", 8)])
def test_what_the_network_gets(image_input, largest):
    agent = small_agent("DQN", Grid(), env__image_input=image_input, env__norm_obs__use_norm=False)
    x = agent.policy.preprocessor.obs(torch.as_tensor(Grid().reset()[0][None]))
    assert x.max() == pytest.approx(largest) and x.shape[1:] == ((147,) if image_input == "flat" else (3, 7, 7))


@pytest.mark.parametrize(
    "options",
    [
        {"model": lambda cfg: PPOFModel(cfg.obs_shape, 2)},
        {"policy__model__encoder": torch.nn.Flatten()},
        {"policy__model__obs_shape": [3, 7, 7]},
        {"preset": False},
    ],
)
def test_a_users_network_or_whole_cfg_gets_no_guess(options):
    assert small_agent("PPOF", Grid(), **options).cfg.env.image_input == "pixels"


def test_sizes_of_convolutions_keep_their_meaning():
    assert small_agent("PPOF", Grid(), policy__model__encoder_hidden_size_list=[4, 8]).cfg.env.image_input == "raw"


@pytest.mark.parametrize("image_input", ["pixels", "flat"])
def test_stored_weights_keep_their_input(image_input):
    agent = small_agent("PPOF", Grid(nested=True), env__image_input=image_input, policy__rnd__when="always")
    agent.train(32)
    path = agent.save("saved.pt")
    obs = Grid(nested=True).reset()[0]
    for other in (ding_like.load(path), small_agent("PPOF", Grid(nested=True), policy_state_dict=path)):
        assert other.cfg.env.image_input == image_input and other.act(obs) == agent.act(obs)


def test_pixels_that_were_said_to_be_codes_are_noticed(caplog):
    small_agent("DQN", Grid(side=20, later=255), env__image_input="raw").train(32)
    assert "train anew with cfg.env.image_input='pixels'" in caplog.text
