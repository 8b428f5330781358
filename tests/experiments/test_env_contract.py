"""Wherever an env keeps its state, and however it is passed, each call gives what it gives when it is played by hand.

The only other outcome is a refusal that names the cause. A seeded sample of the combinations runs by default, and
``DING_LIKE_CONTRACT=all`` runs them all. Any number in its place is the seed of another sample.
"""

import importlib
import itertools
import json
import os
import random
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from formulas import evaluate_at_once
from helpers import small_cfg

import ding_like
from ding_like.data import load_dataset
from ding_like.experiments import compare, solving
from ding_like.experiments.candidates import candidates_for
from ding_like.utils.forking import can_fork

# The user's module. An env pays `price` times the number of the step, so both a stale price and a shared clock show.
MODULE = '''
import gymnasium as gym, numpy as np

GLOBALS = {"price": 1.0, "clock": 0.0}


class Handle:
    """Numbers in an open file, which can be neither copied nor pickled."""

    def __init__(self, file):
        self.file = file

    def __getitem__(self, name):
        self.file.seek(16 * (name == "clock"))
        return float(self.file.read(16))

    def __setitem__(self, name, value):
        self.file.seek(16 * (name == "clock"))
        self.file.write(b"%16f" % value)


class Plant(gym.Env):
    observation_space = gym.spaces.Box(0, 100, (1,))
    action_space = gym.spaces.Discrete(2)
    shared = {"price": 1.0, "clock": 0.0}

    def __init__(self, length, price_in, clock_in, given=None, price=1.0):
        self.length, self.places, self.given = length, {"price": price_in, "clock": clock_in}, given
        self.own = {"price": price, "clock": 0.0}

    def home(self, name):
        homes = {"attribute": self.own, "class": Plant.shared, "global": GLOBALS}
        return homes[self.places[name]] if self.places[name] in homes else self.given(self.places[name])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.home("clock")["clock"] = 0.0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.home("clock")["clock"] = now = self.home("clock")["clock"] + 1
        return np.float32([now]), self.home("price")["price"] * now, now >= self.length, False, {}
'''
PLACES = ("attribute", "closure", "class", "global", "handle")
FORMS = ("instance", "function", "id")
CALLS = ("train", "collect_data", "compare-fork", "solve-fork", "compare-spawn", "solve-spawn")
# Either the price lies in that place, and the program sets it after the import, or the clock of all envs does.
CASES = list(itertools.product(CALLS, FORMS, PLACES, ("price", "clock")))
CHOICE = os.environ.get("DING_LIKE_CONTRACT", "0")


def sample():
    """All cases in this process, and some of those that start others. Spawning takes seconds."""
    if CHOICE == "all":
        return CASES
    rng = random.Random(int(CHOICE))
    chosen = [case for case in CASES if "-" not in case[0]]
    for call, count in {"compare-fork": 10, "solve-fork": 3, "compare-spawn": 3, "solve-spawn": 1}.items():
        chosen += rng.sample([case for case in CASES if case[0] == call], count)
    return chosen


@pytest.fixture
def plant(monkeypatch, no_curve):
    Path("plant.py").write_text(MODULE)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("ding_like.experiments.results.draw_panels", lambda *_: None)
    evaluate_at_once(monkeypatch)
    sys.modules.pop("plant", None)  # other tests write modules of that name
    yield importlib.import_module("plant")
    del sys.modules["plant"]


def maker(plant, file, place, what, rng):
    length, price = rng.randint(3, 9), float(rng.randint(2, 50))
    places = {"price": "attribute", "clock": "attribute"} | {what: place}
    outside = {"closure": {}, "handle": plant.Handle(file)}.get(place)
    for home in (plant.Plant.shared, plant.GLOBALS, *([] if outside is None else [outside])):
        home["price"], home["clock"] = price, 0.0
    plant_class = plant.Plant
    return lambda: plant_class(length, places["price"], places["clock"], lambda _: outside, price)


def by_hand(env):
    env.reset(seed=0)
    steps = [env.step(0)]
    while not steps[-1][2]:
        steps.append(env.step(0))
    return [reward for _, reward, *_ in steps]


def check_train(env, rewards):
    rows = []
    agent = ding_like.PPOF(**{"env_id" if isinstance(env, str) else "env": env}, cfg=small_cfg("PPOF"))
    assert agent.train(64, callbacks=[rows.append]).best_eval_value == sum(rewards)
    assert {row["train_return"] for row in rows if "train_return" in row} == {sum(rewards)}


def check_collect_data(env, rewards):
    agent = ding_like.PPOF(**{"env_id" if isinstance(env, str) else "env": env}, cfg=small_cfg("PPOF"))
    data = load_dataset(agent.collect_data(3, n_episode=4))
    assert data.reward.tolist() == 4 * rewards
    np.testing.assert_array_equal(data.obs.ravel(), 4 * [*range(len(rewards))])


def check_compare(env, rewards):
    for run in compare("PPOF", env, 2, cfg=small_cfg("PPOF"), step=16, episodes=3, workers=2).runs:
        if run.refused:
            raise ValueError(run.error)
        assert (run.score, run.error) == (sum(rewards), None)


def check_solve(env, rewards):
    cfg = {"env.stop_value": 1, "env.n_confirm_step": 0}
    agent = ding_like.solve(env, 120, exp_name="out", cfg=cfg, workers=2)
    record = json.loads(Path("out/solve.json").read_bytes())
    assert len(record["candidates"]) > 1
    assert record["candidates"][record["winner"]]["score"] == sum(rewards) == agent.batch_evaluate().eval_value


@pytest.mark.parametrize(("call", "form", "place", "what"), sample())
def test_a_call_gives_what_the_env_gives_by_hand(call, form, place, what, plant, monkeypatch):
    verb, _, start = call.partition("-")
    if start == "spawn":
        monkeypatch.setattr("multiprocessing.get_start_method", lambda *_: "spawn")
        # Each candidate that is refused takes a new process, so two will do.
        monkeypatch.setattr(solving, "candidates_for", lambda *seen: dict([*candidates_for(*seen).items()][:2]))
    with open("simulator", "w+b", buffering=0) as file:
        make = maker(plant, file, place, what, random.Random(f"{CHOICE} {call} {form} {place} {what}"))
        rewards = by_hand(make())
        assert rewards[0] > 1  # the price is the program's, and not the module's
        monkeypatch.setitem(gym.registry, "Plant-v0", gym.envs.registration.EnvSpec("Plant-v0", make))
        env = {"instance": make(), "function": make, "id": "Plant-v0"}[form]
        check = globals()[f"check_{verb}"]
        # Only a new process lacks something: what the program has set in the module.
        if start and not can_fork() and form != "instance" and what == "price" and place in ("class", "global"):
            with pytest.raises(ValueError, match="another env in a new process.*the reward differs at step 1"):
                check(env, rewards)
        else:
            check(env, rewards)
