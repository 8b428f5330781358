"""Python state that compiled code has assumed: a change from outside is followed, and one from inside is refused."""

import collections
import cProfile
import functools
import os
import random
import shutil
import sys
import time
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import Noisy, random_play, rows, small_agent, small_cfg, weights
from torch import nn

import ding_like
from ding_like.compiler.captured import Captured
from ding_like.learn import Schedule
from ding_like.policy import DQNPolicy
from ding_like.utils.log import warn_once

pytestmark = [
    pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler"),
    pytest.mark.usefixtures("no_curve"),
]
GAIN = 1.0


@dataclass(slots=True)
class Slotted:
    gain: float = 1.0


def scaled(x, gain):
    return x * gain


class Net(nn.Module):
    level = 1.0

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(2))
        self.drop = nn.Identity()
        self.register_buffer("buffer", torch.ones(()))
        self.plain, self.listed, self.table, self.array = 1.0, [1.0], {"a": {"b": 1.0}}, np.ones(1)
        self.slotted, self.queue, self.inner = Slotted(), collections.deque([1.0]), SimpleNamespace(gain=1.0)
        self.partial = functools.partial(scaled, gain=1.0)
        self.unread = 0

    def forward(self, x):
        gain = self.plain * self.listed[-1] * self.table["a"]["b"] * float(self.array[0]) * self.slotted.gain
        gain *= self.queue[-1] * self.inner.gain * self.level * GAIN * float(os.environ.get("NET_GAIN", "1"))
        return self.drop(self.partial(x) * self.weight * self.buffer * gain)


def doubling(_module, _inputs, output):
    return output * 2 if isinstance(_module, Net) else output


DOUBLINGS = {
    "attribute": lambda net, _: setattr(net, "plain", 2.0),
    "list": lambda net, _: net.listed.append(2.0),
    "nested dict": lambda net, _: net.table["a"].update(b=2.0),
    "array": lambda net, _: net.array.fill(2),
    "slot": lambda net, _: setattr(net.slotted, "gain", 2.0),
    "deque": lambda net, _: net.queue.append(2.0),
    "object": lambda net, _: setattr(net.inner, "gain", 2.0),
    "partial": lambda net, _: net.partial.keywords.update(gain=2.0),
    "class attribute": lambda _, patch: patch.setattr(Net, "level", 2.0),
    "shadowed class attribute": lambda net, _: setattr(net, "level", 2.0),
    "global": lambda _, patch: patch.setitem(globals(), "GAIN", 2.0),
    "environment": lambda _, patch: patch.setenv("NET_GAIN", "2"),
    "buffer": lambda net, _: setattr(net, "buffer", torch.tensor(2.0)),
    "parameter": lambda net, _: setattr(net, "weight", nn.Parameter(torch.full([2], 2.0))),
    "data": lambda net, _: setattr(net.weight, "data", torch.full([2], 2.0)),
    "method": lambda net, _: setattr(net.drop, "forward", lambda x: x * 2),
    "hook": lambda net, _: net.register_forward_hook(doubling),
    "gradient hook": lambda net, _: net.weight.register_hook(lambda gradient: gradient * 2),
    "global hook": lambda _, patch: patch.setitem(nn.modules.module._global_forward_hooks, -1, doubling),
}


def capture(function):
    reasons = []
    captured = Captured(function, torch.device("cpu"), reasons.append)

    def run(calls):
        for _ in range(calls):
            captured.recheck()
            outputs = captured.run()
        return outputs

    return captured, run, reasons


@pytest.mark.parametrize("name", DOUBLINGS)
def test_a_change_from_outside_is_followed_at_once_and_compiled_again(name, monkeypatch):
    net, x = Net(), torch.ones(2)

    def function():
        y = net(x).sum()
        return [y.detach() * torch.autograd.grad(y, net.weight)[0].sum()]

    captured, run, reasons = capture(function)
    assert run(4)[0] == 4 and captured.is_compiled
    DOUBLINGS[name](net, monkeypatch)
    expected = function()[0]
    assert expected > 4 and run(1)[0] == expected
    assert run(4)[0] == expected and captured.is_compiled and not reasons


def test_equal_values_unread_attributes_and_writes_in_place_need_no_new_trace():
    net, x = Net(), torch.ones(2)
    captured, run, _ = capture(lambda: [net(x).detach()])
    run(3)
    for n in range(6):
        net.plain, net.unread = float("1"), n
        setattr(net, f"new_{n}", n)
        net.buffer.fill_(n)
        assert run(1)[0].tolist() == [n, n] and captured.is_compiled


