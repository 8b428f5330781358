import copy

import pytest
import torch
from torch import nn

from ding_like.learn.optimizer import Adam
from ding_like.learn.target_network import TargetNetwork


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))


@pytest.mark.parametrize(
    ("options", "clip"),
    [
        ({}, {}),
        ({"betas": (0.5, 0.9), "eps": 1e-2, "weight_decay": 0.1}, {"clip_norm": 0.05}),
        ({}, {"clip_value": 0.01}),
    ],
)
def test_steps_equal_torch_optim(options, clip):
    ours, theirs = network(), network()
    adam = Adam(ours.parameters(), 1e-2, **options, **clip)
    reference = torch.optim.AdamW(theirs.parameters(), 1e-2, **{"weight_decay": 0, **options})
    for _ in range(50):
        x = torch.randn(16, 3)
        adam.minimize((ours(x) - x[:, :1]).square().mean())
        reference.zero_grad()
        (theirs(x) - x[:, :1]).square().mean().backward()
        if "clip_norm" in clip:
            nn.utils.clip_grad_norm_(theirs.parameters(), clip["clip_norm"])
        if "clip_value" in clip:
            nn.utils.clip_grad_value_(theirs.parameters(), clip["clip_value"])
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-5, rtol=1e-4)


def test_own_rates_equal_torch_optims_groups():
    ours, theirs, x = network(), network(), torch.randn(16, 3)
    adam = Adam(ours.parameters(), 1e-3, own_lr=dict.fromkeys(ours[2].parameters(), 1e-2))
    reference = torch.optim.Adam([{"params": theirs[0].parameters()}, {"params": theirs[2].parameters(), "lr": 1e-2}])
    for _ in range(20):
        adam.minimize(ours(x).square().mean())
        reference.zero_grad()
        theirs(x).square().mean().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-5, rtol=1e-4)


def test_frozen_and_unused_parameters_stay():
    model = network()
    model[0].requires_grad_(False)
    model.unused = nn.Parameter(torch.ones(2))
    before = copy.deepcopy(model.state_dict())
    Adam(model.parameters(), 0.1).minimize(model(torch.ones(1, 3)).sum())
    assert [name for name, value in model.state_dict().items() if not value.equal(before[name])] == [
        "2.weight",
        "2.bias",
    ]


def test_the_polyak_step_averages():
    model = nn.Linear(1, 1)
    target = TargetNetwork(model, Adam(model.parameters(), 0.1))
    nn.init.constant_(model.weight, 10), nn.init.constant_(target.module.weight, 2)
    target.update(0.25)
    assert target.module.weight.item() == 4
