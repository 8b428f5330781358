"""One ``train`` call: opens its envs, folder and trackers, drives the loop, and closes everything."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from ding_like.config.resolve import as_tree
from ding_like.config.tree import storable
from ding_like.console import say, say_once
from ding_like.envs.group import EnvGroup
from ding_like.envs.pool import open_pool
from ding_like.envs.source import EnvSource
from ding_like.envs.watchdog import watched
from ding_like.training.checkpoint import Origin
from ding_like.training.core import Core
from ding_like.training.curve import draw_curve
from ding_like.training.driver import Callback, Driver, Records
from ding_like.training.episodes import Player
from ding_like.training.folder import RunFolder
from ding_like.training.interrupts import Interrupts
from ding_like.training.limits import check_memory
from ding_like.training.loops import Loop, make_loop
from ding_like.training.plan import Plan, Standing
from ding_like.training.process import borrowed
from ding_like.training.replays import film
from ding_like.training.seeds import Stream, derive
from ding_like.training.snapshots import Snapshots
from ding_like.training.table import Table
from ding_like.training.trackers import Forgiven, Progress, TensorBoard
from ding_like.training.wandb_tracker import WandbTracker, wandb_wanted


@dataclass
class Run:
    """``judge`` gives the envs that evaluate, and may be ``source``. With ``resuming``, the policy already has the
    state of the folder's snapshot.
    """

    core: Core
    source: EnvSource
    judge: EnvSource
    folder: RunFolder
    origin: Origin
    plan: Plan
    callbacks: Sequence[Callback]
    resuming: bool

    def train(self, settings: str) -> tuple[float, str | None]:
        """Returns the best evaluation and the wandb run's URL. ``settings`` names the preset, for the log."""
        core, config, policy, start = self.core, self.core.config, self.core.policy, self.core.policy.counters.env_step
        stop_value, title = config.env.stop_value, f"{config.algorithm} on {self.source.name}"
        assert stop_value is not None
        check_memory(core)
        opening = f"Resuming {title} at step {start:,}" if self.resuming else f"Training {title} with {settings}"
        say(f"{opening}. {self.plan.ending(stop_value)}")
        policy.generator.manual_seed(derive(config.seed, Stream.POLICY, start))
        for optimizer in policy.optimizers:
            optimizer.tie()

        seed = derive(config.seed, Stream.PROCESS, start)
        with Interrupts() as interrupts, borrowed(policy, seed), ExitStack() as stack:
            collecting, evaluating = self._open_envs(stack)
            loop = make_loop(core, collecting, self.source.episode_cap, self.plan.curious)
            # Only now, when the envs have shown that they work, is any file touched.
            stack.enter_context(self.folder.locked())
            with interrupts.holding():
                snapshots, table, standing = self._take_folder(stack, loop)
            wandb = self._start_wandb(stack, standing)
            trackers = [wandb] if wandb else []
            if self.plan.tensorboard:
                board = Forgiven("TensorBoard", lambda: TensorBoard(self.folder.tensorboard, start))
                trackers.append(stack.enter_context(closing(board)))
            last_step = standing.first_step + self.plan.step
            progress = stack.enter_context(closing(Progress(start, last_step, self.plan.debug)))

            records = Records(self.folder, self.origin, snapshots, table, progress, trackers, self.callbacks)
            player = Player(core, evaluating, self.judge.episode_cap)
            driver = Driver(loop, player, self.plan, standing, records, interrupts)
            driver.run()
            draw_curve(self.folder.curve, self.folder.rows(), title, stop_value)
            if not (wandb and wandb.inner):
                return driver.best, None
            with wandb.forgiving():
                self._send_replay(wandb.inner)
            return driver.best, wandb.inner.url

    def _open_envs(self, stack: ExitStack) -> tuple[EnvGroup, EnvGroup]:
        """Those that collect, and those that evaluate."""
        core, source, judge, plan, size = self.core, self.source, self.judge, self.plan, self.plan.collector_env_num
        if core.config.env.backend == "envpool":
            pool = open_pool(source, size, derive(core.config.seed, Stream.COLLECT, core.policy.counters.env_step))
            collecting = stack.enter_context(watched(stack.enter_context(pool), core.config.env.step_timeout))
        else:
            if source.size not in (None, size):
                say_once(
                    f"collector_env_num is {size}, but {source.name} has {source.size}, and that many will collect."
                )
            collecting = stack.enter_context(core.envs(source, size, plan.context, plan.debug))
        if source.shares_instance_with(judge):
            return collecting, collecting
        context = None if judge.size else plan.context
        return collecting, stack.enter_context(core.envs(judge, plan.evaluator_env_num, context, plan.debug))

    def _take_folder(self, stack: ExitStack, loop: Loop) -> tuple[Snapshots, Table, Standing]:
        folder, origin, policy, counters = self.folder, self.origin, loop.policy, loop.policy.counters
        origin.run_id, snapshot = folder.claim(origin.run_id, counters.env_step, must_match=self.resuming)
        snapshots = Snapshots(loop, folder, origin, self.plan)
        if snapshot:
            snapshots.go_on_from(snapshot)
        rows = snapshot.content["snapshot"]["rows"] if snapshot else None
        table = stack.enter_context(closing(Table(folder.metrics, policy.metrics, counters.env_step, rows)))
        folder.prepare(self.core.config, origin.run_id, policy.iteration)
        if snapshot and self.resuming:
            return snapshots, table, snapshots.resume(snapshot)
        now = policy.iteration
        return snapshots, table, Standing(counters.env_step, counters.train_iter, now, now, now, table.seconds)

    def _start_wandb(self, stack: ExitStack, standing: Standing) -> Forgiven | None:
        if standing.ended or not wandb_wanted():
            return None
        cfg = storable(as_tree(self.core.config))
        wandb = Forgiven("wandb", lambda: WandbTracker(self.folder.path, cfg, standing.wandb))
        if wandb.inner:
            standing.wandb = wandb.inner.address
        return stack.enter_context(closing(wandb))

    def _send_replay(self, wandb: WandbTracker) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                film(self.core, self.judge, Path(scratch), [self.core.config.seed], concatenate=True)
            except Exception as error:  # training has succeeded, and nobody asked this env to draw
                say(f"wandb gets no replay: {error}")
            else:
                for path in Path(scratch).glob("*.mp4"):
                    wandb.log_video(path)