def test_a_value_that_keeps_changing_ends_compiling_and_is_named():
    net, x = Net(), torch.ones(2)
    _, run, reasons = capture(lambda: [net(x).detach()])
    for n in range(8):
        net.plain = float(n)
        assert run(4)[0].tolist() == [n, n]
    assert reasons == ["Net.plain keeps changing"]


def counting(net):
    net.unread += 1
    return 1 + net.unread // 30


@pytest.mark.parametrize(
    ("habit", "reason"),
    [
        (counting, "itself changes Net.unread"),
        (lambda net: net.listed.append(1.0) or 1, "itself changes Net.listed"),
        (lambda net: 1 + (net.random.random() < 1e-9), "the state of Net.random"),
        (lambda net: 1 + (net.numpy.random() < 1e-9), "the state of Net.numpy"),
        (lambda net: 1 + (time.time() < 0), "calls time()"),
        (lambda net: print(end="") or 1, "calls print()"),
        (lambda net: 1 + net.large[0], "Net.large, which is too large"),
        (lambda net: 1 + net.long[0], "too many Python values"),
    ],
)
def test_a_function_with_a_state_of_its_own_stays_eager(habit, reason):
    net, x = Net(), torch.ones(2)
    net.random, net.numpy, net.large, net.long = (
        random.Random(0),
        np.random.default_rng(0),
        np.zeros(10**6),
        [0] * 10**5,
    )
    captured, run, reasons = capture(lambda: [x * habit(net)])
    run(4)
    assert len(reasons) == 1 and reason in reasons[0] and not captured.is_compiled


def test_computed_names_of_attributes_are_guarded():
    net, x = Net(), torch.ones(2)
    net.gain_1 = 1.0
    _, run, _ = capture(lambda: [x * getattr(net, f"gain_{len(x) - 1}")])
    run(4)
    net.gain_1 = 3.0
    assert run(1)[0].tolist() == [3, 3]


def test_a_profiler_goes_on_working():
    x = torch.ones(2)
    with cProfile.Profile() as profile:
        capture(lambda: [x * 2])[1](2)
        scaled(1, 1)
    assert any(getattr(entry.code, "co_name", "") == "scaled" for entry in profile.getstats())
    assert sys.getprofile() is None


