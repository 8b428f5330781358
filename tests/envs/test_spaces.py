"""Any space must pass through every verb unchanged."""

import gymnasium as gym
import h5py
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from helpers import ALGORITHMS, PAIRS_OF_PARTS, Counting, Sampling, default_kind, random_space, small_agent

import ding_like
from ding_like.config.common import EnvConfig
from ding_like.data import load_dataset
from ding_like.envs.spaces.actions import Actions
from ding_like.envs.spaces.observations import Observations
from ding_like.envs.spaces.tree import leaves, value_at
from ding_like.model import DQN
from ding_like.policy.common.preprocessing import Preprocessor

pytestmark = pytest.mark.usefixtures("no_curve")


def through_every_verb(algorithm, env, **cfg):
    agent = small_agent(algorithm, env, **cfg)
    assert agent.train(32).train_iter  # the env checks every action
    assert agent.best.deploy().eval_value == agent.batch_evaluate(2, 2).eval_value == 3
    obs, loaded = env.reset(seed=0)[0], ding_like.load(agent.save("agent.pth.tar"))
    np.testing.assert_equal(loaded.act(obs), agent.act(obs))
    assert env.action_space.contains(loaded.act(obs)) and env.action_space.contains(loaded.act(obs, False))

    Sampling.log.clear()
    agent.collect_data(1, n_episode=2, deterministic=False)
    data = load_dataset("run/demo_data")
    assert (data.observation_space, data.action_space, len(data)) == (env.observation_space, env.action_space, 6)
    for column in ("obs", "action", "next_obs"):
        for path, leaf in leaves(env.action_space if column == "action" else env.observation_space):
            emitted = np.array([value_at(step[column], path) for step in Sampling.log], leaf.dtype)
            np.testing.assert_array_equal(value_at(data[column], path), emitted, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_random_spaces(seed):
    rng = np.random.default_rng(seed)
    env = Sampling(random_space(rng, actions=False), random_space(rng, actions=True))
    able = [
        name for name in ALGORITHMS if Actions(env.action_space).kind in ding_like.supported_algo[name].action_kinds()
    ]
    through_every_verb(able[rng.integers(len(able))], env)


NESTED = Dict(
    eye=Box(0, 255, (10, 12, 3), np.uint8), body=Dict(legs=Tuple([Discrete(3), Box(-5, 5, (2,), np.float64)]))
)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_nested_dict_with_every_agent(algorithm):
    through_every_verb(algorithm, Sampling(NESTED, default_kind(algorithm)))
    with h5py.File("run/demo_data/demos.hdf5") as file:
        assert file["obs/body/legs/1"].shape == (6, 2)


@pytest.mark.parametrize(("algorithm", "kind"), PAIRS_OF_PARTS)
def test_actions_of_several_parts(algorithm, kind):
    spaces = [MultiDiscrete([11, 11, 2, 2]), MultiBinary([3, 2])]
    if kind == "hybrid":
        spaces = [Dict(action_type=Discrete(3, start=1), action_args=Box(2, 9, (2,), np.float64))]
    for space in spaces:
        through_every_verb(algorithm, Sampling(Box(0, 1, (2,), np.float64), space))


def network_input(space, obs, frames=1):
    layout = Observations(space, frames)
    return Preprocessor(layout, EnvConfig(), 1).obs(torch.tensor(layout.array(obs)[None]))


def test_network_input_by_hand():
    space = Dict(a=MultiDiscrete([2, 3], start=[5, -1]), b=Tuple([MultiBinary([2, 1]), Box(0, 9, (), np.int16)]))
    seen = network_input(space, {"a": [6, -1], "b": ([[1], [0]], 7)})
    assert {name: x.tolist() for name, x in seen.items()} == {"a": [[0, 1, 1, 0, 0]], "b/0": [[1, 0]], "b/1": [[7]]}
    with pytest.raises(ValueError, match="part 'a'.*outside its space"):
        network_input(space, {"a": [7, -1], "b": ([[1], [0]], 7)})
    with pytest.raises(ValueError, match="no part 'b/0'"):
        network_input(space, {"a": [6, -1]})


def test_images_in_either_layout_give_the_same_input():
    pixels = np.random.default_rng(0).integers(256, size=(2, 3, 64, 48), dtype=np.uint8)
    for first, frames in ((pixels[0], 1), (pixels, 2), (pixels[0, :1], 1)):
        for image in (first, np.moveaxis(first, -3, -1)):
            seen = network_input(Box(0, 255, image.shape, np.uint8), image, frames)
            assert seen.equal(torch.tensor(first).reshape(1, -1, 64, 48) / 255)
    assert network_input(Box(0, 255, (64, 48), np.uint8), pixels[0, 0]).equal(seen)


@pytest.mark.parametrize("algorithm", ["DQN", "PPOF"])
@pytest.mark.parametrize(("dtype", "expected"), [(np.uint8, 1), (np.float32, 255)])
def test_pixels_are_scaled_once_everywhere_and_floats_never(algorithm, dtype, expected):
    white, seen = np.full((8, 8, 3), 255, dtype), set()
    agent = small_agent(
        algorithm, gym.wrappers.TransformObservation(Counting(), lambda _: white, Box(0, 255, (8, 8, 3), dtype))
    )
    agent.policy.model.encoder.register_forward_pre_hook(lambda _, args: seen.update(args[0].unique().tolist()))
    agent.train(32), agent.act(white), agent.collect_data(n_sample=2)
    stored = load_dataset("run/demo_data").obs
    seen.update(agent.policy.preprocessor.obs(torch.tensor(stored)).unique().tolist())
    assert seen == {expected} and stored.dtype == dtype


@pytest.mark.parametrize("shape", [(3, 1, 1), (1, 5, 300), (3, 36, 36), (3, 400, 600)])
def test_images_of_any_size_make_a_modest_network(shape):
    model = DQN(shape, 2, [32, 64, 64, 256])
    assert model(torch.zeros(2, *shape))["logit"].shape == (2, 2)
    assert sum(weight.numel() for weight in model.parameters()) < 5e6


def test_only_the_vectors_beside_an_image_are_normalised():
    space = Dict(eye=Box(0, 255, (8, 8), np.uint8), level=Box(1000, 1001, (1,)))
    agent = small_agent("DQN", Sampling(space))
    agent.train(64)
    row = agent.policy.preprocessor.observations.array({"eye": np.full((8, 8), 255), "level": [1000.5]})
    seen = agent.policy.preprocessor.obs(torch.tensor(row[None]))
    assert seen["eye"].unique().tolist() == [1] and seen["level"].abs() < 1


class InPlace(Counting):
    def __init__(self):
        super().__init__()
        self.observation_space, self.array = Dict(n=self.observation_space), np.zeros(1, np.float32)

    def observe(self):
        self.array[0] = self.count
        return {"n": self.array}


def test_frames_are_stacked_within_an_episode():
    agent = small_agent("PPOF", InPlace(), env__frame_stack=3)
    agent.train(16)
    again = ding_like.PPOF(env=InPlace(), policy_state_dict=agent.save("agent.pth.tar"))
    again.collect_data(1, "data", n_sample=6)
    stacks = load_dataset("data").obs["n"][..., 0].tolist()
    assert stacks == [[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3], [2, 3, 4], [0, 0, 0]]
    with pytest.raises(ValueError, match=r"shape \(3, 1\)"):
        agent.act({"n": [0.0]})


def test_a_nan_in_one_part_is_reported():
    class Failing(InPlace):
        def observe(self):
            return {"n": np.float32([np.nan if self.count == 4 else 0])}

    with pytest.raises(FloatingPointError, match="observation"):
        small_agent("DQN", Failing()).train(32)


def test_an_eval_env_or_a_checkpoint_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="eval_env has.*with 4 values.*agent has.*with 3 values"):
        ding_like.DQNAgent(env=Sampling(Discrete(3)), eval_env=Sampling(Discrete(4)))
    path = ding_like.DQNAgent(env=Sampling(Dict(a=Discrete(3)))).save("agent.pth.tar")
    with pytest.raises(ValueError, match="shape a.*shape b"):
        ding_like.DQNAgent(env=Sampling(Dict(b=Discrete(3))), policy_state_dict=path)


def test_keys_that_would_share_a_name_are_refused():
    with pytest.raises(ValueError, match="alike as text"):
        small_agent("DQN", Sampling(Dict([(1, Discrete(2)), ("1", Discrete(2))])))
