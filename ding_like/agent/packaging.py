"""A package: the folder that a colleague needs, with a model card in the Hugging Face Hub's format."""

import json
import re
import tempfile
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from ding_like.agent.results import EvalReturn
from ding_like.checkpoint.checkpoint import Checkpoint, checkpoint_content
from ding_like.checkpoint.tensor_files import write_tensors
from ding_like.collect.backends import open_episode_runner
from ding_like.collect.episodes import RandomAct
from ding_like.collect.video import record_video
from ding_like.training.versions import versions
from ding_like.utils.errors import RunError, UsageError
from ding_like.utils.files import aside, move_into
from ding_like.utils.log import log
from ding_like.utils.seeding import seeded_scope

CHECKPOINT, _ONNX, _VIDEO, _CARD = _FILES = ("agent.pth.tar", "policy.onnx", "replay.mp4", "README.md")
_NO_ENV = "none, and so no score. Try the policy under supervision"


def write_package(agent: Any, folder: Path, episodes: int) -> None:
    """The folder changes only once every file is made. An earlier package is moved aside, and other files stay."""
    if (folder / "ckpt").exists():
        raise UsageError(f"{folder} holds a run. Give the package a folder of its own.")
    state, envs = agent.current_state(), agent.components.envs
    content = _without_paths(checkpoint_content(state, agent.components.meta))
    rival = {"against_random": True} if envs.exist and envs.evaluation.is_contest else {}  # against itself, all draw
    scoring = {"n_evaluator_episode": episodes} | rival
    scores = [agent.batch_evaluate(**scoring)] if envs.exist else []
    with tempfile.TemporaryDirectory() as name, seeded_scope(state.policy, agent.seed):
        write_tensors((made := Path(name)) / CHECKPOINT, content)
        writers: dict[str, Any] = {_ONNX: lambda: agent.export(made / _ONNX)}
        if scores:
            with open_episode_runner(state, envs.evaluation, envs.eval_edits, 1, None, True) as runner:
                scores.append(EvalReturn.of(runner.episodes(RandomAct(state, 0), range(episodes))))
            writers[_VIDEO] = lambda: record_video(state, envs.evaluation, envs.eval_edits, made, [agent.seed], True)
        for file, write in writers.items():
            try:
                write()
            except (ImportError, UsageError, RunError) as error:
                log.warning(f"The package has no {file}. {error}")
        for video in list(made.glob("*.mp4")):  # an env that records itself chooses the name
            video.replace(made / _VIDEO)
        _write_card(agent, Checkpoint(content), scores, scoring, made)
        folder.mkdir(parents=True, exist_ok=True)
        if earlier := [file for file in folder.iterdir() if file.name in _FILES or (made / file.name).exists()]:
            move_into(moved := aside(folder.resolve()), earlier)
            log.warning(f"Moved the earlier package to {moved}.")
        for each in made.iterdir():
            (folder / each.name).write_bytes(each.read_bytes())


def _without_paths(value: Any) -> Any:
    """A path becomes its last name in the working folder: for a bare name, MuJoCo's envs would take a file of theirs.

    Text such as ``/cmd_vel``, which starts in no folder here, is no path.
    """
    if type(value) is dict:
        return {key: _without_paths(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_without_paths, value))
    if isinstance(value, str) and "'" in value:  # as in a tuple that is stored as text
        return "'".join(_without_paths(value.split("'")))
    is_path = isinstance(value, str) and Path(value).anchor and Path(*Path(value).parts[:2]).is_dir()
    return f"./{Path(value).name}" if is_path and Path(value).name else value


def _text(value: Any) -> str:
    """With entities for all that Markdown or HTML would act on."""
    return re.sub(r"[^\w ,.:;/(){}'=+-]|\b_|_\b|:(?=//)", lambda found: f"&#{ord(found[0])};", str(value))


