"""Pretrained trunks. These need the `vision` extra, and fetch ResNet-18 from the Hugging Face hub."""

import gymnasium as gym
import numpy as np
import pytest
import timm
import torch
from helpers import Sampling, assert_same
from safetensors.torch import save_file
from small_definitions import env_for, small
from torch import nn

from ding_like.spec import Model
from ding_like.spec.trunks import FrozenTrunk

pytestmark = pytest.mark.usefixtures("no_curve")

IMAGE = gym.spaces.Box(0, 255, (40, 32, 3), np.uint8)


@pytest.fixture(scope="module")
def resnet():
    return timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()


def seeing(kind, space=IMAGE, name="resnet18", **fields):
    policy = "MultiInputPolicy" if isinstance(space, gym.spaces.Dict) else "CnnPolicy"
    env = Sampling(space, env_for(kind).action_space)
    return small(kind, env, policy=policy, use_custom_feature_extractor=name, **fields)


def trunks(model):
    policy = model.agent.policy
    networks = nn.ModuleList([policy.model, getattr(policy, "target_model", policy.model)])
    return [module for module in networks.modules() if isinstance(module, FrozenTrunk)]


def widths(model):
    return [layer.weight.shape for layer in model.agent.policy.model.modules() if isinstance(layer, nn.Linear)]


@pytest.mark.parametrize("kind", ["SAC", "PPO", "DQN"])
def test_one_trunk_keeps_its_real_weights_and_statistics(kind, resnet):
    model = seeing(kind)
    first = next(p for p in model.agent.policy.model.parameters() if p.requires_grad)
    before = first.clone()
    (trunk,) = trunks(model.learn(16))
    assert_same(trunk.network.state_dict(), resnet.state_dict())
    assert widths(model)[0] == (128, 512 * 2) and not first.equal(before)


def test_the_features_are_those_of_the_normalised_image(resnet):
    model, obs = seeing("DQN", cfe_without_linear=True), IMAGE.sample()
    image = (obs / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = resnet.forward_features(torch.tensor(image).float().permute(2, 0, 1)[None]).flatten(1)
    x = model.agent.policy.preprocessor.obs(torch.tensor(obs)[None])
    torch.testing.assert_close(model.agent.policy.model.features(x), expected, atol=1e-4, rtol=1e-4)
    assert widths(model)[0] == (8, 1024) and not model.agent.policy.model.features(x.zero_()).allclose(expected)


def test_hidden_layers_follow_the_trunk_by_default():
    model = seeing("DQN", cfe_without_linear=True, policy_kwargs={"net_arch": None})
    assert widths(model)[:2] == [(64, 1024), (64, 64)]


def test_each_image_of_a_dict_passes_through_it():
    model = seeing(
        "SAC", gym.spaces.Dict(a=IMAGE, b=gym.spaces.Box(0, 255, (16, 16, 1), np.uint8), c=gym.spaces.Discrete(3))
    )
    assert len(trunks(model.learn(9))) == 1 and widths(model)[:3] == [(256, 1024), (256, 512), (8, 515)]


@pytest.mark.parametrize(("name", "save"), [("m.pth", torch.save), ("m.safetensors", save_file)])
def test_mobilenet_from_a_file_and_then_from_a_checkpoint(name, save, scratch):
    stored = timm.create_model("mobilenetv2_100").state_dict()
    save(stored, name)
    model = seeing("A2C", name="mobilenet_v2", cfe_weights=name).learn(16)
    model.save("agent"), (scratch / name).unlink()
    for each in (model, Model.load("agent")):
        assert_same(
            dict(trunks(each)[0].network.state_dict()), {k: v for k, v in stored.items() if "classifier" not in k}
        )
    assert widths(model)[0] == (128, 1280 * 2)


def test_weights_that_cannot_be_had_are_an_error(resnet, monkeypatch):
    torch.save(resnet.state_dict(), "resnet.pth")
    with pytest.raises(ValueError, match="does not hold the weights"):
        seeing("DQN", name="mobilenet_v2", cfe_weights="resnet.pth")
    with pytest.raises(FileNotFoundError, match="cfe_weights"):
        seeing("DQN", cfe_weights="nowhere.pth")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "empty")
    with pytest.raises(RuntimeError, match="cannot be had"):
        seeing("DQN", name="mobilenet_v2")
