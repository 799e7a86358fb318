"""The expected return and its gradient on a finite MDP, with no sampling."""

from pg_agents.exact.estimator import EstimatorReport, measure_estimator
from pg_agents.exact.objective import expected_return, gradient

__all__ = ["EstimatorReport", "expected_return", "gradient", "measure_estimator"]
