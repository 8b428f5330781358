"""Thousands of pendulums as one vector env of tensors, as GPU simulators are. It runs on a GPU if there is one."""

import math

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

import ding_like


class Pendulums(gym.vector.VectorEnv):
    """Gymnasium's Pendulum-v1. An env whose episode ends is reset within that step."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
    single_observation_space = gym.spaces.Box(-np.float32([1, 1, 8]), np.float32([1, 1, 8]))
    single_action_space = gym.spaces.Box(-2, 2, (1,))

    def __init__(self, num_envs=4096, device=None):
        self.num_envs = num_envs
        self.device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.generator = torch.Generator(self.device)

    def uniform(self, bound):
        return bound * (2 * torch.rand(self.num_envs, generator=self.generator, device=self.device) - 1)

    def observe(self):
        return torch.stack([self.angle.cos(), self.angle.sin(), self.speed], 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed, options=options)
        if seed is not None:
            self.generator.manual_seed(seed)
        self.angle = self.uniform(math.pi)
        self.speed = self.uniform(1)
        self.steps = torch.zeros_like(self.speed)
        return self.observe(), {}

    def step(self, actions):
        torque = actions[:, 0]
        upright_error = (self.angle + math.pi) % (2 * math.pi) - math.pi
        reward = -(upright_error**2 + 0.1 * self.speed**2 + 0.001 * torque**2)
        self.speed = (self.speed + 0.05 * (15 * self.angle.sin() + 3 * torque)).clamp(-8, 8)
        self.angle = self.angle + 0.05 * self.speed
        self.steps = self.steps + 1
        truncated = self.steps >= 200
        info = {"final_obs": self.observe()}

        # `where`, and not an `if`, which would wait for the GPU.
        self.angle = torch.where(truncated, self.uniform(math.pi), self.angle)
        self.speed = torch.where(truncated, self.uniform(1), self.speed)
        self.steps = self.steps * ~truncated
        return self.observe(), reward, torch.zeros_like(truncated), truncated, info


if __name__ == "__main__":
    agent = ding_like.PPOF(env=Pendulums, eval_env="Pendulum-v1", cfg={"env.stop_value": -250})
    agent.train(step=10_000_000)
    print(f"On Gymnasium's pendulum it scores {agent.best.batch_evaluate(n_evaluator_episode=32).eval_value:.0f}.")
