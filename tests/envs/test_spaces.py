"""Any space must pass through every verb unchanged."""

import warnings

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
from ding_like.envs.spaces.tree import leaves, put_together, value_at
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
    assert seen - {0} == {expected} and stored.dtype == dtype  # a network is first tried on zeros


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


# Other spaces than the agent's


def acting_in(space):
    return Counting(action_space=space)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (acting_in(Box(-4, 4, (1,))), acting_in(Box(0, 1, (1,)))),
        (acting_in(Box(0, 4, (1,))), acting_in(Box(0, 4, (1,), np.int64))),
        (acting_in(Box(0, 1, (4,))), acting_in(Box(0, 1, (2, 2)))),
        (acting_in(Discrete(3)), acting_in(Discrete(3, start=1))),
        (acting_in(MultiDiscrete([2, 3])), acting_in(MultiDiscrete([2, 3], start=[0, -1]))),
        (acting_in(Dict(a=Discrete(2))), acting_in(Dict(b=Discrete(2)))),
        (Sampling(Discrete(3)), Sampling(Discrete(3, start=1))),
        (Sampling(MultiDiscrete([2, 3])), Sampling(MultiDiscrete([3, 2]))),
        (Sampling(Box(0, 255, (8, 8, 3), np.uint8)), Sampling(Box(0, 1, (8, 8, 3)))),
    ],
)
def test_an_env_that_would_be_misread_or_misdriven_is_refused(ours, theirs):
    with pytest.raises(ValueError, match="eval_env has the .* space.*but the agent has"):
        ding_like.PPOF(env=ours, eval_env=theirs)
    with pytest.raises(ValueError, match="The env has the .* space.*but the agent has"):
        ding_like.load(ding_like.PPOF(env=ours).save("agent.pth"), env=theirs)


def test_wider_bounds_get_a_notice_and_equal_ones_none(capsys):
    path = small_agent("SAC", acting_in(Box(0, 0.1, (1,)))).save("agent.pth")
    ding_like.load(path, env=acting_in(Box(0, 0.1, (1,), np.float64)))
    assert "but the agent has" not in capsys.readouterr().err
    assert ding_like.load(path, env=acting_in(Box(-5, 5, (1,)))).batch_evaluate().eval_value == 5
    assert "stay within its own bounds" in capsys.readouterr().err


def test_weights_are_mapped_to_other_bounds_and_another_start(capsys):
    first = small_agent("SAC", acting_in(Box(-1, 1, (1,))))
    second = small_agent("SAC", acting_in(Box(10, 30, (1,))), policy_state_dict=first.save("a.pth"))
    assert second.act([2]) == pytest.approx(20 + 10 * first.act([2]))
    assert "stretched over" in capsys.readouterr().err
    first = small_agent("DQN", Sampling(Discrete(9), Discrete(7)))
    shifted = Sampling(Discrete(9, start=5), Discrete(7, start=-2))
    second = small_agent("DQN", shifted, policy_state_dict=first.save("b.pth"))
    assert (second.act(np.arange(9) + 5) == first.act(np.arange(9)) - 2).all()
    assert "by their position" in capsys.readouterr().err


def test_weights_are_refused_for_swapped_actions_and_images_in_other_units():
    parts = [("a", Discrete(2)), ("b", Discrete(2))]
    path = small_agent("DQN", acting_in(Dict(parts))).save("a.pth")
    with pytest.raises(ValueError, match="same order"):
        small_agent("DQN", acting_in(Dict(parts[::-1])), policy_state_dict=path)
    path = small_agent("DQN", Sampling(Box(0, 255, (8, 8, 3), np.uint8))).save("b.pth")
    small_agent("DQN", Sampling(Box(0, 1, (8, 8, 3))), policy_state_dict=path)
    with pytest.raises(ValueError, match="other units"):
        small_agent("DQN", Sampling(Box(0, 255, (8, 8, 3))), policy_state_dict=path)