class OwnQ(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.trunk, self.head, self.sign = nn.Linear(3, 8), nn.Linear(8, 2), 1.0

    def forward(self, x):
        return {"logit": self.sign * self.head(self.trunk(x).tanh())}


@pytest.mark.slow
@pytest.mark.parametrize("hook", ["on_step", "on_rollout_start", "on_rollout_end", "on_evaluation", "on_log"])
def test_a_change_in_any_hook_reaches_updates_exploration_and_evaluation(hook, capsys):
    def flip(_self, run, *_):
        if run.env_step > 60:
            run.policy.model.sign = -1.0

    cfg = {"policy__other__eps__start": 0.05, "policy__eval__evaluator": {"eval_freq": 4, "adaptive": False}}
    eager, compiled = (
        small_agent("DQN", model=OwnQ(), exp_name=f"{x}", policy__compile=x, **cfg) for x in (False, True)
    )
    for agent in (eager, compiled):
        agent.train(160, n_iter_log_show=2, callbacks=[type("Flip", (ding_like.Callback,), {hook: flip})()])
    assert compiled.policy.model.sign == -1 and "uncompiled" not in capsys.readouterr().err
    torch.testing.assert_close(weights(compiled), weights(eager), atol=1e-5, rtol=1e-4)
    assert [row.get("eval_return") for row in rows(compiled)] == [row.get("eval_return") for row in rows(eager)]


@pytest.mark.slow
def test_a_global_that_the_env_changes_is_seen_at_the_next_cycle(monkeypatch):
    class Changing(Noisy):
        def step(self, action):
            if agent and agent.policy.counters.env_step > 60:
                globals()["GAIN"] = -1.0
            return super().step(action)

    results = []
    for compile in (False, True):
        agent = None  # while the env is checked
        monkeypatch.setitem(globals(), "GAIN", 1.0)
        (model := OwnQ()).head.register_forward_hook(lambda _module, _inputs, output: output * GAIN)
        agent = small_agent(
            "DQN",
            Changing,
            model=model,
            policy__compile=compile,
            policy__other__eps__start=1,
            policy__other__eps__end=1,
        )
        agent.train(120, debug=True)
        results.append(weights(agent))
    assert GAIN == -1
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


class Dispatching(OwnQ):
    def forward(self, x, mode="logits"):
        return getattr(self, mode)(x.to(next(self.parameters()).device))

    def logits(self, x):
        return super().forward(x)


class WithMetric(DQNPolicy):
    def update(self, batch):
        return super().update(batch) | {"returns": batch.reward.mean() * getattr(self.cfg.learn, "other", 1.0)}


class ClipsWeights(ding_like.Callback):
    def on_rollout_end(self, run, rollout):
        for weight in run.policy.model.parameters():
            weight.data = weight.data.clamp(-0.5, 0.5)


@pytest.mark.slow
def test_harmless_habits_stay_compiled(monkeypatch, capsys):
    monkeypatch.setenv("DING_LIKE_COMPILE_REPORT", "1")
    agent_class = type("Own", (ding_like.DQNAgent,), {"policy_class": WithMetric})
    agent_class(env=Noisy, model=Dispatching(), cfg=small_cfg("DQN", policy__compile=True)).train(
        200, callbacks=[ClipsWeights()]
    )
    said = capsys.readouterr().err
    assert said.count("Compiled the update") == 1 and "again" not in said and "uncompiled" not in said


class FreezesItself(DQNPolicy):
    def to_store(self, rollout):
        if self.counters.env_step > 60:
            self.model.trunk.requires_grad_(False)
            self.optimizer.clip_norm = 1e-3
        return super().to_store(rollout)


class RareBranch(DQNPolicy):
    branch = property(lambda self: self.counters.train_iter == 13)

    def update(self, batch):
        if self.branch:
            self.model.sign = -1.0
        return super().update(batch)


@pytest.mark.slow
@pytest.mark.parametrize("policy_class", [FreezesItself, RareBranch])
def test_what_a_policy_changes_outside_the_compiled_update_reaches_it(policy_class):
    agent_class = type("Own", (ding_like.DQNAgent,), {"policy_class": policy_class})
    cfg = {"policy__learn__update_per_collect": 4}
    agents = [
        agent_class(env=Noisy, model=OwnQ(), cfg=small_cfg("DQN", policy__compile=x, **cfg)) for x in (False, True)
    ]
    for agent in agents:
        agent.train(160)
    torch.testing.assert_close(*map(weights, agents), atol=1e-5, rtol=1e-4)


class Annealed(DQNPolicy):
    def setup(self):
        super().setup()
        self.coefficient = Schedule.linear(1, 0, 200)

    def update(self, batch):
        return super().update(batch) | {"coefficient": self.coefficient()}


class AnnealedAgent(ding_like.DQNAgent):
    policy_class = Annealed


@pytest.mark.slow
def test_a_schedule_anneals_and_stays_compiled(capsys):
    warn_once.cache_clear()
    agent = AnnealedAgent("CartPole-v1", exp_name="run", cfg=small_cfg("DQN", policy__compile=True))
    agent.train(160, n_iter_log_show=1)
    logged = [row for row in rows(agent) if row.get("coefficient") is not None]
    assert len(logged) > 5 and "uncompiled" not in capsys.readouterr().err
    assert [row["coefficient"] for row in logged] == pytest.approx([1 - row["env_step"] / 200 for row in logged])
    assert ding_like.load("run", agent=AnnealedAgent).policy.coefficient() == pytest.approx(0.2)


def test_a_schedule_in_a_model_counts_gradient_steps_if_offline():
    model, seen = OwnQ(), []
    model.noise = Schedule(lambda step: 10 * step)
    model.register_forward_hook(lambda module, *_: seen.append(int(module.noise())) if module.training else None)
    cfg = {"policy.learn.batch_size": 4, "policy.fqe.steps": 2}
    ding_like.BCAgent(random_play(Noisy(), 40), model=model, cfg=cfg).train(4)
    assert seen == [0, 10, 20, 30]


@pytest.mark.parametrize("make", [lambda: Schedule(0.5), lambda: Schedule.linear(1, 0, 0)])
def test_a_wrong_schedule_is_refused(make):
    with pytest.raises((TypeError, ValueError), match="needs a"):
        make()
