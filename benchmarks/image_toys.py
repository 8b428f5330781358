"""Cheap envs whose observations are small images of three usual kinds. Importing this registers them."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Bricks(gym.Env):
    """Breakout on 10x10 cells, seen as in MinAtar: a boolean plane each for paddle, ball, its last place and bricks.

    A brick pays 1, and missing the ball ends the episode.
    """

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 1, (10, 10, 4), bool)
        self.action_space = spaces.Discrete(3)

    def observe(self):
        planes = np.zeros((10, 10, 4), bool)
        planes[9, self.paddle, 0] = planes[self.y, self.x, 1] = planes[(*self.last, 2)] = True
        planes[..., 3] = self.bricks
        return planes

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bricks = np.zeros((10, 10), bool)
        self.bricks[1:4] = True
        self.x, side = divmod(int(self.np_random.integers(20)), 2)
        self.y, self.dx, self.dy, self.paddle = 4, 2 * side - 1, 1, 4
        self.last = self.y, self.x
        return self.observe(), {}

    def step(self, action):
        self.paddle = min(max(self.paddle + int(action) - 1, 0), 9)
        self.last = self.y, self.x
        self.dx = self.dx if 0 <= self.x + self.dx <= 9 else -self.dx
        self.dy = self.dy if self.y else 1
        self.x += self.dx
        y = self.y + self.dy
        hits_brick = bool(self.bricks[y, self.x])
        self.bricks[y, self.x] = False
        if hits_brick or (y == 9 and self.paddle in (self.x, self.last[1])):
            self.dy = -self.dy
        else:
            self.y = y
        if self.y == 8 and not self.bricks.any():
            self.bricks[1:4] = True
        return self.observe(), float(hits_brick), self.y == 9, False, {}


class Fetch(gym.Env):
    """Walk to the green ball on 7x7 cells, past lava and a red ball. That pays 1, less a little for each step.

    As in MiniGrid, a cell holds small whole numbers in a Box of bytes: the kind of object, its colour and its state.
    """

    FLOOR, AGENT, GREEN_BALL, RED_BALL, LAVA = (1, 0, 0), (10, 0, 0), (6, 1, 0), (6, 0, 0), (9, 0, 0)

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 255, (7, 7, 3), np.uint8)
        self.action_space = spaces.Discrete(4)

    def observe(self):
        grid = self.grid.copy()
        grid[self.place] = self.AGENT
        return grid

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, *others = (divmod(int(cell), 7) for cell in self.np_random.choice(49, 4, replace=False))
        self.grid = np.full((7, 7, 3), self.FLOOR, np.uint8)
        for place, thing in zip(others, (self.GREEN_BALL, self.RED_BALL, self.LAVA), strict=True):
            self.grid[place] = thing
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        move = [(0, 1), (1, 0), (0, -1), (-1, 0)][action]
        self.place = tuple(min(max(at + by, 0), 6) for at, by in zip(self.place, move, strict=True))
        self.steps += 1
        thing = tuple(self.grid[self.place].tolist())
        return self.observe(), (thing == self.GREEN_BALL) * (1 - self.steps / 100), thing != self.FLOOR, False, {}


class Chase(gym.Env):
    """Steer a blue square onto a green one and around a red one, on RGB pixels: 1 for green and -1 for red."""

    def __init__(self, side: int = 32) -> None:
        self.side, self.size = side, side // 8
        self.observation_space = spaces.Box(0, 255, (side, side, 3), np.uint8)
        self.action_space = spaces.Discrete(4)

    def observe(self):
        screen = np.zeros((self.side, self.side, 3), np.uint8)
        for colour, (y, x) in enumerate(self.places):
            screen[y : y + self.size, x : x + self.size, colour] = 255
        return screen

    def touches(self, colour):
        return all(abs(own - other) < self.size for own, other in zip(self.places[2], self.places[colour], strict=True))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.places = [[0, 0]] * 3
        while self.touches(0) or self.touches(1):
            self.places = self.np_random.integers(0, self.side - self.size + 1, (3, 2)).tolist()
        return self.observe(), {}

    def step(self, action):
        axis, direction = divmod(int(action), 2)
        own = self.places[2]
        own[axis] = min(max(own[axis] + (2 * direction - 1) * self.size, 0), self.side - self.size)
        reward = 1.0 if self.touches(1) else -1.0 if self.touches(0) else 0.0
        return self.observe(), reward, reward != 0, False, {}


gym.register("Bricks-v0", Bricks, max_episode_steps=500)
gym.register("Fetch-v0", Fetch, max_episode_steps=30)
gym.register("Chase-v0", Chase, max_episode_steps=30)
