"""Envs that draw from Python's global generator get the numbers that they would get alone."""

import random

import gymnasium as gym
import pytest
from helpers import Counting, small_agent

from ding_like.envs.wrappers.compat import PrivateRandomness


class Drawing(gym.Env):
    """The action says how it draws: not at all, one word, a Gaussian of a pair, or a whole state's worth."""

    observation_space = action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.alone = random.Random(seed)
        return 0, {}

    def step(self, action):
        draw = [lambda _: 0, lambda r: r.getrandbits(8), lambda r: r.gauss(), lambda r: r.getrandbits(32 * 624)][action]
        return 0, 0.0, False, False, {"got": draw(random), "alone": draw(self.alone)}


def test_envs_that_take_turns_and_draw_now_and_then_keep_their_own_streams():
    envs, choices = [PrivateRandomness(Drawing()) for _ in range(2)], random.Random(0)
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    for _ in range(6000):
        info = choices.choice(envs).step(choices.choice([0, 0, 1, 1, 2, 3]))[-1]
        assert info["got"] == info["alone"]


class Gambling(Counting):
    def step(self, action):
        random.random()
        return super().step(action)


@pytest.mark.parametrize("env", [Counting, Gambling])
def test_a_callback_draws_new_numbers_which_do_not_depend_on_where_the_envs_are(env, no_curve):
    def draws(**how):
        drawn = []
        small_agent("A2C", env()).train(
            96, n_iter_log_show=1, callbacks=[lambda _: drawn.append(random.random())], **how
        )
        return drawn

    here = draws(debug=True)
    assert len(set(here)) == len(here) > 5
    assert here == draws(context="fork")
