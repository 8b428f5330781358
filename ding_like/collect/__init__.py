"""Acting in envs: collecting rollouts, running episodes and evaluating."""
