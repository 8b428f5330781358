"""An env is constructed for drawing, and a video shows what it drew."""

import functools
import os
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from helpers import Counting, small_agent


class Sprites(Counting):
    """Loads its picture only if it is constructed for drawing, and like highway-env skips SDL's dummy driver."""

    def __init__(self, render_mode=None):
        super().__init__(2)
        self.render_mode = render_mode
        if render_mode:
            self.picture = np.full((16, 16, 3), 200 * (os.environ.get("SDL_VIDEODRIVER") != "dummy"), np.uint8)

    def render(self):
        return self.picture


class Subclass(Sprites):
    def __init__(self, **options):
        super().__init__(**options)


def drawing(frame):
    return type("Drawing", (Counting,), {"render": lambda self: frame})(2)


def filmed(env=None, **instance):
    """The brightness of each frame."""
    small_agent("DQN", env, **instance).deploy(enable_save_replay=True)
    _, *frames = imageio_ffmpeg.read_frames("run/videos/seed_0.mp4")
    return [np.frombuffer(frame, np.uint8).mean() for frame in frames]


@pytest.mark.parametrize(
    "env",
    [
        "Sprites-v0",
        Subclass,
        functools.partial(gym.make, "Sprites-v0"),
        lambda: gym.wrappers.ClipReward(gym.make("Sprites-v0"), 0, 1),
        lambda: gym.make("Sprites-v0", render_mode="rgb_array_list"),
        lambda: gym.make_vec("Sprites-v0", 2),
    ],
)
def test_however_the_env_is_made(env, monkeypatch):
    entry = gym.envs.registration.EnvSpec("Sprites-v0", Sprites, disable_env_checker=True)
    monkeypatch.setitem(gym.registry, entry.id, entry)
    monkeypatch.setattr("sys.platform", "linux")
    for name, value in {"SDL_VIDEODRIVER": "dummy", "DISPLAY": "", "WAYLAND_DISPLAY": ""}.items():
        monkeypatch.setenv(name, value)
    assert filmed(env) == pytest.approx([200] * 3, abs=3)
    assert gym.registry[entry.id] is entry and not entry.kwargs and os.environ["SDL_VIDEODRIVER"] == "dummy"


@pytest.mark.parametrize("frame", [np.full((8, 8, 3), 0.5), np.full((8, 8, 4), 127)])
def test_frames_of_other_dtypes(frame):
    assert filmed(drawing(frame)) == pytest.approx([127] * 3, abs=3)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (drawing(np.zeros((8, 8, 3), np.uint8)), "is blank"),
        (drawing(np.full((8, 8, 3), 255, np.uint8)), "is blank"),
        (drawing(None), "gave None"),
        (Sprites(), "AttributeError.*constructed with that mode"),
    ],
)
def test_an_env_that_draws_nothing_leaves_no_video(env, message):
    with pytest.raises(ValueError, match=message):
        filmed(instance=env)
    assert not list(Path().rglob("*.mp4"))
