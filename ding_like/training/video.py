"""Replays, streamed to mp4 a frame at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ding_like.envs.group import LocalGroup
from ding_like.envs.source import EnvSource
from ding_like.files import atomic
from ding_like.training.core import Act, Core
from ding_like.training.episodes import Player


def _frame(env: gym.Env) -> np.ndarray:
    """RGB bytes with even sides, as H.264 needs."""
    try:
        frame = np.asarray(env.render())
    except NotImplementedError:
        frame = np.empty(0)
    if frame.ndim != 3 or frame.shape[2] not in (3, 4) or frame.dtype != np.uint8:
        raise ValueError(
            "A replay needs the env's render() to return a uint8 array [height, width, 3] when its render_mode "
            "is 'rgb_array'. Add that, or deploy without enable_save_replay."
        )
    return np.pad(frame[..., :3], [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)], mode="edge")


def film(core: Core, source: EnvSource, act: Act, videos: Sequence[tuple[Path, list[int]]]) -> np.ndarray:
    """Write each video from one episode per seed, and give all the returns."""
    import imageio_ffmpeg

    with LocalGroup(source, 1, render=True) as group:
        env, player, scores = group.envs[0], Player(core, group, source.episode_cap), []
        group.reset([0], [0])
        shape = _frame(env).shape  # fails before any file is made

        for path, seeds in videos:
            with atomic(path, keep_earlier=True) as scratch:
                options = {"fps": env.metadata.get("render_fps") or 30, "macro_block_size": 2, "quality": 7}
                encoder = ["-preset", "veryfast", "-f", "mp4"]
                writer = imageio_ffmpeg.write_frames(scratch.resolve(), shape[1::-1], output_params=encoder, **options)
                writer.send(None)

                def add_frame(writer: Any = writer) -> None:
                    frame = _frame(env)
                    if frame.shape != shape:
                        raise ValueError(f"The env's frames changed size, from {shape} to {frame.shape}.")
                    writer.send(np.ascontiguousarray(frame))

                try:
                    scores.append(player.scores(act, seeds, add_frame))
                finally:
                    writer.close()
                if not scratch.is_file() or not scratch.stat().st_size:  # ffmpeg's failure raises nothing
                    raise OSError(f"ffmpeg could not write {path}.")
    return np.concatenate(scores)
