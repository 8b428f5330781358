"""Envs that need memory. Importing this registers them."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def only(env_id: str, kept: list[int]) -> gym.Env:
    """The env with only these entries of its observation."""
    env = gym.make(env_id).unwrapped
    space = spaces.Box(env.observation_space.low[kept], env.observation_space.high[kept])
    return gym.wrappers.TransformObservation(env, lambda obs: obs[kept], space)


class TMaze(gym.Env):
    """A cue at the first step says which way to turn at the end of a corridor: 1 for the right way, and else -1."""

    def __init__(self, length: int = 20) -> None:
        self.length = length
        self.observation_space = spaces.Box(-1, 1, (2,))
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed, options=options)
        self.cue, self.steps = int(self.np_random.integers(2)), 0
        return np.array([2 * self.cue - 1, 0], np.float32), {}

    def step(self, action):
        self.steps += 1
        ended = self.steps > self.length
        reward = ended * (1.0 if action == self.cue else -1.0)
        return np.array([0, self.steps == self.length], np.float32), reward, ended, False, {}


gym.register("CartPoleNoVelocity-v0", lambda: only("CartPole-v1", [0, 2]), max_episode_steps=500, reward_threshold=475)
gym.register("PendulumNoVelocity-v0", lambda: only("Pendulum-v1", [0, 1]), max_episode_steps=200)
gym.register("TMaze-v0", TMaze, reward_threshold=0.9)
