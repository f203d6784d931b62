"""The task `views`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from torch import nn

from marrscope.config.names import CLASSICAL_OBSERVERS
from marrscope.config.shared import TrainViewConfig
from marrscope.data.stimulus_set import StimulusSelection
from marrscope.engine.jobs import Arrays, Job, JobContext
from marrscope.engine.task import JobOutputs, ResourceCache, Task, TaskContext
from marrscope.errors import InputError
from marrscope.metrics.confidence_intervals import Interval
from marrscope.runs.task_results import TaskResults
from marrscope.subjects.base import Capability, Subject, SubjectGroup
from marrscope.subjects.loading import load_subjects
from marrscope.tasks.view_generalization import recording
from marrscope.tasks.view_generalization.classifier_training import TrainingRecipe
from marrscope.tasks.view_generalization.config import ViewsConfig
from marrscope.tasks.view_generalization.controls import is_hull_control, select_controls, shortcuts_generalize
from marrscope.tasks.view_generalization.jobs import (
    SeedJobs,
    create_frozen_jobs,
    create_training_jobs,
)
from marrscope.tasks.view_generalization.metrics import (
    METRICS_BY_NAME,
    SIGNATURE_GAINS,
    SIGNATURE_METRICS,
    select_verdict_views,
)
from marrscope.tasks.view_generalization.reconstructions import create_reconstruction_job, record_reconstructions
from marrscope.tasks.view_generalization.report import ViewGeneralizationReport
from marrscope.tasks.view_generalization.results import collect_seed_estimates
from marrscope.tasks.view_generalization.theory_classification import classify_theory, results_generalize_in_3d
from marrscope.tasks.view_generalization.view_dataset import ObjectCounts, open_view_dataset
from marrscope.utils.hashing import compute_hash

# By the value of `--quick`.
VIEWS_OBJECT_COUNTS = {False: ObjectCounts(200, None), True: ObjectCounts(50, 50)}
EXAMINE_OBJECT_COUNTS = {False: ObjectCounts(32, 100), True: ObjectCounts(16, 16)}
EXAMINE_OVERRIDES = {"seeds": 1, "pair_step": 0, "representation": "image", "tested": 1_000_000}
SUBJECT_FIELDS = (
    *("model", "weights", "mean", "std", "normalization", "layer", "pool", "precision"),
    *("size", "train", "finetune", "representation"),
)
PIXEL_CHECK_LABEL = "pixel check"


class ViewGeneralizationTask(ViewGeneralizationReport, Task[ViewsConfig]):
    """Which unseen views does a subject recognize, and like which classical theory?

    As a part of `examine` (`is_examine`), it uses fewer objects and gives no signature scores or verdict.
    """

    name = "views"
    version = 4
    config_type = ViewsConfig
    caches_controls = True
    required_capabilities = frozenset({Capability.RECOGNIZER})

    def __init__(self, config: ViewsConfig, context: TaskContext, *, is_examine: bool = False) -> None:
        super().__init__(config, context)
        self.gives_verdicts = not is_examine
        object_counts = (EXAMINE_OBJECT_COUNTS if is_examine else VIEWS_OBJECT_COUNTS)[config.quick]
        self.datasets = [
            open_view_dataset(config.replace_fields(seed=seed), context.image_size, object_counts, context.resources)
            for seed in range(config.seed, config.seed + config.seeds)
        ]
        self.recipe = TrainingRecipe.from_config(config)

    @classmethod
    def create_for_examine(cls, config: Any, context: TaskContext) -> Self:
        """Return the task for the options of `config` that `views` shares, with frozen subjects and one seed."""
        shared_fields = {name: getattr(config, name) for name in TrainViewConfig.model_fields}
        return cls(ViewsConfig().replace_fields(**shared_fields, **EXAMINE_OVERRIDES), context, is_examine=True)

    @classmethod
    def load_subjects(
        cls, config: ViewsConfig, live_modules: Mapping[str, nn.Module], resources: ResourceCache
    ) -> SubjectGroup:
        """Load the subjects that `config` or `live_modules` names, once for all conditions that share `resources`."""
        group = resources.get_or_create(
            ("views subjects", *(getattr(config, name) for name in SUBJECT_FIELDS)),
            lambda: load_subjects(
                config,
                live_modules,
                is_training=config.is_training,
                from_scratch=config.train,
                takes_coordinate_arrays=config.representation == "coordinate-array",
            ),
        )
        if config.is_training and not any(Capability.WEIGHTS in subject.capabilities for subject in group.subjects):
            raise InputError(
                f"{group.subjects[0].name} has no weights to train. Omit --train and --finetune, or try --model "
                "small-cnn."
            )
        if config.noise and set(config.model).isdisjoint(CLASSICAL_OBSERVERS):
            raise InputError(
                f"--noise {config.noise:g} perturbs the vertices that classical observers receive, but --model names "
                "no such observer."
            )
        return group

    @property
    def resolved_settings(self) -> dict[str, Any]:
        split = self.datasets[0].split
        return {"size": self.context.image_size, "classes": split.object_count, "views": split.mean_train_view_count}

    def select_subjects(self, subjects: Sequence[Subject]) -> list[Subject]:
        """Return `subjects`, plus the controls that apply to them: sorted heights and the visual hull."""
        for subject in subjects:
            subject.validate_recognition_problem(self.datasets[0].problem)
        controls = select_controls(subjects, self.datasets[0], with_hull=self.gives_verdicts and self.config.baseline)
        return [*subjects, *controls]

    def list_stimuli(self) -> list[StimulusSelection]:
        """Return the images that a frozen subject sees with each seed."""
        return [StimulusSelection(dataset.stimuli, dataset.split.list_shown_stimuli()) for dataset in self.datasets]

    def _is_trained(self, subject: Subject) -> bool:
        return self.config.is_training and Capability.WEIGHTS in subject.capabilities

    def _needs_pixel_check(self, subject: Subject) -> bool:
        sees_images = Capability.EMBEDDINGS in subject.capabilities and self.config.representation == "image"
        can_be_full_3d = self.gives_verdicts and self.datasets[0].split.has_single_train_axis
        return can_be_full_3d and (sees_images or self._exports_reconstructions(subject))

    def _exports_reconstructions(self, subject: Subject) -> bool:
        return Capability.RECONSTRUCTIONS in subject.capabilities and subject.role == "model"

    def _create_seed_jobs(self, subject: Subject) -> list[SeedJobs]:
        seed_jobs = []
        for dataset in self.datasets:
            label = subject.name + self.context.progress_suffix
            if len(self.datasets) > 1:
                label += f", seed {dataset.seed}"
            if self._is_trained(subject):
                jobs = create_training_jobs(subject, dataset, self.recipe, label, with_baseline=self.config.baseline)
            else:
                view_mask = select_verdict_views(dataset.split) if is_hull_control(subject) else None
                jobs = create_frozen_jobs(subject, dataset, f"{label}: views", self.config.noise, view_mask)
            seed_jobs.append(jobs)
        return seed_jobs

    @cached_property
    def _pixels_generalize(self) -> bool:
        return shortcuts_generalize(self.datasets[0], self.config.device)

    def create_jobs(self, subject: Subject) -> dict[str, Job]:
        """Return the jobs that test `subject` with each seed, then the check that its verdict needs."""
        seed_jobs = self._create_seed_jobs(subject)
        jobs = {job.key: job for jobs_of_seed in seed_jobs for job in jobs_of_seed.jobs}
        if self._exports_reconstructions(subject):
            jobs |= {job.key: job for job in map(create_reconstruction_job, self.datasets)}
        if not self._needs_pixel_check(subject):
            return jobs

        def check_pixels(context: JobContext) -> dict[str, bool]:
            # Raw pixels are slow to test, and matter only to a subject that would be classified as full 3D.
            seed_results = [jobs_of_seed.load_results(context.load_output) for jobs_of_seed in seed_jobs]
            return {"pixels_generalize": bool(results_generalize_in_3d(seed_results)) and self._pixels_generalize}

        key = compute_hash(PIXEL_CHECK_LABEL, list(jobs))
        return jobs | {PIXEL_CHECK_LABEL: Job(key, check_pixels, tuple(jobs.values()), runs_on_client=True)}

    def _record_subject(self, results: TaskResults, subject: Subject, outputs: JobOutputs) -> dict[str, Interval]:
        """Add the tables, scores and trained models of `subject` to `results`, and return its scores."""

        def load_output(job: Job) -> Arrays:
            return outputs.load_output(subject, job.key)

        condition_index = self.context.condition_index
        seed_results = []
        for jobs in self._create_seed_jobs(subject):
            if self._is_trained(subject):
                output = load_output(jobs.trial_job)
                recording.record_training(results, subject.name, output, condition_index, jobs.dataset.seed)
            if self._exports_reconstructions(subject):
                output = load_output(create_reconstruction_job(jobs.dataset))
                record_reconstructions(results, jobs.dataset, output, condition_index)
            seed_results.append(jobs.load_results(load_output))
            if not is_hull_control(subject):
                recording.record_view_tables(results, subject.name, seed_results[-1], jobs.dataset)
        recipe = self.recipe if self.config.is_training else None
        protocol = recording.format_protocol(self.datasets, recipe, self.config.noise)
        estimates = collect_seed_estimates(seed_results, include_signatures=self.gives_verdicts)
        if is_hull_control(subject):
            estimates = {name: estimates[name] for name in SIGNATURE_METRICS if name in estimates}
        scores = {}
        for name, seed_estimates in estimates.items():
            score_protocol = protocol
            if name in SIGNATURE_GAINS and not self._is_trained(subject):
                score_protocol += recording.SIGNATURE_BASELINE_PROTOCOL
            scores[name] = results.add_score(subject.name, METRICS_BY_NAME[name], seed_estimates, score_protocol)
        return scores

    def aggregate_results(self, outputs: JobOutputs) -> TaskResults:
        """Return the contact sheet, and each subject's tables, scores and verdict, from the job `outputs`."""
        results = TaskResults()
        split = self.datasets[0].split
        recording.record_stimuli(results, self.datasets[0])
        if self.config.is_training and self.config.flips:
            results.add_notes(recording.FLIP_NOTE)
        model_count = sum(subject.role == "model" for subject in outputs.subjects)
        for subject in outputs.subjects:
            scores = self._record_subject(results, subject, outputs)
            if not self.gives_verdicts or is_hull_control(subject):
                continue
            pixels_generalize = False
            if self._needs_pixel_check(subject):
                pixels_generalize = bool(outputs.load_output(subject, PIXEL_CHECK_LABEL)["pixels_generalize"])
            verdict = classify_theory(scores, split.train_angles, split.chance, pixels_generalize)
            results.add_rows("verdicts", {"model": subject.name, "verdict": verdict.name, "reason": verdict.reason})
            if model_count == 1 and subject.role == "model":
                accuracy = scores["unseen_accuracy"]
                results.summary = {
                    "unseen_accuracy": accuracy.value,
                    "unseen_interval": [accuracy.low, accuracy.high],
                    "verdict": verdict.name,
                }
        return results
