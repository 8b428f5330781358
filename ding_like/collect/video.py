"""Episodes on film."""

from pathlib import Path

import numpy as np

from ding_like.collect.episodes import EpisodeRunner
from ding_like.envs.factory import EnvFactory
from ding_like.envs.video import recording
from ding_like.policy.state import AgentState


def record_video(core: AgentState, source: EnvFactory, folder: Path, seeds: list[int], concatenate: bool) -> np.ndarray:
    """Play a greedy episode per seed into one video each, or one in all, and give the returns."""
    with core.envs(source, 1, debug=True, render=True) as group:
        env, player, act = group.envs[0], EpisodeRunner(core, group, source.episode_cap), core.acting(True, 0)
        if source.records_itself:
            env.unwrapped.inner.enable_save_replay(str(folder))  # type: ignore[attr-defined]
            return player.scores(act, seeds)
        group.reset([0], seeds[:1])
        scores = []
        for name, own in [("deploy", seeds)] if concatenate else [(f"seed_{seed}", [seed]) for seed in seeds]:
            with recording(env, folder / f"{name}.mp4") as add_frame:
                scores.append(player.scores(act, own, add_frame, alone=True))
        return np.concatenate(scores)
