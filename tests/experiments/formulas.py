"""Less training, or a formula in its place, for tests of what surrounds it."""

from ding_like.config.tree import nest


def run_by(formula, monkeypatch):
    """Each job's outcome is then ``formula(job, send)``, in this process. No curves are drawn."""
    monkeypatch.setattr("ding_like.experiments.job_pool.examine", lambda job, may_fork: "a test says so")
    monkeypatch.setattr("ding_like.experiments.job_pool.run_job", lambda job, _, folder, send, age: formula(job, send))
    monkeypatch.setattr("ding_like.experiments.results.draw_panels", lambda *_: None)


def evaluate_at_once(monkeypatch):
    """The candidates of ``solve`` then need only a few steps to solve an env that pays any policy."""
    cfg = {"policy.eval.evaluator.eval_env_steps": 1, "policy.collect.n_sample": 64, "policy.learn.batch_size": 64}
    cfg |= {"policy.compile": False, "env.n_confirm_step": 0}
    monkeypatch.setattr("ding_like.experiments.candidates.nest", lambda variant: nest(variant | cfg))
