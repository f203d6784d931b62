"""Tests of an effect's confidence interval against a threshold, and the rule that combines them into an outcome."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from marrscope.metrics.confidence_intervals import UPPER_QUANTILE, Interval, compute_wilson_interval

Outcome = Literal["holds", "inconclusive", "fails"]
Side = Literal["above", "below"]
Bounds = tuple[float, float]
Tables = Mapping[str, pd.DataFrame]  # one study's result tables, by name
Studies = Mapping[str, Tables]  # by study name

UNBOUNDED = (-np.inf, np.inf)
FRACTION_BOUNDS = (0, 1)
NON_NEGATIVE_BOUNDS = (0, np.inf)
CORRELATION_BOUNDS = (-1, 1)

_OUTCOME_PRECEDENCE = ("fails", "inconclusive", "holds")


@dataclass(frozen=True)
class Check:
    """One prediction of a claim, with its measured effect.

    Attributes:
        description: Names the effect.
        effect: The mean over seeds, with its 95% interval.
        seed_count: Number of seeds.
        side: The side of `threshold` on which the claim predicts the effect.
        threshold: Fixed before any study was run.
        is_premise: A precondition: unless it holds, the predictions that read its study are inconclusive.
        study: The only study that the check reads; None if it may read any.
    """

    description: str
    effect: Interval
    seed_count: int
    side: Side
    threshold: float
    is_premise: bool = False
    study: str | None = None

    @property
    def outcome(self) -> Outcome:
        """`inconclusive` unless the whole interval is strictly on one side of the threshold."""
        if self.effect.low > self.threshold:
            return "holds" if self.side == "above" else "fails"
        if self.effect.high < self.threshold:
            return "holds" if self.side == "below" else "fails"
        return "inconclusive"

    def to_row(self) -> dict[str, Any]:
        """Return the check's columns of `checks.csv`."""
        return {
            "outcome": self.outcome,
            "what": self.description,
            "effect": self.effect.value,
            "low": self.effect.low,
            "high": self.effect.high,
            "seeds": self.seed_count,
            "side": self.side,
            "bar": self.threshold,
            "premise": self.is_premise,
        }


def compute_mean_interval(seed_values: pd.Series, bounds: Bounds = UNBOUNDED) -> Interval:
    """Return the mean of `seed_values` `[seeds]`, with Student's t interval clipped to `bounds`."""
    values = seed_values.to_numpy(float)
    mean = float(values.mean())
    half_width = stdtrit(len(values) - 1, UPPER_QUANTILE) * values.std(ddof=1) / np.sqrt(len(values))
    low, high = np.clip([mean - half_width, mean + half_width], *bounds)
    return Interval(mean, float(low), float(high))


def check_mean(
    description: str,
    seed_values: pd.Series,
    side: Side,
    threshold: float,
    bounds: Bounds = UNBOUNDED,
    *,
    is_premise: bool = False,
    study: str | None = None,
) -> Check:
    """Check a mean over seeds, with Student's t interval.

    Args:
        description: Names the effect.
        seed_values: The effect for each seed, `[seeds]`.
        side: The predicted side of `threshold`.
        threshold: In the effect's unit.
        bounds: The effect's range, to which the interval is clipped.
        is_premise: See `Check`.
        study: See `Check`.
    """
    effect = compute_mean_interval(seed_values, bounds)
    return Check(description, effect, len(seed_values), side, threshold, is_premise, study)


def check_majority(description: str, is_success: pd.Series, study: str | None = None) -> Check:
    """Check that more than half of the seeds succeed, with Wilson's interval.

    Args:
        description: Names the proportion.
        is_success: A boolean for each seed, `[seeds]`.
        study: See `Check`.
    """
    proportion = float(is_success.to_numpy(float).mean())
    low, high = compute_wilson_interval(np.array(proportion), len(is_success))
    effect = Interval(proportion, float(low), float(high))
    return Check(description, effect, len(is_success), "above", 0.5, study=study)


@dataclass(frozen=True)
class Decision:
    """A claim's outcome, and the first check that determines it."""

    outcome: Outcome
    deciding_check: Check


def _decide_prediction(prediction: Check, premises: Iterable[Check]) -> Decision:
    for premise in premises:
        is_relevant = None in (prediction.study, premise.study) or prediction.study == premise.study
        if is_relevant and premise.outcome != "holds":
            return Decision("inconclusive", premise)
    return Decision(prediction.outcome, prediction)


def decide_outcome(checks: Iterable[Check]) -> Decision:
    """Combine `checks`: a claim holds if every prediction does, and fails if any does whose own premises hold."""
    checks = list(checks)
    premises = [check for check in checks if check.is_premise]
    decisions = [_decide_prediction(check, premises) for check in checks if not check.is_premise]
    return min(decisions, key=lambda decision: _OUTCOME_PRECEDENCE.index(decision.outcome))


@dataclass(frozen=True)
class Claim:
    """A published finding, restated as checks on the tables of one or more studies.

    Attributes:
        name: The argument of `marrscope replicate`.
        command: The command that runs its studies.
        statement: The finding, with its figure or section in the paper.
        study_names: Keys of `experiment_configs`.
        compute_checks: Takes the tables of those studies and one of `variants`.
    """

    name: str
    command: Literal["views", "probe"]
    statement: str
    study_names: tuple[str, ...]
    compute_checks: Callable[[Studies, str], Iterable[Check]]

    @property
    def variants(self) -> tuple[str, str]:
        """The published protocol, then ours: training without its confounds, or the calibrated stage classifier."""
        return "published", "controlled" if self.command == "views" else "calibrated"
