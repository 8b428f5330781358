"""What an env's wrappers learn travels with the agent's weights."""

import gymnasium as gym
import numpy as np
import pytest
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


LEARNERS = {  # the wrapper, its count, and what it has learned
    "NormalizeObservation": (wrappers.NormalizeObservation, lambda env: (env.obs_rms.count, *env.obs_rms.mean)),
    "NormalizeReward": (wrappers.NormalizeReward, lambda env: (env.return_rms.count, env.return_rms.var)),
    "Centred": (Centred, lambda env: (env.n, *env.total)),
    "late": (lambda env: Centred(env, waits=150), lambda env: (env.n, *env.total)),
    "Standardised": (Standardised, lambda env: (env.count, *env.mean)),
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


def test_an_env_without_the_wrapper_is_refused_unless_only_rewards_differ():
    for wrapper in (wrappers.NormalizeObservation, Standardised):
        with pytest.raises(ValueError, match=f"{wrapper.__name__}, and eval_env has no such wrapper"):
            PPOF(env=wrapper(Noisy()), eval_env=Noisy)
    with pytest.raises(ValueError, match="behind NormalizeObservation"):
        ding_like.load(PPOF(env=wrappers.NormalizeObservation(Noisy())).save("agent.pth"), env=Noisy)
    agent = PPOF(env=wrappers.NormalizeReward(Noisy()), eval_env=Noisy)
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
        self.last = obs  # which a new wrapper does not have yet
        return np.float32(obs - self.parts["all"].mean)


def test_those_in_a_dict_and_those_set_late_are_stored():
    agent = PPOF(env=(env := EachPart(Noisy())), cfg=small_cfg("PPOF"))
    agent.train(20)
    ding_like.load(agent.save("agent.pt"), env=(new := EachPart(Noisy())))
    assert new.parts["all"].count == env.parts["all"].count > 20 and (new.last == env.last).all()


@pytest.mark.parametrize("eval_env", [lambda: Centred(Noisy()), Noisy], ids=["with", "without"])
def test_best_does_not_refuse_the_eval_env_that_chose_it(eval_env, capsys):
    agent = PPOF(env=Centred(Noisy()), eval_env=eval_env, cfg=small_cfg("PPOF"))
    agent.train(20)
    assert agent.best is agent
    assert ("eval_env lacks it" in "".join(capsys.readouterr())) == (eval_env is Noisy)


def test_an_eval_env_that_alone_normalises_is_refused():
    with pytest.raises(ValueError, match="eval_env has NormalizeObservation"):
        PPOF(env=Noisy, eval_env=wrappers.NormalizeObservation(Noisy()))
