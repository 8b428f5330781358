"""Video recording: streams an env's rendered frames to an mp4 file."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import gymnasium as gym
import numpy as np

from ding_like.envs.spaces.casts import as_numbers, shown
from ding_like.utils.errors import RunError, UsageError
from ding_like.utils.files import atomic

_HOW_TO_DRAW = (
    "A video needs render() to give an array [height, width, 3] when render_mode is 'rgb_array'. Many envs draw only "
    "if they are constructed with that mode: pass an id, a class, or a function that takes render_mode."
)


@contextmanager
def headless() -> Iterator[None]:
    """Within it, pygame and MuJoCo draw into memory, and look for neither a display nor a sound card."""
    wanted = {"SDL_AUDIODRIVER": "dummy"}
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        wanted |= {"SDL_VIDEODRIVER": "offscreen", "MUJOCO_GL": "egl"}
    # Some envs skip drawing under SDL's dummy driver, which people set to the same end.
    before = {name: os.environ.get(name) for name in wanted if os.environ.get(name, "dummy") == "dummy"}
    os.environ.update({name: wanted[name] for name in before})
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({name: value} if value else {})


def _frame(env: gym.Env) -> np.ndarray:
    """Render an RGB frame, padded to the even height and width that H.264 needs."""
    try:
        with headless():
            drawn = env.render()
    except Exception as error:
        if "mujoco" in "".join(traceback.format_tb(error.__traceback__)):
            raise RunError(
                f"MuJoCo cannot render ({error!r}). Without a display it needs EGL: on Debian or Ubuntu, apt install "
                "libegl1 libegl-mesa0 libgl1-mesa-dri, and start Python with MUJOCO_GL=egl."
            ) from error
        raise UsageError(f"The env's render() raised {error!r}. {_HOW_TO_DRAW}") from error
    frame = as_numbers(drawn)
    if frame is not None and frame.ndim == 4 and len(frame):  # all frames since the last call, in 'rgb_array_list'
        frame = frame[-1]
    if frame is None or frame.ndim != 3 or frame.shape[2] not in (3, 4):
        raise UsageError(f"The env's render() gave {shown(drawn)}. {_HOW_TO_DRAW}")
    if frame.dtype != np.uint8:
        frame = (frame * (255.0 if frame.dtype.kind in "fb" and frame.max() <= 1 else 1)).clip(0, 255).astype(np.uint8)
    return np.pad(frame[..., :3], [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)], mode="edge")


@contextmanager
def recording(env: gym.Env, path: Path) -> Iterator[Callable[[], None]]:
    """Yields a function that adds the env's current frame. The env must have been reset."""
    import imageio_ffmpeg

    shape = _frame(env).shape  # fails before any file is made
    added = 0
    is_blank = True

    def add_frame() -> None:
        nonlocal added, is_blank
        frame = _frame(env)
        added += 1
        is_blank = is_blank and (frame.max() == 0 or frame.min() == 255)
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
        if is_blank:
            raise UsageError(f"Every frame that the env's render() gave is blank. {_HOW_TO_DRAW}")
        try:  # count the frames, because ffmpeg fails silently, on a full disk for example
            written = imageio_ffmpeg.count_frames_and_secs(scratch.resolve())[0]
        except RuntimeError:
            written = None
        if written != added:
            raise OSError(f"ffmpeg could not write all of {path}. Is the disk full?")