@pytest.mark.parametrize(
    ("bound", "dtype"), [(3.4e38, np.float32), (1e30, np.float32), (3.4e38, np.float64), (1.7e308, np.float64)]
)
def test_huge_bounds_are_infinite(bound, dtype):
    space = Box(np.array([-bound, 0, 2], dtype), np.array([bound, bound, 4], dtype), dtype=dtype)
    assert Actions(space, scale=True).to_env(np.array([[0.5, -0.5, 0.5]])).tolist() == [[0.5, 0, 3.5]]
    with pytest.raises(ValueError, match="finite action bounds"):
        small_agent("SAC", acting_in(space))


# Casts


class Emitting(Counting):
    """Observes zeros at first, which fit any dtype, and then ``value``."""

    def __init__(self, space, value):
        super().__init__()
        self.observation_space, self.value = space, value

    def observe(self):
        return np.full(self.observation_space.shape, self.value if self.count else 0)


@pytest.mark.parametrize(
    ("space", "value"),
    [
        (Box(0, 9, (2,), np.int64), 0.5),
        (Box(0, 255, (2,), np.uint8), 0.5),
        (Box(0, 255, (2,), np.uint8), 300),
        (Box(0, 255, (8, 8), np.uint8), -1),
        (Box(0, 255, (8, 8), np.uint8), 0.5),
        (Box(0, 9, (2,), np.int32), np.nan),
        (Discrete(3), 1.5),
        (MultiBinary(2), 0.5),
    ],
)
@pytest.mark.parametrize("frames", [1, 2])
def test_a_cast_that_changes_a_value_is_refused(space, value, frames):
    agent = small_agent("DQN", instance=(env := Emitting(space, 1)), env__frame_stack=frames)
    env.value = value
    with pytest.raises(ValueError, match=rf"step\(\).*(?i:holds {value}).*dtype {space.dtype}"):
        agent.batch_evaluate()
    for batch in ((), (3,)):
        with pytest.raises(ValueError, match=f"dtype {space.dtype}"):
            agent.act(np.full((*batch, *agent.components.state.observations.space.shape), value))


@pytest.mark.parametrize(("shape", "value", "stored"), [((1,), 2.0, 2), ((8, 8), 99.5, 99)])
def test_whole_floats_are_cast_and_pixels_lose_their_fractions(shape, value, stored):
    small_agent("DQN", Emitting(Box(0, 255, shape, np.uint8), value)).collect_data(1, "data", n_sample=1)
    assert (load_dataset("data").next_obs == stored).all()


@pytest.mark.parametrize("spaces", [(Discrete(10**12), Discrete(2)), (Discrete(2), Discrete(10**12))])
def test_too_many_discrete_values_are_refused(spaces):
    with pytest.raises(ValueError, match="1,000,000,000,002 discrete values would need"):
        small_agent("DQN", Sampling(*spaces))


# What `act` takes


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e39])
def test_act_refuses_what_is_not_finite(value):
    agent = small_agent("DQN", Sampling(Dict(a=Discrete(2), b=Box(-1, 1, (2,), np.float64))))
    with pytest.raises(FloatingPointError, match="NaN or infinite observation part 'b'"):
        agent.act({"a": 0, "b": [0, value]})
    with pytest.raises(FloatingPointError, match="in row 1"):
        agent.act({"a": [0, 0], "b": [[0, 0], [0, value]]})


@pytest.mark.parametrize("space", [Box(0, 1, (2,)), Discrete(3), Tuple([Discrete(2), Discrete(2)]), NESTED])
def test_act_names_the_results_of_reset_and_step(space):
    env = Sampling(space)
    agent = small_agent("DQN", env)
    with pytest.raises(ValueError, match=r"obs, info = env.reset\(\)"):
        agent.act(env.reset())
    with pytest.raises(ValueError, match="five values that step returns"):
        agent.act(env.step(0))


