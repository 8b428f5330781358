"""D2C's API: the staged Trainer, with its agents, replay buffer, learned env and evaluators."""
