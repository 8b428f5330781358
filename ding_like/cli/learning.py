"""The subcommands that train one agent: ``train``, ``offline`` and ``resume``; and ``preset``."""

import inspect
import shlex
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import click

from ding_like.cli import options
from ding_like.cli.loading import Settings, open_run
from ding_like.cli.options import Whole, stated
from ding_like.cli.verbs import Outcome, verb
from ding_like.utils.errors import UsageError
from ding_like.utils.log import log

_new_run_options = options.together(
    options.max_seconds,
    click.option("--patience", type=Whole(), help="Also stop after this many evaluations without a new best."),
    click.option("--seed", type=Whole(0), help="Fixes the first weights and all that follows.  [default: 0]"),
    click.option("--exp-name", metavar="FOLDER", help="The run's folder.  [default: <env>-<algorithm>]"),
    options.settings,
    options.env_module,
    options.agent_module,
    click.option("--tensorboard", is_flag=True, help="Also log to TensorBoard, in the run's folder."),
    click.option("--wandb", is_flag=True, help="Also log to Weights & Biases."),
    click.option("--wandb-sweep", is_flag=True, help="Apply the parameters of the wandb sweep that started this."),
)


@click.command()
@click.argument("algo")
@click.argument("env")
@click.option("--step", type=Whole(), help="Env steps, unless it solves the task sooner.  [default: 1e7]")
@_new_run_options
@click.option("--demonstrations", metavar="DATASET", help="A dataset that gives half of every batch.")
@verb
def train(algo: str, env: str, settings: Settings, **given: Any) -> Outcome:
    """Train an agent on an env.

    ALGO is one of those in `ding-like list`. ENV is a Gymnasium id, or a class or function of --env-module.
    --config is a cfg, or a definition with Stable-Baselines3's names.
    """
    from ding_like.config.text_files import read_settings
    from ding_like.data.datasets.loading import fixed_source
    from ding_like.utils.files import user_path

    agent_cls = _agent_class(algo, "train")
    given["demonstrations"] = fixed_source(given["demonstrations"])  # the env may change the working directory
    given = stated(given)
    env = settings.env_id(env)
    if settings.file and _is_definition(read_settings(user_path(settings.file))):
        return _train_definition(agent_cls, env, settings.file, settings.changes, given)
    agent = agent_cls(env, **_pop_agent_args(given), cfg=settings.cfg(agent_cls))
    if "demonstrations" not in inspect.signature(agent.train).parameters:
        agent.bind_demonstrations(given.get("demonstrations"))  # raises an error that names the agents that take them
    return _run_training(agent, lambda: agent.train(**given))


@click.command()
@click.argument("algo")
@click.argument("env")
@options.together(options.settings, options.env_module, options.agent_module)
@verb
def preset(algo: str, env: str, settings: Settings) -> Outcome:
    """Show the settings that `train` would use, where they are not the defaults."""
    from ding_like.config.tree import at, differences, storable

    agent_cls = _agent_class(algo, "train")
    cfg = agent_cls(settings.env_id(env), cfg=settings.cfg(agent_cls)).cfg
    changed = differences(cfg, agent_cls.config_class.parse({}).model_dump())
    return Outcome({key: storable(at(cfg, key)) for key in changed})


def _agent_class(algo: str, command: str) -> Any:
    """The class of the agent named ``algo``, which must suit the subcommand ``command``."""
    import ding_like.loading  # noqa: F401  # registers our agents
    from ding_like.agent.registry import find_agent

    agent_cls = find_agent(algo)
    expected = "offline" if agent_cls.is_offline() else "train"
    if expected != command:
        source = "a dataset" if expected == "offline" else "an env"
        raise UsageError(f"{agent_cls.name} learns from {source}. Use `ding-like {expected}`.")
    return agent_cls


def _pop_agent_args(given: dict[str, Any]) -> dict[str, Any]:
    """Remove from ``given`` the options that go to the agent's constructor, and return them."""
    return {name: given.pop(name) for name in ("seed", "exp_name") if name in given}


def _is_definition(tree: dict[str, Any]) -> bool:
    """Whether a file holds a definition rather than a cfg, whose ``type`` DI-engine writes in lower case."""
    return "agent" in tree or isinstance(tree.get("policy"), str) or str(tree.get("type")).isupper()


