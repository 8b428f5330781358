"""Sets up one ``train`` call of an agent: opens its envs, folder and loggers, starts the runner, and closes all."""

import math
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from ding_like.checkpoint.checkpoint import CheckpointMeta
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.checkpoint.snapshot import TrainProgress
from ding_like.checkpoint.train_args import TrainArgs
from ding_like.collect.backends import EnvBackend, Envs, episode_runner_for, may_be_endless
from ding_like.collect.eval_player import EvalPlayer
from ding_like.collect.eval_schedule import EvalBudget, EvalSchedule
from ding_like.collect.evaluator import EpisodeEvaluator, Evaluator
from ding_like.collect.league import League, Matches
from ding_like.collect.limited_evaluator import LimitedEvaluator
from ding_like.collect.opening import open_envs
from ding_like.collect.video import record_video
from ding_like.config.resolve import as_tree
from ding_like.config.tree import storable
from ding_like.data.replay.hindsight import Hindsight
from ding_like.envs.control import EnvEdits
from ding_like.envs.factory import EnvFactory
from ding_like.envs.goals import open_goal_functions
from ding_like.loggers.base import Logger, SafeLogger
from ding_like.loggers.plot import draw_curve
from ding_like.loggers.progress import ProgressLogger
from ding_like.loggers.tensorboard import TensorBoardLogger
from ding_like.loggers.wandb import WandbLogger, wandb_wanted
from ding_like.policy.state import AgentState
from ding_like.training.bound_dataset import BoundDataset
from ding_like.training.callbacks import Callback, CallbackList, RunContext
from ding_like.training.loops import LoopOptions, PolicyLoop
from ding_like.training.memory import check_memory
from ding_like.training.online_loops import LoopParts, make_loop
from ding_like.training.runner import Runner
from ding_like.training.signals import Interrupts
from ding_like.training.slow_envs import slow_env_notice
from ding_like.training.store import RunStore
from ding_like.training.versions import versions
from ding_like.utils.errors import UsageError
from ding_like.utils.log import log
from ding_like.utils.seeding import Stream, derive_seed, seeded_scope

_TASK_ENVS = 8  # in which the registered task is played
_GRACE_SECONDS, _GRACE_SHARE = 10, 0.1  # by which further episodes may overrun ``max_seconds``: whichever is more


class SessionResult(NamedTuple):
    """What a ``train`` call came to."""

    best_value: float | None
    progress: TrainProgress
    wandb_url: str | None


