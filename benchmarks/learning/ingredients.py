"""What each ingredient of the general presets is worth: a task with it, and with it turned off.

Needs the `bench` and `mujoco` extras, and the packages of envs/public.py.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.envs.suite import TASKS, Task
from benchmarks.learning.general import cell, run_preset
from benchmarks.results import Runs, markdown
from benchmarks.runner import Case

SEEDS = range(3)
SECONDS = 30
_BY_NAME = {task.name: replace(task, seconds=SECONDS) for task in TASKS}
_MOUNTAIN_CAR = Task("MountainCar-v0", -120, SECONDS)
_CONTINUOUS_CAR = Task("MountainCarContinuous-v0", 90, SECONDS)
_DISCRETE_TREASURE = Task("DiscreteTreasure", 85, SECONDS)

# The algorithm, the task, and the cfg that turns the ingredient off.
INGREDIENTS = {
    "a rising discount": ("PPOF", _BY_NAME["Harvest"], {"policy.collect.max_discount_factor": None}),
    "a falling discount": ("SAC", _BY_NAME["MotorCurrent"], {"policy.collect.min_discount_factor": None}),
    "a log scale": ("SAC", _BY_NAME["Reservoir"], {"env.act_scale": True}),
    "a log scale, for orders": ("SAC", _BY_NAME["Newsvendor"], {"env.act_scale": True}),
    "a log scale, for trades": ("SAC", _BY_NAME["Portfolio"], {"env.act_scale": True}),
    "a log scale, for heat": ("SAC", _BY_NAME["Heating"], {"env.act_scale": True}),
    "drifting noise": ("PPOF", _BY_NAME["Battery"], {"policy.collect.correlated_steps": 0}),
    "a limit on KL": ("PPOF", _BY_NAME["Furnace"], {"policy.learn.max_kl": None}),
    "a limit on KL, many joints": ("PPOF", replace(_BY_NAME["Ant"], seconds=60), {"policy.learn.max_kl": None}),
    "a limit on KL, balancing": ("PPOF", _BY_NAME["InvertedDoublePendulum"], {"policy.learn.max_kl": None}),
    "novelty while unrewarded": ("PPOF", _BY_NAME["Treasure"], {"policy.rnd.when": "asked"}),
    "codes told from pixels": ("PPOF", _BY_NAME["DoorKey-5x5"], {"env.image_input": "pixels"}),
    "standardised advantages": ("PPOF", _BY_NAME["Furnace"], {"policy.learn.adv_norm": False}),
    "standardised advantages, small rewards": ("PPOF", _BY_NAME["Reacher"], {"policy.learn.adv_norm": False}),
    "standardised advantages, tracking": ("PPOF", _BY_NAME["NoisyTracking"], {"policy.learn.adv_norm": False}),
    "a warm-up that waits": ("SAC", _BY_NAME["Treasure"], {"policy.max_random_collect_size": 0}),
    "a warm-up that waits, long episodes": ("SAC", _CONTINUOUS_CAR, {"policy.max_random_collect_size": 0}),
    "held noise": ("SAC", _BY_NAME["Treasure"], {"policy.collect.noise_hold": 1}),
    "categorical critics": ("SAC", replace(_BY_NAME["Ant"], seconds=200, good=2000), {"policy.model.n_atom": None}),
    "held random actions": ("DQN", _MOUNTAIN_CAR, {"policy.collect.noise_hold": 1}),
    "held random actions, a rare prize": ("DQN", _DISCRETE_TREASURE, {"policy.collect.noise_hold": 1}),
}


def cases() -> list[Case]:
    return [
        Case(f"{side} {name}", partial(run_preset, task, algorithm=algorithm, cfg=cfg), SEEDS)
        for name, (algorithm, task, turned_off) in INGREDIENTS.items()
        for side, cfg in (("with", {}), ("without", turned_off))
    ]


def quick() -> list[Case]:
    return [replace(case, seeds=[0]) for case in cases() if case.name.endswith(" standardised advantages")]


def report(runs: Runs, _folder: Path) -> str:
    rows = [
        [
            name,
            f"{algorithm}, {task.name}",
            *(cell(task, runs.get(f"{side} {name}", [])) for side in ("with", "without")),
        ]
        for name, (algorithm, task, _) in INGREDIENTS.items()
    ]
    return "Good scores are bold.\n\n" + markdown(["Ingredient", "Task", "With it", "Without it"], rows)
