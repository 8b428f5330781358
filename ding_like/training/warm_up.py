"""The warm-up of the loop 'replay': steps that are only stored, before the first update."""

import numpy as np

from ding_like.data.replay.buffer import ReplayBuffer
from ding_like.data.replay.ring import RingBuffer
from ding_like.data.rewards import favours_states
from ding_like.policy.state import AgentState
from ding_like.utils.log import log

_STEPS_THAT_SHOW_REWARDS = 500


class WarmUp:
    """Says how long actions are random, and when updates may begin. It keeps no state, so a resumed run needs none.

    ``least_rows`` must be stored first. With ``waits_for_reward``, so must a task reward, if the policy asks for that.
    """

    def __init__(self, state: AgentState, least_rows: int, *, waits_for_reward: bool) -> None:
        plan = state.policy.replay_plan()
        self._counters = state.policy.counters
        self._steps: int = state.policy.cfg.random_collect_size
        self._least_rows = max(self._steps, least_rows)
        self._random_steps = plan.random_steps
        may_wait = waits_for_reward and plan.random_steps and isinstance(state.replay, ReplayBuffer)
        self._most_random_steps = plan.most_random_steps if may_wait else 0

    @property
    def is_random(self) -> bool:
        return self._counters.env_step < self._random_steps or self._waits_for_reward

    @property
    def _waits_for_reward(self) -> bool:
        """That has ended once a cycle has learned."""
        return not self._counters.cycle and self._counters.env_step < self._most_random_steps

    def is_over(self, replay: RingBuffer, new_steps: int) -> bool:
        if replay.written < min(self._least_rows, replay.capacity) or self._counters.env_step < self._steps:
            return False
        return not self._waits_for_reward or self._finds_task_reward(replay, new_steps)

    def _finds_task_reward(self, replay: RingBuffer, new_steps: int) -> bool:
        """Looks at the latest steps each time that as many have come as the shortest warm-up has."""
        block = max(self._random_steps, _STEPS_THAT_SHOW_REWARDS)
        steps = self._counters.env_step
        if steps - new_steps >= self._random_steps and steps % block >= new_steps:
            return False
        index = np.arange(replay.written - min(len(replay), 2 * block + new_steps), replay.written) % replay.capacity
        reward, action, discount = (replay.read_array(name, index) for name in ("reward", "action", "discount"))
        is_found = favours_states(reward, action, discount == 0)
        if not is_found and steps - new_steps < self._random_steps:
            log.info(
                f"No reward has shown a goal yet, so actions stay random and nothing is learned until one does, or "
                f"until step {self._most_random_steps:,}, which is cfg.policy.max_random_collect_size."
            )
        return is_found
