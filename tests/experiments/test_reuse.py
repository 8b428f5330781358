"""``compare`` and ``tune`` reuse a result only if its settings are shown to be the same."""

import enum
import functools
import json
import types
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import Counting, Noisy, run_python, small_agent

from ding_like.experiments import compare, tune
from ding_like.experiments.job_pool import JobPool

Level = enum.Enum("Level", "EASY HARD")


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that were run, each by a formula."""

    def run(pool, job, folder, on_evaluation=None):
        done.append(job)
        if on_evaluation:
            on_evaluation({"env_step": 10, "eval_return": len(done)})
        return {"solved": False, "env_step": 10, "seconds": 1, "score": len(done)}

    done = []
    monkeypatch.setattr(JobPool, "run", run)
    monkeypatch.setattr("ding_like.experiments.results.draw_panels", lambda *_: None)
    return done


def holding(value):
    return {"env": functools.partial(Counting, value)}


def with_private(n):
    env = Counting()
    env._pay = n
    return {"env": env}


def with_class_attribute(n):
    class Paying(Counting):
        pay = n

    return {"env": Paying}


def with_global(n):
    return {"env": eval("lambda: Counting(settings.pay)", {"settings": types.SimpleNamespace(pay=n)})}


def with_encoder(n):
    torch.manual_seed(n)
    return {"cfg": {"policy.model.encoder": torch.nn.Linear(1, 4)}}


def with_entry_point(n):
    return {"env": gym.envs.registration.EnvSpec("Own-v0", ["helpers:Counting", "helpers:Noisy"][n])}


class Slotted:
    __slots__ = ("pay",)

    def __init__(self, pay):
        self.pay = pay

    def make(self):
        return Counting(self.pay)


SETTINGS = {
    "namespace": lambda n: holding(types.SimpleNamespace(pay=n)),
    "enum": lambda n: holding(list(Level)[n]),
    "tensor": lambda n: holding(torch.full((2,), n, dtype=torch.bfloat16)),
    "set": lambda n: holding({"a", n}),
    "range": lambda n: holding(range(n)),
    "bytes": lambda n: holding(bytes([n])),
    "shape": lambda n: holding(np.zeros([(2, 3), (3, 2)][n])),
    "object array": lambda n: holding(np.array([None, n])),
    "generator": lambda n: holding(np.random.default_rng(n)),
    "large space": lambda n: holding(gym.spaces.Box(0, 1 + (np.arange(2000) == 1000 + n), dtype=np.int64)),
    "bound method": lambda n: {"env": Slotted(n).make},
    "keyword default": lambda n: {"env": lambda *, length=n: Counting(length)},
    "operator": lambda n: {"env": eval(["lambda a=5, b=2: a + b", "lambda a=5, b=2: a - b"][n])},
    "private attribute": with_private,
    "class attribute": with_class_attribute,
    "global": with_global,
    "entry point": with_entry_point,
    "encoder's weights": with_encoder,
    "activation": lambda n: {"cfg": {"policy.model.activation": torch.nn.LeakyReLU(0.2 + n)}},
    "wrapper": lambda n: {"cfg": {"env.env_wrapper": [[gym.wrappers.ClipAction, gym.wrappers.NormalizeReward][n]]}},
    "callback": lambda n: {"callbacks": [lambda row: row["env_step"] > n]},
    "model": lambda n: {"model": functools.partial(torch.nn.Identity, {n})},
    "demonstrations": lambda n: {"demonstrations": small_agent("DQN").collect_data(1, "data", 5 + n)},
}


def score(env="CartPole-v1", **options):
    return compare("DQN", {"env": env}, 1, workers=1, **options).runs[0].score


@pytest.mark.parametrize("name", SETTINGS)
def test_a_run_is_made_again_exactly_if_a_setting_differs(name, jobs):
    assert [score(**SETTINGS[name](n)) for n in (0, 0, 1, 1)] == [1, 1, 2, 2]
    assert len(list(Path("runs/compare").glob("*/job.json"))) == 2


def test_what_cannot_be_read_is_run_again(jobs, capsys):
    env = functools.partial(Counting, {1: 2}.keys())  # cloudpickle can send it
    assert [score(env), score(env)] == [1, 2]
    assert "The env holds a dict_keys" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("make", "is_reused"),
    [
        (lambda: {}, True),
        (lambda: {"env": Noisy}, True),
        (lambda: {"env": functools.partial(gym.make, "CartPole-v1")}, True),
        (lambda: {"env": Noisy(length=3)}, True),
        (lambda: {"env": lambda: gym.make("CartPole-v1")}, True),
        (lambda: {"env": gym.make("Pendulum-v1", g=3)}, True),
        (lambda: {"env": gym.make("LunarLander-v3")}, True),
        *((functools.partial(SETTINGS[name], 0), False) for name in ("enum", "private attribute", "wrapper")),
    ],
)
def test_a_record_without_digests_is_trusted_only_if_it_covers_every_value(make, is_reused, jobs):
    score(**make())
    record = json.loads((path := Path("runs/compare/env-DQN-seed0/job.json")).read_text())
    del record["settings"]["digests"]
    path.write_text(json.dumps(record))
    assert score(**make()) == (1 if is_reused else 2)


def test_demonstrations_in_a_replaced_runs_folder_stay(jobs):
    score()
    file = small_agent("DQN").collect_data(1, "runs/compare/env-DQN-seed0/demo_data", 5)
    assert score(demonstrations=file) == 2 and file.is_file()


def test_a_study_of_another_object_is_kept_and_not_continued(jobs):
    def study(n):
        options = {"step": 10, "space": {"policy.nstep": [1, 2]}, "check_seeds": 1, "workers": 1, "folder": "study"}
        return tune("DQN", holding(list(Level)[n])["env"], 2, **options).study

    first, second, second_again, first_again = [(each.study_name, each.best_value) for each in map(study, (0, 1, 1, 0))]
    assert first == first_again and second == second_again
    assert first[0] != second[0] and first[1] < second[1]


@pytest.mark.slow
def test_a_script_that_is_started_again_has_the_same_settings():
    script = """
