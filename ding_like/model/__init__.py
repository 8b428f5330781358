"""Networks with DI-engine's constructor arguments, forward modes, outputs and weight names."""

from ding_like.model.pg import PG
from ding_like.model.q_networks import C51DQN, DQN
from ding_like.model.qac import ContinuousQAC, DiscreteQAC
from ding_like.model.vac import VAC, PPOFModel

__all__ = ["C51DQN", "DQN", "PG", "VAC", "ContinuousQAC", "DiscreteQAC", "PPOFModel"]
