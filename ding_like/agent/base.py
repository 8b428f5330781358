"""The one agent behind the ten: train, best, deploy, collect_data and batch_evaluate, plus act, save and export."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from easydict import EasyDict
from torch import nn

from ding_like.agent.building import AgentArgs, AgentComponents, assemble, remake, restore
from ding_like.agent.edits import apply_edits
from ding_like.agent.recording import write_demos
from ding_like.agent.restoring import rewind
from ding_like.agent.results import EvalReturn, TrainingReturn
from ding_like.agent.sweep import sweep_cfg
from ding_like.checkpoint.checkpoint import Checkpoint, checkpoint_content
from ding_like.checkpoint.export import export
from ding_like.checkpoint.replay_files import whole_replay
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.checkpoint.snapshot import TrainArgs
from ding_like.checkpoint.tensor_files import write_tensors
from ding_like.collect.backends import playing
from ding_like.collect.video import record_video
from ding_like.config.common import Config
from ding_like.config.resolve import as_tree
from ding_like.config.tree import ConfigError, at, differences, merge, nest
from ding_like.data.datasets.hdf5 import dataset_file
from ding_like.envs.ding_wrapper import DingEnvWrapper
from ding_like.envs.env_fns import SingleInstance
from ding_like.envs.opening import check_context
from ding_like.policy.base.off_policy import OffPolicyBase
from ding_like.policy.base.policy import Policy
from ding_like.policy.state import AgentState
from ding_like.training.bound_dataset import BoundDataset
from ding_like.training.callbacks import Pilot
from ding_like.training.runner import Callback
from ding_like.training.session import OnlineRun, Run
from ding_like.utils.arguments import Default, functions, given, positive, seed_list, share, whole
from ding_like.utils.errors import RunError, UsageError
from ding_like.utils.files import PathLike, user_path
from ding_like.utils.log import log, warn_once
from ding_like.utils.seeding import Stream, derive_seed, seeded_scope


class Agent:
    """Args:
    env_id: Any registered Gymnasium id. It beats ``cfg.env.env_id``.
    env: A Gymnasium env or vector env, a function that makes one, or a ``BaseEnv``. It beats ``env_id``.
    seed: Fixes the first weights and all that follows.
    exp_name: The run's folder; by default ``<env_id>-<algorithm>``.
    model: A module that behaves like the algorithm's own.
    cfg: Settings in DI-engine's layout, or a YAML or JSON file of them, laid over the preset.
    policy_state_dict: A checkpoint of ours or of DI-engine's: its path, or the loaded dict.
    eval_env: An id, or whatever ``env`` takes, to be used for evaluation and ``deploy`` in its place.
    """

    supported_env_list: ClassVar[list[str]]  # the ids that have presets of their own
    _schema: ClassVar[type[Config]]
    _policy_class: ClassVar[type[Policy]]

    def __init__(
        self,
        env_id: str | None = None,
        env: Any = None,
        seed: int = Default(0),
        exp_name: PathLike | None = None,
        model: nn.Module | None = None,
        cfg: PathLike | Mapping[str, Any] | None = None,
        policy_state_dict: PathLike | Mapping[str, Any] | None = None,
        *,
        eval_env: Any = None,
    ) -> None:
        arguments = {"env_id": env_id, "env": env, "seed": seed, "exp_name": exp_name, "model": model, "cfg": cfg}
        self._build(AgentArgs(self._schema, arguments | {"policy_state_dict": policy_state_dict, "eval_env": eval_env}))

    def _build(self, request: AgentArgs) -> None:
        source = request.source()
        self._adopt(assemble(request, self._policy_class, source, source.name))

    def _adopt(self, assembly: AgentComponents) -> None:
        self._parts = assembly
        self._use(assembly.core)

    def _use(self, core: AgentState) -> None:
        self._parts.core = core
        self.cfg = self._view(as_tree(core.config))
        self._sample = core.acting(False, derive_seed(core.config.seed, Stream.ACT))

    _curious = False  # PPOF's train sets this from its reward_model
    _pilot: Pilot | None = None  # of an agent that a definition has made
    _training = False
    _view: ClassVar[type[EasyDict]] = EasyDict

    def _current(self) -> AgentState:
        """The core, after any edits to ``self.cfg``. Those of a callback wait until training has ended."""
        if self._training:
            return self._parts.core
        try:
            core = apply_edits(self._parts.core, self.cfg)
        except ConfigError as error:
            self._use(self._parts.core)
            raise ConfigError(f"{error} The edits to agent.cfg were undone.") from None
        if core is not self._parts.core:
            self._parts.core, self._sample = core, core.acting(False, derive_seed(core.config.seed, Stream.ACT))
        return core

    @property
    def policy(self) -> Policy:
        return self._parts.core.policy

    @property
    def seed(self) -> int:
        return self._parts.core.config.seed

    @property
    def env(self) -> Any:
        """The env that was passed, or one made from the id. The agent itself steps copies."""
        if self._parts.env is None and "_env" not in vars(self):
            cfg = {key: self.cfg.env[key] for key in ("act_scale", "rew_clip")}
            self._env = DingEnvWrapper(self._parts.source.preprocessed(), cfg)
        env = self._env if self._parts.env is None else self._parts.env
        return env.env if isinstance(env, SingleInstance) else env

    @property
    def exp_name(self) -> str:
        return self.cfg.exp_name

    @exp_name.setter
    def exp_name(self, name: PathLike) -> None:
        self.cfg.exp_name = str(name)

    @property
    def checkpoint_save_dir(self) -> str:
        return str(self._folder.checkpoints)

    @property
    def _folder(self) -> RunFolder:
        return RunFolder(self.exp_name).holding(self._parts.origin.run_id)

    def train(
        self,
        step: int = 10_000_000,
        collector_env_num: int | None = None,
        evaluator_env_num: int | None = None,
        n_iter_save_ckpt: int = 1000,
        context: str | None = None,
        debug: bool = False,
        wandb_sweep: bool = False,
        *,
        n_iter_log_show: int = 500,
        max_seconds: float | None = None,
        patience: int | None = None,
        callbacks: Sequence[Callback] | None = None,
        save_seconds: float = 60,
        tensorboard: bool = False,
        demonstrations: Any = None,
        demo_share: float | None = None,
    ) -> TrainingReturn:
        """Train for ``step`` more env steps, or until ``cfg.env.stop_value`` is confirmed on fresh episodes.

        Args:
            collector_env_num, evaluator_env_num: How many envs run side by side; by default as in ``cfg.env``.
            n_iter_save_ckpt, n_iter_log_show: Iterations between checkpoints, and between rows of metrics.
            context: 'fork', 'spawn' or 'forkserver' puts each env in a process of its own.
            debug: Keeps envs in this process, and prints every row of metrics.
            wandb_sweep: Applies the wandb sweep's parameters to the cfg, and names the folder after the sweep and run.
            max_seconds: Also stop after this time.
            patience: Also stop after this many evaluations in a row without a new best.
            callbacks: Functions that get each row of metrics as a dict. One that returns True ends the run.
            save_seconds: The longest time between the snapshots from which ``resume`` goes on.
            tensorboard: Also log to ``exp_name/tensorboard``.
            demonstrations: A dataset, or whatever ``load_dataset`` takes, that gives a part of every batch.
            demo_share: The size of that part; by default a half.
        """
        self._check_idle("train")
        if wandb_sweep:
            self._join_sweep()
        lessons = self._demonstrations(demonstrations)
        if demo_share is not None and not lessons:
            raise UsageError("demo_share is the share of demonstrations= in a batch. Pass those, or leave it out.")
        plan = self._plan(
            {"step": step, "n_iter_log_show": n_iter_log_show, "n_iter_save_ckpt": n_iter_save_ckpt},
            {"collector_env_num": collector_env_num, "evaluator_env_num": evaluator_env_num},
            *(max_seconds, patience, save_seconds, context, debug, tensorboard),
        )
        if lessons:
            part = 0.5 if demo_share is None else share("demo_share", demo_share)
            plan = replace(plan, demonstrations=lessons.note, demo_share=part)
        callbacks = functions("callbacks", callbacks)
        return self._run(plan, callbacks, lessons, resuming=False)

    def _join_sweep(self) -> None:
        """An agent that is as its constructor made it is made anew. For any other, the parameters are edits."""
        swept, now = sweep_cfg(self._schema), as_tree(self._current().config)
        if birth := self._parts.birth:
            request, first = birth
            self._build(request.changed(merge(nest({key: at(now, key) for key in differences(first, now)}), swept)))
            vars(self).pop("_env", None)
        else:
            self.cfg = self._view(merge(now, swept))

    def _demonstrations(self, source: Any) -> BoundDataset | None:
        if source is None:
            return None
        if not isinstance(self.policy, OffPolicyBase):
            raise UsageError(
                f"{self._schema.algorithm} learns only from its own actions. For demonstrations, use one of: "
                "C51, DDPG, DQN, SAC, SQL, TD3."
            )
        return BoundDataset.of(source, self._parts.core.env_spaces, self._parts.source.episode_cap)

    def _plan(
        self,
        counts: dict[str, Any],
        env_nums: dict[str, Any],
        max_seconds: float | None,
        patience: int | None,
        save_seconds: float,
        context: str | None,
        debug: bool,
        tensorboard: bool,
    ) -> TrainArgs:
        check_context(context)
        cfg = self._current().config.env
        counts = {"collector_env_num": cfg.collector_env_num, "evaluator_env_num": cfg.evaluator_env_num} | counts
        counts |= {name: count for name, count in env_nums.items() if given(count)}
        checked: Any = {name: whole(name, count) for name, count in counts.items()}
        return TrainArgs(
            **checked,
            max_seconds=None if max_seconds is None else positive("max_seconds", max_seconds),
            patience=None if patience is None else whole("patience", patience),
            save_seconds=positive("save_seconds", save_seconds),
            context=context,
            debug=bool(debug),
            tensorboard=bool(tensorboard),
            curious=self._curious,
        )

    def resume(self, *, callbacks: Sequence[Callback] | None = None, demonstrations: Any = None) -> TrainingReturn:
        """Finish the last ``train`` call of the run's folder, from its latest snapshot.

        Callbacks are not stored, and neither are demonstrations that did not come from a file.
        """
        self._check_idle("resume")
        callbacks, env_spaces = functions("callbacks", callbacks), self._current().env_spaces
        plan, lessons = rewind(self._parts, self._folder), None
        if plan.demonstrations:
            lessons = BoundDataset.again(plan.demonstrations, demonstrations, env_spaces, "resume(demonstrations=...)")
        elif demonstrations is not None:
            raise UsageError("The run had no demonstrations. To start using some, call train(demonstrations=...).")
        return self._run(plan, callbacks, lessons, resuming=True)

    def _run(self, plan: TrainArgs, callbacks: Sequence[Callback], lessons: Any, *, resuming: bool) -> TrainingReturn:
        core, parts = self._current(), self._parts
        shared = (core, parts.judge, self._folder, parts.origin, plan, callbacks, resuming)
        return self._drive(OnlineRun(*shared, parts.source, lessons, self._pilot), parts.source.name)

    def _drive(self, run: Run, task: str) -> TrainingReturn:
        self._training, self._parts.birth, counters = True, None, run.core.policy.counters
        try:
            best, solved, url = run.train(task, self._parts.settings)
        finally:
            self._training = False
        counts = {"env_step": counters.env_step, "train_iter": counters.train_iter}
        return TrainingReturn(url, **counts, best_eval_value=best, solved=solved)

    def _check_idle(self, verb: str) -> None:
        if self._training:
            raise RunError(f"{verb} would change the agent while it trains. Use it once train() has returned.")

    @property
    def best(self) -> Self:
        """This agent, with the weights and normalisers that evaluated best in its run's folder."""
        self._check_idle("best")
        core, path = self._current(), self._folder.best
        if not path.is_file():
            raise FileNotFoundError(f"There is no best checkpoint at {path}. Call train() first, or check exp_name.")
        checkpoint, untrained = Checkpoint(path), core.policy.counters.step == 0
        checkpoint.check_algorithm(self._schema.algorithm)
        self._parts.birth = None
        tree, own_model = as_tree(core.config), self._parts.origin.own_model
        if untrained and checkpoint.is_ours and differences(tree, merge(tree, checkpoint.meaning)):
            # A new agent need not repeat the cfg of the run that it finds.
            fresh = remake(core, checkpoint.meaning, core.policy.model if own_model else None)
            restore(checkpoint, fresh, own_model=own_model)
            self._use(fresh)
        else:
            restore(checkpoint, core, own_model=own_model, counters=untrained)
        return self

    def deploy(
        self,
        enable_save_replay: bool = False,
        concatenate_all_replay: bool = False,
        replay_save_path: PathLike | None = None,
        seed: int | list[int] | None = None,
        debug: bool = False,
    ) -> EvalReturn:
        """Play one greedy episode per seed, by default the agent's. ``debug`` prints each return.

        With ``enable_save_replay``, the folder ``replay_save_path`` (default ``exp_name/videos``) gets
        ``seed_<seed>.mp4`` for each seed or, with ``concatenate_all_replay``, one ``deploy.mp4``.
        """
        core, source = self._current(), self._parts.judge
        seeds = seed_list(self.seed if seed is None else seed)
        folder = self._folder.videos if replay_save_path is None else user_path(replay_save_path)
        with seeded_scope(core.policy, self.seed):
            if enable_save_replay:
                scores = record_video(core, source, folder, seeds, concatenate_all_replay)
            else:
                with playing(core, source, 1, None, debug=True) as player:
                    scores = player.scores(core.acting(True, 0), seeds, alone=True)
        for each, score in zip(seeds, scores, strict=True) if debug else ():
            log.info(f"Seed {each}: return {score:.4g}.")
        if enable_save_replay:
            log.info(f"Saved the replay, with a mean return of {scores.mean():.4g}, in {folder}.")
        return _summary(scores)

    def batch_evaluate(
        self,
        env_num: int = 4,
        n_evaluator_episode: int = 4,
        context: str | None = None,
        debug: bool = False,
        *,
        seed: int | None = None,
    ) -> EvalReturn:
        """Play exactly ``n_evaluator_episode`` episodes that training never saw. Another ``seed`` gives others."""
        check_context(context)
        core, source, episodes = self._current(), self._parts.judge, whole("n_evaluator_episode", n_evaluator_episode)
        size, seed = min(whole("env_num", env_num), episodes), self._seed_or_own(seed)
        act = core.acting(core.evaluates_greedily, derive_seed(seed, Stream.BATCH_EVALUATE))
        seeds = (derive_seed(seed, Stream.BATCH_EVALUATE, number) for number in range(episodes))
        with seeded_scope(core.policy, seed), playing(core, source, size, context, debug) as player:
            return _summary(player.scores(act, seeds))

    def collect_data(
        self,
        env_num: int = 8,
        save_data_path: PathLike | None = None,
        n_sample: int | None = None,
        n_episode: int | None = None,
        context: str | None = None,
        debug: bool = False,
        *,
        deterministic: bool = True,
        seed: int | None = None,
    ) -> None:
        """Write exactly ``n_sample`` transitions, or ``n_episode`` whole episodes, for ``load_dataset``.

        ``save_data_path`` is a folder (default ``exp_name/demo_data``), a ``.hdf5`` or ``.h5`` file, or a ``.pkl``
        path, which stands for DI-engine's ``<stem>_demos.hdf5``. Earlier data there is moved aside.
        """
        if (n_sample is None) == (n_episode is None):
            raise UsageError("Give exactly one of n_sample (transitions) and n_episode (whole episodes).")
        check_context(context)
        core, source, seed = self._current(), self._parts.source, self._seed_or_own(seed)
        wanted = whole("n_episode", n_episode) if n_sample is None else whole("n_sample", n_sample)
        size = min(whole("env_num", env_num), wanted)
        file = dataset_file(self._folder.demo_data if save_data_path is None else save_data_path)
        seeds = (derive_seed(seed, Stream.DATASET, number) for number in range(wanted))
        act = core.acting(deterministic, derive_seed(seed, Stream.DATASET))
        with seeded_scope(core.policy, seed), playing(core, source, size, context, debug) as player:
            recorded = player.record(act, seeds, math.inf if n_sample is None else wanted)
            transitions = write_demos(file, recorded, core, source.plain_id)
        log.info(f"Saved {transitions:,} transitions in {file}.")

    def act(self, obs: Any, deterministic: bool = True, *, action_mask: Any = None) -> Any:
        """The action, in the env's space, for one observation as the env gives it.

        ``action_mask`` is needed where the env keeps its masks outside the observation.
        """
        core, mask = self._parts.core, None
        if (masks := core.env_spaces.masks) is None:
            if action_mask is not None:
                raise UsageError("This agent was made for an env without action masks. Leave action_mask out.")
        elif (mask := masks.read(obs, action_mask)) is None:
            warn_once("This agent's env has action masks. Without act(obs, action_mask=...), any action may be chosen.")
        batch = np.array(core.observations.array(obs, True if mask is None else mask)[None])
        return core.actions.to_env(core.policy.act(batch) if deterministic else self._sample(batch))[0]

    def save(self, path: PathLike, *, replay: bool = True) -> Path:
        """Write a checkpoint file, which ``ding_like.load`` opens. ``replay=False`` leaves the replay buffer out."""
        core = self._current()
        content = checkpoint_content(core, self._parts.origin)
        write_tensors(
            user_path(path), content | ({"replay": whole_replay(core.replay)} if replay and core.replay else {})
        )
        return user_path(path)

    def export(self, path: PathLike) -> Path:
        """Write the greedy policy as one ``.onnx`` or ``.pt2`` file, which needs no ding_like.

        It takes a batch of observations as the env gives them, and gives actions in the env's units.
        """
        export(self._current(), user_path(path))
        return user_path(path)

    def _seed_or_own(self, seed: int | None) -> int:
        return self.seed if seed is None else whole("seed", seed, least=0)

    def __call__(self) -> Self:
        """Lets ``agent.best()`` mean ``agent.best``; DI-engine's documentation has both."""
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}(env_id={self.cfg.env.env_id!r}, seed={self.seed}, exp_name={self.exp_name!r})"


def _summary(scores: np.ndarray) -> EvalReturn:
    return EvalReturn(np.float32(scores.mean()), np.float32(scores.std()))
