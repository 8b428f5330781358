"""A curriculum: training starts with the goal nearby, and moves it away as the success rate rises."""

import gymnasium as gym
import numpy as np

import ding_like

FARTHEST = 20


class Corridor(gym.Env):
    """The only reward is at the goal, and one action in three leads there. Random play never gets far."""

    observation_space = gym.spaces.Box(0, FARTHEST, (1,))
    action_space = gym.spaces.Discrete(3)
    distance = FARTHEST

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed, options=options)
        self.left = self.distance
        return np.float32([self.left]), {}

    def step(self, action):
        self.left -= 1
        fell = action != self.left // 7  # the safe action changes along the way
        arrived = not fell and self.left == 0
        return np.float32([self.left]), float(arrived), bool(fell or arrived), False, {"is_success": arrived}


def move_the_goal(row):
    distance = agent.envs.get_attr("distance", only="train")[0]
    if row.get("train_success_rate", 0) >= 0.7 and distance < FARTHEST:
        agent.envs.set_attr("distance", distance + 1, only="train")


agent = ding_like.DQNAgent(env=Corridor, cfg={"env.stop_value": 1, "policy.other.eps": {"decay": 3000, "end": 0.01}})
agent.envs.set_attr("distance", 1, only="train")  # evaluation keeps the real task
agent.train(step=100_000, n_iter_log_show=50, callbacks=[move_the_goal])
result = agent.best.batch_evaluate()
print("Success rate on the whole corridor:", result.success_rate)
