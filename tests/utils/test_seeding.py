"""A seeded block leaves every generator of the caller's as it was. CPU generators stand in for those of devices."""

import pytest
import torch

from ding_like.utils.seeding import seeded_process_state


@pytest.fixture
def devices(monkeypatch):
    generators = {name: torch.Generator().manual_seed(n) for n, name in enumerate([0, 1, "mps", "xpu"])}
    gpus = [generators[0], generators[1]]
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda seed: [gpu.manual_seed(seed) for gpu in gpus])
    monkeypatch.setattr(torch.cuda, "get_rng_state_all", lambda: [gpu.get_state() for gpu in gpus])
    monkeypatch.setattr(torch.cuda, "set_rng_state_all", lambda states: [*map(torch.Generator.set_state, gpus, states)])
    monkeypatch.setattr(torch.mps, "manual_seed", generators["mps"].manual_seed)
    monkeypatch.setattr(torch.xpu, "manual_seed_all", generators["xpu"].manual_seed)
    return generators


@pytest.mark.parametrize(("device", "in_use"), [("cpu", False), ("cpu", True), ("cuda:1", True)])
def test_gpus_in_use_are_seeded_and_all_devices_are_left_as_they_were(device, in_use, devices, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: in_use)
    generators = [*devices.values(), torch.default_generator]
    before = [generator.get_state() for generator in generators]
    with pytest.raises(ZeroDivisionError), seeded_process_state(torch.device(device), False, 77):
        assert [generator.initial_seed() == 77 for generator in generators] == [in_use, in_use, False, False, True]
        raise ZeroDivisionError
    assert all(generator.get_state().equal(state) for generator, state in zip(generators, before, strict=True))
