"""Select a plan for each budget, and compare it with evenly spaced and random plans on held-out views."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from marrscope.data.object_sets import ObjectSet
from marrscope.geometry.symmetry import compute_pose_errors, find_mesh_symmetries, find_turntable_symmetries
from marrscope.progress import track_progress
from marrscope.tasks.view_planning.candidate_search import CandidateSearch
from marrscope.tasks.view_planning.evaluation import IdentificationEvaluator, PlanEvaluator, PlanRepeats, PoseEvaluator
from marrscope.tasks.view_planning.greedy_selection import (
    Plan,
    create_even_plan,
    refine_by_swaps,
    sample_random_plan,
    select_per_object_plans,
    select_shared_views,
)
from marrscope.tasks.view_planning.objectives import IdentificationObjective, PlanObjective, PoseObjective
from marrscope.tasks.view_planning.similarity import RIVAL_COUNT, QueryLoader, SimilarityTable, compute_similarity_table
from marrscope.tasks.view_planning.view_sets import PlanningViewSets, ViewSet
from marrscope.utils.seeding import create_rng

DEFAULT_BUDGETS = (1, 2, 3, 4, 6, 8, 12)
TARGET_SEARCH_BUDGETS = (16, 24, 32, 48, 64)
MAX_OBJECTS_FOR_ALL_BUDGETS = 200  # With more objects, no budget above the requested one is evaluated.
BASELINE_REPEAT_COUNT = 8
SYMMETRY_IMAGE_SIZE = 32
OFFSET_INCREMENT = 0.618034  # The golden ratio spreads any number of offsets almost uniformly.


class PlanLabel(NamedTuple):
    """A kind of plan (`planned`, `even` or `random`) and its mean number of views per object."""

    method: str
    view_count: int


@dataclass(frozen=True)
class PlanningFeatures:
    """The descriptors of the three sets in `PlanningViewSets`. Queries are loaded one object at a time."""

    candidates: CandidateSearch
    load_planning_queries: QueryLoader
    load_scoring_queries: QueryLoader


@dataclass(frozen=True)
class Planner:
    """Selects and scores plans for one subject.

    Attributes:
        symmetry_groups: Each object's rotations `[G, 3, 3]` if the goal is pose; None if it is identity.
        is_shared: Select one set of views on half of the objects, and score it on the other half.
        seed: For that split and for the random plans.
    """

    view_sets: PlanningViewSets
    features: PlanningFeatures
    symmetry_groups: Sequence[np.ndarray] | None
    is_shared: bool
    seed: int

    def select_plans(self, budgets: Sequence[int]) -> dict[int, Plan]:
        """Return a plan for each of `budgets`, which are ascending mean numbers of views per object."""
        plans = {}
        iterator = self._iterate_shared_plans(budgets) if self.is_shared else self._iterate_per_object_plans(budgets)
        with track_progress("Selecting views", sum(budgets)) as advance:
            for budget, plan in zip(budgets, iterator, strict=True):
                plans[budget] = plan
                advance(budget)
        return plans

    def create_evaluator(self) -> PlanEvaluator:
        """Return an evaluator on the scoring views, which selection does not use."""
        scoring = self.view_sets.scoring
        _, test_object_indices = split_objects(scoring.object_count, self.is_shared, self.seed)
        load_queries = self.features.load_scoring_queries
        if self.symmetry_groups is None:
            return IdentificationEvaluator(
                scoring.valid_mask, test_object_indices, self.features.candidates, load_queries
            )
        table = self._compute_table(scoring, load_queries, test_object_indices)
        pose_errors = self._compute_pose_errors(scoring, test_object_indices)
        return PoseEvaluator(scoring.valid_mask, test_object_indices, table.margins, pose_errors)

    def add_baseline_plans(self, plans: Mapping[int, Plan]) -> dict[PlanLabel, PlanRepeats]:
        """Return `plans` (by budget), and baselines with as many and with twice as many views."""
        candidates = self.view_sets.candidates
        plan_sets: dict[PlanLabel, PlanRepeats] = {
            PlanLabel("planned", budget): [plan] for budget, plan in plans.items()
        }
        view_counts = sorted({*plans, *(2 * budget for budget in plans)})
        view_counts = [view_count for view_count in view_counts if view_count <= candidates.min_view_count]
        repeats = range(BASELINE_REPEAT_COUNT)
        for view_count in view_counts:
            even_plans = [create_baseline_plan(self.view_sets, view_count, repeat) for repeat in repeats]
            plan_sets[PlanLabel("even", view_count)] = even_plans
            rngs = [create_rng(self.seed, "random plan", repeat) for repeat in repeats]
            random_plans = [sample_random_plan(candidates.valid_mask, view_count, rng) for rng in rngs]
            plan_sets[PlanLabel("random", view_count)] = random_plans
        return plan_sets

    def _iterate_shared_plans(self, budgets: Sequence[int]) -> Iterator[Plan]:
        candidates = self.view_sets.candidates
        planning = self.view_sets.planning
        object_indices, _ = split_objects(candidates.object_count, True, self.seed)
        table = self._compute_table(planning, self.features.load_planning_queries, object_indices)
        objective: PlanObjective
        if self.symmetry_groups is None:
            objective = IdentificationObjective(table)
        else:
            objective = PoseObjective(table, self._compute_pose_errors(planning, object_indices))
        for view_indices in select_shared_views(objective, table.candidate_mask, budgets):
            yield [view_indices] * candidates.object_count

    def _iterate_per_object_plans(self, budgets: Sequence[int]) -> Iterator[Plan]:
        planning = self.view_sets.planning
        candidate_mask = self.view_sets.candidates.valid_mask
        object_indices = np.arange(planning.object_count)
        table = self._compute_table(planning, self.features.load_planning_queries, object_indices)
        if self.symmetry_groups is None:
            yield from select_per_object_plans(IdentificationObjective(table), candidate_mask, budgets)
            return
        pose_errors = self._compute_pose_errors(planning, object_indices)
        objective = PoseObjective(table, pose_errors)
        evaluator = PoseEvaluator(planning.valid_mask, object_indices, table.margins, pose_errors)
        greedy_plans = select_per_object_plans(objective, candidate_mask, budgets)
        for budget, greedy_plan in zip(budgets, greedy_plans, strict=True):
            # For a nearly symmetric object, one more view causes as many errors as it corrects, so greedy selection
            # gives it too few views. Even spacing is a second starting point.
            even_plan = refine_by_swaps(objective, candidate_mask, create_baseline_plan(self.view_sets, budget))
            greedy_score, even_score = map(evaluator.estimate_score, evaluator.run_trials([[greedy_plan], [even_plan]]))
            yield even_plan if even_score.value < greedy_score.value else greedy_plan

    def _compute_table(
        self, queries: ViewSet, load_queries: QueryLoader, object_indices: np.ndarray
    ) -> SimilarityTable:
        rival_count = RIVAL_COUNT if self.symmetry_groups is None else 0
        candidate_mask = self.view_sets.candidates.valid_mask
        return compute_similarity_table(
            self.features.candidates, load_queries, candidate_mask, queries.valid_mask, object_indices, rival_count
        )

    def _compute_pose_errors(self, queries: ViewSet, object_indices: np.ndarray) -> list[Tensor]:
        assert self.symmetry_groups is not None
        candidates = self.view_sets.candidates
        return [
            compute_pose_errors(queries.viewpoints[index], candidates.viewpoints[index], self.symmetry_groups[index])
            for index in object_indices
        ]


def find_object_symmetries(objects: ObjectSet) -> list[np.ndarray]:
    """Return the rotations `[G, 3, 3]` that preserve each of `objects`. Built-in objects have only the identity."""
    return [_find_symmetry_group(objects, object_index) for object_index in range(len(objects))]


def _find_symmetry_group(objects: ObjectSet, object_index: int) -> np.ndarray:
    if objects.meshes is not None:
        mesh = objects.meshes[object_index]
        return find_mesh_symmetries(mesh.vertices.numpy(), mesh.faces.numpy())
    if objects.photo_table is not None and objects.photos is not None:
        rows = objects.photo_table[objects.photo_table["object"] == object_index]
        ring = rows[rows["elevation"] == rows["elevation"].mode()[0]]
        images = objects.photos.load_images(ring.index.to_numpy(), SYMMETRY_IMAGE_SIZE)
        return find_turntable_symmetries(images, ring["azimuth"].to_numpy())
    return np.eye(3)[None]


def split_objects(object_count: int, is_shared: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the objects to plan on, and of those to score on.

    Args:
        object_count: Number of objects.
        is_shared: If True, the two are disjoint halves. Otherwise both list every object.
        seed: Determines the halves.
    """
    if not is_shared:
        return np.arange(object_count), np.arange(object_count)
    train_indices, test_indices = np.array_split(create_rng(seed, "held-out objects").permutation(object_count), 2)
    return np.sort(train_indices), np.sort(test_indices)


def create_baseline_plan(view_sets: PlanningViewSets, view_count: int, repeat_index: int = 0) -> Plan:
    """Return `view_count` evenly spaced candidates of `view_sets`, at an azimuth offset set by `repeat_index`."""
    candidates = view_sets.candidates
    offset = (repeat_index * OFFSET_INCREMENT) % 1
    return create_even_plan(candidates.viewpoints, candidates.valid_mask, view_sets.elevation_range, view_count, offset)


def list_budgets(requested_budget: int | None, object_count: int, candidate_count: int) -> list[int]:
    """Return the budgets to evaluate, ascending.

    Args:
        requested_budget: Views per object; None searches for a budget that reaches a target.
        object_count: Number of objects.
        candidate_count: The smallest number of candidates that an object has.
    """
    extra_budgets = TARGET_SEARCH_BUDGETS if requested_budget is None else (requested_budget,)
    max_budget = candidate_count
    if object_count > MAX_OBJECTS_FOR_ALL_BUDGETS:
        max_budget = min(max_budget, extra_budgets[-1])
    return sorted({budget for budget in (*DEFAULT_BUDGETS, *extra_budgets) if budget <= max_budget})
