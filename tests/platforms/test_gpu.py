"""The main scenarios on an imitation GPU. None of this has run on a real one."""

import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import Masked, Noisy, Sampling, assert_same, random_play, small_agent, small_offline, weights
from imitation_gpu import ImitationGPU
from small_definitions import small
from torch import nn

import ding_like
import ding_like.compiler.captured
from ding_like.offline import Trainer, load_config

pytestmark = pytest.mark.usefixtures("no_curve")

ON_GPU = {"policy__cuda": True, "env__n_evaluator_episode": 1, "env__evaluator_env_num": 1}


@pytest.fixture
def gpu():
    with ImitationGPU().installed() as gpu:
        yield gpu


def test_the_imitation_refuses_what_cuda_does(gpu):
    here = torch.ones(2, device="cuda")
    assert (here * torch.tensor(2.0)).is_cuda and here.cpu().numpy().tolist() == [1, 1]
    for mistake in (here.numpy, lambda: here + torch.ones(2), lambda: here.normal_(generator=torch.Generator())):
        with pytest.raises((TypeError, RuntimeError), match="GPU|another device"):
            mistake()
    with pytest.raises(RuntimeError, match="captured"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        here.sum().item()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        here.add_(here * 2)
    graph.replay()
    assert here.tolist() == [3, 3]


def images():
    return Sampling(gym.spaces.Box(0, 255, (8, 8, 3), np.uint8))


@pytest.mark.parametrize(
    ("algorithm", "env", "cfg"),
    [
        ("SAC", Noisy(action_space="continuous"), {}),
        ("DQN", images(), {"policy__priority": True}),
        ("C51", Masked("info"), {}),
        ("PPOF", Noisy(action_space="hybrid"), {"policy__rnd__when": "always"}),
        ("A2C", Noisy(), {"policy__model__memory": "gru", "policy__learn__sequence_length": 2}),
    ],
    ids=["SAC", "DQN-images", "C51-masks", "PPOF-hybrid", "A2C-memory"],
)
def test_an_agent_trains_by_cuda_graphs_and_opens_without_a_gpu(algorithm, env, cfg):
    obs, info = env.reset(seed=0)
    with ImitationGPU().installed() as gpu:
        agent = small_agent(algorithm, env, policy__compile=True, **ON_GPU, **cfg)
        first = weights(agent)
        agent.train(32)
        assert gpu.replays and first.is_cuda and not weights(agent).equal(first)
        action = agent.act(obs, **info)
    assert str(ding_like.load("run").act(obs, **info)) == str(action)


def test_cuda_graphs_give_the_eager_weights_and_every_verb_works(gpu):
    eager, agent = (
        small_agent(
            "TD3",
            "Pendulum-v1",
            exp_name=str(each),
            policy__compile=each,
            **ON_GPU,
            env__kwargs={"max_episode_steps": 4},
            env__stop_value=math.inf,
        )
        for each in (False, True)
    )
    for each in (eager, agent):
        each.train(48)
    assert_same(weights(agent).cpu(), weights(eager).cpu())
    loaded = ding_like.load("True")
    assert loaded.policy.device.type == "cuda" and loaded.train(1).env_step > 48
    assert np.isfinite(loaded.best.batch_evaluate(1, 1).eval_value)
    assert len(ding_like.data.load_dataset(loaded.collect_data(1, n_sample=3, deterministic=False))) == 3


def test_without_free_memory_nothing_is_captured(gpu):
    gpu.free_bytes = 2**22  # four times what an eager step has taken
    with pytest.raises(Exception, match="too little free memory"):
        small_agent("A2C", policy__compile=True, **ON_GPU, policy__model__encoder_hidden_size_list=[4]).train(1)


class OnDevice(gym.vector.VectorWrapper):
    """A simulator whose tensors are on the GPU."""

    def reset(self, **options):
        obs, info = self.env.reset(**options)
        return torch.as_tensor(obs, device="cuda"), info

    def step(self, actions):
        assert actions.is_cuda
        *arrays, info = self.env.step(actions.cpu().numpy())
        return *(torch.as_tensor(each, device="cuda") for each in arrays), info


@pytest.mark.usefixtures("gpu")
def test_the_policy_follows_an_env_to_the_gpu():
    agent = small_agent("PPOF", lambda: OnDevice(gym.vector.SyncVectorEnv([Noisy] * 2)), env__n_evaluator_episode=1)
    assert agent.train(16).train_iter and weights(agent).is_cuda


@pytest.mark.usefixtures("gpu")
def test_offline_agents_the_trainer_and_definitions():
    data = random_play(Noisy(action_space="continuous"), 20)
    agent = small_offline("MOPO", data=data, **ON_GPU, policy__dynamics__hidden_size_list=[4])
    model = {"model_name": "m", "m": {"train_schedule": ["b", "d", "q", "vae_s", "agent"]}}
    Trainer(agent, data, load_config({"model": model}, {"train.total_train_steps": 2})).train()
    assert agent.global_step == 2 and weights(agent).is_cuda
    assert weights(small("PPO").learn(1).agent).is_cuda


class Recurrent(nn.Module):
    """Notes the mode of each pass that is differentiated. cuDNN's recurrent layers need that to be training."""

    modes = []

    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 4)

    def forward(self, x):
        output, mode = self.gru(x[None])[0][0], self.gru.training
        if output.requires_grad and torch.backends.cudnn.enabled:
            output.register_hook(lambda _: self.modes.append(mode))
        return output


@pytest.mark.parametrize("algorithm", ["PPOF", "PG", "SAC", "IQL"])
def test_cudnn_differentiates_only_in_training_mode(algorithm):
    Recurrent.modes.clear()
    agent = (small_offline if algorithm == "IQL" else small_agent)(algorithm, policy__model__encoder=Recurrent())
    agent.train(2 if algorithm == "IQL" else 20)
    assert set(Recurrent.modes) == {True} and torch.backends.cudnn.enabled
    networks = [part for part in vars(agent.policy).values() if isinstance(part, nn.Module)]
    assert not any(each.training for part in networks for each in part.modules() if isinstance(each, nn.GRU))


def test_cudnn_is_deterministic_while_training_only():
    seen = []

    class Look(ding_like.Callback):
        def on_train_start(self, run):
            seen.append(torch.backends.cudnn.deterministic)

    small_agent("A2C").train(1, callbacks=[Look()])
    assert seen == [True] and not torch.backends.cudnn.deterministic
