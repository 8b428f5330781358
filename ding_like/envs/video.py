"""Video recording: streams an env's rendered frames to an mp4 file."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import gymnasium as gym
import numpy as np

from ding_like.utils.errors import RunError, UsageError
from ding_like.utils.files import atomic


def _frame(env: gym.Env) -> np.ndarray:
    """Render an RGB frame, padded to the even height and width that H.264 needs."""
    # pygame looks for a display and a sound card, and complains, even when it only draws into memory.
    wanted = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
    has_screen = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    headless_mujoco = hasattr(env.unwrapped, "mujoco_renderer") and not has_screen
    if headless_mujoco:
        wanted["MUJOCO_GL"] = "egl"
    unset = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(unset)
    try:
        frame = np.asarray(env.render())
    except NotImplementedError:
        frame = np.empty(0)
    except Exception as error:
        if not headless_mujoco:
            raise
        raise RunError(
            f"MuJoCo cannot render without a display ({error!r}). It needs EGL: on Debian or Ubuntu, "
            "apt install libegl1 libegl-mesa0 libgl1-mesa-dri."
        ) from error
    finally:
        for name in unset:
            del os.environ[name]
    if frame.ndim != 3 or frame.shape[2] not in (3, 4) or frame.dtype != np.uint8:
        raise UsageError(
            "A replay needs the env's render() to return a uint8 array [height, width, 3] when its render_mode "
            "is 'rgb_array'. Add that, or deploy without enable_save_replay."
        )
    return np.pad(frame[..., :3], [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)], mode="edge")


@contextmanager
def recording(env: gym.Env, path: Path) -> Iterator[Callable[[], None]]:
    """Yields a function that adds the env's current frame. The env must have been reset."""
    import imageio_ffmpeg

    shape = _frame(env).shape  # fails before any file is made

    added = 0

    def add_frame() -> None:
        nonlocal added
        added += 1
        frame = _frame(env)
        if frame.shape != shape:
            raise UsageError(f"The env's frames changed size, from {shape} to {frame.shape}.")
        writer.send(np.ascontiguousarray(frame))

    options = {"fps": env.metadata.get("render_fps") or 30, "macro_block_size": 2, "quality": 7}
    with atomic(path, keep_earlier=True) as scratch:
        encoder = ["-preset", "veryfast", "-f", "mp4"]
        writer = imageio_ffmpeg.write_frames(scratch.resolve(), shape[1::-1], output_params=encoder, **options)
        with closing(writer):
            writer.send(None)
            yield add_frame
        try:  # count the frames, because ffmpeg fails silently, on a full disk for example
            written = imageio_ffmpeg.count_frames_and_secs(scratch.resolve())[0]
        except RuntimeError:
            written = None
        if written != added:
            raise OSError(f"ffmpeg could not write all of {path}. Is the disk full?")