@pytest.mark.parametrize("seed", range(12))
def test_act_on_a_batch_is_act_on_each(seed):
    rng = np.random.default_rng(seed)
    env = Sampling(random_space(rng, actions=False), random_space(rng, actions=True))
    agent = small_agent("PPOF", env)
    listed = [env.reset(seed=number)[0] for number in range(5)]
    columns = ([value_at(obs, path) for obs in listed] for path, _ in leaves(env.observation_space))
    for batch in (listed, put_together(env.observation_space, map(np.array, columns))):
        actions = agent.act(batch)
        for path, _ in leaves(env.action_space):
            each = np.array([value_at(agent.act(obs), path) for obs in listed], float)
            np.testing.assert_allclose(np.float64(value_at(actions, path)), each, 1e-3, 1e-4, strict=True)


def test_batches_of_one_of_tensors_and_of_none():
    agent = small_agent("SAC")
    assert agent.act(np.zeros((1, 3))).shape == (1, 1)
    assert agent.act(torch.zeros(4, 3, requires_grad=True), deterministic=False).shape == (4, 1)
    with pytest.raises(ValueError, match="empty"):
        agent.act(np.zeros((0, 3)))
    with pytest.raises(ValueError, match="outside its space"):
        small_agent("DQN", Sampling(Discrete(3))).act([0, 3])


def test_each_row_of_a_batch_has_its_mask():
    masks = np.eye(3, dtype=np.int8)[[2, 0, 1, 2]]
    space = Dict(x=Box(0, 1, (2,)), action_mask=MultiBinary(3))
    agent = small_agent("DQN", Sampling(space, Discrete(3)))
    obs = {"x": np.zeros((4, 2)), "action_mask": masks}
    assert agent.act(obs).tolist() == [2, 0, 1, 2]
    assert agent.act(obs, action_mask=masks[::-1]).tolist() == [2, 1, 0, 2]
    with pytest.raises(ValueError, match="needs 4 rows"):
        agent.act(obs, action_mask=masks[0])


# Text


class MissionSpace(gym.Space):
    """Like MiniGrid's."""

    def __init__(self):
        super().__init__(dtype=str)

    def sample(self):
        return "get to the goal"


CONSTANT = gym.spaces.Text(1, charset="a")
WITH_TEXT = Dict(mission=MissionSpace(), view=Dict(note=CONSTANT, x=Box(0, 1, (2,))))


@pytest.mark.parametrize("frames", [1, 2])
def test_text_that_never_changes_is_dropped(frames):
    agent = small_agent("DQN", Sampling(WITH_TEXT), env__frame_stack=frames)
    agent.train(32), agent.collect_data(1, "data", n_episode=1)
    data = load_dataset("data", env=Sampling(WITH_TEXT))
    assert list(data.obs) == ["view"] and list(data.obs["view"]) == ["x"]
    obs = {"mission": "go", "view": {"note": "hi", "x": data.obs["view"]["x"][0]}}
    assert ding_like.load("run").act(obs) == agent.act([obs, obs])[0] == data.action[0]


class Told(Counting):
    """Its text is one of two at the step ``when``, and else always the same."""

    def __init__(self, when):
        super().__init__(3)
        self.when = when
        self.observation_space = Dict(x=self.observation_space, order=gym.spaces.Text(1))

    def observe(self):
        return {"x": super().observe(), "order": "ab"[self.np_random.integers(2) * (self.count == self.when)]}


def test_text_that_changes_is_refused_unless_it_is_left_out():
    for env in (Told(0), Told(1), gym.vector.VectorWrapper(gym.vector.SyncVectorEnv([lambda: Told(0)]))):
        with pytest.raises(ValueError, match="'order' of .* is text that changes.*FilterObservation"):
            small_agent("DQN", env)
    small_agent("DQN", gym.wrappers.FilterObservation(Told(0), ["x"])).save("agent.pt")
    assert ding_like.load("agent.pt", env=Told(0)).deploy().eval_value == 3  # it has learned without
    assert small_agent("DQN", Told(3)).deploy().eval_value == 3  # nobody acts on an episode's last text


