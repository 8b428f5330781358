"""The comparison with torch must catch small and late faults, and let rounding pass."""

import ctypes
import shutil

import pytest
import torch
from torch import nn

from ding_like.compiler.captured import Captured
from ding_like.compiler.formulas import FORMULAS
from ding_like.learn import Adam

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")


def train(model, loss, calls=6):
    torch.manual_seed(0)
    adam, x, reasons = Adam(model.parameters(), 1e-3), torch.zeros(32, 16), []
    captured = Captured(lambda: adam.minimize(loss(x)) or [], torch.device("cpu"), reasons.append)
    for _ in range(calls):
        x.normal_()
        captured.run()
    return reasons


@pytest.mark.parametrize("factor", ["1.0f", "1.05f"])
def test_one_small_layer_whose_gradient_is_five_percent_off(factor, monkeypatch):
    monkeypatch.setitem(FORMULAS, "tanh_backward", f"{factor} * " + FORMULAS["tanh_backward"])
    large = nn.Sequential(nn.Linear(16, 256), nn.SiLU(), nn.Linear(256, 256), nn.SiLU(), nn.Linear(256, 1))
    small = nn.Linear(16, 1)
    reasons = train(nn.ModuleList([large, small]), lambda x: (large(x) + 0.01 * small(x).tanh() - 1).square().mean())
    assert reasons == ([] if factor == "1.0f" else ["the compiled code gave other results than torch"])


def test_a_gradient_that_is_all_rounding_is_no_fault():
    model = nn.Sequential(nn.Linear(16, 8), nn.BatchNorm1d(8), nn.Linear(8, 1))  # the first bias has no effect
    assert not train(model, lambda x: (100 * model(x) - x[:, :1]).square().mean(), calls=70)


def test_a_fault_that_shows_only_on_later_data(monkeypatch):
    monkeypatch.setitem(FORMULAS, "relu", "least(most({self}, 0), 100)")
    x, reasons = torch.zeros(2), []
    captured = Captured(lambda: [x.add_(1).relu()], torch.device("cpu"), reasons.append)
    results = [float(captured.run()[0][0]) for _ in range(200)]
    assert "other results" in reasons[0] and results[110] == 100 and results[127:] == list(range(128, 201))


def test_state_that_no_guard_sees_is_caught_later():
    hidden, x, reasons = (ctypes.c_float * 1)(1), torch.ones(2), []
    captured = Captured(lambda: [x * hidden[0]], torch.device("cpu"), reasons.append)
    for call in range(40):
        hidden[0] = 1 + (call > 20)
        result = captured.run()
    assert "other results" in reasons[0] and result[0].tolist() == [2, 2]


def test_a_nan_that_torch_does_not_give_is_caught_at_once(monkeypatch):
    monkeypatch.setitem(FORMULAS, "relu", "__builtin_sqrtf({self} * {self} * {self}) * 0")
    x, reasons = -torch.ones(2), []
    captured = Captured(lambda: [x.relu()], torch.device("cpu"), reasons.append)
    assert [captured.run()[0].tolist() for _ in range(2)] == [[0, 0]] * 2 and "NaN" in reasons[0]
