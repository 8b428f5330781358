"""Videos of greedy episodes."""

from pathlib import Path

import numpy as np

from ding_like.collect.episodes import EpisodeRunner
from ding_like.envs.factory import EnvFactory
from ding_like.envs.video import recording
from ding_like.policy.state import AgentState


def record_video(
    state: AgentState, factory: EnvFactory, folder: Path, seeds: list[int], concatenate: bool
) -> np.ndarray:
    """Play a greedy episode per seed into one video each, or one in all, and give the returns."""
    with state.open_envs(factory, 1, debug=True, render=True) as envs:
        env = envs.envs[0]
        runner = EpisodeRunner(state, envs, factory.episode_cap)
        act = state.acting(True, 0)
        if factory.records_itself:
            env.unwrapped.inner.enable_save_replay(str(folder))  # type: ignore[attr-defined]
            return runner.scores(act, seeds)
        envs.reset([0], seeds[:1])
        videos = [("deploy", seeds)] if concatenate else [(f"seed_{seed}", [seed]) for seed in seeds]
        scores = []
        for name, own_seeds in videos:
            with recording(env, folder / f"{name}.mp4") as add_frame:
                scores.append(runner.scores(act, own_seeds, add_frame, alone=True))
        return np.concatenate(scores)
