"""The task of `views --preset bulthoff-edelman`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from marrscope.data.stimulus_set import StimulusSelection
from marrscope.engine.jobs import Arrays, Job
from marrscope.engine.sample_sheets import add_sample_sheet
from marrscope.engine.task import JobOutputs, ResourceCache, Task, TaskContext
from marrscope.errors import InputError
from marrscope.metrics.confidence_intervals import Estimate, compute_jackknife
from marrscope.metrics.correlation import compute_correlation
from marrscope.progress import track_progress
from marrscope.runs.task_results import TaskResults
from marrscope.subjects.base import Capability, Subject, SubjectGroup
from marrscope.subjects.controls import create_pixel_subject
from marrscope.tasks.view_generalization.config import ViewsConfig
from marrscope.tasks.view_generalization.paperclip_experiment import metric_specs, protocol
from marrscope.tasks.view_generalization.paperclip_experiment.protocol import BLOCK_SIZE, ErrorRates
from marrscope.tasks.view_generalization.paperclip_experiment.report import (
    PaperclipExperimentReport,
)
from marrscope.tasks.view_generalization.task import ViewGeneralizationTask
from marrscope.tasks.view_generalization.view_dataset import ObjectCounts, open_view_dataset
from marrscope.utils.batching import iterate_index_batches
from marrscope.utils.devices import resolve_device
from marrscope.utils.hashing import compute_hash

OBJECT_COUNTS = {False: ObjectCounts(64, None), True: ObjectCounts(24, 24)}  # by the value of `--quick`
HUMAN_PROTOCOL = "Bülthoff and Edelman (1992), second-hand; other paperclips"
HUMAN_NOTE = (
    "People's errors are from Bülthoff and Edelman (1992), second-hand, through the repository "
    "gokererdogan/Ro3DViewDependency, and were probably read off a figure. They have no intervals, and are taken to be "
    "miss rates. People saw other paperclips, and learned them in motion."
)


def _estimate_mean(rates: np.ndarray) -> Estimate:
    """Return the mean of `rates` `[B, ...]`, with each block left out in turn."""
    return compute_jackknife(np.divide, rates.reshape(len(rates), -1).mean(1), np.ones(len(rates)))


class PaperclipExperimentTask(PaperclipExperimentReport, Task[ViewsConfig]):
    """Is this the object that was shown in training? Errors by direction and angle, beside people's."""

    name = "bulthoff-edelman"
    config_type = ViewsConfig
    required_capabilities = frozenset({Capability.RECOGNIZER})
    runs_in_examine = False

    def __init__(self, config: ViewsConfig, context: TaskContext) -> None:
        super().__init__(config, context)
        dataset = open_view_dataset(config, context.image_size, OBJECT_COUNTS[config.quick], context.resources)
        object_count = len(dataset.objects)
        if dataset.objects.photo_table is not None or object_count < protocol.MIN_BLOCK_COUNT * BLOCK_SIZE:
            raise InputError(
                f"--preset {self.name} needs {protocol.MIN_BLOCK_COUNT * BLOCK_SIZE} or more rendered objects, but "
                f"--objects and --classes give {dataset.objects.description}."
            )
        self.block_count = object_count // BLOCK_SIZE
        self.dataset = replace(dataset, split=protocol.create_experiment_split(object_count))
        self.views = protocol.build_test_view_table()

    @classmethod
    def load_subjects(
        cls, config: ViewsConfig, live_modules: Mapping[str, nn.Module], resources: ResourceCache
    ) -> SubjectGroup:
        """See `ViewGeneralizationTask.load_subjects`."""
        return ViewGeneralizationTask.load_subjects(config, live_modules, resources)

    @property
    def resolved_settings(self) -> dict[str, Any]:
        return {"size": self.context.image_size, "classes": len(self.dataset.objects)}

    def select_subjects(self, subjects: Sequence[Subject]) -> list[Subject]:
        """Return `subjects`, with raw pixels as a control if any of them sees images."""
        for subject in subjects:
            subject.validate_recognition_problem(self.dataset.problem)
        pixels = create_pixel_subject(self.context.image_size, resolve_device(self.config.device))
        sees_images = any(Capability.EMBEDDINGS in subject.capabilities for subject in subjects)
        has_pixels = any(subject.name == pixels.name for subject in subjects)
        if sees_images and self.config.representation == "image" and not has_pixels:
            return [*subjects, pixels]
        return list(subjects)

    def list_stimuli(self) -> list[StimulusSelection]:
        """Return every object in every distinct view."""
        return [StimulusSelection(self.dataset.stimuli, self.dataset.split.list_shown_stimuli())]

    def create_jobs(self, subject: Subject) -> dict[str, Job]:
        """Return the job that matches each view of each object to the targets of its block, for `subject`."""
        config = self.config
        key = compute_hash(
            self.name, self.version, subject.fingerprint, self.dataset.fingerprint, config.seed, config.noise
        )
        return {"scores": Job(key, lambda _context: self._compute_match_scores(subject))}

    def _compute_match_scores(self, subject: Subject) -> Arrays:
        label = subject.name + self.context.progress_suffix
        problem = replace(self.dataset.problem, vertex_noise=self.config.noise, progress_label=label)
        recognizer = subject.fit_recognizer(problem)
        if recognizer.compute_match_scores is None:
            raise InputError(f"{subject.name} gives no graded match scores, which --preset {self.name} needs.")
        view_indices, view_columns = np.unique(self.dataset.split.canonical_view_indices, return_inverse=True)
        object_indices = np.arange(self.block_count * BLOCK_SIZE).repeat(len(view_indices))
        indices = problem.get_stimulus_indices(object_indices, np.resize(view_indices, len(object_indices)))
        targets = object_indices[:, None] // BLOCK_SIZE * BLOCK_SIZE + np.arange(BLOCK_SIZE)
        scores = np.empty(targets.shape)
        with track_progress(label, len(indices)) as advance:
            for rows in iterate_index_batches(len(indices), recognizer.batch_size):
                batch_scores = recognizer.compute_match_scores(indices[rows]).cpu().numpy()
                scores[rows] = np.take_along_axis(batch_scores, targets[rows], 1)
                advance(len(rows))
        block_scores = scores.reshape(self.block_count, BLOCK_SIZE, len(view_indices), BLOCK_SIZE).swapaxes(2, 3)
        return {"match_scores": block_scores[..., view_columns]}

    def aggregate_results(self, outputs: JobOutputs) -> TaskResults:
        """Return people's curves, and each subject's curves and scores, from the job `outputs`."""
        results = TaskResults(notes=[HUMAN_NOTE])
        unused_count = len(self.dataset.objects) % BLOCK_SIZE
        if unused_count:
            results.add_notes(
                f"Objects are tested in blocks of {BLOCK_SIZE}, so the last {unused_count} of the "
                f"{len(self.dataset.objects)} were left out."
            )
        add_sample_sheet(results, self.dataset.stimuli, self.context.image_size)
        results.add_rows("models", {"model": metric_specs.HUMAN_NAME, "role": "reference"})
        for subject in outputs.subjects:
            rates = protocol.compute_error_rates(outputs.load_output(subject, "scores")["match_scores"])
            self._record_curves(results, subject.name, rates)
            self._record_scores(results, subject.name, rates)
        results.add_rows("error_curves", self.views, model=metric_specs.HUMAN_NAME)
        for direction, metric in metric_specs.MISS_RATES.items():
            value = self.views.loc[self._select_rotated_views(direction), "error"].mean()
            results.add_score(metric_specs.HUMAN_NAME, metric, [Estimate(value, np.empty(0))], HUMAN_PROTOCOL)
        return results

    def _select_rotated_views(self, direction: str) -> np.ndarray:
        return ((self.views["direction"] == direction) & (self.views["angle"] > 0)).to_numpy()

    def _record_curves(self, results: TaskResults, model: str, rates: ErrorRates) -> None:
        intervals = pd.DataFrame([_estimate_mean(misses).compute_interval(0, 1) for misses in rates.misses.T])
        rows = self.views.assign(error=intervals["value"], low=intervals["low"], high=intervals["high"])
        results.add_rows("error_curves", rows.assign(false_alarms=rates.false_alarms.mean(0)), model=model)

    def _record_scores(self, results: TaskResults, model: str, rates: ErrorRates) -> None:
        human_errors = self.views["error"].to_numpy()

        def compute_distance(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
            return np.sqrt(np.square(sums / counts - human_errors).mean(1))

        def correlate_curves(sums: np.ndarray, _counts: np.ndarray) -> np.ndarray:
            return compute_correlation(sums, human_errors, np.ones_like(sums))

        counts = np.ones_like(rates.misses)
        estimates = {
            metric_specs.CURVE_DISTANCE: compute_jackknife(compute_distance, rates.misses, counts),
            metric_specs.CURVE_CORRELATION: compute_jackknife(correlate_curves, rates.misses, counts),
            metric_specs.FALSE_ALARM_RATE: _estimate_mean(rates.false_alarms),
        }
        for direction, metric in metric_specs.MISS_RATES.items():
            estimates[metric] = _estimate_mean(rates.misses[:, self._select_rotated_views(direction)])
        description = (
            f"{self.dataset.objects.description}; yes/no in blocks of {BLOCK_SIZE}; {self.context.image_size} px; "
            f"vertex noise {self.config.noise:g}; stimuli {self.dataset.fingerprint[:8]}"
        )
        for metric, estimate in estimates.items():
            if np.isfinite(estimate.value):  # a subject without errors has no correlation
                results.add_score(model, metric, [estimate], description)
