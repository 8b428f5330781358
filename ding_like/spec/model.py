"""What ``get_agent`` returns: Stable-Baselines3's verbs over one of our agents."""

import math
import zipfile
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np

from ding_like.agent.base import Agent
from ding_like.agent.building import AgentArgs, AgentComponents, assemble, reassemble, task_of
from ding_like.checkpoint.checkpoint import Checkpoint
from ding_like.checkpoint.run_folder import DEFINITIONS_RUN, RunFolder
from ding_like.config.resolve import check_actions
from ding_like.config.tree import LIVE_OBJECT, Tree, nest
from ding_like.envs.env_fns import SingleInstance
from ding_like.envs.factory import EnvFactory
from ding_like.envs.registry import find_spec
from ding_like.envs.spaces.tree import put_together, value_at
from ding_like.loggers.base import SafeLogger, TensorBoardLogger
from ding_like.spec.base import TrainingDefinition
from ding_like.spec.callbacks import Logger, callback_objects
from ding_like.spec.off_policy import NEVER
from ding_like.spec.schedules import DefinitionPilot, rate_at
from ding_like.spec.storing import check_changes, definition_in, stored_fields
from ding_like.training.store import borrow_replay
from ding_like.utils.arguments import whole
from ding_like.utils.errors import UsageError, UsageTypeError
from ding_like.utils.files import PathLike, user_path
from ding_like.utils.seeding import seed_process


