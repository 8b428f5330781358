"""What an env's wrappers learn travels with the agent's weights."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from gymnasium.wrappers.utils import RunningMeanStd
from helpers import Noisy, small_agent, small_cfg

import ding_like
from ding_like import PPOF

pytestmark = pytest.mark.usefixtures("no_curve")


class Centred(gym.ObservationWrapper):
    """Subtracts a running mean, which it keeps in plain attributes, and only after some observations."""

    def __init__(self, env, waits=0):
        super().__init__(env)
        self.total, self.n, self.waits, self.gain = None, 0, waits, 1.0

    def observation(self, obs):
        self.total = obs if self.total is None else self.total + obs
        self.n += 1
        return self.gain * (obs - (self.n > self.waits) * self.total / self.n).astype(np.float32)


class Standardised(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.mean, self.var, self.count = np.zeros(3), np.ones(3), 0

    def step(self, action):
        obs, *rest = self.env.step(action)
        self.count += 1
        self.mean += (obs - self.mean) / self.count
        return np.float32(obs - self.mean), *rest


class InTorch(gym.Wrapper):
    """Its mean and variance are the buffers of a module, and its count is none."""

    def __init__(self, env):
        super().__init__(env)
        self.scaler = torch.nn.Module()
        self.scaler.register_buffer("mean", torch.zeros(3))
        self.scaler.register_buffer("var", torch.ones(3, dtype=torch.bfloat16))
        self.scaler.count = 0

    def step(self, action):
        obs, *rest = self.env.step(action)
        self.scaler.count += 1
        self.scaler.mean += (torch.from_numpy(obs) - self.scaler.mean) / self.scaler.count
        return obs - self.scaler.mean.numpy(), *rest


LEARNERS = {  # the wrapper, its count, and what it has learned
    "NormalizeObservation": (wrappers.NormalizeObservation, lambda env: (env.obs_rms.count, *env.obs_rms.mean)),
    "NormalizeReward": (wrappers.NormalizeReward, lambda env: (env.return_rms.count, env.return_rms.var)),
    "Centred": (Centred, lambda env: (env.n, *env.total)),
    "late": (lambda env: Centred(env, waits=150), lambda env: (env.n, *env.total)),
    "Standardised": (Standardised, lambda env: (env.count, *env.mean)),
    "InTorch": (InTorch, lambda env: (env.scaler.count, *env.scaler.mean.tolist())),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_checkpoints_hold_them(name):
    wrapper, learned = LEARNERS[name]
    agent = small_agent("PPOF", instance=(env := wrapper(Noisy(50))))
    agent.train(64)
    assert learned(env)[0] >= 64
    path = agent.save("agent.pth")
    for restore in (
        lambda env: ding_like.load(path, env=env),
        lambda env: ding_like.load(path, eval_env=env),
        lambda env: PPOF(env=env, policy_state_dict=path),
    ):
        restore(other := wrapper(Noisy(50)))
        assert learned(other) == pytest.approx(learned(env))
    ding_like.load(ding_like.load(path).save("again.pth"), env=(other := wrapper(Noisy(50))))
    assert learned(other) == pytest.approx(learned(env))


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("given", ["function", "cfg"])
def test_there_is_one_set_which_outlasts_a_call_however_the_wrapper_came(given, name):
    wrapper, learned = LEARNERS[name]
    made = []

    def noting(env):
        made.append(wrapper(env))
        return made[-1]

    if given == "function":
        agent = PPOF(env=lambda: noting(Noisy()), cfg=small_cfg("PPOF"))
    else:
        agent = PPOF(env=Noisy, cfg=small_cfg("PPOF", env__env_wrapper=[noting]))
    the_one = made[-1]
    agent.train(32)
    count = learned(the_one)[0]
    agent.train(32)
    assert made[-1] is the_one and learned(the_one)[0] > count + 31


def test_a_setting_of_a_wrapper_is_no_statistic():
    agent = small_agent("PPOF", instance=(env := Centred(Noisy())))
    agent.train(32, callbacks=[lambda _: setattr(env, "gain", env.gain + 1)])
    env.gain = 0.5
    agent.best  # noqa: B018
    assert env.gain == 0.5


def test_best_comes_with_its_own():
    agent = small_agent("PPOF", instance=(env := wrappers.NormalizeObservation(Noisy(50))))
    agent.train(32)
    ding_like.load("run/ckpt/eval.pth.tar", env=(other := wrappers.NormalizeObservation(Noisy(50))))
    agent.collect_data(n_episode=9)
    assert env.obs_rms.count > other.obs_rms.count
    agent.best  # noqa: B018
    assert (env.obs_rms.count, *env.obs_rms.mean) == (other.obs_rms.count, *other.obs_rms.mean)


@pytest.mark.parametrize("name", LEARNERS)
def test_eval_env_follows_the_training_envs(name):
    wrapper, learned = LEARNERS[name]
    agent = PPOF(env=(env := wrapper(Noisy())), eval_env=(judge := wrapper(Noisy())))
    agent.collect_data(n_episode=40)
    agent.deploy()
    assert 200 <= learned(env)[0] < learned(judge)[0] < learned(env)[0] + 7


def test_a_vector_envs_are_followed_too():
    def make():
        return wrappers.vector.NormalizeObservation(gym.make_vec("Pendulum-v1", 2, "sync", max_episode_steps=3))

    agent = PPOF(env=(env := make()), eval_env=(judge := make()))
    agent.collect_data(n_episode=20)
    agent.deploy()
    assert 60 <= env.obs_rms.count < judge.obs_rms.count < env.obs_rms.count + 9


class Renamed(wrappers.NormalizeObservation):
    pass


@pytest.mark.parametrize("wrapper", [wrappers.NormalizeObservation, Renamed, Standardised, Centred])
def test_a_normaliser_must_be_in_both_envs_and_within_reach(wrapper):
    name = wrapper.__name__
    with pytest.raises(ValueError, match=f"{name}, and eval_env has no such wrapper"):
        PPOF(env=wrapper(Noisy()), eval_env=Noisy)
    with pytest.raises(ValueError, match=f"eval_env has {name}"):
        PPOF(env=Noisy, eval_env=wrapper(Noisy()))
    path = PPOF(env=wrapper(Noisy())).save("agent.pth")
    for given in ("env", "eval_env"):
        with pytest.raises(ValueError, match=f"behind {name}"):
            ding_like.load(path, **{given: Noisy})
    vector = gym.vector.AsyncVectorEnv([lambda: wrapper(Noisy())])
    with closing(vector), pytest.raises(ValueError, match=f"{name} inside an AsyncVectorEnv"):
        PPOF(env=vector)


class RenamedForRewards(wrappers.NormalizeReward):
    pass


class Delayed(gym.ObservationWrapper):
    def reset(self, **options):
        self.earlier = np.zeros(3, np.float32)
        return super().reset(**options)

    def observation(self, obs):
        obs, self.earlier = self.earlier, obs
        return obs


@pytest.mark.parametrize("wrapper", [wrappers.NormalizeReward, RenamedForRewards, Delayed])
def test_other_envs_may_lack_a_wrapper_of_rewards_or_of_an_episodes_state(wrapper):
    agent = PPOF(env=wrapper(Noisy()), eval_env=Noisy, cfg=small_cfg("PPOF"))
    agent.train(20)
    assert ding_like.load(agent.save("agent.pth"), env=Noisy).deploy() == agent.deploy()


def test_replay_freezes_them_after_its_warm_up(capsys):
    agent = small_agent("DQN", instance=(env := wrappers.NormalizeObservation(Noisy(50))))
    agent.train(64)
    assert env.update_running_mean  # too few samples so far
    env.obs_rms.count = 990.0
    agent.train(64)
    count = env.obs_rms.count
    agent.train(32)
    assert env.obs_rms.count == count >= 1000 and "update_running_mean = False" in capsys.readouterr().err
    ding_like.load(agent.save("agent.pth"), env=(other := wrappers.NormalizeObservation(Noisy(50))))
    assert not other.update_running_mean


class EachPart(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.parts = {"all": RunningMeanStd(shape=(3,))}

    def observation(self, obs):
        self.parts["all"].update(obs[None])
        self.total = getattr(self, "total", 0) + obs  # which a new wrapper does not have yet
        return np.float32(obs - self.parts["all"].mean)


def test_those_in_a_dict_and_those_set_late_are_stored():
    agent = PPOF(env=(env := EachPart(Noisy())), cfg=small_cfg("PPOF"))
    agent.train(20)
    ding_like.load(agent.save("agent.pt"), env=(new := EachPart(Noisy())))
    assert new.parts["all"].count == env.parts["all"].count > 20 and (new.total == env.total).all()


def test_best_does_not_refuse_the_eval_env_that_chose_it():
    agent = PPOF(env=Centred(Noisy()), eval_env=lambda: Centred(Noisy()), cfg=small_cfg("PPOF"))
    agent.train(20)
    assert agent.best is agent


class Scaled(gym.ObservationWrapper):
    """Learns nothing until an observation is large."""

    largest = 10.0

    def observation(self, obs):
        if obs.max() > self.largest:
            self.largest = float(obs.max())
        return obs / self.largest


def test_a_wrapper_that_begins_to_learn_late_is_stored_and_needed():
    agent = PPOF(env=(env := Scaled(Noisy())), eval_env=Noisy, cfg=small_cfg("PPOF"))
    env.unwrapped.centre = 50
    with pytest.raises(ValueError, match="Scaled, and eval_env has no such wrapper"):
        agent.train(20)
    loaded = ding_like.load(agent.save("agent.pt"), env=lambda: Scaled(Noisy()))
    assert loaded.envs.get_attr("largest") == (env.largest,) and env.largest > 40


class Welford(gym.Wrapper):
    """A normaliser by what it does, and by none of its names."""

    def __init__(self, env):
        super().__init__(env)
        self.mu, self.n = np.zeros(3), 0

    def step(self, action):
        obs, *rest = self.env.step(action)
        self.n += 1
        self.mu += (obs - self.mu) / self.n
        return np.float32(obs - self.mu), *rest


@pytest.mark.parametrize("given", [lambda env: env, lambda env: lambda: Welford(Noisy(50))], ids=["instance", "maker"])
def test_any_wrapper_whose_observations_depend_on_earlier_episodes_is_a_normaliser(given):
    agent = PPOF(env=given(env := Welford(Noisy(50))), cfg=small_cfg("PPOF"))
    assert env.n == 0 and "step" not in vars(env) | vars(env.env)
    agent.train(20)
    ding_like.load(path := agent.save("agent.pt"), env=(new := Welford(Noisy(50))))
    assert (new.n,) == agent.envs.get_attr("n") and new.mu == pytest.approx(50, abs=1)
    with pytest.raises(ValueError, match="behind Welford"):
        ding_like.load(path, env=Noisy)


class Curriculum(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.level = np.zeros(1)

    def reset(self, **options):
        self.level += 1
        self.env.centre = self.level[0]
        return self.env.reset(**options)


def test_a_wrapper_that_changes_the_task_is_none():
    agent = PPOF(env=Curriculum(Noisy()), eval_env=Noisy)
    assert not agent.components.envs.train.statistics


def test_a_wrapper_keeps_an_array_that_the_user_edits_in_place():
    (env := Centred(Noisy())).gain = gain = np.ones(3, np.float32)
    PPOF(env=env)
    assert env.gain is gain


def test_an_envs_own_mean_var_and_count_are_no_statistics():
    def demand(mean):
        env = Noisy()
        env.mean, env.var, env.count = mean, 1.0, 0
        return env

    agent = PPOF(env=lambda: demand(1.0), eval_env=(judge := demand(5.0)))
    agent.deploy()
    assert judge.mean == 5 and not agent.components.envs.train.is_instance
