"""Puts a formula in the place of training, for tests of what surrounds it."""


def run_by(formula, monkeypatch):
    """Each job's outcome is then ``formula(job, send)``, in this process. No curves are drawn."""
    monkeypatch.setattr("ding_like.experiments.job_pool.examine", lambda job, may_fork: "a test says so")
    monkeypatch.setattr("ding_like.experiments.job_pool.run_job", lambda job, _, folder, send, age: formula(job, send))
    monkeypatch.setattr("ding_like.experiments.results.draw_panels", lambda *_: None)
