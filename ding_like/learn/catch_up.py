"""Makes a resumed learner round as the unbroken one would have.

Torch and compiled code differ in rounding, and which of them takes a step depends on how many steps its learner has
taken. A new learner would start that count again, and the weights would drift apart from there.
"""

import copy
from collections.abc import Callable

import torch

from ding_like.data.batch import Batch
from ding_like.learn.learner import Learner
from ding_like.learn.trainable import load_state, state_of


def catch_up(learner: Learner, first_step: int, sample: Callable[[], Batch]) -> None:
    """Count the steps since ``first_step`` as taken by ``learner``. ``sample`` gives an argument for its ``step``.

    Only the few steps that compiling needs are computed, and they are undone.
    """
    trainable = learner.trainable
    counters = trainable.counters
    last_step = counters.train_iter
    if last_step == first_step or not learner.compilation.wanted:
        return
    state = copy.deepcopy(state_of(trainable))
    generator_state = trainable.generator.get_state()
    learner.compilation.skipping = True
    try:
        with torch.random.fork_rng([trainable.device] if trainable.device.type == "cuda" else []), learner.training():
            sampled = sample()
            counters.train_iter = first_step
            while counters.train_iter < last_step and learner.compilation.wanted:
                learner.step(sampled)
    finally:
        learner.compilation.skipping = False
        load_state(trainable, state)
        trainable.generator.set_state(generator_state)
    learner.report()  # drops the metrics of those steps