class Model:
    """``agent`` is the ``ding_like`` agent underneath, and ``definition`` what it was made from."""

    def __init__(self, definition: Any, assembly: AgentComponents) -> None:
        self.definition, self._log_name = definition, definition.agent_type
        self.agent: Agent = definition.agent_class.__new__(definition.agent_class)
        self.agent._adopt(assembly)
        self.logger = Logger()
        state = assembly.origin.definition = {"start": 0, "horizon": None, **(assembly.origin.definition or {})}
        self._pilot = self.agent._pilot = DefinitionPilot(definition, state, assembly.core)

    @classmethod
    def _build(cls, definition: TrainingDefinition, environment: Any) -> Self:
        env, kind = _sole(environment), definition.agent_class
        source = EnvFactory(env, {"action_mask": False})
        check_actions(kind._schema, task_of(source))
        seed_process(seed := np.random.randint(2**31) if definition.seed is None else definition.seed)
        networks, cfg = definition._model(source.env_spaces, pretrained=True), _cfg(definition, source.size or 1)
        cfg |= {"preset": False, "env.action_mask": False, "env.stop_value": math.inf, "env.step_timeout": math.inf}
        cfg["env.act_scale"] = hasattr(definition, "tau") and source.env_spaces.actions.kind == "continuous"
        arguments = {"env_id": None, "env": env, "seed": seed, "exp_name": None, "policy_state_dict": None}
        request = AgentArgs(kind._schema, arguments | {"model": networks, "cfg": nest(cfg)})
        assembly = assemble(request, kind._policy_class, source, source.name)
        assembly.settings, assembly.origin.definition = "its definition", {"fields": stored_fields(definition)}
        assembly.origin.own_env = not isinstance(environment, str)
        return cls(definition, assembly)

    @classmethod
    def load(cls, path: PathLike, env: Any = None, device: str = "auto", **changes: Any) -> Self:
        """Open what ``save`` wrote, or the run's folder. Nothing in the file is run. ``changes`` are fields."""
        path = user_path(path)
        path = zipped if not path.is_file() and (zipped := Path(f"{path}.zip")).is_file() else path
        if path.is_file() and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if "_stable_baselines3_version" in archive.namelist():
                    raise UsageError(
                        f"{path} was saved by Stable-Baselines3. Opening it could run code, so train anew."
                    )
        run = path / DEFINITIONS_RUN if (path / DEFINITIONS_RUN).is_dir() else path
        checkpoint = RunFolder(run).latest() if path.is_dir() else Checkpoint(path)
        return cls._from_checkpoint(
            checkpoint, run.resolve().parent / DEFINITIONS_RUN if run.is_file() else run, env, device=device, **changes
        )

    @classmethod
    def _from_checkpoint(cls, checkpoint: Checkpoint, run: Path, env: Any, **changes: Any) -> Self:
        place = {"save_location": run.resolve().parent}
        definition, lacks_rate = definition_in(checkpoint, place | changes)
        networks, env = definition._model(checkpoint.env_spaces, pretrained=False), None if env is None else _sole(env)
        # Only what differs is laid over the stored cfg, which may have been edited.
        before = checkpoint.cfg["env"]["collector_env_num"]
        was, _ = definition_in(checkpoint, place | {"policy_kwargs": definition.policy_kwargs})
        old, new = _cfg(was, before), _cfg(definition, getattr(env.env, "num_envs", 1) if env else before)
        check_changes(was, definition, checkpoint)
        cfg = {key: value for key, value in new.items() if value != old.get(key)}
        cfg |= {key: value for key, value in new.items() if "learning_rate" in key and "learning_rate" in changes}
        cfg |= {} if changes.get("seed") is None else {"seed": definition.seed}
        cfg["exp_name"] = new["exp_name"] if "save_location" in changes else run
        kind = definition.agent_class
        assembly = reassemble(kind._schema, kind._policy_class, checkpoint, nest(cfg), networks, env, None)
        if "save_location" in changes:
            borrow_replay(assembly.core, RunFolder(run), checkpoint)
        fields = stored_fields(definition) | ({"learning_rate": LIVE_OBJECT} if lacks_rate else {})
        assembly.origin.definition = {**(assembly.origin.definition or {}), "fields": fields}
        model = cls(definition, assembly)
        model._pilot.lacks_rate = lacks_rate
        return model

    @property
    def env(self) -> Any:
        return self.agent._parts.env and self.agent.env

    def get_env(self) -> Any:
        return self.env

    @property
    def num_timesteps(self) -> int:
        return self._pilot.num_timesteps

    def learn(
        self,
        total_timesteps: int,
        callback: Any = None,
        log_interval: int | None = None,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Take that many steps of the env, rounded up to a rollout, and not one for evaluation.

        Args:
            callback: An object like Stable-Baselines3's, a function of ``(locals, globals)``, or a list of these.
                Each is told of every step, and ends the run by returning False.
            log_interval: Rollouts (PPO, A2C) or episodes between rows of metrics.
            tb_log_name: Names the folder in ``tensorboard_log``; by default, the type does.
            reset_num_timesteps: Start ``num_timesteps``, the schedules and the TensorBoard folder anew.
        """
        agent, pilot, cfg = self.agent, self._pilot, self.definition
        agent._check_idle("learn")
        counts = {"step": whole("total_timesteps", total_timesteps), "n_iter_log_show": NEVER, "n_iter_save_ckpt": 1000}
        plan = agent._plan(counts, {}, None, None, 60, None, False, False)
        usual = 4 if hasattr(cfg, "tau") else -(-100 // cfg.n_steps)
        interval = whole("log_interval", usual if log_interval is None else log_interval)
        callbacks = callback_objects(callback, self)
        pilot.attach(agent._current())
        if reset_num_timesteps:
            pilot.state["start"] = agent.policy.counters.env_step
        with ExitStack() as stack:
            pilot.callbacks, pilot.log_interval = callbacks, interval
            stack.callback(vars(pilot).update, callbacks=[], log_interval=math.inf)
            on_row = self._tensorboard(stack, tb_log_name or self._log_name, reset_num_timesteps)
            pilot.tell("init_callback", self)
            pilot.tell("on_training_start", {"self": self, "total_timesteps": self.num_timesteps + plan.step}, {})
            agent._run(replace(plan, evaluates=False, shows_progress=bool(progress_bar)), on_row, None, resuming=False)
            pilot.tell("on_training_end")
        return self

    def _tensorboard(self, stack: ExitStack, name: str, anew: bool) -> list[Any]:
        if self.definition.tensorboard_log is None:
            return []
        folders = (user_path(self.definition.tensorboard_log) / f"{name}_{number}" for number in count(1))
        latest = folder = next(folders)
        while folder.exists():
            latest, folder = folder, next(folders)
        step, start = self.num_timesteps, self._pilot.state["start"]
        board = SafeLogger(
            "TensorBoard", lambda: TensorBoardLogger(latest if step and not anew else folder, step, "env_step")
        )
        stack.enter_context(closing(board))
        self.logger.board = board
        stack.callback(setattr, self.logger, "board", None)

        def log(row: Any) -> None:
            board.log(row | {"env_step": row["env_step"] - start})
            self.logger.dump(row["env_step"] - start)

        return [log]

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, None]:
        """The action, in the env's units, for one observation or for a batch.

        ``state`` and ``episode_start`` are for recurrent policies, of which there are none.
        """
        del episode_start
        if state is not None:
            raise UsageError("The policy is not recurrent, so state must be None.")
        core = self.agent._parts.core
        leaf = core.observations.leaves[0]
        if np.ndim(value_at(observation, leaf.path)) != len(leaf.shape) + 1:
            action = self.agent.act(observation, deterministic)
            return np.int64(action) if isinstance(action, int) else action, None
        rows = core.observations.rows(observation)
        outputs = core.policy.act(rows) if deterministic else self.agent._sample(rows)
        return put_together(core.actions.space, core.actions.split(outputs)), None

    def save(self, path: PathLike) -> Path:
        """One file, without the replay buffer. A path with no suffix gets ``.zip``."""
        return self.agent.save(path if user_path(path).suffix else f"{path}.zip", replay=False)


def _sole(environment: Any) -> SingleInstance:
    """A simulator may be costly to start, or licensed, so it is never copied."""
    env = environment.get_gym_environment() if hasattr(environment, "get_gym_environment") else environment
    env = gym.make(find_spec(env)) if isinstance(env, str) else env
    if not hasattr(env, "step") or isinstance(env, type):
        raise UsageTypeError(
            f"environment must be a Gymnasium env or have get_gym_environment(), unlike {environment!r}."
        )
    if hasattr(env, "env_method"):
        raise UsageTypeError(
            "A VecEnv of Stable-Baselines3 cannot be used. Pass gymnasium.vector.SyncVectorEnv([...])."
        )
    return SingleInstance(env)


def _cfg(definition: Any, n_env: int) -> Tree:
    """The dotted keys that follow from the fields."""
    policy = definition._policy_cfg(n_env, rate_at(definition.learning_rate, 1) or 1e-3)
    policy |= {"cuda": True, "device": None if definition.device == "auto" else definition.device}
    cfg = {"exp_name": definition.save_location / DEFINITIONS_RUN, "env.collector_env_num": n_env}
    return cfg | {f"policy.{key}": value for key, value in policy.items()}
