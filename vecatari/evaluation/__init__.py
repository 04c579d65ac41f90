"""Evaluates a policy on whole games, and summarizes its scores against the published random and human scores."""

from vecatari.evaluation.baselines import BASELINES, Baseline
from vecatari.evaluation.result import EvaluationResult
from vecatari.evaluation.runner import evaluate

__all__ = ["BASELINES", "Baseline", "EvaluationResult", "evaluate"]