def _write_card(agent: Any, checkpoint: Checkpoint, scores: list[EvalReturn], scoring: Any, made: Path) -> None:
    from ruamel.yaml import YAML

    envs, counters, task = agent.components.envs, agent.policy.counters, "reinforcement-learning"
    header: dict[str, Any] = {"library_name": "ding_like", "pipeline_tag": task, "tags": [task, f"deep-{task}"]}
    facts = {"Algorithm": agent.name, "Env": envs.name or _NO_ENV}
    module = (checkpoint.meta.envs().module or envs.train.class_module) if scores else ""
    if scores:
        packages = set(metadata.packages_distributions().get(module.partition(".")[0], []))
        provided = ", ".join(f"{each} {metadata.version(each)}" for each in packages)
        facts["Env's package"] = provided or f"none. It is the author's code, in the module {module}"
        facts["Env's arguments"] = checkpoint.cfg["env"]["kwargs"]
        metric = {"type": "mean_reward", "value": f"{scores[0].eval_value:.2f} +/- {scores[0].eval_value_std:.2f}"}
        result = {"task": {"type": task}, "dataset": {"name": envs.name, "type": envs.name}, "metrics": [metric]}
        header |= {"tags": [envs.name, *header["tags"]], "model-index": [{"name": agent.name, "results": [result]}]}
    own_label = "Mean return against random play" if "against_random" in scoring else "Mean return"
    for label, score in zip((own_label, "Random play"), scores, strict=False):
        error = score.eval_value_std / (len(score.returns) - 1) ** 0.5
        facts[label] = f"{score.eval_value:.2f} +/- {error:.2f} (standard error) in {len(score.returns)} episodes"
        facts[label] += f", of which {score.cut.sum()} were cut before their end" * bool(score.cut.any())
    for key, limit in agent.components.state.config.env.cost_limits.items():  # which the return is nothing without
        ours, randoms = (f"{score.info.get(key, 0):.4g}" for score in scores)
        facts[f"Mean {_text(key)}"] = f"{ours} in an episode, with a limit of {limit:g}. Random play has {randoms}"
    facts["Training"] = f"{counters.env_step:,} env steps and {counters.train_iter:,} gradient steps"
    if names := agent.column_names:
        facts["act takes a dict with"] = "; ".join(names.obs)
        facts["An export's obs holds"] = "; ".join(names.layout())
        choices = {name: f", as an index into: {', '.join(words)}" for name, words in names.words.items()}
        facts["Its action holds"] = "; ".join(name + choices.get(name, "") for name in names.action)
    facts["Versions"] = ", ".join(map(" ".join, versions([module]).items()))
    with (made / _CARD).open("w", encoding="utf-8") as card:
        card.write("---\n")
        YAML().dump(header, card)
        card.write(f"---\n\n# {_text(agent.name)}{f' on {_text(envs.name)}' if scores else ''}\n\n")
        card.writelines(f"- **{label}:** {_text(fact)}\n" for label, fact in facts.items() if fact)
        card.write(f"\nTo use it, run this in its folder:\n\n```python\n{_loading(agent, checkpoint, scoring)}```\n")
        for file in made.glob("*.onnx"):
            card.write(f"\nWithout ding_like, after `pip install onnxruntime`:\n\n```python\n{_running(file)}```\n")


def _loading(agent: Any, checkpoint: Checkpoint, scoring: Any) -> str:
    meta, objects = checkpoint.meta, checkpoint.object_keys
    is_from_a_file = re.fullmatch(r"[\w-]+/\w+", agent.cfg.env.env_id or "")  # as --env-module names one
    own = {"env": meta.own_env or is_from_a_file or "env.env_wrapper" in objects, "agent": meta.policy_class}
    own |= {"model": meta.own_model and "definition" not in meta.extra, "encoder": "policy.model.encoder" in objects}
    own["eval_env"] = agent.components.envs.eval_env is not None
    arguments = "".join(f", {name}=..." for name in own if own[name])
    lines = [f"import {name}" for name in ("ding_like", meta.envs().module or "") if re.fullmatch(r"[\w.]+", name)]
    acts_alone = not any(own[name] for name in ("agent", "model", "encoder"))
    note = "  # ask the author for that code" + ". To act, you need no env" * acts_alone
    lines += ["", f'agent = ding_like.load("."{arguments})' + note * bool(arguments)]
    call = f"print(agent.batch_evaluate({', '.join(f'{key}={scoring[key]}' for key in scoring)}).eval_value)\n"
    return "\n".join(lines) + "\n" + call * agent.components.envs.exist


def _running(file: Path) -> str:
    notes = {note.key: note.value for note in import_module("onnx").load(file).metadata_props}
    lines = ["import numpy as np", "import onnxruntime", "", "inputs = {}  # each is a batch"]
    for name, each in json.loads(notes["inputs"]).items():
        fill = "ones" if "action_mask" in name else "zeros"
        lines.append(f"inputs[{name!r}] = np.{fill}({(1, *each['shape'])}, {each['dtype']!r})")
    return "\n".join([*lines, f"print(onnxruntime.InferenceSession({file.name!r}).run(None, inputs))\n"])
