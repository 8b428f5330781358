"""Videos of greedy episodes."""

from pathlib import Path

from ding_like.collect.episodes import Episode, EpisodeRunner
from ding_like.collect.opening import open_envs
from ding_like.envs.control import EnvEdits
from ding_like.envs.factory import EnvFactory
from ding_like.envs.video import headless, recording
from ding_like.policy.state import AgentState


def record_video(
    state: AgentState, factory: EnvFactory, edits: EnvEdits, folder: Path, seeds: list[int], concatenate: bool
) -> tuple[list[Episode], list[Path]]:
    """Play a greedy episode per seed into one video each, or one in all. Gives the episodes and the files."""
    with headless(), open_envs(state, factory, 1, debug=True, render=True) as envs, edits.applied_to(envs):
        env = envs.envs[0]
        runner = EpisodeRunner(state, envs, factory.episode_cap)
        act = state.as_act(True, 0)
        if factory.records_itself:
            env.unwrapped.inner.enable_save_replay(str(folder))  # type: ignore[attr-defined]
            return runner.episodes(act, seeds), []  # the env names its files
        envs.reset(seeds[:1])
        named = [("deploy", seeds)] if concatenate else [(f"seed_{seed}", [seed]) for seed in seeds]
        videos = [(folder / f"{name}.mp4", own_seeds) for name, own_seeds in named]
        episodes = []
        for path, own_seeds in videos:
            with recording(env, path) as add_frame:
                episodes += runner.episodes(act, own_seeds, add_frame, alone=True)
        return episodes, [path for path, _ in videos]
