"""The base class of all policies."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import gymnasium as gym
import numpy as np
import torch
from easydict import EasyDict
from torch import Generator, Tensor, nn

from ding_like.config.common import ActionKind, EnvConfig, Norm, PolicyConfig
from ding_like.config.tree import plain
from ding_like.data.batch import Batch, Rollout
from ding_like.data.replay.ring import RingBuffer
from ding_like.envs.spaces.observations import Observations
from ding_like.learn.layers import Layers, named_parameters, set_up_again
from ding_like.learn.learner import Learner
from ding_like.learn.optimizer import Adam
from ding_like.learn.target_network import TargetNetwork
from ding_like.learn.trainable import Counters, Metrics, is_state, load_state, parts_of_type, state_of
from ding_like.model.cost import cost_of
from ding_like.model.layers import Obs, action_size, blank, dims, hybrid_shapes
from ding_like.model.making import call_maker
from ding_like.policy.common.discount import AdaptiveDiscount
from ding_like.policy.common.distributions import MaskedCategorical, OutputShapes
from ding_like.policy.common.exploration import ExplorationNoise
from ding_like.policy.common.fine_tuning import FineTunedModel
from ding_like.policy.common.lagrangian import Lagrangian
from ding_like.policy.common.preprocessing import Preprocessor
from ding_like.policy.common.recurrence import Recurrence, is_recurrent
from ding_like.policy.common.rnd import RND
from ding_like.utils.arrays import Array, like
from ding_like.utils.errors import UsageError, UsageTypeError
from ding_like.utils.tensors import copy_module

ConfigT = TypeVar("ConfigT", bound=PolicyConfig)
LoopKind = Literal["replay", "rollouts", "episodes", "model_rollouts"]
_ABOUT_NETWORKS = ("model_class", "build_model", "model_arguments", "setup", "update")


class Acted(NamedTuple):
    """What acting gives, with a row for each observation."""

    action: Array
    state: Array | None  # the next one, if the policy is recurrent
    extras: Mapping[str, Array]  # by the policy's ``extra_names``, if it has explored


class ReplayPlan(NamedTuple):
    """What a policy asks of the loop 'replay'."""

    random_steps: int = 0  # in which ``random_actions`` acts
    most_random_steps: int = 0  # up to which it goes on doing so, while there is no task reward
    overlap: bool = False  # whether updates are taken while the envs step
    prioritized: bool = False


class Policy(Generic[ConfigT]):
    """An algorithm's networks and optimisers, with how it acts and how it learns from a batch.

    ``cfg`` is an agent's ``cfg.policy``, with the shapes in ``cfg.model``. ``greedy``, ``explore`` and ``update`` get
    observations that are already normalised. Checkpoints hold every attribute that is a tensor or has a
    ``state_dict``, unless its name starts with an underscore.
    """

    schema: ClassVar[type[PolicyConfig]]  # of ``cfg``
    model_class: ClassVar[Callable[..., nn.Module]]  # or anything else that ``model=`` takes
    action_kinds: ClassVar[tuple[ActionKind, ...]]
    needs_bounded_actions: ClassVar[bool] = False
    # The training loop: batches from a replay buffer or a dataset, passes over fresh rollouts or whole episodes, or
    # batches from a dynamics model that is fitted to a dataset.
    loop: ClassVar[LoopKind]
    # Whether the intervals of evaluations and checkpoints count cycles of collecting, and not gradient steps.
    iteration_is_cycle: ClassVar[bool] = False

    # The further columns of rollouts, replay and batches: those that ``explore_with_extras`` gives, and the numbers to
    # take from each step's ``info``.
    extra_names: tuple[str, ...] = ()
    info_names: tuple[str, ...] = ()
    # Whether a preset may choose other networks and inputs, such as categorical critics or shrunk images. A subclass
    # that redefines one of ``_ABOUT_NETWORKS`` must declare it again, as one with its own __eq__ must __hash__.
    takes_preset_networks: ClassVar[bool] = False
    takes_recurrent_model: ClassVar[bool] = False
    takes_cost_limit: ClassVar[bool] = False
    # Whether an offline policy's batches hold the data's ``next_action``, and ``has_next_action``, false at an end.
    needs_next_action: ClassVar[bool] = False

    recurrence: Recurrence | None = None  # if the model is recurrent
    adaptive_discount: AdaptiveDiscount | None = None  # if the cfg lets the discount follow the task
    lagrangian: Lagrangian | None = None  # if there are limits on cost
    categorical: MaskedCategorical  # over the discrete part of an action, if there is one
    exploration_noise: ExplorationNoise | None = None  # while training collects
    noise_per_row: tuple[int, ...] | None = None  # the shape of the standard normal draws in ``batch.noise``

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        declarer = next(parent for parent in cls.__mro__ if "takes_preset_networks" in vars(parent))
        if any(getattr(cls, name, None) is not getattr(declarer, name, None) for name in _ABOUT_NETWORKS):
            cls.takes_preset_networks = False

    def __init__(self, cfg: Any, model: nn.Module | None = None, *, preprocessor: Preprocessor | None = None) -> None:
        if not isinstance(cfg, self.schema):
            # A schema that was pickled by value, for another process, arrives as another class with the same keys.
            cfg = self.schema.parse(cfg.model_dump() if isinstance(cfg, PolicyConfig) else cfg)
        self.cfg: ConfigT = cfg
        obs_shape, action_shape = self.cfg.model.obs_shape, self.cfg.model.action_shape
        if obs_shape is None or action_shape is None:
            raise UsageError("A policy needs cfg.model.obs_shape and cfg.model.action_shape.")
        if not isinstance(model, nn.Module | None):
            raise UsageTypeError(f"model must be a torch.nn.Module, not {type(model).__name__}.")
        if type(self).act is not Policy.act:
            raise UsageError(f"Training would not run {type(self).__name__}.act. Override explore or greedy.")
        self.obs_shape = obs_shape
        is_discrete = set(self.action_kinds) <= {"discrete", "multi-discrete"}
        self.action_kind = "discrete" if is_discrete else cfg.action_space

        if self.cfg.is_fine_tuned and not isinstance(model, FineTunedModel):  # a user's model is then the offline one
            model = FineTunedModel(self.build_model(), cfg.fine_tuning, model, cfg.model.encoder)
        self.model: Any = self.build_model() if model is None else model
        if is_recurrent(self.model):
            if not self.takes_recurrent_model:
                raise UsageError("Only PPOF and A2C take a recurrent model. Any agent can use cfg.env.frame_stack.")
            self.recurrence = Recurrence(self.model)
        elif self.takes_recurrent_model and cfg.model.memory:
            raise UsageError("With cfg.policy.model.memory, a model needs recurrent_state_size and recurrent_step.")
        self.compile: bool | str = self.cfg.compile
        self.counters = Counters()

        # `action_size` is the number of continuous values in an action.
        sizes: Any = None  # of its discrete parts
        if self.action_kind == "continuous":
            self.action_size = action_size(action_shape)
        else:
            sizes, self.action_size = hybrid_shapes(action_shape) if self.action_kind == "hybrid" else (action_shape, 0)
        self._knows_inputs = preprocessor is not None
        if preprocessor is None:
            has_categorical_critics = self.action_kind == "continuous" and bool(getattr(cfg.model, "n_atom", None))
            env_cfg = EnvConfig(norm_reward=Norm(use_norm=has_categorical_critics))
            preprocessor = Preprocessor(Observations(_space_of(obs_shape)), env_cfg, self.cfg.gamma)
        self.preprocessor = preprocessor
        preprocessor.learns_obs = not self.cfg.is_fine_tuned  # a frozen network cannot follow a normaliser
        self._find_switched_modules()

        # The model's arithmetic decides on the device, so it is counted where the model already is.
        self._use_device(next((each.device for each in self.model.parameters()), torch.device("cpu")), sizes)
        self.cost = cost_of(self.model, self.output_shapes, obs_shape, self.cfg.learn.batch_size)
        self._use_device(choose_device(self.cfg, self.cost.suits_gpu), sizes)

        self._check_model()
        self._set_up()

    def _set_up(self) -> None:
        self.setup()
        beside = (part for part in parts_of_type(self, nn.Module) if part is not self.preprocessor)
        self._switched_modules += [vars(each) for part in beside for each in part.modules() if each.training]
        self.set_training(False)
        if isinstance(self.noise_per_row, int):
            self.noise_per_row = (self.noise_per_row,)
        Rollout.check_extra_names([*self.extra_names, *self.info_names])
        self._check_state_is_saved()
        self._check_optimizers()
        names = named_parameters(self)  # moments are stored by name, since other layers may be frozen at loading
        for optimizer in self.optimizers:
            optimizer.names = names
        self._layers = Layers(self)

    def _use_device(self, device: torch.device, discrete_sizes: Any) -> None:
        self.device = device
        self.model.to(device)
        self.preprocessor.to(device)
        self.generator = Generator(device).manual_seed(torch.initial_seed())
        if discrete_sizes is not None:
            self.categorical = MaskedCategorical(dims(discrete_sizes), device)
        vars(self).pop("distribution", None)  # which may have been made for the earlier device

    @classmethod
    def default_config(cls) -> EasyDict:
        """The defaults of ``cfg.policy``, without any preset."""
        return EasyDict(plain(cls.schema.parse({}).model_dump()))

    # What an algorithm defines.

    def build_model(self) -> nn.Module:
        """The networks, unless the user has passed a model."""
        maker = type(self).model_class  # of the class, so that a function is not taken for a method
        if isinstance(maker, nn.Module):
            return copy_module(maker)  # or all agents of the class would share its weights
        return call_maker(maker, self.model_arguments(), by_keyword=True)

    def model_arguments(self) -> dict[str, Any]:
        return dict(self.cfg.model)

    def setup(self) -> None:
        """Make the optimisers and target networks, as attributes. ``rebuild_optimizers`` calls it again."""
        raise NotImplementedError(f"{type(self).__name__} must define setup().")

    def output_shapes(self, obs: Obs) -> OutputShapes:  # noqa: ARG002
        """Each model output that the algorithm reads, with the shape of a row, so that a wrong model fails at once."""
        return {}

    def greedy(self, obs: Obs, mask: Tensor | None = None, /) -> Tensor:
        """The actions that evaluation takes."""
        raise NotImplementedError(f"{type(self).__name__} must define greedy(obs, mask).")

    def explore(self, obs: Obs, generator: Generator, mask: Tensor | None = None, /) -> Tensor:
        """The actions that training takes, with noise from ``generator``."""
        raise NotImplementedError(f"{type(self).__name__} must define explore(obs, generator, mask).")

    def explore_with_extras(self, obs: Obs, generator: Generator, mask: Tensor | None) -> tuple[Tensor, Batch]:
        """``explore``'s actions, and a tensor for each of ``extra_names``."""
        return self.explore(obs, generator, mask), Batch()

    def update(self, batch: Batch) -> Metrics:
        """Take one gradient step, and return scalars to log. Prioritised replay also needs ``td_error``, [B].

        To be compiled, it must not read a tensor's value, and may depend on no Python value that keeps changing,
        other than through ``branch``. A ``Schedule`` is the way to anneal a number.
        """
        raise NotImplementedError(f"{type(self).__name__} must define update(batch).")

    @property
    def branch(self) -> Hashable:
        """Which way the next ``update`` goes at its ``if`` statements. Each value is compiled on its own."""
        return None

    def start_exploring(self, n_env: int) -> None:
        """Training is about to call ``explore``, with the policy's own generator, for this many envs."""

    def update_schedules(self) -> None:
        """Put what exploration reads from the counters into tensors, where compiled code sees it."""

    def further_bytes(self, transition_bytes: int, activation_bytes: int) -> dict[str, int]:  # noqa: ARG002
        """The memory that offline training takes beyond its batches, by the cfg key that asks for it."""
        return {}

    def make_learner(self, *arguments: Any, **options: Any) -> Learner:
        return Learner(self, *arguments, **options)

    # What the loop 'replay' calls.

    def replay_plan(self) -> ReplayPlan:
        return ReplayPlan()

    def make_replay(self) -> RingBuffer:
        raise NotImplementedError

    def replay_bytes(self) -> int:
        """About what the replay buffer takes when full, if there is one."""
        return 0

    def to_store(self, rollout: Rollout) -> Rollout | Batch:
        """What the replay buffer keeps of a rollout. The normalisers learn from it here."""
        raise NotImplementedError

    # What the loops 'rollouts' and 'episodes' call.

    def learn_rollout(self, rollout: Rollout, learner: Learner, batch_size: int) -> None:
        """Take all the gradient steps that one rollout gives."""
        raise NotImplementedError

    # Acting.

    def evaluates_greedily(self) -> bool:
        return True

    def act(self, obs: Array, generator: Generator | None = None) -> Array:
        """Actions for a batch of stored observations: greedy, or exploring if given a generator."""
        self.update_schedules()
        with torch.inference_mode():
            return like(obs, self.decide(torch.as_tensor(obs, device=self.device), None, generator).action)

    def decide(self, obs: Tensor, state: Tensor | None, generator: Generator | None) -> Acted:
        """All of acting that can be compiled. ``state`` is a recurrent policy's."""
        x = self.preprocessor.obs(obs)
        if self.recurrence:
            if state is None:
                raise UsageError("A policy with memory acts on a state too. Use agent.act, which keeps that.")
            x, state = self.recurrence.step(x, state)
        mask = self.preprocessor.mask(obs)
        if generator is None:
            return Acted(self.greedy(x, mask), state, {})
        action, extras = self.explore_with_extras(x, generator, mask)
        return Acted(action, state, extras)

    def random_actions(self, obs: Array) -> Array:
        """Uniform among the allowed actions, for the warm-up."""
        if self.action_kind == "discrete":
            mask = self.preprocessor.mask(torch.as_tensor(obs, device=self.device))
            actions = self.categorical.uniform(len(obs), mask, self.generator)
        else:
            actions = torch.rand(len(obs), self.action_size, generator=self.generator, device=self.device) * 2 - 1
        return like(obs, actions)

    def preprocess(self, batch: Batch) -> Batch:
        if self.lagrangian and self.loop == "replay":
            batch["reward"] = self.lagrangian.penalized(batch)
        return self.preprocessor.batch(batch)

    def _find_switched_modules(self) -> None:
        """Asking the model once respects a train() of its own that keeps some layers frozen."""
        self._switched_modules = [vars(module) for module in self.model.train().modules() if module.training]
        self._training = False
        self.model.eval()

    def check_layers(self) -> None:
        if self._layers.have_changed():
            raise UsageError(
                "Layers were added, removed, replaced or resized, which the optimisers and target networks lack. "
                "Call agent.policy.rebuild_optimizers() first."
            )

    def rebuild_optimizers(self) -> None:
        """Call this between two ``train`` calls, after adding, removing, replacing or resizing layers of ``model``.

        ``setup`` makes the optimisers and target networks as for a new agent with that model. Weights that stay keep
        their moments and their target's lag, and all other state is kept, but a fine-tuned model's anchor.
        """
        self.model.to(self.device)
        if isinstance(self.model, FineTunedModel):
            self.model.renew_anchor()
        self._find_switched_modules()
        self._check_model()
        with torch.random.fork_rng([]):
            set_up_again(self, self._set_up)

    def set_training(self, training: bool) -> None:
        """Like ``train(training)`` on the model and the networks of ``setup``, but cheap enough for every update."""
        self._training = training
        for attributes in self._switched_modules:
            attributes["training"] = training

    @contextmanager
    def eval_mode(self) -> Iterator[None]:
        """Run the model as it acts, without dropout or batch statistics, inside an update."""
        was_training = self._training
        self.set_training(False)
        try:
            yield
        finally:
            self.set_training(was_training)

    # State.

    @property
    def iteration(self) -> int:
        return self.counters.cycle if self.iteration_is_cycle else self.counters.train_iter

    @property
    def action_bytes(self) -> int:
        """Of one stored action."""
        return 4 * self.action_size + (0 if self.action_kind == "continuous" else 8 * len(self.categorical.sizes))

    @property
    def optimizers(self) -> list[Adam]:
        return parts_of_type(self, Adam)

    def state_dict(self) -> dict[str, Any]:
        """The weights, optimisers, normalisers and counters: every public attribute with such state."""
        self.check_layers()
        state = state_of(self)
        if self._knows_inputs:  # in torch's place for what a module must know in order to load its tensors
            state["inputs"]._metadata[""]["made_from"] = self.preprocessor.describe()  # noqa: SLF001
        return state

    def acting_state_dict(self) -> dict[str, Any]:
        """The part of ``state_dict`` that can change how the policy acts: no optimiser, target network or RND."""
        return state_of(self, without=(Adam, TargetNetwork, torch.optim.Optimizer, RND))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore, in place, the parts that ``state`` holds.

        A policy that was made without an agent first takes over how that agent's observations and rewards are read.
        """
        self.check_layers()
        made_from = getattr(state.get("inputs"), "_metadata", {}).get("", {}).get("made_from")
        if made_from and not self._knows_inputs:
            self.preprocessor = Preprocessor.rebuild(made_from, self.cfg.gamma).to(self.device)
            self.preprocessor.learns_obs = not self.cfg.is_fine_tuned
            self._knows_inputs = True
            with torch.random.fork_rng([]):
                self._set_up()
        load_state(self, state)

    def non_finite_part(self) -> str | None:
        """What holds a NaN or an infinity, if anything does. A model's constant buffers may."""
        tensors = [("a weight", optimizer.values) for optimizer in self.optimizers]
        groups = (group for each in parts_of_type(self, torch.optim.Optimizer) for group in each.param_groups)
        tensors += [("a weight", weight) for group in groups for weight in group["params"]]
        tensors += [("a gradient's square", optimizer.square) for optimizer in self.optimizers]
        tensors += [("a normaliser", statistic) for statistic in self.preprocessor.buffers()]
        return next((name for name, tensor in tensors if not tensor.isfinite().all()), None)

    def _check_model(self) -> None:
        rows = 2
        try:
            with torch.no_grad():
                outputs = self.output_shapes(blank(self.obs_shape, rows, self.device))
            for name, (output, shape) in outputs.items():
                if output.shape != (rows, *shape):
                    raise UsageError(f"its {name} has shape {tuple(output.shape)}, not {(rows, *shape)}")
        except Exception as error:
            classes = (vars(parent).get("model_class") for parent in type(self).__mro__)
            ours = [each for each in classes if isinstance(each, type) and each.__module__.startswith("ding_like.")]
            raise UsageError(
                f"The model does not fit observations of shape {self.obs_shape} and {self.cfg.model.action_shape} "
                f"{self.action_kind} actions ({type(error).__name__}: {error})."
                + (f" It must behave like ding_like.model.{ours[0].__name__} with those shapes." if ours else "")
            ) from error

    def _check_state_is_saved(self) -> None:
        """A checkpoint would leave out a network or an optimiser in a list, and a resumed run would start it anew."""
        for name, value in vars(self).items():
            members = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
            if not name.startswith("_") and any(map(is_state, members)):
                raise UsageError(
                    f"{type(self).__name__}.{name} is a {type(value).__name__} of tensors, networks or optimisers, "
                    "which no checkpoint would hold. Give each an attribute of its own, or use nn.ModuleList."
                )

    def _check_optimizers(self) -> None:
        trained = [parameter for optimizer in self.optimizers for parameter in optimizer.parameters]
        if len(set(trained)) < len(trained):
            raise UsageError(
                f"Two optimisers of {type(self).__name__} share a weight. Give a shared encoder to one of them, "
                "usually the critic's, or use one optimiser for the sum of the losses."
            )


def _space_of(shape: Any) -> gym.Space:
    if isinstance(shape, dict):
        return gym.spaces.Dict({name: _space_of(part) for name, part in shape.items()})
    return gym.spaces.Box(-np.inf, np.inf, dims(shape))


def choose_device(cfg: PolicyConfig, suits_gpu: bool) -> torch.device:
    """``cuda=True`` falls back to the CPU, as in DI-engine; ``device`` raises if it is missing."""
    if cfg.device is None:
        wants_gpu = suits_gpu if cfg.cuda is None else cfg.cuda
        return torch.device("cuda" if wants_gpu and torch.cuda.is_available() else "cpu")
    device = torch.device(cfg.device)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        found = torch.cuda.device_count()
        raise UsageError(f"cfg.policy.device is {cfg.device!r}, but torch finds {found} GPUs. Leave it out.")
    return device