import abc, dataclasses, enum, functools, importlib.util, logging, sys, threading, time, typing
import gymnasium as gym, numpy as np, torch, helpers, ding_like
from random import choice
from numpy.random import rand
from ding_like.experiments.job import Job

rng, log, lock, count = np.random.default_rng(), logging.getLogger("mine"), threading.Lock(), time.time()
Mode = enum.Enum("Mode", "A B")
Point = typing.NamedTuple("Point", [("x", int)])

@dataclasses.dataclass
class Options:
    names: frozenset = frozenset({"a", "b", "c"})
    mode: Mode = Mode.A
    points: list = dataclasses.field(default_factory=lambda: [Point(1)])

@functools.cache
def table():
    return np.arange(3)

class Own(helpers.Counting, abc.ABC):
    @property
    def noise(self):
        return rng.random() + rand() + choice(table()) + self.count

    @torch.no_grad()
    def step(self, action):
        with lock:
            log.info(Options(), file=sys.stdout)
        return super().step(action in {"x", "y"})

class Policy(ding_like.DQNAgent.policy_class):
    schema = ding_like.DQNAgent.policy_class.schema.with_keys({"learn.extra": 1.0})

class Agent(ding_like.DQNAgent):
    policy_class = Policy

torch.manual_seed(0)
cfg = {"policy": {"model": {"encoder": torch.nn.Sequential(torch.nn.Linear(1, 2), torch.nn.Tanh())}}}
made = gym.make("LunarLander-v3" if importlib.util.find_spec("Box2D") else "Acrobot-v1")
for env in (Own, Own(), lambda: Own(Options()), made, gym.spec("CartPole-v1")):
    print(Job(Agent, env, 0, cfg, {"callbacks": [lambda row: log.info(row)]}, 1).settings)
"""
    first, second = (run_python(script, PYTHONHASHSEED=seed).stdout for seed in "12")
    assert first == second and len(set(first.splitlines())) == 5 and "unreadable" not in first
