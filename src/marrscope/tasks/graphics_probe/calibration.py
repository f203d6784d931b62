"""The task `calibrate`: classify the pixels of stimuli whose stage is known by construction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from marrscope.data.single_view_rendered import HeadStimuli, PoseSamplingConfig
from marrscope.engine.jobs import Job, JobContext
from marrscope.engine.pooled_feature_jobs import SingleViewSplit
from marrscope.engine.task import JobOutputs, ResourceCache, Task, TaskContext
from marrscope.metrics.pca import fit_pca
from marrscope.runs.task_results import TaskResults
from marrscope.subjects.base import SubjectGroup
from marrscope.subjects.pixels import PixelSubject
from marrscope.tasks.graphics_probe.config import CalibrateConfig
from marrscope.tasks.graphics_probe.decoder import PROBE_INPUT_DIM, PROBE_TYPES, RECONSTRUCTION_SIZE
from marrscope.tasks.graphics_probe.fit_jobs import fit_and_evaluate_probe, load_probe_comparison
from marrscope.tasks.graphics_probe.outputs import MEAN_DEPTH_BASELINE
from marrscope.tasks.graphics_probe.probe_data import ProbeDataset
from marrscope.tasks.graphics_probe.report.calibration import (
    CalibrationReport,
    count_correct_stages,
)
from marrscope.tasks.graphics_probe.results import build_stage_row
from marrscope.tasks.graphics_probe.stage_classification import Stage
from marrscope.tasks.graphics_probe.training import ProbeTrainingData
from marrscope.utils.hashing import compute_hash
from marrscope.utils.seeding import create_rng


@dataclass(frozen=True)
class CalibrationCase:
    """Stimuli of a known stage. `noise_fraction` is the fraction of their features' variance that is noise."""

    pose_sampling: PoseSamplingConfig
    noise_fraction: float
    expected_stage: Stage


# By their value in the `kind` column.
CALIBRATION_CASES = {
    "heads, turned": CalibrationCase(PoseSamplingConfig(), 0.0, "3D"),
    "heads, one view": CalibrationCase(PoseSamplingConfig(max_yaw=0), 0.0, "2.5D"),
    "prints, turned": CalibrationCase(PoseSamplingConfig(printed=True), 0.0, "2D"),
    "prints, still": CalibrationCase(PoseSamplingConfig(max_yaw=0, printed=True), 0.0, "2D"),
    "noise for features": CalibrationCase(PoseSamplingConfig(), 1.0, "none"),
}
NOISE_FRACTIONS = (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)


def _compute_noisy_pixel_features(data: ProbeTrainingData, noise_fraction: float, seed: int) -> Tensor:
    """Return `[N, PROBE_INPUT_DIM]` principal components of the images, mixed with noise of the same variance."""
    pixels = data.images.flatten(2) / 255
    features = fit_pca(pixels[data.train_indices], PROBE_INPUT_DIM).project_features(pixels)
    noise = torch.from_numpy(create_rng(seed, "feature noise").standard_normal(tuple(features.shape), np.float32))
    return (1 - noise_fraction) ** 0.5 * features + noise_fraction**0.5 * features.std(0) * noise


class CalibrationTask(CalibrationReport, Task[CalibrateConfig]):
    """Each seed has its own heads. The first seed also measures how the scores fall with noise in the features."""

    name = "calibrate"
    config_type = CalibrateConfig
    runs_in_examine = False

    def __init__(self, config: CalibrateConfig, context: TaskContext) -> None:
        super().__init__(config, context)
        assert config.seeds is not None and config.count is not None and config.probe_steps is not None
        self.seeds = range(config.seed, config.seed + config.seeds)
        self.image_count = config.count
        self.step_count = config.probe_steps

    @classmethod
    def load_subjects(
        cls, config: CalibrateConfig, live_modules: Mapping[str, nn.Module], resources: ResourceCache
    ) -> SubjectGroup:
        return SubjectGroup((PixelSubject(image_size=RECONSTRUCTION_SIZE),), RECONSTRUCTION_SIZE)

    def _create_job(self, pose_sampling: PoseSamplingConfig, noise_fraction: float, seed: int) -> Job:
        def classify_pixels(context: JobContext) -> dict[str, Any]:
            stimuli = HeadStimuli(self.image_count, pose_sampling, seed, torch.device("cpu"))
            dataset = ProbeDataset.from_split(SingleViewSplit.from_stimuli(stimuli, seed, RECONSTRUCTION_SIZE))
            features = _compute_noisy_pixel_features(dataset.data, noise_fraction, seed)
            fit_outputs = {}
            for probe_type in PROBE_TYPES:
                fit_outputs[probe_type] = fit_and_evaluate_probe(
                    probe_type, features, dataset, self.step_count, seed, context.advance
                )
            comparison = load_probe_comparison(fit_outputs)
            scores = comparison.compute_scores(dataset.ground_truth)
            baseline_errors = dataset.ground_truth.compute_baseline_errors()
            _, baseline_normal_error = baseline_errors.get(MEAN_DEPTH_BASELINE, (np.nan, np.nan))
            row = build_stage_row(scores, comparison.solid_geometry.variances, self.step_count)
            return row | {"average_normal_error": baseline_normal_error}

        settings = (pose_sampling.format_for_hash(), noise_fraction, seed, self.image_count, self.step_count)
        key = compute_hash("calibration", *settings)
        return Job(key, classify_pixels, single_thread_steps=len(PROBE_TYPES) * self.step_count)

    def create_shared_jobs(self) -> Mapping[Any, Job]:
        jobs: dict[Any, Job] = {}
        for seed in self.seeds:
            for kind, case in CALIBRATION_CASES.items():
                jobs[kind, seed] = self._create_job(case.pose_sampling, case.noise_fraction, seed)
        for noise_fraction in NOISE_FRACTIONS:
            jobs[noise_fraction] = self._create_job(PoseSamplingConfig(), noise_fraction, self.config.seed)
        return jobs

    def aggregate_results(self, outputs: JobOutputs) -> TaskResults:
        def load_row(label: Any) -> dict[str, Any]:
            return {name: value.item() for name, value in outputs.load_shared_output(label).items()}

        results = TaskResults()
        for seed in self.seeds:
            for kind, case in CALIBRATION_CASES.items():
                row = load_row((kind, seed))
                results.add_rows("calibration", row, kind=kind, seed=seed, expected=case.expected_stage)
        for noise_fraction in NOISE_FRACTIONS:
            results.add_rows("graded", load_row(noise_fraction), noise=noise_fraction)
        calibration = pd.concat(results.tables["calibration"])
        results.summary = {
            "readings": len(calibration),
            "stage_right": count_correct_stages(calibration, "stage"),
            "paper_stage_right": count_correct_stages(calibration, "paper_stage"),
        }
        return results
