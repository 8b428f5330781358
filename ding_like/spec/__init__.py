"""An agent as a validated file, with ReLeSO's classes and Stable-Baselines3's parameter names."""

from ding_like.spec.definition_files import json_schema, load_definition
from ding_like.spec.model import Model
from ding_like.spec.off_policy import DDPGAgent, DQNAgent, SACAgent
from ding_like.spec.on_policy import A2CAgent, PPOAgent
from ding_like.spec.pretrained import PretrainedAgent

__all__ = [
    "A2CAgent",
    "DDPGAgent",
    "DQNAgent",
    "Model",
    "PPOAgent",
    "PretrainedAgent",
    "SACAgent",
    "json_schema",
    "load_definition",
]
