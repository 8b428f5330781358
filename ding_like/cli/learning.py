"""The verbs that train one agent."""

import inspect
import shlex
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import click

from ding_like.cli import options
from ding_like.cli.loading import cfg_of, env_id, open_run, own_envs
from ding_like.cli.options import Whole, stated
from ding_like.cli.verbs import Outcome, verb
from ding_like.utils.errors import UsageError
from ding_like.utils.log import log

_new_run = options.together(
    options.max_seconds,
    click.option("--patience", type=Whole(), help="Also stop after this many evaluations without a new best."),
    click.option("--seed", type=Whole(0), help="Fixes the first weights and all that follows.  [default: 0]"),
    click.option("--exp-name", metavar="FOLDER", help="The run's folder.  [default: <env>-<algorithm>]"),
    options.settings,
    options.env_module,
    options.agent_module,
    click.option("--tensorboard", is_flag=True, help="Also log to TensorBoard, in the run's folder."),
    click.option("--wandb-sweep", is_flag=True, help="Apply the parameters of the wandb sweep that started this."),
)


@click.command()
@click.argument("algo")
@click.argument("env")
@click.option("--step", type=Whole(), help="Env steps, unless it solves the task sooner.  [default: 1e7]")
@_new_run
@click.option("--demonstrations", metavar="DATASET", help="A dataset that gives half of every batch.")
@verb
def train(
    algo: str, env: str, config: str | None, changes: dict[str, Any], env_module: str | None, **given: Any
) -> Outcome:
    """Train an agent on an env.

    ALGO is one of those in `ding-like list`. ENV is a Gymnasium id, or a class or function of --env-module.
    --config is a cfg, or a definition with Stable-Baselines3's names.
    """
    from ding_like.config.text_files import read_settings
    from ding_like.utils.files import user_path

    kind = _agent_class(algo, "train")
    given = stated(given)
    env = env_id(env, own_envs(env_module))
    if config and _is_definition(read_settings(user_path(config))):
        return _train_definition(kind, env, config, changes, given)
    agent = kind(env, **_popped(given), cfg=cfg_of(kind, config, changes))
    if "demonstrations" not in inspect.signature(agent.train).parameters:
        agent.bind_demonstrations(given.get("demonstrations"))  # which says who takes them
    return _trained(agent, lambda: agent.train(**given))


def _agent_class(algo: str, command: str) -> Any:
    import ding_like.loading  # noqa: F401  # registers our agents
    from ding_like.agent.registry import find_agent

    kind = find_agent(algo)
    right = "offline" if kind.is_offline() else "train"
    if right != command:
        source = "a dataset" if right == "offline" else "an env"
        raise UsageError(f"{kind.name} learns from {source}. Use `ding-like {right}`.")
    return kind


def _popped(given: dict[str, Any]) -> dict[str, Any]:
    """The constructor's arguments."""
    return {name: given.pop(name) for name in ("seed", "exp_name") if name in given}


def _is_definition(tree: dict[str, Any]) -> bool:
    """A cfg may have a ``type`` too, but DI-engine writes that in lower case."""
    return "agent" in tree or isinstance(tree.get("policy"), str) or str(tree.get("type")).isupper()


def _train_definition(kind: Any, env: str, file: str, changes: dict[str, Any], given: dict[str, Any]) -> Outcome:
    from ding_like.agent.results import TrainingReturn
    from ding_like.config.tree import undotted
    from ding_like.spec.definition_files import read_definition
    from ding_like.spec.storing import DEFINITION_TYPES

    own = _popped(given)
    step = given.pop("step", None)
    if given:
        raise UsageError(f"--{next(iter(given)).replace('_', '-')} is not for a definition, which {file} is.")
    if step is None:
        raise UsageError(f"{file} is a definition, which takes an exact number of steps. Give --step.")
    place = own.pop("exp_name", None) or changes.pop("save_location", None)
    definition = read_definition(file, place, undotted(changes | own), make_folder=False)  # the run does
    if DEFINITION_TYPES[definition.agent_type].agent_class is not kind:
        raise UsageError(f"{file} defines a {definition.agent_type} agent, so ALGO must be that too.")
    model = definition.get_agent(env)

    def learn() -> Any:
        counters = model.learn(step, progress_bar=True).agent.policy.counters
        return TrainingReturn(None, env_step=counters.env_step, train_iter=counters.train_iter)

    return _trained(model.agent, learn)


@click.command()
@click.argument("algo")
@click.argument("dataset")
@click.option("--step", type=Whole(), help="Gradient steps.  [default: 20000]")
@click.option("--env", metavar="ENV", help="The env that evaluates.  [default: the one that the dataset names]")
@_new_run
@verb
def offline(
    algo: str,
    dataset: str,
    env: str | None,
    config: str | None,
    changes: dict[str, Any],
    env_module: str | None,
    **given: Any,
) -> Outcome:
    """Train an agent on a dataset.

    ALGO is BC, IQL, CQL, TD3BC or MOPO. DATASET is ours, DI-engine's, D4RL's, Minari's or an .npz file.
    """
    kind = _agent_class(algo, "offline")
    own = own_envs(env_module)
    given = stated(given)
    agent = kind(dataset, env_id=env and env_id(env, own), **_popped(given), cfg=cfg_of(kind, config, changes))
    if agent.cfg.env.env_id is None:
        log.info("To evaluate in an env, name it with --env, and import one of your own with --env-module.")
    return _trained(agent, lambda: agent.train(**given))


@click.command()
@options.run
@options.changes
@click.option("--dataset", metavar="DATASET", help="The run's dataset or demonstrations, if those have moved.")
@verb
def resume(dataset: str | None, **run: Any) -> Outcome:
    """Finish a run that broke off."""
    from ding_like.offline.agent import OfflineAgent

    agent = open_run(**run, best=False)
    data = {"demonstrations": dataset}
    if isinstance(agent, OfflineAgent):
        agent.bound_dataset(data.pop("demonstrations"))
    return _trained(agent, lambda: agent.resume(**data))


def _trained(agent: Any, learn: Callable[[], Any]) -> Outcome:
    try:
        result = learn()
    except KeyboardInterrupt:
        if agent.components.meta.run_id:
            typed = click.get_current_context().params
            words = ["ding-like", "resume", agent.exp_name]
            words += ["--env-module", typed["env_module"]] if typed["env_module"] else []
            words += ["--agent-module", typed["agent_module"]] if typed["agent_module"] else []
            words += ["--env", typed["env"]] if typed["env"] and agent.components.meta.own_env else []
            log.info(f"So does: {shlex.join(words)}")
        raise
    return Outcome({"run": agent.exp_name, **asdict(result)})
