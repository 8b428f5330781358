"""Train PPO until it lands, then film a landing."""

from ding_like.bonus import PPOF

agent = PPOF(env_id="LunarLander-v3")
agent.train()
result = agent.best.batch_evaluate(env_num=16, n_evaluator_episode=100)
print(f"Return over 100 fresh episodes: {result.eval_value:.0f} (200 counts as solved)")
agent.deploy(enable_save_replay=True)
