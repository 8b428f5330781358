"""A policy that is fitted to the data's actions."""

import copy
from typing import Any

import numpy as np
from torch import nn

from ding_like.config.offline import FitConfig
from ding_like.data.batch import Batch
from ding_like.learn.optimizer import Adam
from ding_like.learn.trainable import Metrics
from ding_like.offline.models.fitter import Fitter
from ding_like.policy.state import AgentState


class BehaviourModel(Fitter):
    """It has the network of an agent's own, so that its weights can be that agent's first."""

    metrics = ("behavior_loss",)

    def __init__(self, cfg: FitConfig, like: AgentState) -> None:
        theirs = like.policy
        super().__init__(cfg, theirs.device, theirs.compile, theirs.is_large)
        self._core = AgentState(type(theirs), like.config, like.env_spaces, copy.deepcopy(theirs.model))
        self._policy = policy = self._core.policy
        policy.inputs.load_state_dict(theirs.inputs.state_dict())
        self._optimizer = Adam(policy.model.parameters(), cfg.learning_rate)
        self.parts.update(model=policy.model, inputs=policy.inputs, optimizer=self._optimizer)

    def encode(self, batch: Batch) -> Batch:
        return self._policy.encode(batch)

    def update(self, batch: Batch) -> Metrics:
        self._policy.set_training(True)
        self._optimizer.minimize(loss := self._policy.bc_loss(batch).mean())
        self._policy.set_training(False)
        return {"behavior_loss": loss}

    def __call__(self, obs: Any) -> np.ndarray:
        """The likeliest actions for a batch of observations."""
        return self._core.act_on_batch(obs)

    def warm_start(self, core: AgentState) -> None:
        """Hands over the weights that the loss has reached, so that critics stay as they are."""
        model, optimizer = self._policy.model, self._optimizer
        squares = optimizer.square.split([parameter.numel() for parameter in optimizer.parameters])
        reached = {parameter for parameter, square in zip(optimizer.parameters, squares, strict=True) if square.any()}
        own = model.state_dict(keep_vars=True)
        taken = {name: each for name, each in own.items() if each in reached or not isinstance(each, nn.Parameter)}
        weights = core.policy.model.state_dict() | taken
        core.policy.load_state_dict({"model": weights, "target_model": weights})