@dataclass
class Session:
    """One ``train`` or ``resume`` call of an agent. When ``resuming``, ``state`` is that of the folder's snapshot."""

    axis: ClassVar[str]  # the column of metrics.csv in which the run's steps are counted

    state: AgentState
    meta: CheckpointMeta
    folder: RunFolder
    inputs: Sequence[Path]  # the files that the run reads, which stay when an earlier run is moved aside
    args: TrainArgs
    callbacks: Sequence[Callback]
    resuming: bool
    eval_env_factory: EnvFactory | None
    eval_edits: EnvEdits
    # Of the registered task, if the stop value is its default.
    task_factory: EnvFactory | None = field(default=None, kw_only=True)

    def open_loop(
        self, stack: ExitStack, backend: EnvBackend, callbacks: CallbackList, interrupts: Interrupts, /
    ) -> tuple[PolicyLoop, Envs | None]:
        """The loop, and any envs to evaluate in. No file of the run may be touched yet."""
        raise NotImplementedError

    @property
    def trained_in(self) -> EnvFactory | None:
        """Of the envs that collect, if any do."""
        return None

    def evaluator_without_envs(self) -> Evaluator | None:
        return None

    def open_eval_envs(self, backend: EnvBackend, context: str | None) -> Envs | None:
        if self.eval_env_factory is None or not self.args.evaluates:
            return None
        factory = self.eval_env_factory
        return backend.open(factory, self.eval_edits, self.args.evaluator_env_num, context, factory.is_contest)

    def _episode_evaluator(
        self, stack: ExitStack, envs: Envs, loop: PolicyLoop, store: RunStore, progress: TrainProgress
    ) -> Evaluator:
        state, args, factory, task = self.state, self.args, self.eval_env_factory, self.task_factory
        assert factory

        def player_of(envs: Envs, factory: EnvFactory) -> EvalPlayer:
            runner = episode_runner_for(state, envs, factory.episode_cap)
            runner = Matches(state, runner, factory.game) if factory.is_contest else runner
            return EvalPlayer(state, runner, factory, self.trained_in)

        @cache
        def open_task(task: EnvFactory) -> EvalPlayer:
            return player_of(stack.enter_context(open_envs(state, task, _TASK_ENVS, debug=True)), task)

        def task_player() -> EvalPlayer | None:  # asked each time, since a callback may edit the envs
            if task is None or (factory.is_plain and not self.eval_edits.made_any):
                return None
            return player if task is factory and factory.is_instance else open_task(task)

        steps = range(progress.first_step, progress.first_step + args.step)
        collector = loop.collector if self.trained_in else None
        lockstep = envs.size if factory.is_vector else 1
        endless = may_be_endless(state, factory.episode_cap)
        budget = EvalBudget(state, progress.eval_steps, steps, collector, lockstep, endless)
        seconds = args.max_seconds or math.inf
        deadline = time.monotonic() - progress.seconds + seconds + max(_GRACE_SECONDS, _GRACE_SHARE * seconds)
        player = player_of(envs, factory)
        kind = League if factory.is_contest else LimitedEvaluator if state.policy.lagrangian else EpisodeEvaluator
        return kind(player, budget, store.read_best, self.eval_edits, task_player, progress.baseline, deadline)

    def run(self, task: str, settings: str) -> SessionResult:
        """The arguments are for the log: what is learned from, and where the cfg's defaults came from."""
        config = self.state.config
        policy = self.state.policy
        start = policy.counters.step
        stop_value = config.env.stop_value
        assert stop_value is not None
        title = f"{config.algorithm} on {task}"
        opening = f"Resuming {title} at step {start:,}" if self.resuming else f"Training {title} with {settings}"
        log.info(f"{opening}. {self.args.describe_end(stop_value)}")
        policy.generator.manual_seed(derive_seed(config.seed, Stream.POLICY, start))
        policy.check_layers()
        if not any(parameter.requires_grad for parameter in policy.model.parameters()):
            log.warning("Every parameter of the model is frozen, so it learns nothing until one is unfrozen.")

        seed = derive_seed(config.seed, Stream.PROCESS, start)
        with Interrupts() as interrupts, seeded_scope(policy, seed), ExitStack() as stack:
            context = RunContext(policy.counters, policy, self.args, resuming=self.resuming)
            callbacks = CallbackList(self.callbacks, context)
            backend = EnvBackend(stack, self.state, self.args.debug, any(each.may_edit_envs for each in self.callbacks))
            loop, eval_envs = self.open_loop(stack, backend, callbacks, interrupts)
            evaluator = None if eval_envs else self.evaluator_without_envs()

            # Only now, when the envs have shown that they work, is any file touched.
            stack.enter_context(self.folder.locked())
            with interrupts.holding():
                used = versions(each.class_module for each in (self.trained_in, self.eval_env_factory) if each)
                store = RunStore(
                    loop, self.folder, self.meta, self.args, self.inputs, resuming=self.resuming, versions=used
                )
                stack.callback(store.close)
                progress = store.resume() if self.resuming else store.new_progress(EvalSchedule(self.state).position)
            if eval_envs:
                evaluator = self._episode_evaluator(stack, eval_envs, loop, store, progress)

            wandb = self._open_wandb(stack, progress)
            loggers: list[Logger] = [wandb] if wandb else []
            if self.args.tensorboard:
                board = SafeLogger("TensorBoard", lambda: TensorBoardLogger(self.folder.tensorboard, start, self.axis))
                loggers.append(stack.enter_context(closing(board)))
            end = progress.first_step + self.args.step
            bar = ProgressLogger(start, end, self.args.debug, self.args.shows_progress, config.env.costs)

            runner = Runner(loop, callbacks, progress, store, interrupts, evaluator, [*loggers, bar])
            try:
                with closing(bar):
                    runner.run()
                    bar.finish()
            except BaseException:
                self._log_break(runner)
                raise
            self._log_end(runner)
            draw_curve(self.folder.curve, self.folder.rows(), title, config.env, self.axis)
            seems_endless = progress.best_is_cut and not config.env.max_eval_steps  # too long to film unasked
            if wandb and wandb.inner and not seems_endless:
                with wandb.catching():
                    self._send_video(wandb.inner)
            url = wandb.inner.url if wandb and wandb.inner else None
            return SessionResult(runner.best if evaluator else None, progress, url)

    def _log_end(self, runner: Runner) -> None:
        progress = runner.progress
        path = self.folder.shown(self.folder.best)
        score = f"{runner.best:.4g}{' in episodes that were cut' if progress.best_is_cut else ''}"
        best = f" The best policy scores {score}, and is in {path}." if runner.evaluator else ""
        if progress.baseline:
            episodes = progress.baseline["random_episodes"]
            played = f"{episodes:g} episodes" if episodes > 1 else "one episode"
            best += f" Random play scores {progress.baseline['random_return']:.4g} in {played}."
        log.info(f"Stopped at step {runner.counters.step:,} after {progress.seconds:.1f} s: {progress.ended}.{best}")

    def _log_break(self, runner: Runner) -> None:
        if self.folder.has_snapshot:
            saved = "It is saved" if runner.saved_on_break else "Its last snapshot stands"
            agent = ", agent=..." if self.meta.policy_class else ""
            command = f"ding_like.load({str(self.folder)!r}{agent}).resume()"
            log.warning(f"Training broke off at {runner.counters}. {saved}: {command} goes on.")

    def _open_wandb(self, stack: ExitStack, progress: TrainProgress) -> SafeLogger[WandbLogger] | None:
        if progress.ended or not wandb_wanted(self.args.wandb):
            return None
        cfg = storable(as_tree(self.state.config))
        wandb = SafeLogger("wandb", lambda: WandbLogger(self.folder.path, cfg, progress.wandb, self.axis))
        if wandb.inner:
            progress.wandb = wandb.inner.address
        return stack.enter_context(closing(wandb))

    def _send_video(self, wandb: WandbLogger) -> None:
        if self.eval_env_factory is None or not self.args.evaluates:
            return
        with tempfile.TemporaryDirectory() as scratch:
            try:
                seeds = [self.state.config.seed]
                record_video(self.state, self.eval_env_factory, self.eval_edits, Path(scratch), seeds, True)
            except Exception as error:  # training has succeeded, and nobody asked this env to draw
                log.warning(f"wandb gets no replay: {error}")
            else:
                for path in Path(scratch).glob("*.mp4"):
                    wandb.log_video(path)


