"""What scores the policy during a run."""

from collections.abc import Callable

from ding_like.policy.actor import Actor
from ding_like.policy.compiling import Compilation
from ding_like.training.core import Core
from ding_like.training.episodes import Player
from ding_like.training.evaluator import Evaluation, evaluate
from ding_like.training.process import borrowed
from ding_like.training.seeds import Stream, derive


class Judge:
    scores_untrained = True  # whether a run's curve starts with an evaluation

    def evaluate(self, *, learned: bool, last: bool) -> Evaluation:
        """``learned`` says whether this ``train`` call has changed the policy, and ``last`` whether it ends here."""
        raise NotImplementedError


class EpisodeJudge(Judge):
    def __init__(self, core: Core, player: Player, borrow_envs: Callable[[int], None] | None = None) -> None:
        """``borrow_envs`` is called first, with the episode cap, if the player's envs are those that collect."""
        self._core, self._player, self._borrow_envs = core, player, borrow_envs
        self._greedy = Actor(core.policy, Compilation(core.policy), player.size)

    def evaluate(self, *, learned: bool, last: bool) -> Evaluation:
        core, player = self._core, self._player
        if self._borrow_envs and not last:
            self._borrow_envs(player.cap)

        def seed(*position: int) -> int:
            return derive(core.config.seed, Stream.EVALUATE, core.policy.counters.step, *position)

        act = self._greedy if core.evaluates_greedily else core.acting(False, seed())
        with borrowed(core.policy, seed()):  # a model that draws noise of its own must not use up training's
            return evaluate(lambda numbers: player.scores(act, map(seed, numbers)), core.config.env, learned)