def _train_definition(agent_cls: Any, env: str, file: str, changes: dict[str, Any], given: dict[str, Any]) -> Outcome:
    from ding_like.agent.results import TrainingReturn
    from ding_like.config.tree import undotted
    from ding_like.spec.definition_files import read_definition
    from ding_like.spec.storing import DEFINITION_TYPES

    agent_args = _pop_agent_args(given)
    step = given.pop("step", None)
    if given:
        raise UsageError(f"--{next(iter(given)).replace('_', '-')} is not for a definition, which {file} is.")
    if any(key.startswith(("env.kwargs", "env.env_wrapper")) for key in changes):
        raise UsageError(f"--env-arg and --env-wrapper are not for a definition, which {file} is. Use --env-module.")
    if step is None:
        raise UsageError(f"{file} is a definition, which takes an exact number of steps. Give --step.")
    save_location = agent_args.pop("exp_name", None) or changes.pop("save_location", None)
    # The run creates the folder once it starts.
    definition = read_definition(file, save_location, undotted(changes | agent_args), make_folder=False)
    if DEFINITION_TYPES[definition.agent_type].agent_class is not agent_cls:
        raise UsageError(f"{file} defines a {definition.agent_type} agent, so ALGO must be that too.")
    model = definition.get_agent(env)

    def learn() -> Any:
        counters = model.learn(step, progress_bar=True).agent.policy.counters
        return TrainingReturn(None, env_step=counters.env_step, train_iter=counters.train_iter)

    return _run_training(model.agent, learn)


@click.command()
@click.argument("algo")
@click.argument("dataset")
@click.option("--step", type=Whole(), help="Gradient steps.  [default: 20000]")
@click.option("--env", metavar="ENV", help="The env that evaluates.  [default: the one that the dataset names]")
@options.table
@_new_run_options
@verb
def offline(
    algo: str,
    dataset: str,
    env: str | None,
    columns: dict[str, Any] | None,
    read_options: dict[str, Any],
    settings: Settings,
    **given: Any,
) -> Outcome:
    """Train an agent on a dataset.

    ALGO is ReBRAC, BC, IQL, CQL, TD3BC or MOPO. DATASET is ours, DI-engine's, D4RL's, Minari's, an .npz file, or a
    table in CSV, TSV or Parquet.
    """
    from ding_like.data.datasets.sources import as_source
    from ding_like.data.datasets.tables.request import is_table

    agent_cls = _agent_class(algo, "offline")
    given = stated(given)
    env = env and settings.env_id(env)
    if is_table(dataset) and not columns:
        raise UsageError("Say what the table's columns are: --column obs=temperature,flow --column action=valve.")
    source = as_source(dataset, columns, read_options)
    agent = agent_cls(source, env_id=env, **_pop_agent_args(given), cfg=settings.cfg(agent_cls))
    if agent.cfg.env.env_id is None:
        log.info("To evaluate in an env, name it with --env, and import one of your own with --env-module.")
    return _run_training(agent, lambda: agent.train(**given))


@click.command()
@options.run
@options.changes
@click.option("--dataset", metavar="DATASET", help="The run's dataset or demonstrations, if those have moved.")
@verb
def resume(dataset: str | None, **run: Any) -> Outcome:
    """Finish a run that broke off."""
    from ding_like.data.datasets.loading import fixed_source
    from ding_like.offline.agent import OfflineAgent

    data = {"demonstrations": fixed_source(dataset)}  # the env may change the working directory
    agent = open_run(**run, best=False)
    if isinstance(agent, OfflineAgent):
        agent.bound_dataset(data.pop("demonstrations"))
    return _run_training(agent, lambda: agent.resume(**data))


def _run_training(agent: Any, learn: Callable[[], Any]) -> Outcome:
    """Call ``learn``. On Ctrl-C, log the command that resumes the run."""
    try:
        result = learn()
    except KeyboardInterrupt:
        if agent.components.meta.run_id:
            params = click.get_current_context().params
            words = ["ding-like", "resume", agent.exp_name]
            words += ["--env-module", params["env_module"]] if params["env_module"] else []
            words += ["--agent-module", params["agent_module"]] if params["agent_module"] else []
            words += ["--env", params["env"]] if params["env"] and agent.components.meta.own_env else []
            words += [word for text in params["env_wrappers"] for word in ("--env-wrapper", text)]
            log.info(f"On the command line: {shlex.join(words)}")
        raise
    return Outcome({"run": agent.exp_name, **asdict(result)})
