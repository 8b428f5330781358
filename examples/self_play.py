"""Self-play: tic-tac-toe, learned against the agent's own earlier selves and scored against random play."""

import copy

import gymnasium as gym
import numpy as np
import torch

import ding_like

LINES = np.array([[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]])


def view(board):
    """The squares of the player who is to move, and then the other's."""
    return np.float32([*(board == 1), *(board == -1)])


class TicTacToe(gym.Env):
    """The agent is 1, and the opponent -1. Either may begin."""

    observation_space = gym.spaces.Box(0, 1, (18,))
    action_space = gym.spaces.Discrete(9)
    opponent = None  # a Q-network, or None for random play

    def action_masks(self):
        return self.board == 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed, options=options)
        self.board = np.zeros(9, int)
        if self.np_random.random() < 0.5:
            self.reply()
        return view(self.board), {}

    def reply(self):
        # An opponent that always played its best would show the agent only a few positions.
        if self.opponent is None or self.np_random.random() < 0.4:
            values = self.np_random.random(9)
        else:
            with torch.no_grad():
                values = self.opponent(torch.from_numpy(view(-self.board))[None])["logit"][0].numpy()
        self.board[np.where(self.board == 0, values, -np.inf).argmax()] = -1

    def winner(self):
        sums = self.board[LINES].sum(1)
        return int(3 in sums) - int(-3 in sums)

    def step(self, action):
        self.board[action] = 1
        if not self.winner() and 0 in self.board:
            self.reply()
        winner = self.winner()
        reward = {1: 1.0, 0: 0.0, -1: -3.0}[winner]  # not losing matters most
        return view(self.board), reward, bool(winner or 0 not in self.board), False, {"lost": winner < 0}


def renew_opponent(_row):
    agent.envs.set_attr("opponent", copy.deepcopy(agent.policy.model), only="train")


# The opponent calls the bare network, so observations must not be normalised before it.
cfg = {"env.norm_obs.use_norm": False, "env.info_keys": ["lost"], "policy.nstep": 1}
agent = ding_like.DQNAgent(env=TicTacToe, cfg=cfg)
agent.train(step=50_000, callbacks=[renew_opponent])
losses = agent.best.batch_evaluate(env_num=50, n_evaluator_episode=2000).lost
print(f"It loses {losses:.1%} of its games against random play.")
