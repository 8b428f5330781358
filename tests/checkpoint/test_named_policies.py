"""A checkpoint and a run hold several policies by name, which may have unlike algorithms and spaces."""

import copy
from contextlib import closing
from types import SimpleNamespace

import pytest
import torch
from helpers import Counting, assert_same, small_agent, training_state

from ding_like.checkpoint.checkpoint import Checkpoint, CheckpointMeta, checkpoint_content
from ding_like.checkpoint.replay_files import restore_whole
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.checkpoint.tensor_files import write_tensors
from ding_like.checkpoint.train_args import TrainArgs
from ding_like.collect.collector import CollectorBase
from ding_like.training.store import RunStore

pytestmark = pytest.mark.usefixtures("no_curve")


def players(seed):
    return {
        "hunter": small_agent("DQN", Counting(), seed=seed, exp_name="hunter"),
        "prey/0": small_agent("SAC", seed=seed, exp_name="prey"),
    }


def states_of(agents):
    return {name: agent.components.state for name, agent in agents.items()}


@pytest.fixture
def trained():
    agents = players(0)
    for agent, steps in zip(agents.values(), (32, 48), strict=True):
        agent.train(steps)
    return agents


def assert_alike(agents, others):
    assert_same(*([training_state(agent) for agent in each.values()] for each in (agents, others)))


def test_a_file_gives_each_policy_back_with_its_buffer(trained, scratch):
    write_tensors(scratch / "both", checkpoint_content(states_of(trained), CheckpointMeta(False, True), replay=True))
    stored, fresh = Checkpoint("both").policies, players(1)
    assert {
        name: (each.algorithm, each.step, each.env_spaces.observation_space.shape) for name, each in stored.items()
    } == {
        "hunter": ("DQN", 32, (1,)),
        "prey/0": ("SAC", 48, (3,)),
    }
    for name, state in states_of(fresh).items():
        stored[name].restore(state, own_model=False)
        restore_whole(state, stored[name])
    assert_alike(fresh, trained)


def test_damage_to_a_later_policy_is_found(trained):
    content = copy.deepcopy(checkpoint_content(states_of(trained), CheckpointMeta(False, True)))
    content["policy:prey/0"]["optimizer_actor"]["mean"][0] = torch.nan
    with pytest.raises(ValueError, match="damaged: 'optimizer_actor.mean' holds NaN"):
        Checkpoint(content)
    del content["policy:prey/0"]
    with pytest.raises(ValueError, match="damaged: it lacks 'policy:prey/0'"):
        Checkpoint(content)


def store_for(agents, meta, *, resuming):
    states = states_of(agents)
    first = states["hunter"]
    loop = SimpleNamespace(
        states=states, state=first, counters=first.policy.counters, iteration=0, collector=CollectorBase()
    )
    vars(loop).update(update_remainder=0, state_dict=dict, load_state_dict=lambda _: None)
    return closing(RunStore(loop, RunFolder("both"), meta, TrainArgs(step=1), [], resuming=resuming))


def test_a_snapshot_gives_each_policy_its_buffer_and_its_generator(trained):
    with store_for(trained, CheckpointMeta(False, True), resuming=False) as store:
        for _ in range(3):  # the later ones prune the files
            store.snapshot(store.new_progress(0), None)
    stored, fresh = RunFolder("both").latest(), players(1)
    for name, state in states_of(fresh).items():
        stored.policies[name].restore(state, own_model=False)
    with store_for(fresh, stored.meta, resuming=True) as store:
        store.resume()
    assert_alike(fresh, trained)
    assert_same(*([agent.policy.generator.get_state() for agent in each.values()] for each in (fresh, trained)))


def test_one_policy_has_its_keys_at_the_top():
    content = torch.load(small_agent("SAC").save("agent.pth.tar"))
    parts = {"model", "target_model", "optimizer_actor", "optimizer_critic", "inputs", "counters", "temperature"}
    assert parts | {"cfg", "algorithm", "observation_space", "origin"} < content.keys()
    assert content["policy_names"] == ["main"]