@dataclass
class OnlineSession(Session):
    """A ``train`` call that collects from envs."""

    axis = "env_step"

    eval_env_factory: EnvFactory
    env_factory: EnvFactory  # may be the same
    train_edits: EnvEdits
    demonstrations: BoundDataset | None
    loop_options: LoopOptions

    @property
    def trained_in(self) -> EnvFactory:
        return self.env_factory

    def open_loop(
        self, stack: ExitStack, backend: EnvBackend, callbacks: CallbackList, interrupts: Interrupts
    ) -> tuple[PolicyLoop, Envs | None]:
        state, args, factory = self.state, self.args, self.env_factory
        check_memory(state, factory.size or args.collector_env_num)
        keep_infos = callbacks.has("on_step")
        envs = backend.open_for_rollouts(factory, self.train_edits, args.collector_env_num, args.context, keep_infos)
        shares_envs = args.evaluates and factory.shares_instance_with(self.eval_env_factory)
        eval_context = None if self.eval_env_factory.size else args.context
        eval_envs = envs if shares_envs else self.open_eval_envs(backend, eval_context)
        demos = None
        if self.demonstrations:
            self.demonstrations.fit_normalisers(state)
            demos = self.demonstrations.as_replay(state), args.demo_share
        notice = slow_env_notice(state, backend.keeps_here(factory, args.context))
        hindsight = self._open_hindsight(stack)
        lone = factory.size == 1 and self.eval_env_factory.is_instance  # no check has shown them to be independent
        parts = LoopParts(envs, factory, shares_envs, self.loop_options, interrupts, notice, demos, hindsight, lone)
        stack.callback(setattr, state.policy, "exploration_noise", None)  # which serves only these envs
        return make_loop(state, callbacks, parts), eval_envs

    def _open_hindsight(self, stack: ExitStack) -> Hindsight | None:
        cfg: Any = self.state.config.policy
        if not cfg.uses_hindsight:
            return None
        try:
            functions = stack.enter_context(open_goal_functions(self.env_factory, self.train_edits))
        except UsageError as error:  # the cfg is a checkpoint's, or has been edited
            raise UsageError(f"{error} A new agent with cfg.policy.hindsight=False learns without it.") from error
        log.info(
            f"Hindsight replay gives {cfg.hindsight.share:.0%} of the sampled steps a goal that was reached, by the "
            f"{cfg.hindsight.strategy!r} strategy. cfg.policy.hindsight=False turns it off."
        )
        return Hindsight(self.state.config, functions)
