"""The task `plan`."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn

from marrscope.data.backgrounds import open_scene_backgrounds
from marrscope.data.factory import open_object_set
from marrscope.engine.jobs import Job, JobContext
from marrscope.engine.task import JobOutputs, ResourceCache, Task, TaskContext
from marrscope.errors import InputError
from marrscope.geometry.viewpoints import get_elevation_range
from marrscope.runs.task_results import TaskResults
from marrscope.subjects.base import Capability, Subject, SubjectGroup
from marrscope.subjects.template_matching.building import load_single_subject
from marrscope.subjects.template_matching.encoder import PatchSource, select_patch_source
from marrscope.subjects.template_matching.index import TemplateIndex
from marrscope.tasks.view_planning.candidate_search import create_candidate_search
from marrscope.tasks.view_planning.config import PlanConfig
from marrscope.tasks.view_planning.feature_jobs import (
    DescriptorReader,
    create_encoder_job,
    create_feature_jobs,
    validate_memory,
)
from marrscope.tasks.view_planning.metric_specs import GOAL_METRICS
from marrscope.tasks.view_planning.outcome import PlanningOutcome, compute_planning_outcome
from marrscope.tasks.view_planning.planner import (
    Planner,
    PlanningFeatures,
    find_object_symmetries,
)
from marrscope.tasks.view_planning.report import ViewPlanningReport
from marrscope.tasks.view_planning.results import (
    build_camera_files,
    record_scores,
    record_tables,
    render_plan_sheet,
)
from marrscope.tasks.view_planning.view_sets import PlanningViewSets, sample_rendered_views, split_photos
from marrscope.utils.devices import get_render_device, resolve_device
from marrscope.utils.hashing import compute_hash

DEFAULT_OBJECT_COUNT = 20


class ViewPlanningTask(ViewPlanningReport, Task[PlanConfig]):
    """Selects the templates of the recognizer of `identify`, and scores them on held-out views."""

    name = "plan"
    version = 3
    config_type = PlanConfig
    required_capabilities = frozenset({Capability.EMBEDDINGS})
    runs_in_examine = False

    # Set by `select_subjects`.
    source: PatchSource
    view_sets: PlanningViewSets

    def __init__(self, config: PlanConfig, context: TaskContext) -> None:
        super().__init__(config, context)
        device = get_render_device(resolve_device(config.device))
        self.objects = open_object_set(
            config,
            default_count=DEFAULT_OBJECT_COUNT,
            max_count=DEFAULT_OBJECT_COUNT if config.quick else None,
            image_size=context.image_size,
            device=device,
        )
        self._validate_objects()
        default_backgrounds = "procedural" if self.objects.photo_table is None else "none"
        self.backgrounds = open_scene_backgrounds(
            config.backgrounds or default_backgrounds, context.image_size, config.seed, device
        )

    @classmethod
    def load_subjects(
        cls, config: PlanConfig, live_modules: Mapping[str, nn.Module], resources: ResourceCache
    ) -> SubjectGroup:
        """See `Task.load_subjects`."""
        return load_single_subject(config, live_modules)

    def select_subjects(self, subjects: Sequence[Subject]) -> list[Subject]:
        """Create and validate the view sets for the one of `subjects`, and return it."""
        self.source = select_patch_source(subjects[0], self.context.image_size, self.config.matching, self.config.layer)
        self.view_sets = self._create_view_sets()
        self._validate_candidates()
        validate_memory(self.source, self.view_sets)
        return list(subjects)

    @property
    def resolved_settings(self) -> dict[str, Any]:
        return {
            **self.source.settings,
            "classes": len(self.objects),
            "candidates": self.view_sets.candidates.view_count,
            "least_elevation": self.view_sets.elevation_range[0],
            "most_elevation": self.view_sets.elevation_range[1],
        }

    def create_jobs(self, subject: Subject) -> dict[str, Job]:
        """Return the planning job of `subject`, which depends on the features of every view set."""
        config = self.config
        view_sets = self.view_sets
        encoder_job = create_encoder_job(self.source, view_sets, config.seed)
        candidate_jobs = create_feature_jobs(self.source, encoder_job, view_sets.candidates, are_templates=True)
        planning_jobs = create_feature_jobs(self.source, encoder_job, view_sets.planning, are_templates=False)
        scoring_jobs = create_feature_jobs(self.source, encoder_job, view_sets.scoring, are_templates=False)

        def run_planning(context: JobContext) -> dict[str, Any]:
            descriptors = DescriptorReader(context, candidate_jobs).load_all_objects(len(self.objects))
            object_indices = torch.arange(len(self.objects)).repeat_interleave(view_sets.candidates.view_count)
            index = TemplateIndex.from_descriptors(descriptors.flatten(0, 1), object_indices, config.seed)
            features = PlanningFeatures(
                candidates=create_candidate_search(index),
                load_planning_queries=DescriptorReader(context, planning_jobs).load_object,
                load_scoring_queries=DescriptorReader(context, scoring_jobs).load_object,
            )
            symmetry_groups = find_object_symmetries(self.objects) if config.goal == "pose" else None
            planner = Planner(view_sets, features, symmetry_groups, config.shared, config.seed)
            return compute_planning_outcome(planner, config.budget, config.target).to_arrays()

        dependencies = (*candidate_jobs, *planning_jobs, *scoring_jobs)
        settings = (config.goal, config.shared, config.budget, config.target, config.seed)
        key = compute_hash(self.name, self.version, settings, [job.key for job in dependencies])
        return {"outcome": Job(key, run_planning, dependencies, runs_on_client=True)}

    def aggregate_results(self, outputs: JobOutputs) -> TaskResults:
        """Return the plan, its scores and its cameras from `outputs`."""
        (subject,) = outputs.subjects
        outcome = PlanningOutcome.from_arrays(outputs.load_output(subject, "outcome"))
        results = TaskResults()
        self._record_notes(results, outcome)
        protocol = self._describe_protocol(outcome.budget)
        record_scores(results, subject.name, outcome, GOAL_METRICS[self.config.goal], protocol)
        record_tables(results, self.view_sets, outcome, self.config.goal)
        candidates = self.view_sets.candidates
        image_size = self.context.image_size
        results.add_array("sheets", "plan", values=render_plan_sheet(candidates, outcome.plan, image_size))
        if self.objects.meshes is not None:
            directory = (
                f"cameras/condition{self.context.condition_index}" if self.context.condition_index else "cameras"
            )
            files = build_camera_files(candidates, outcome.plan, self.config.up, image_size)
            results.files = {f"{directory}/{path}": content for path, content in files.items()}
        return results

    def _validate_objects(self) -> None:
        min_count = 2 if self.config.goal == "identity" else 1
        if self.config.shared:
            min_count *= 2
        if len(self.objects) < min_count:
            raise InputError(
                f"This plan needs at least {min_count} objects, and --objects gives {self.objects.description}. For "
                "one object, use --goal pose."
            )

    def _create_view_sets(self) -> PlanningViewSets:
        if self.objects.photo_table is not None:
            return split_photos(self.objects, self.source, self.backgrounds, self.config.seed)
        assert self.config.candidates is not None and self.config.queries is not None
        return sample_rendered_views(
            self.objects,
            self.source,
            candidate_count=self.config.candidates,
            query_count=self.config.queries,
            elevation_range=get_elevation_range(self.config.poses, self.config.elevation),
            backgrounds=self.backgrounds,
            seed=self.config.seed,
        )

    def _validate_candidates(self) -> None:
        candidates = self.view_sets.candidates
        if self.config.budget is not None and self.config.budget > candidates.min_view_count:
            raise InputError(
                f"--budget {self.config.budget} exceeds the {candidates.min_view_count} candidate views that an "
                "object has. Lower --budget."
            )
        has_common_views = candidates.valid_mask.all() and (candidates.viewpoints == candidates.viewpoints[0]).all()
        if self.config.shared and not has_common_views:
            raise InputError("--shared needs every object to be photographed from the same angles.")

    def _describe_protocol(self, budget: int) -> str:
        view_sets = (self.view_sets.candidates, self.view_sets.planning, self.view_sets.scoring)
        fingerprint = compute_hash([view_set.stimuli.fingerprint for view_set in view_sets], self.config.seed)
        return (
            f"{self.objects.description}; {budget} templates an object, matched by {self.source.settings['matching']}; "
            f"{self.context.image_size} px; stimuli {fingerprint[:8]}"
        )

    def _record_notes(self, results: TaskResults, outcome: PlanningOutcome) -> None:
        results.add_notes(*self.objects.notes)
        if self.objects.photo_table is not None and self.backgrounds is None:
            results.add_notes(
                "The photos were scored on their own backgrounds. To measure accuracy in clutter, give --backgrounds "
                "procedural, or a directory of photos of the setting."
            )
        elif self.config.backgrounds in (None, "none", "procedural"):
            results.add_notes(
                "The scenes have synthetic backgrounds. To measure accuracy in a particular setting, give "
                "--backgrounds a directory of photos of it."
            )
        if self.config.shared:
            test_count = len(outcome.test_object_indices)
            results.add_notes(
                f"The shared views were selected on {len(self.objects) - test_count} objects, and are scored on the "
                f"other {test_count}."
            )
        if outcome.misses_target:
            results.add_notes(
                f"No plan of up to {outcome.budget} views per object reaches the target of {self.config.target:g} "
                "with its whole confidence interval. The largest plan is given."
            )
        if self.objects.meshes is None:
            results.add_notes(
                "Camera poses and intrinsics are written only for mesh files, which have their own frame and units."
            )
