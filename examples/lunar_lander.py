"""Train PPO until it lands, then film a landing. Where Box2D is missing, it balances a pole instead."""

from importlib.util import find_spec

from ding_like.bonus import PPOF

env_id = "LunarLander-v3" if find_spec("Box2D") else "CartPole-v1"
agent = PPOF(env_id=env_id)
agent.train()
result = agent.best.batch_evaluate(env_num=16, n_evaluator_episode=100)
print(f"Return on {env_id} over 100 fresh episodes: {result.eval_value:.0f}")
agent.deploy(enable_save_replay=True)