def test_text_is_dropped_from_a_vector_env_and_from_arrays():
    space = Dict(note=CONSTANT, x=Box(0, 1, (2,)))
    vector = gym.vector.VectorWrapper(gym.vector.SyncVectorEnv([lambda: Sampling(space)] * 2))
    assert small_agent("DQN", vector).batch_evaluate().eval_value == 3
    columns = {"obs": {"note": ["a", "bb"], "x": np.eye(2)}, "action": [0, 1], "reward": [0, 1], "terminated": [0, 1]}
    for arguments in ({}, {"observation_space": space}, {"env": Sampling(space)}):
        assert list(load_dataset(columns, **arguments).next_obs) == ["x"]


@pytest.mark.slow
def test_text_is_dropped_from_minaris_data_and_from_an_export(monkeypatch, scratch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(scratch))
    space = Dict(note=CONSTANT, x=Box(0, 1, (2,)))
    obs = {"note": ["a", "b"], "x": np.eye(2, dtype=np.float32)}
    steps = {"actions": np.array([1]), "rewards": [1.0], "terminations": [True], "truncations": [False]}
    episode = minari.data_collector.EpisodeBuffer(observations=obs, **steps)
    with warnings.catch_warnings(action="ignore"):
        stored = minari.create_dataset_from_buffers(
            "t-v0", [episode], observation_space=space, action_space=Discrete(2)
        )
    for source in (stored, "t-v0"):
        np.testing.assert_equal(load_dataset(source).next_obs, {"x": [[0, 1]]})
    agent = small_agent("DQN", Sampling(space))
    exported = torch.export.load(agent.export("policy.pt2")).module()
    assert exported({"x": torch.eye(2)}).tolist() == agent.act(obs).tolist()


# The axes that a model gets


@pytest.mark.parametrize(
    ("space", "frames", "flat", "kept"),
    [
        (Box(0, 1, (4, 4)), 1, (16,), (4, 4)),
        (Box(0, 1, (3,)), 4, (12,), (4, 3)),
        (Box(0, 1, (2, 3)), 4, (24,), (4, 2, 3)),
        (Discrete(5), 4, (20,), (4, 5)),
        (Box(0, 255, (8, 9, 3), np.uint8), 2, (6, 8, 9), (6, 8, 9)),
    ],
)
def test_an_own_encoder_gets_flat_observations_unless_the_cfg_keeps_the_axes(space, frames, flat, kept):
    for flatten, shape in ((True, flat), (False, kept)):
        encoder, seen = torch.nn.Flatten(), set()
        encoder.register_forward_pre_hook(lambda _, args, seen=seen: seen.add(args[0].shape[1:]))
        cfg = {"env__frame_stack": frames, "env__flatten_obs": flatten, "policy__model__encoder": encoder}
        agent = small_agent("DQN", Sampling(space), **cfg)
        agent.train(32)
        ding_like.load(agent.save("agent.pth"), encoder=encoder, env=Sampling(space)).batch_evaluate()
        assert seen == {shape}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_agent_keeps_the_axes_for_an_own_encoder_or_names_the_key(algorithm):
    env = Sampling(Box(0, 1, (3,)), default_kind(algorithm))
    cfg = {"env__frame_stack": 2, "env__flatten_obs": False}
    with pytest.raises(ValueError, match="flatten_obs"):
        small_agent(algorithm, env, **cfg)
    agent = small_agent(algorithm, env, **cfg, policy__model__encoder=torch.nn.Flatten())
    assert agent.train(32).train_iter
    path = agent.save("agent.pth")
    again = type(agent)(env=env, policy_state_dict=path, cfg={"policy.model.encoder": torch.nn.Flatten()})
    assert again.cfg.policy.model.obs_shape == [2, 3]


def test_a_baseline_flattens_what_an_own_model_keeps():
    model = ding_like.model.PG((2, 3), 3, encoder=torch.nn.Flatten())
    cfg = {"env__frame_stack": 2, "env__flatten_obs": False, "policy__learn__baseline": True}
    assert small_agent("PG", Sampling(Box(0, 1, (3,)), Discrete(3)), model=model, **cfg).train(16).train_iter
