"""The task `probe`: fit the default probes to each level of each subject, and classify its stage."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Self

from torch import nn

from marrscope.data.stimulus_set import StimulusSelection
from marrscope.engine.jobs import Job
from marrscope.engine.pooled_feature_jobs import create_pooled_features_job, open_single_view_split
from marrscope.engine.sample_sheets import add_sample_sheet
from marrscope.engine.task import JobOutputs, ResourceCache, Task, TaskContext
from marrscope.metrics.confidence_intervals import Estimate
from marrscope.runs.task_results import TaskResults
from marrscope.subjects.base import Capability, Subject, SubjectGroup
from marrscope.subjects.controls import add_control_subjects
from marrscope.subjects.loading import load_subjects
from marrscope.tasks.graphics_probe.applicability import find_unsupported_reason
from marrscope.tasks.graphics_probe.config import ProbeConfig
from marrscope.tasks.graphics_probe.decoder import PROBE_INPUT_DIM, PROBE_TYPES
from marrscope.tasks.graphics_probe.evaluation import select_example_indices
from marrscope.tasks.graphics_probe.fit_jobs import (
    FeatureSource,
    ProbeFitJobFactory,
    create_dataset_job,
    load_probe_comparison,
)
from marrscope.tasks.graphics_probe.outputs import EXAMPLE_IMAGE_SIZE, ExampleSurfaces
from marrscope.tasks.graphics_probe.photo_surfaces import ExportedSurfaces, PhotoSurfaceExporter, open_new_photos
from marrscope.tasks.graphics_probe.probe_data import ProbeDataset, ProbeGroundTruth
from marrscope.tasks.graphics_probe.published.results import (
    PublishedLevels,
    classify_published_level,
    record_positive_control,
    record_published_results,
)
from marrscope.tasks.graphics_probe.published.training_jobs import (
    PositiveControlTraining,
    PublishedTraining,
    create_untrained_subject,
)
from marrscope.tasks.graphics_probe.report.section import GraphicsProbeReport
from marrscope.tasks.graphics_probe.results import (
    build_stage_row,
    record_baselines,
    record_example_surfaces,
    record_geometry,
)
from marrscope.tasks.graphics_probe.scores import create_metric_spec
from marrscope.utils.devices import get_render_device, resolve_device
from marrscope.utils.filenames import slugify_text

# Runs are paired only while this text stays the same.
PROTOCOL_FORMAT = "probes of {input_dim} components, {step_count} updates, seeds: {seed_count}"
TRAINING_PROTOCOL = "published recipe 2"
PHOTO_NOTE = (
    "On photos, stages assume one category of roughly symmetric objects, such as faces, and yaw labels are taken with "
    "the sign that fits."
)


class GraphicsProbeTask(GraphicsProbeReport, Task[ProbeConfig]):
    """Flat, relief and solid probes at each level. With `--train`, each model is first trained as published.

    A subject's jobs are labelled `("fit", seed, level, probe_type)`, `("training", seed)` and `"apply"`.
    """

    name = "probe"
    version = 3
    config_type = ProbeConfig
    caches_controls = True
    required_capabilities = frozenset({Capability.FEATURE_MAPS})

    def __init__(self, config: ProbeConfig, context: TaskContext, *, records_samples: bool = True) -> None:
        """Open the stimuli. `records_samples` adds the per-image tables `samples` and `distributions`."""
        super().__init__(config, context)
        assert config.seeds is not None and config.probe_steps is not None
        self.records_samples = records_samples
        self.seeds = range(config.seed, config.seed + config.seeds)
        crop_fraction = config.crop or 1
        self.split = open_single_view_split(config, context, config.scans, crop_fraction)
        device = get_render_device(resolve_device(config.device))
        self.fit_factory = ProbeFitJobFactory(create_dataset_job(self.split), config.probe_steps, device)
        self.exporter = None
        if config.apply is not None:
            photos = open_new_photos(config.apply, context.image_size, crop_fraction)
            self.exporter = PhotoSurfaceExporter(photos, context.image_size, self.split.train_indices)

    @classmethod
    def create_for_examine(cls, config: Any, context: TaskContext) -> Self:
        shared_options = {name: value for name, value in config if name in ProbeConfig.model_fields}
        return cls(ProbeConfig.model_construct(**shared_options), context, records_samples=False)

    @classmethod
    def load_subjects(
        cls, config: ProbeConfig, live_modules: Mapping[str, nn.Module], resources: ResourceCache
    ) -> SubjectGroup:
        if config.train:
            subjects = tuple(create_untrained_subject(name, config, config.seed) for name in config.model)
            group = SubjectGroup(subjects, subjects[0].extractor.image_size)
        else:
            group = load_subjects(config, live_modules, layers=config.layers)
        return add_control_subjects(group, config.seed, resolve_device(config.device), config.untrained_draws)

    @property
    def resolved_settings(self) -> dict[str, Any]:
        return {"size": self.context.image_size, "count": len(self.split.stimuli)}

    def list_stimuli(self) -> list[StimulusSelection]:
        """Return the training and test images."""
        return [StimulusSelection.select_all(self.split.stimuli)]

    def create_shared_jobs(self) -> Mapping[Any, Job]:
        jobs: dict[Any, Job] = {"dataset": self.fit_factory.dataset_job}
        if self.config.positive_control:
            for seed in self.seeds:
                jobs["positive control", seed] = PositiveControlTraining(seed, self.config, self.split).job
        return jobs

    def _is_trained(self, subject: Subject) -> bool:
        return self.config.train and subject.role == "model"

    def _get_seeds(self, subject: Subject) -> range:
        """Return the seeds of the fits of `subject`. Each further draw of a control is itself a repetition."""
        return self.seeds if subject.draw_of is None else self.seeds[:1]

    def create_jobs(self, subject: Subject) -> Mapping[Any, Job]:
        levels = subject.select_levels(self.config.layers)
        layers = list(subject.select_layers(self.config.layers))
        jobs: dict[Any, Job] = {}
        sources = {}
        for seed in self._get_seeds(subject):
            if self._is_trained(subject):
                training = PublishedTraining(seed, self.config, self.split, subject.name)
                jobs["training", seed] = training.job
                sources[seed] = training.create_feature_source(layers)
            else:
                features_job = create_pooled_features_job(subject, layers, self.split)
                sources[seed] = FeatureSource(features_job, layers, lambda _context: subject)
        for probe_type in reversed(PROBE_TYPES):  # the slowest fits start first
            for seed, source in sources.items():
                for level, layer in levels.items():
                    jobs["fit", seed, level, probe_type] = self.fit_factory.create_job(source, layer, probe_type, seed)
        if self.exporter is not None and subject.role == "model":
            solid_jobs = {level: jobs["fit", self.config.seed, level, "solid"] for level in levels}
            path_prefix = f"surfaces/condition{self.context.condition_index}-{slugify_text(subject.name)}"
            jobs["apply"] = self.exporter.create_job(sources[self.config.seed], levels, solid_jobs, path_prefix)
        return jobs

    def aggregate_results(self, outputs: JobOutputs) -> TaskResults:
        results = TaskResults()
        stimuli = self.split.stimuli
        dataset = ProbeDataset.from_arrays(outputs.load_shared_output("dataset"))
        unsupported_reason = find_unsupported_reason(stimuli)
        add_sample_sheet(results, stimuli, self.context.image_size)
        published = self._record_trainings(results, outputs, dataset.ground_truth)
        for subject in outputs.subjects:
            self._record_probes(results, outputs, subject, dataset.ground_truth, published, unsupported_reason)
            if "apply" in outputs.subject_jobs[subject.name]:
                surfaces = ExportedSurfaces.from_arrays(outputs.load_output(subject, "apply"))
                results.add_rows("applied", surfaces.to_table(), model=subject.name)
        example_images = stimuli.load_images(select_example_indices(self.split.test_indices), EXAMPLE_IMAGE_SIZE)
        results.add_array("surfaces", "images", values=example_images.cpu().numpy())
        record_baselines(results, dataset.ground_truth)
        if dataset.data.are_photos and unsupported_reason is None:
            results.add_notes(PHOTO_NOTE)
        return results

    def _record_trainings(
        self, results: TaskResults, outputs: JobOutputs, ground_truth: ProbeGroundTruth
    ) -> dict[tuple[str, int], PublishedLevels]:
        """Record the published probes' results, and return their outputs by model and seed."""
        published = {}
        for subject in filter(self._is_trained, outputs.subjects):
            for seed in self.seeds:
                published[subject.name, seed] = record_published_results(
                    results,
                    outputs.load_output(subject, ("training", seed)),
                    ground_truth,
                    model=subject.name,
                    seed=seed,
                    condition_index=self.context.condition_index,
                    records_examples=seed == self.config.seed,
                )
        if self.config.positive_control:
            for seed in self.seeds:
                arrays = outputs.load_shared_output(("positive control", seed))
                records_examples = seed == self.config.seed
                record_positive_control(results, arrays, ground_truth, seed=seed, records_examples=records_examples)
        return published

    def _record_probes(
        self,
        results: TaskResults,
        outputs: JobOutputs,
        subject: Subject,
        ground_truth: ProbeGroundTruth,
        published: Mapping[tuple[str, int], PublishedLevels],
        unsupported_reason: str | None,
    ) -> None:
        """Record the default probes of `subject`. The published rule reads its published probes, if it has any."""
        seed_estimates: dict[tuple[str, str], list[Estimate]] = defaultdict(list)
        for seed in self._get_seeds(subject):
            for level, layer in subject.select_levels(self.config.layers).items():
                fit_outputs = {
                    probe_type: outputs.load_output(subject, ("fit", seed, level, probe_type))
                    for probe_type in PROBE_TYPES
                }
                comparison = load_probe_comparison(fit_outputs)
                scores = comparison.compute_scores(ground_truth)
                for score_name, estimate in scores.items():
                    seed_estimates[level, score_name].append(estimate)
                variances = comparison.solid_geometry.variances
                if self._is_trained(subject):
                    variances = published[subject.name, seed][level].geometry.variances
                key_columns = {"model": subject.name, "level": level, "seed": seed}
                stage_row = build_stage_row(scores, variances, self.fit_factory.step_count, unsupported_reason)
                if self._is_trained(subject):
                    stage_row["paper_stage"] = classify_published_level(published[subject.name, seed][level])
                results.add_rows("stages", stage_row | {"layer": layer}, **key_columns)
                if self.records_samples:
                    record_geometry(results, ground_truth, comparison.solid_geometry, **key_columns, recipe="default")
                if seed == self.config.seed:
                    examples = ExampleSurfaces.from_arrays(fit_outputs["solid"])
                    record_example_surfaces(results, subject.name, level, examples)
        method = PROTOCOL_FORMAT.format(
            input_dim=PROBE_INPUT_DIM, step_count=self.config.probe_steps, seed_count=self.config.seeds
        )
        if self.config.train:
            method += f"; {TRAINING_PROTOCOL}"
        protocol = self.split.describe_protocol(method)
        for (level, score_name), estimates in seed_estimates.items():
            results.add_score(subject.name, create_metric_spec(level, score_name), estimates, protocol)
