"""A ``train`` call that collects from envs."""

from contextlib import ExitStack
from dataclasses import dataclass

from ding_like.console import say_once
from ding_like.envs.pool import open_pool
from ding_like.envs.source import EnvSource
from ding_like.envs.watchdog import watched
from ding_like.training.judge import EpisodeJudge, Judge
from ding_like.training.lessons import Lessons
from ding_like.training.limits import check_memory
from ding_like.training.loops import Loop, make_loop
from ding_like.training.pilot import Pilot
from ding_like.training.places import Envs, open_envs, player_for
from ding_like.training.run import Run
from ding_like.training.seeds import Stream, derive


@dataclass
class OnlineRun(Run):
    axis = "env_step"

    judge: EnvSource
    source: EnvSource  # may be the same
    demonstrations: Lessons | None
    pilot: Pilot | None

    def start(self, stack: ExitStack) -> tuple[Loop, Judge | None]:
        core, plan, demos = self.core, self.plan, None
        check_memory(core)
        collecting, evaluating = self._open_envs(stack)
        if self.demonstrations:
            self.demonstrations.observe(core)
            demos = self.demonstrations.replay(core), plan.demo_share
        loop = make_loop(core, collecting, self.source.episode_cap, plan.curious, demos)
        if self.pilot:
            self.pilot.begin(core, plan, self.resuming)
            loop.obey(self.pilot)
        if not plan.evaluates:
            return loop, None
        player = player_for(core, evaluating, self.judge.episode_cap)
        return loop, EpisodeJudge(core, player, loop.lend_envs if evaluating is collecting else None)

    def _open_envs(self, stack: ExitStack) -> tuple[Envs, Envs]:
        """Those that collect, and those that evaluate."""
        core, source, judge, plan, size = self.core, self.source, self.judge, self.plan, self.plan.collector_env_num
        open_group = open_envs(stack, core, plan.debug)
        collecting: Envs
        if core.config.env.backend == "envpool":
            pool = open_pool(source, size, derive(core.config.seed, Stream.COLLECT, core.policy.counters.env_step))
            collecting = stack.enter_context(watched(stack.enter_context(pool), core.config.env.step_timeout))
        else:
            if source.size not in (None, size):
                say_once(
                    f"collector_env_num is {size}, but {source.name} has {source.size}, and that many will collect."
                )
            collecting = open_group(source, size, plan.context)
        if not plan.evaluates or source.shares_instance_with(judge):
            return collecting, collecting
        context = None if judge.size else plan.context
        return collecting, open_group(judge, plan.evaluator_env_num, context)
