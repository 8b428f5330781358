"""Every algorithm's schema, by name."""

from ding_like.config.common import Config
from ding_like.config.continuous import DDPGConfig, SACConfig, TD3Config
from ding_like.config.offline import BCConfig, CQLConfig, IQLConfig, MOPOConfig, TD3BCConfig
from ding_like.config.policy_gradient import A2CConfig, PGConfig, PPOFConfig, PPOOffConfig
from ding_like.config.q_learning import C51Config, DQNConfig, SQLConfig

SCHEMAS: dict[str, type[Config]] = {
    schema.algorithm: schema
    for schema in (
        *(A2CConfig, C51Config, DDPGConfig, DQNConfig, PGConfig),
        *(PPOFConfig, PPOOffConfig, SACConfig, SQLConfig, TD3Config),
    )
}
OFFLINE_SCHEMAS: dict[str, type[Config]] = {
    schema.algorithm: schema for schema in (BCConfig, CQLConfig, IQLConfig, MOPOConfig, TD3BCConfig)
}
