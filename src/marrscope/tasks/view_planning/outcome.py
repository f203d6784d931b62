"""The body of the planning job, and its output."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from marrscope.engine.jobs import Arrays
from marrscope.metrics.confidence_intervals import Estimate
from marrscope.tasks.view_planning.greedy_selection import Plan
from marrscope.tasks.view_planning.lookalikes import find_indistinguishable_pairs
from marrscope.tasks.view_planning.planner import PlanLabel, Planner, list_budgets


@dataclass(frozen=True)
class PlanningOutcome:
    """The selected plan and the evidence for it.

    Attributes:
        scores: The held-out score of every plan that was evaluated.
        budget: Mean number of views per object in `plan`.
        misses_target: `--target` was given, and no budget reached it.
        test_object_indices: `[E]` objects that were scored.
        trials: `[E, Q]` outcomes of `PlanEvaluator.run_trials` for `plan`.
        symmetry_counts: Each object's number of symmetries; empty unless the goal is pose.
        indistinguishable_pairs: Pairs of object indices.
    """

    scores: dict[PlanLabel, Estimate]
    budget: int
    misses_target: bool
    plan: Plan
    test_object_indices: np.ndarray
    trials: np.ndarray
    symmetry_counts: list[int]
    indistinguishable_pairs: list[tuple[int, int]]

    def to_arrays(self) -> dict[str, Any]:
        """Return the job's output."""
        return {
            "score_methods": [label.method for label in self.scores],
            "score_view_counts": [label.view_count for label in self.scores],
            "score_values": [estimate.value for estimate in self.scores.values()],
            "leave_one_out_values": [estimate.leave_one_out_values for estimate in self.scores.values()],
            "budget": self.budget,
            "misses_target": self.misses_target,
            "plan_view_counts": [len(view_indices) for view_indices in self.plan],
            "plan_view_indices": np.concatenate(self.plan),
            "test_object_indices": self.test_object_indices,
            "trials": self.trials,
            "symmetry_counts": self.symmetry_counts,
            "indistinguishable_pairs": self.indistinguishable_pairs,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Return the outcome whose `to_arrays` was stored as `arrays`."""
        labels = map(PlanLabel, arrays["score_methods"].tolist(), arrays["score_view_counts"].tolist())
        estimates = map(Estimate, arrays["score_values"].tolist(), arrays["leave_one_out_values"])
        object_views = np.split(arrays["plan_view_indices"], arrays["plan_view_counts"].cumsum()[:-1])
        return cls(
            scores=dict(zip(labels, estimates, strict=True)),
            budget=int(arrays["budget"]),
            misses_target=bool(arrays["misses_target"]),
            plan=[view_indices.tolist() for view_indices in object_views],
            test_object_indices=arrays["test_object_indices"],
            trials=arrays["trials"],
            symmetry_counts=arrays["symmetry_counts"].tolist(),
            indistinguishable_pairs=[tuple(pair) for pair in arrays["indistinguishable_pairs"].tolist()],
        )


def compute_planning_outcome(planner: Planner, budget: int | None, target: float | None) -> PlanningOutcome:
    """Select and score plans for a range of budgets, and return the requested one.

    Args:
        planner: Holds the views and their features.
        budget: Mean number of views per object; None selects the smallest that reaches `target`, or else the largest.
        target: Accuracy, or pose error in degrees. Used only if `budget` is None.
    """
    candidates = planner.view_sets.candidates
    plans = planner.select_plans(list_budgets(budget, candidates.object_count, candidates.min_view_count))
    evaluator = planner.create_evaluator()
    plan_sets = planner.add_baseline_plans(plans)
    trials = dict(zip(plan_sets, evaluator.run_trials(list(plan_sets.values())), strict=True))
    scores = {label: evaluator.estimate_score(outcomes) for label, outcomes in trials.items()}
    misses_target = False
    if budget is None:
        assert target is not None
        sufficient_budgets = [
            count for count in plans if evaluator.reaches_target(scores[PlanLabel("planned", count)], target)
        ]
        misses_target = not sufficient_budgets
        budget = min(sufficient_budgets, default=max(plans))
    pairs = []
    if candidates.object_count > 1:
        descriptors = planner.features.candidates.index.descriptors.unflatten(0, candidates.valid_mask.shape)
        features = descriptors[:, :, 0] if descriptors.shape[2] == 1 else descriptors.mean(2)  # `mean` would copy
        pairs = find_indistinguishable_pairs(features, candidates.viewpoints, candidates.valid_mask)
    return PlanningOutcome(
        scores=scores,
        budget=budget,
        misses_target=misses_target,
        plan=plans[budget],
        test_object_indices=evaluator.object_indices,
        trials=trials[PlanLabel("planned", budget)],
        symmetry_counts=[len(group) for group in planner.symmetry_groups or ()],
        indistinguishable_pairs=pairs,
    )
