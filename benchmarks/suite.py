"""The broad suite of ``general.py``: envs with their ids hidden, each with a budget and a good score.

The good scores were fixed before any agent ran. The held-out tasks had no part in tuning.
"""

from dataclasses import dataclass

import gymnasium as gym
import user_envs


@dataclass(frozen=True)
class Task:
    env_id: str  # or the name of a class in user_envs
    good: float
    seconds: float = 120  # on one core
    held_out: bool = False
    episodes: int = 100  # that score an agent

    @property
    def name(self) -> str:
        return self.env_id.removeprefix("MiniGrid-").rpartition("-v")[0] or self.env_id

    def make_env(self) -> gym.Env:
        """The env as if it were a user's own."""
        if hasattr(user_envs, self.env_id):
            return getattr(user_envs, self.env_id)()
        if self.env_id.startswith("MiniGrid"):
            import minigrid  # noqa: F401 (registers its envs)
        if self.env_id.startswith("MinAtar") and self.env_id not in gym.registry:
            import minatar.gym

            minatar.gym.register_envs()
        env = gym.make(self.env_id, disable_env_checker=True)
        env.unwrapped.spec = None
        return env


TASKS = [
    Task("Ant-v5", 2000, seconds=300, episodes=20),  # twice what standing still earns
    Task("Reacher-v5", -5),
    Task("BipedalWalker-v3", 250, seconds=300, episodes=50),  # it gets to the end on most terrains
    Task("LunarLander-v3", 200),
    Task("Taxi-v4", 7),
    Task("MiniGrid-DoorKey-5x5-v0", 0.9),
    Task("MinAtar/Breakout-v1", 10),  # DQN's published score after five million steps
    Task("Inventory", 2050),
    Task("Harvest", 60),
    Task("Treasure", 85),
    Task("NoisyTracking", 80, episodes=400),
    Task("Furnace", -7),
    Task("InvertedDoublePendulum-v5", 9100, held_out=True),
    Task("Swimmer-v5", 250, seconds=300, held_out=True, episodes=20),
    Task("MiniGrid-LavaGapS5-v0", 0.9, held_out=True),
    Task("MinAtar/SpaceInvaders-v1", 44, held_out=True),  # likewise
    Task("Battery", 70, held_out=True),
    Task("Corridors", -35, held_out=True),
]
