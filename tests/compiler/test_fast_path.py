"""``cfg.policy.compile`` and the GPU: training must come out as it does eagerly."""

import os
import re
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import PAIRS, PAIRS_OF_PARTS, Masked, Noisy, both_ways, run_python, small_agent, weights
from torch import nn

import ding_like
from ding_like.compiler import toolchain
from ding_like.compiler.program import Program
from ding_like.utils.log import warn_once

pytestmark = [
    pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler"),
    pytest.mark.usefixtures("no_curve"),
]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def programs(monkeypatch):
    """Every call of a compiled program."""
    calls, original = [], Program.__call__
    monkeypatch.setattr(Program, "__call__", lambda self: calls.append(self) or original(self))
    warn_once.cache_clear()
    return calls


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "kind"), PAIRS + PAIRS_OF_PARTS)
def test_compiled_training_equals_eager(algorithm, kind, programs, monkeypatch, capsys):
    monkeypatch.setenv("DING_LIKE_COMPILE_REPORT", "1")
    monkeypatch.setattr("ding_like.learn.learner._STEPS_BETWEEN_REFRESHES", 0)
    _, compiled = both_ways(algorithm, kind, policy__learn__lr_scheduler=[5, 0.1])
    # A second branch of the update makes the sums of its own metrics.
    assert not re.search("again, because (?!MetricSums)|All of .* runs in torch", capsys.readouterr().err)
    assert len(programs) > compiled.policy.counters.train_iter >= 12


@pytest.mark.parametrize(("algorithm", "kind"), [("DQN", "discrete"), ("TD3", "continuous")])
def test_priorities_and_schedules_reach_compiled_code(algorithm, kind):
    epsilon = {"policy__other__eps__decay": 100} if algorithm == "DQN" else {}
    both_ways(algorithm, kind, policy__priority=True, **epsilon)


class OwnQ(nn.Module):
    def __init__(self, change=lambda x: x):
        super().__init__()
        layers = [nn.Linear(3, 16, bias=False), nn.BatchNorm1d(16), nn.ELU(), nn.Dropout(0.2), nn.Linear(16, 2)]
        self.layers, self.change = nn.Sequential(*layers), change

    def forward(self, x):
        return {"logit": self.layers(self.change(x))}


@pytest.mark.slow
def test_a_users_model_with_batch_norm_and_dropout():
    both_ways("DQN", model=OwnQ)


@pytest.mark.slow
def test_images():
    space = gym.spaces.Box(0, 255, (8, 8, 3), np.uint8)
    env = gym.wrappers.TransformObservation(Noisy(), lambda x: np.resize(abs(x) * 50, (8, 8, 3)).astype("u1"), space)
    both_ways("A2C", env=env, policy__model__encoder_hidden_size_list=[4, 4, 4, 8])


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["DQN", "SAC", "PPOF"])
def test_nested_observations_with_masks(algorithm, programs):
    both_ways(algorithm, env=Masked("obs"))
    assert programs


@pytest.mark.slow
def test_other_seeds_schedules_and_checkpoints_need_no_compiler(monkeypatch):
    eager, compiled = both_ways("SAC", "continuous", policy__learn__lr_scheduler=[20, 0.1])
    monkeypatch.setattr(toolchain, "_run", lambda *_: pytest.fail("compiled again"))
    small_agent("SAC", seed=1, policy__compile=True, policy__learn__learning_rate_q=0.01).train(60)
    for agent in (eager, compiled):
        start = weights(agent.best)
        agent.train(60)
    assert (weights(compiled) - weights(eager)).norm() < 0.01 * (weights(eager) - start).norm()


@pytest.mark.slow
def test_auto_switches_by_count_so_the_cache_changes_no_result(programs, monkeypatch):
    monkeypatch.setenv("DING_LIKE_CACHE", "a cäche")
    small_agent("DQN").train(400)
    assert not programs and not os.path.exists("a cäche")
    cold, warm = small_agent("DQN"), small_agent("DQN")
    for agent in (cold, warm):
        agent.train(1600)
    assert len(set(programs)) == 4  # the update and exploration, for each agent
    assert torch.equal(weights(cold), weights(warm))


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["no C\\+\\+ compiler", "reads the values", "cache"])
def test_auto_goes_on_eagerly_and_true_raises(fault, programs, monkeypatch, capsys):
    def agent(compile):
        torch.manual_seed(0)
        model = OwnQ(lambda x: x / max(x.abs().max().item(), 1)) if fault == "reads the values" else None
        return small_agent("DQN", model=model, policy__compile=compile)

    monkeypatch.setattr("ding_like.learn.learner.UPDATES_BEFORE_COMPILING", 4)
    monkeypatch.setattr("ding_like.collect.acting.ACTIONS_BEFORE_COMPILING", 4)
    Path("file").touch()
    monkeypatch.setenv(*("DING_LIKE_CACHE", "file/cache") if fault == "cache" else ("CXX", "no-such-compiler"))
    with pytest.raises(RuntimeError, match=f"compile is True.*{fault}"):
        agent(True).train(100)
    auto, eager = agent("auto"), agent(False)
    auto.train(96), eager.train(96), agent("auto").train(96)
    assert capsys.readouterr().err.count("goes on uncompiled") == 1
    assert not programs and torch.equal(weights(auto), weights(eager))


def test_a_diverged_compiled_run_is_reported():
    with pytest.raises(FloatingPointError):
        small_agent("C51", policy__compile=True, policy__learn__learning_rate=1e30).train(400)


@pytest.mark.slow
def test_compiling_does_not_import_torchs_compiler():
    script = "import sys, helpers\nhelpers.small_agent('SAC', policy__compile=True).train(60)\n"
    run_python(script + "assert not {'torch._dynamo', 'sympy'} & set(sys.modules)")


def test_a_device_is_an_order_and_cuda_a_wish():
    with pytest.raises(ValueError, match="cuda:99"):
        small_agent("DQN", policy__device="cuda:99")
    assert small_agent("DQN", policy__device="cpu", policy__cuda=True).policy.device.type == "cpu"
    assert small_agent("DQN").policy.device.type == "cpu"
    content = torch.load(small_agent("DQN").save("agent.pth.tar"))
    content["cfg"]["policy"]["device"] = "cuda:99"
    torch.save(content, "agent.pth.tar")
    assert ding_like.load("agent.pth.tar").act(np.zeros(3)) in (0, 1)


@needs_gpu
@pytest.mark.parametrize(("algorithm", "kind"), PAIRS)
def test_cuda_graphs_equal_eager(algorithm, kind):
    _, compiled = both_ways(algorithm, kind, policy__cuda=True, policy__learn__lr_scheduler=[5, 0.1])
    assert weights(compiled).is_cuda
