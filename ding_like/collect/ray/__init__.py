"""``cfg.env.backend='ray'``: actors hold envs and a copy of the policy, and return whole chunks and episodes."""
