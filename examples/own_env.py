"""Train on an env of your own, use the agent, and keep it."""

import gymnasium as gym
import numpy as np

import ding_like


class Thermostat(gym.Env):
    """Heat or cool a room toward 21 degrees."""

    observation_space = gym.spaces.Box(-50, 100, (1,))
    action_space = gym.spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed, options=options)
        self.degrees = self.np_random.uniform(10, 30, 1).astype(np.float32)
        return self.degrees, {}

    def step(self, action):
        self.degrees = self.degrees + action
        return self.degrees, -abs(self.degrees[0] - 21), False, False, {}


def make_env():
    return gym.wrappers.TimeLimit(Thermostat(), max_episode_steps=30)


if __name__ == "__main__":  # so that `ding-like --env-module` can import this file
    agent = ding_like.SACAgent(env=make_env, cfg={"env": {"stop_value": -12}})
    agent.train(step=50_000)
    agent.best.save("thermostat.pth.tar")

    controller = ding_like.load("thermostat.pth.tar")
    print("At 15 degrees it heats by", controller.act([15.0]))
