"""Make a dataset with one agent, and train another on it without a step of the env."""

import ding_like
from ding_like.data import load_dataset

teacher = ding_like.PPOF("CartPole-v1")
teacher.train()
teacher.best.collect_data(save_data_path="balancing", n_episode=20, deterministic=False)
print(load_dataset("balancing").summary())

student = ding_like.IQLAgent("balancing")
student.train(step=2000)
score = student.best.batch_evaluate(n_evaluator_episode=20).eval_value
print(f"The student's return: {score:.0f} of 500")
