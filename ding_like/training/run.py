"""One ``train`` call: opens its envs, folder and trackers, drives the loop, and closes everything."""

import tempfile
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path

from ding_like.config.resolve import as_tree
from ding_like.config.tree import storable
from ding_like.console import say, say_once
from ding_like.envs.group import EnvGroup
from ding_like.envs.opening import open_group
from ding_like.envs.pool import open_pool
from ding_like.envs.source import EnvSource
from ding_like.training.checkpoint import Origin
from ding_like.training.core import Core
from ding_like.training.curve import draw_curve
from ding_like.training.driver import Driver, Plan
from ding_like.training.episodes import Player
from ding_like.training.folder import RunFolder
from ding_like.training.loops import make_loop
from ding_like.training.process import borrowed
from ding_like.training.replays import film
from ding_like.training.seeds import Stream, derive
from ding_like.training.trackers import Progress, Table, Tracker
from ding_like.training.wandb_tracker import WandbTracker, wandb_wanted


def train(
    core: Core, source: EnvSource, judge: EnvSource, folder: RunFolder, origin: Origin, plan: Plan, settings: str
) -> tuple[float, str | None]:
    """Returns the best evaluation and the wandb run's URL. ``judge`` gives the envs that evaluate, and may be
    ``source``. ``settings`` names the preset, for the log.
    """
    config, policy, start = core.config, core.policy, core.policy.counters.env_step
    stop_value = config.env.stop_value
    assert stop_value is not None
    say(f"Training {config.algorithm} on {source.name} with {settings}. {plan.ending(stop_value)}")
    policy.generator.manual_seed(derive(config.seed, Stream.POLICY, start))
    for optimizer in policy.optimizers:
        optimizer.tie()

    with borrowed(policy, derive(config.seed, Stream.PROCESS, start)), ExitStack() as stack:
        evaluating = collecting = stack.enter_context(_collecting(core, source, plan))
        if not source.shares_instance_with(judge):
            context = None if judge.size else plan.context
            evaluating = stack.enter_context(open_group(judge, plan.evaluator_env_num, context, plan.debug))
        loop = make_loop(core, collecting, source.episode_cap, plan.curious)
        # Only now, when the envs have shown that they work, is any file touched.
        origin.run_id = folder.claim(config, origin.run_id, start)

        trackers: list[Tracker] = [stack.enter_context(closing(Table(folder.metrics, policy.metrics)))]
        wandb = WandbTracker(folder.path, storable(as_tree(config))) if wandb_wanted() else None
        if wandb:
            trackers.append(stack.enter_context(closing(wandb)))
        progress = stack.enter_context(closing(Progress(start, start + plan.step, plan.debug)))

        driver = Driver(loop, Player(core, evaluating, judge.episode_cap), folder, origin, [*trackers, progress])
        driver.run(plan, progress)
        draw_curve(folder.curve, folder.rows(), f"{config.algorithm} on {source.name}", stop_value)
        if wandb:
            _send_replay(core, judge, wandb)
        return driver.best, wandb.url if wandb else None


def _collecting(core: Core, source: EnvSource, plan: Plan) -> AbstractContextManager[EnvGroup]:
    config, size = core.config, plan.collector_env_num
    if config.env.backend == "envpool":
        return open_pool(source, size, derive(config.seed, Stream.COLLECT, core.policy.counters.env_step))
    if source.size not in (None, size):
        say_once(f"collector_env_num is {size}, but {source.name} has {source.size}, and that many will collect.")
    return open_group(source, size, plan.context, plan.debug)


def _send_replay(core: Core, source: EnvSource, wandb: WandbTracker) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            film(core, source, Path(scratch), [core.config.seed], concatenate=True)
        except Exception as error:  # training has succeeded, and nobody asked this env to draw
            say(f"wandb gets no replay: {error}")
        else:
            for path in Path(scratch).glob("*.mp4"):
                wandb.log_video(path)
