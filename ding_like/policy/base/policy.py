"""What all policies share: a model, counters, randomness, and state that is declared once."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Generic, TypeVar

import gymnasium as gym
import numpy as np
import torch
from easydict import EasyDict
from torch import Generator, Tensor, nn

from ding_like.config.common import EnvConfig, PolicyConfig
from ding_like.config.tree import plain
from ding_like.data.batch import Batch
from ding_like.envs.spaces.observations import Observations
from ding_like.learn.trainable import Trainable
from ding_like.model.layers import Obs, action_size, blank, dims, has_images, hybrid_shapes
from ding_like.policy.common.distributions import Expected, MaskedCategorical
from ding_like.policy.common.exploration import GSDENoise
from ding_like.policy.common.preprocessing import Preprocessor
from ding_like.utils.errors import UsageError, UsageTypeError

ConfigT = TypeVar("ConfigT", bound=PolicyConfig)

_LARGE_MODEL = 500_000  # parameters


class Policy(Trainable, Generic[ConfigT]):
    """``cfg`` is an agent's ``cfg.policy``, with the shapes in ``cfg.model``.

    ``greedy``, ``explore`` and ``update`` take observations that have been through ``inputs``, and action masks.
    """

    schema: ClassVar[type[PolicyConfig]]
    model_class: ClassVar[type[nn.Module]]
    choices: MaskedCategorical  # the discrete part of an action, if it has one
    held_noise: GSDENoise | None = None  # during training with gSDE
    counts_cycles = False  # whether an "iteration" of the evaluation and checkpoint intervals is a whole cycle

    def __init__(self, cfg: Any, model: nn.Module | None = None, *, inputs: Preprocessor | None = None) -> None:
        self.cfg: ConfigT = cfg if isinstance(cfg, self.schema) else self.schema.parse(cfg)  # type: ignore[assignment]
        obs_shape, action_shape = self.cfg.model.obs_shape, self.cfg.model.action_shape
        if obs_shape is None or action_shape is None:
            raise UsageError("A policy needs cfg.model.obs_shape and cfg.model.action_shape.")
        self.obs_shape, self.action_kind = obs_shape, getattr(self.cfg, "action_space", "discrete")
        if not isinstance(model, nn.Module | None):
            raise UsageTypeError(f"model must be a torch.nn.Module, not {type(model).__name__}.")

        self.model: Any = self.build_model() if model is None else model
        is_large = has_images(obs_shape) or sum(p.numel() for p in self.model.parameters()) > _LARGE_MODEL
        super().__init__(choose_device(self.cfg, is_large), self.cfg.compile, is_large)
        self.model.to(self.device)
        if self.action_kind == "continuous":
            self.action_size = action_size(action_shape)  # how many continuous values an action has
        else:
            sizes, self.action_size = hybrid_shapes(action_shape) if self.action_kind == "hybrid" else (action_shape, 0)
            self.choices = MaskedCategorical(dims(sizes), self.device)
        if inputs is None:
            inputs = Preprocessor(Observations(_space_of(obs_shape)), EnvConfig(), self.cfg.gamma)
        self.inputs = inputs.to(self.device)
        # Asking the model once respects a train() of its own that keeps some layers frozen.
        self._switching = [vars(module) for module in self.model.train().modules() if module.training]
        self.model.eval()
        self._check_model()

        self.parts.update(model=self.model, inputs=self.inputs)
        self.setup()

    @classmethod
    def default_config(cls) -> EasyDict:
        return EasyDict(plain(cls.schema.parse({}).model_dump()))

    @classmethod
    def suited_to(cls, _cfg: Any) -> "type[Policy]":
        """The class to use, where an algorithm has one for each kind of action."""
        return cls

    # What an algorithm defines.

    def build_model(self) -> nn.Module:
        return self.model_class(**dict(self.cfg.model))

    def setup(self) -> None:
        """Make optimisers and targets, and list them in ``parts``."""
        raise NotImplementedError

    def sample_outputs(self, obs: Obs) -> Expected:
        """Each model output that the algorithm reads, with the shape that one row of it must have."""
        raise NotImplementedError

    def greedy(self, obs: Obs, mask: Tensor | None = None, /) -> Tensor:
        raise NotImplementedError

    def explore(self, obs: Obs, generator: Generator, mask: Tensor | None = None, /) -> Tensor:
        raise NotImplementedError

    def replay_bytes(self) -> int:
        """About what its replay buffer takes when full, if it has one."""
        return 0

    def start_exploring(self, n_env: int) -> None:
        """Training is about to call ``explore``, with the policy's own generator, for this many envs."""

    def follow_schedules(self) -> None:
        """Put what exploration reads from the counters into tensors, where compiled code sees it."""

    # What all algorithms get.

    def act(self, obs: np.ndarray, generator: Generator | None = None) -> np.ndarray:
        """Actions for a batch of stored observations: greedy, or exploring if given a generator."""
        self.follow_schedules()
        with torch.inference_mode():
            return self.choose(torch.from_numpy(obs).to(self.device), generator).cpu().numpy()

    def choose(self, obs: Tensor, generator: Generator | None) -> Tensor:
        """The part of ``act`` that can be compiled."""
        x, mask = self.inputs.obs(obs), self.inputs.mask(obs)
        return self.greedy(x, mask) if generator is None else self.explore(x, generator, mask)

    def random_actions(self, obs: np.ndarray) -> np.ndarray:
        """Uniform among the allowed actions, for the warm-up."""
        if self.action_kind == "discrete":
            mask = self.inputs.mask(torch.from_numpy(obs).to(self.device))
            actions = self.choices.uniform(len(obs), mask, self.generator)
        else:
            actions = torch.rand(len(obs), self.action_size, generator=self.generator, device=self.device) * 2 - 1
        return actions.cpu().numpy()

    @property
    def iteration(self) -> int:
        return self.counters.cycle if self.counts_cycles else self.counters.train_iter

    @property
    def action_bytes(self) -> int:
        return 4 * self.action_size + (0 if self.action_kind == "continuous" else 8 * len(self.choices.sizes))

    def set_training(self, training: bool) -> None:
        """Like ``model.train(training)``, but cheap enough to do around every update."""
        for attributes in self._switching:
            attributes["training"] = training

    @contextmanager
    def learning(self, position: int | None = None) -> Iterator[None]:
        """One cycle's updates. Dropout and batch statistics are live only in here.

        ``position`` is the place in the learning rate's schedule; by default, the cycle.
        """
        if self.cfg.learn.lr_scheduler:
            length, final = self.cfg.learn.lr_scheduler
            share = min((self.counters.cycle if position is None else position) / length, 1)
            for optimizer in self.optimizers:
                torch.mul(optimizer.base_lr, 1 + (final - 1) * share, out=optimizer.lr)
        self.set_training(True)
        # Adam's averages for dead units decay into denormal numbers, which are many times slower.
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(False)
            self.set_training(False)
        self.counters.cycle += 1

    def unusable_part(self) -> str | None:
        """What holds a NaN or an infinity, if anything does. A model's constant buffers may."""
        tensors = [("a weight", optimizer.values) for optimizer in self.optimizers]
        tensors += [("a gradient's square", optimizer.square) for optimizer in self.optimizers]
        tensors += [("a normaliser", statistic) for statistic in self.inputs.buffers()]
        return next((name for name, tensor in tensors if not tensor.isfinite().all()), None)

    def _check_model(self) -> None:
        rows = 2
        try:
            with torch.no_grad():
                outputs = self.sample_outputs(blank(self.obs_shape, rows, self.device))
            for name, (output, shape) in outputs.items():
                if output.shape != (rows, *shape):
                    raise UsageError(f"its {name} has shape {tuple(output.shape)}, not {(rows, *shape)}")
        except Exception as error:
            raise UsageError(
                f"The model does not fit observations of shape {self.obs_shape} and {self.cfg.model.action_shape} "
                f"{self.action_kind} actions ({type(error).__name__}: {error}). It must behave like "
                f"ding_like.model.{self.model_class.__name__} with those shapes."
            ) from error


def _space_of(shape: Any) -> gym.Space:
    if isinstance(shape, dict):
        return gym.spaces.Dict({name: _space_of(part) for name, part in shape.items()})
    return gym.spaces.Box(-np.inf, np.inf, dims(shape))


def choose_device(cfg: Any, is_large: bool) -> torch.device:
    """``cuda`` is a wish, as in DI-engine; ``device`` is an order."""
    if cfg.device is None:
        wish = is_large if cfg.cuda is None else cfg.cuda
        return torch.device("cuda" if wish and torch.cuda.is_available() else "cpu")
    device = torch.device(cfg.device)
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise UsageError(f"cfg.policy.device is {cfg.device!r}, but torch finds {found} GPUs. Leave it out.")
    return device


def weighted_mean(losses: Tensor, batch: Batch) -> Tensor:
    """The mean over rows, with importance weights if the batch has them."""
    return (losses * batch.weight if "weight" in batch else losses).mean()
