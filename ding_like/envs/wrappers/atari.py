"""The standard treatment of Atari games (Mnih et al., 2015), up to the stacking of frames."""

from typing import Any

import gymnasium as gym

from ding_like.utils.errors import UsageError

LIFE_LOST = "life_lost"  # info key: learning treats this step as an end, though the game goes on
FRAMES = 4
LONGEST_GAME = 27_000  # steps: half an hour of play


class Lives(gym.Wrapper):
    """Reports lost lives. With ``fires``, presses FIRE to start each life, in games that wait for it."""

    def __init__(self, env: gym.Env, fires: bool = False) -> None:
        super().__init__(env)
        self._fires = fires

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**kwargs)
        if self._fires:
            obs, _, _, _, info = self.env.step(1)
        self._lives = info.get("lives", 0)
        return obs, info

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        lost = info.get("lives", 0) < self._lives
        if lost and self._fires and not (terminated or truncated):
            obs, more, terminated, truncated, info = self.env.step(1)
            reward = float(reward) + float(more)
        self._lives = info.get("lives", 0)
        return obs, reward, terminated, truncated, {**info, LIFE_LOST: lost}


def is_bare_atari(env: gym.Env) -> bool:
    """Whether this is a game's screen as ``gym.make`` gives it, with nobody's preprocessing."""
    spec, shape = env.spec, env.observation_space.shape or ()
    is_bare = spec is not None and not spec.additional_wrappers and spec.max_episode_steps is None
    return is_bare and hasattr(env.unwrapped, "ale") and len(shape) > 1


def preprocessed(env: gym.Env) -> gym.Env:
    game: Any = env.unwrapped
    if not hasattr(game, "ale"):
        raise UsageError(f"cfg.env.env_wrapper='atari_default' is for Atari games, not for {game}.")
    # The wrapper takes over skipping, as only it joins two frames, which sprites that flicker need.
    skip = game._frameskip if isinstance(game._frameskip, int) and game._frameskip > 1 else 4
    game._frameskip = 1
    env = gym.wrappers.AtariPreprocessing(env, noop_max=30, frame_skip=skip, screen_size=84)
    return Lives(env, isinstance(env.action_space, gym.spaces.Discrete) and game.get_action_meanings()[1] == "FIRE")
