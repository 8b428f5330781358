"""From a plant's log to a controller: learn from a CSV file alone, export to ONNX, and then fine-tune on the plant."""

from collections.abc import Callable
from datetime import datetime, timedelta

import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd

import ding_like

TARGET = 70  # degrees


class Boiler(gym.Env):
    """Keep the water at 70 degrees while the demand changes. The burner follows its valve, in percent, with a lag."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))
    action_space = gym.spaces.Box(0, 100, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed, options=options)
        self.temperature, self.burner, self.demand = self.np_random.uniform([60, 30, 25], [80, 70, 75])
        return np.float32([self.temperature, self.burner, self.demand]), {}

    def step(self, action):
        self.burner += 0.4 * (action[0] - self.burner)
        self.temperature += 0.08 * (self.burner - self.demand) - 0.02 * (self.temperature - TARGET)
        self.demand += 0.05 * (50 - self.demand) + self.np_random.normal(0, 4)
        obs = np.float32([self.temperature, self.burner, self.demand])
        return obs, -abs(self.temperature - TARGET), False, False, {}


def make_plant():
    return gym.wrappers.TimeLimit(Boiler(), 100)


def operator(obs, rng=np.random.default_rng(0)):  # noqa: B008
    """Looks only at the thermometer, and turns the valve by feel."""
    return np.clip([50 + 2 * (TARGET - obs[0]) + rng.normal(0, 12)], 0, 100)


def good_controller(obs):
    """What an engineer who knows the plant's equations would write."""
    temperature, burner, demand = obs
    return np.clip([demand + 25 * (TARGET - temperature) + 1.4 * (demand - burner)], 0, 100)


def shifts(controller: Callable, seeds: range):
    """The rows that a historian would record. Each shift starts after a break."""
    plant = make_plant()
    for seed in seeds:
        obs, ended, time = plant.reset(seed=seed)[0], False, datetime(2026, 1, 1) + timedelta(hours=8 * seed)
        while not ended:
            valve = controller(obs)
            yield {"time": time, "temperature": obs[0], "burner": obs[1], "demand": obs[2], "valve": valve[0]}
            obs, _, _, ended, _ = plant.step(valve)
            time += timedelta(minutes=1)


def mean_error(controller: Callable) -> float:
    return np.mean([abs(row["temperature"] - TARGET) for row in shifts(controller, range(1000, 1040))])


def gap_closed(controller: Callable) -> float:
    """0 for the operator, and 1 for the good controller."""
    return (mean_error(operator) - mean_error(controller)) / (mean_error(operator) - mean_error(good_controller))


if __name__ == "__main__":
    pd.DataFrame(shifts(operator, range(100))).round({"valve": 1}).to_csv("boiler.csv", index=False)

    columns = {
        "obs": ["temperature", "burner", "demand"],
        "action": ["valve"],
        "reward": lambda log: -abs(log["temperature"].shift(-1) - TARGET),
        "time": "time",
    }
    # The valve shows its effect within ten minutes. Values that look no further ahead are far easier to learn.
    cfg = {"policy.learn.discount_factor": 0.9}
    offline = ding_like.ReBRACAgent("boiler.csv", columns=columns, cfg=cfg | {"policy.fqe.steps": 2000})
    offline.train(step=2000)
    print("It sets the valve to", offline.best.act({"temperature": 66, "burner": 50, "demand": 60}))

    session = onnxruntime.InferenceSession(offline.export("boiler.onnx"))
    from_log = gap_closed(lambda obs: session.run(None, {"obs": obs[None]})[0][0])
    print(f"From the log alone, it closes {from_log:.0%} of the gap from the operator to a good controller.")

    agent = ding_like.SACAgent(env=make_plant, policy_state_dict=offline.save("boiler.pth.tar"), cfg=cfg)
    agent.train(step=8000, demonstrations=offline.dataset)
    fine_tuned = gap_closed(agent.best.act)
    print(f"After 8,000 steps on the plant, it closes {fine_tuned:.0%}.")
