"""Score plans with the recognizer of `identify`.

Shapes use O objects, of which E are scored, and V candidate views and Q query views per object.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from marrscope.metrics.confidence_intervals import Estimate, compute_jackknife
from marrscope.tasks.view_planning.candidate_search import CandidateSearch
from marrscope.tasks.view_planning.greedy_selection import Plan
from marrscope.tasks.view_planning.metric_specs import GOAL_METRICS
from marrscope.tasks.view_planning.similarity import QueryLoader, iterate_query_blocks

PlanRepeats = Sequence[Plan]  # One plan, or several repeats of one baseline, which are scored together.


@dataclass(frozen=True)
class PlanEvaluator(ABC):
    """Scores plans on one set of queries.

    Attributes:
        query_mask: Bool `[O, Q]`; False for padding.
        object_indices: `[E]` objects whose queries are scored, ascending.
    """

    query_mask: np.ndarray
    object_indices: np.ndarray

    @abstractmethod
    def run_trials(self, plan_sets: Sequence[PlanRepeats]) -> np.ndarray:
        """Return the outcome `[S, E, Q]` of each query under each of the S `plan_sets`."""

    @abstractmethod
    def reaches_target(self, score: Estimate, target: float) -> bool:
        """Return whether the whole 95% interval of `score` is at least as good as `target`."""

    def score_trials(self, trials: np.ndarray) -> np.ndarray:
        """Return the value `[E, Q]` that each outcome in `trials` `[E, Q]` contributes to the mean score."""
        return trials

    def estimate_score(self, trials: np.ndarray) -> Estimate:
        """Return the mean score of `trials` `[E, Q]`. Jackknife units are objects, or a single object's views."""
        query_mask = self.query_mask[self.object_indices]
        query_scores = self.score_trials(trials) * query_mask
        if len(self.object_indices) == 1:
            return compute_jackknife(np.divide, query_scores[query_mask], np.ones(query_mask.sum()))
        return compute_jackknife(np.divide, query_scores.sum(1), query_mask.sum(1))


@dataclass(frozen=True)
class IdentificationEvaluator(PlanEvaluator):
    """A trial's outcome is the predicted object's index. The score is accuracy.

    Attributes:
        search: Has all candidates. Template `object_index * V + view_index` is one of them.
        load_queries: Gives each object's queries.
    """

    search: CandidateSearch
    load_queries: QueryLoader

    def run_trials(self, plan_sets: Sequence[PlanRepeats]) -> np.ndarray:
        """See `PlanEvaluator.run_trials`. The queries cycle through a set's plans, so each is searched once."""
        query_count = self.query_mask.shape[1]
        index = self.search.index
        template_sets = [[self._list_templates(plan) for plan in plans] for plans in plan_sets]
        predictions = np.empty((len(self.object_indices), query_count, len(plan_sets)), int)
        blocks = iterate_query_blocks(self.load_queries, self.object_indices, len(index.descriptors), "Scoring plans")
        for positions, queries in blocks:
            cycle_indices = (positions[:, None] + np.arange(query_count)).ravel()
            subsets = [
                [repeats[cycle_index % len(repeats)] for repeats in template_sets] for cycle_index in cycle_indices
            ]
            best_templates = self.search.find_best_templates(queries, subsets)
            predictions[positions] = index.object_indices.numpy()[best_templates].reshape(
                len(positions), query_count, -1
            )
        return predictions.transpose(2, 0, 1)

    def _list_templates(self, plan: Plan) -> np.ndarray:
        view_count = len(self.search.index.descriptors) // len(plan)
        return np.concatenate([object_index * view_count + np.array(views) for object_index, views in enumerate(plan)])

    def score_trials(self, trials: np.ndarray) -> np.ndarray:
        """See `PlanEvaluator.score_trials`."""
        return (trials == self.object_indices[:, None]).astype(float)

    def reaches_target(self, score: Estimate, target: float) -> bool:
        """See `PlanEvaluator.reaches_target`."""
        return score.compute_interval(*GOAL_METRICS["identity"].evidence_bounds).low >= target


@dataclass(frozen=True)
class PoseEvaluator(PlanEvaluator):
    """A trial's outcome is the pose error in degrees, given the right object. The score is its mean.

    Attributes:
        similarities: For each of the E objects, `[Q, V]` between its queries and its candidates.
        pose_errors: For each of the E objects, the error `[Q, V]` of answering a query with a candidate.
    """

    similarities: Sequence[Tensor]
    pose_errors: Sequence[Tensor]

    def run_trials(self, plan_sets: Sequence[PlanRepeats]) -> np.ndarray:
        """See `PlanEvaluator.run_trials`. Each query's error is averaged over a set's plans."""
        return np.stack([self._compute_mean_errors(plans) for plans in plan_sets])

    def _compute_mean_errors(self, plans: PlanRepeats) -> np.ndarray:
        errors = np.zeros((len(self.object_indices), self.query_mask.shape[1]))
        for plan in plans:
            for position, object_index in enumerate(self.object_indices):
                view_indices = plan[object_index]
                nearest = self.similarities[position][:, view_indices].argmax(1, keepdim=True)
                errors[position] += self.pose_errors[position][:, view_indices].gather(1, nearest)[:, 0].numpy()
        return errors / len(plans)

    def reaches_target(self, score: Estimate, target: float) -> bool:
        """See `PlanEvaluator.reaches_target`."""
        return score.compute_interval(*GOAL_METRICS["pose"].evidence_bounds).high <= target
