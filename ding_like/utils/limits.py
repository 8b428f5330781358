"""Upper limits of counts. A count beyond one is a slip, which would show only as a run that hangs."""

MOST_ENVS = 100_000  # side by side
MOST_STEPS_IN_A_ROW = 10_000  # of an n-step return, a frame stack or a model's rollout
MOST_LAYERS = 1000
MOST_ATOMS = 100_000  # of a distribution of returns
MOST_REPEATS = 1_000_000  # of episodes, epochs, updates, seeds or trials that are all done in one go
