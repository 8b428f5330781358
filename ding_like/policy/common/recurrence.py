"""Runs a recurrent model: for one step when acting, and over sequences of rows when learning."""

from typing import Any

import torch
from torch import Tensor

from ding_like.data.batch import Batch
from ding_like.model.layers import Obs, rows_in
from ding_like.utils.arguments import whole
from ding_like.utils.errors import UsageError
from ding_like.utils.tensors import map_tensors, tensors_in


def is_recurrent(model: Any) -> bool:
    return bool(getattr(model, "recurrent_state_size", 0))


class Recurrence:
    """Turns observations into the features that a recurrent model's ``forward`` takes.

    The model has ``recurrent_state_size`` and ``recurrent_step(x, state) -> (features, next state)``. ``x`` is the
    observation or, if the model has ``encode_obs``, what that makes of it. A state is [B, size], and starts as zeros.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self.state_size = whole("The model's recurrent_state_size", model.recurrent_state_size)

    def _encode(self, obs: Obs) -> Any:
        return self._model.encode_obs(obs) if hasattr(self._model, "encode_obs") else obs

    def step(self, obs: Obs, state: Tensor) -> tuple[Any, Tensor]:
        return self._model.recurrent_step(self._encode(obs), state.clone())  # which a model may change in place

    def first_features(self, obs: Obs) -> Any:
        """Of observations that begin an episode."""
        state = torch.zeros(rows_in(obs), self.state_size, device=tensors_in(obs)[0].device)
        features, next_state = self.step(obs, state)
        if not isinstance(next_state, Tensor) or next_state.shape != state.shape:
            raise UsageError(f"recurrent_step must give features and one state tensor of shape {tuple(state.shape)}")
        return features

    def unroll(self, batch: Batch, length: int) -> Any:
        """The features of rows that are sequences side by side: first the step 0 of each, then the step 1, and so on.

        A sequence starts from the ``state`` that acting had. So does a row that does not ``follow`` the one before it,
        as at the start of an episode, where that state is zeros.
        """

        def by_step(column: Tensor) -> tuple[Tensor, ...]:
            return column.unflatten(0, (length, -1)).unbind()

        encoded = self._encode(batch.obs)
        inputs = zip(*map(by_step, tensors_in(encoded)), strict=True)
        features = []
        state = None
        for x, acted, follows in zip(inputs, by_step(batch.state), by_step(batch.follows[:, None]), strict=True):
            state = acted.clone() if state is None else torch.where(follows, state, acted)
            step_features, state = self._model.recurrent_step(_shaped_like(encoded, x), state)
            features.append(step_features)
        return _shaped_like(features[0], map(torch.cat, zip(*map(tensors_in, features), strict=True)))


def _shaped_like(example: Any, tensors: Any) -> Any:
    """``tensors``, nested as those in ``example`` are."""
    remaining = iter(tensors)
    return map_tensors(example, lambda _: next(remaining))


def in_sequence_order(steps: Batch, columns: dict[str, Tensor]) -> Batch:
    """The valid steps of [T, N, ...] columns as rows, one env's after another's, with ``follows``.

    Any run of these rows is a sequence to learn from, so none needs padding.
    """
    follows = ~(steps.terminated | steps.truncated).roll(1, 0)
    follows[0] = False
    by_env = {name: x.transpose(0, 1) for name, x in (columns | {"follows": follows}).items()}
    return Batch({name: x[steps.valid.t()] if "valid" in steps else x.flatten(0, 1) for name, x in by_env.items()})
