"""The tasks `surface`, `correspondence` and `oddity`, and `score-3d`, which combines the first two."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch

from marrscope.config.shapes import ShapeConfig
from marrscope.data.stimulus_set import StimulusSelection
from marrscope.engine.jobs import Arrays, Job, JobContext
from marrscope.engine.task import JobOutputs, Task, TaskContext
from marrscope.metrics.confidence_intervals import Estimate, compute_jackknife, sum_by_unit
from marrscope.progress import track_progress
from marrscope.runs.task_results import TaskResults
from marrscope.subjects.base import Capability, Subject
from marrscope.subjects.baselines import add_2d_baselines, create_2d_baselines
from marrscope.tasks.shape_scores import examples, metric_specs
from marrscope.tasks.shape_scores.dense_evaluation import LayerMeasurements, evaluate_dense_tasks
from marrscope.tasks.shape_scores.oddity import compute_oddity_accuracy
from marrscope.tasks.shape_scores.protocol import open_shape_protocol
from marrscope.tasks.shape_scores.report import (
    CorrespondenceReport,
    OddityReport,
    Score3dReport,
    SurfaceReport,
)
from marrscope.tasks.shape_scores.scoring import (
    CORRESPONDENCE,
    DENSE_MEASURES,
    SURFACE,
    DenseMeasure,
    classify_layer_stage,
    compute_layer_scores,
)
from marrscope.utils.batching import concatenate_batches
from marrscope.utils.devices import resolve_device
from marrscope.utils.hashing import compute_hash


class _ShapeTask(Task[ShapeConfig]):
    """A task on the stimuli of `--shapes`, beside the 2D baselines."""

    config_type = ShapeConfig
    caches_controls = True
    uses_quick_image_size = False  # coarser feature maps would lower a model's score, but not the baselines'

    def __init__(self, config: ShapeConfig, context: TaskContext) -> None:
        super().__init__(config, context)
        self.protocol = open_shape_protocol(config, context)
        self.baselines = create_2d_baselines(context.image_size, resolve_device(config.device))

    @property
    def resolved_settings(self) -> dict[str, Any]:
        return {"shape_image_size": self.context.image_size}

    def select_subjects(self, subjects: Sequence[Subject]) -> list[Subject]:
        return add_2d_baselines(subjects, self.baselines)


class _DenseTask(_ShapeTask):
    """A task on feature maps. All such tasks create the same job for a subject, so they share its forward pass."""

    required_capabilities = frozenset({Capability.FEATURE_MAPS})
    requires_spatial_layers = True

    @property
    def measures(self) -> list[DenseMeasure]:
        return [measure for measure in DENSE_MEASURES if measure.name in self.config.task_names]

    def list_stimuli(self) -> list[StimulusSelection]:
        splits = [self.protocol.validation, self.protocol.test]
        if SURFACE in self.measures:
            splits.insert(0, self.protocol.train)
        return [StimulusSelection.select_all(stimuli) for stimuli in splits]

    def create_shared_jobs(self) -> dict[str, Job]:
        return {baseline.name: self.create_jobs(baseline)["dense"] for baseline in self.baselines}

    def create_jobs(self, subject: Subject) -> dict[str, Job]:
        layers = list(subject.select_layers(self.config.layers))
        measure_names = [measure.name for measure in self.measures]
        key = compute_hash("dense", self.version, measure_names, subject.fingerprint, layers, self.protocol.fingerprint)
        return {"dense": Job(key, lambda _context: self._measure_subject(subject, layers))}

    def _measure_subject(self, subject: Subject, layers: Sequence[str]) -> Arrays:
        protocol = self.protocol
        image_count = len(protocol.validation) + len(protocol.test)
        if SURFACE in self.measures:
            image_count += len(protocol.train)
        with track_progress(f"{subject.name}: shapes{self.context.progress_suffix}", image_count) as advance:
            surface, correspondence = evaluate_dense_tasks(
                subject,
                layers,
                protocol,
                measures_surface=SURFACE in self.measures,
                measures_correspondence=CORRESPONDENCE in self.measures,
                advance=advance,
            )
        arrays: dict[str, Any] = {}
        if surface is not None:
            measurements = surface.summarize_layers(protocol)
            index = measurements.best_layer_index
            example = examples.predict_example_normals(subject, layers[index], surface.probes[index], protocol)
            arrays |= _pack_measurements(SURFACE, measurements, example)
        if correspondence is not None:
            measurements = correspondence.summarize_layers(protocol)
            index = measurements.best_layer_index
            weight = correspondence.position_weights[index]
            example = examples.match_example_points(subject, layers[index], weight, protocol)
            arrays |= _pack_measurements(CORRESPONDENCE, measurements, example)
        return arrays

    def load_scores(
        self, outputs: JobOutputs, subject: Subject, measure: DenseMeasure
    ) -> tuple[LayerMeasurements, np.ndarray]:
        """Return the raw values of `subject` in `measure`, from `outputs`, and its scores `[L, 1 + G]`."""
        baselines = [_unpack_measurements(measure, outputs.load_shared_output(name)) for name in outputs.shared_jobs]
        measurements = _unpack_measurements(measure, outputs.load_output(subject, "dense"))
        return measurements, compute_layer_scores(measure, measurements, baselines)


def _pack_measurements(measure: DenseMeasure, measurements: LayerMeasurements, example: np.ndarray) -> dict[str, Any]:
    return {f"{measure.name}/{name}": value for name, value in (vars(measurements) | {"example": example}).items()}


def _unpack_measurements(measure: DenseMeasure, arrays: Arrays) -> LayerMeasurements:
    return LayerMeasurements(int(arrays[f"{measure.name}/best_layer_index"]), arrays[f"{measure.name}/test_values"])


class _SingleMeasureTask(_DenseTask):
    measure: ClassVar[DenseMeasure]

    def aggregate_results(self, outputs: JobOutputs) -> TaskResults:
        results = TaskResults()
        measure = self.measure
        for subject in outputs.subjects:
            measurements, scores = self.load_scores(outputs, subject, measure)
            for metric, values in ((measure.score_metric, scores), (measure.raw_metric, measurements.test_values)):
                estimate = Estimate.from_array(values[measurements.best_layer_index])
                results.add_score(subject.name, metric, [estimate], self.protocol.description)
            example = outputs.load_output(subject, "dense")[f"{measure.name}/example"]
            results.add_array(metric_specs.EXAMPLE_FILE, subject.name, measure.name, values=example)
        return results


class SurfaceTask(SurfaceReport, _SingleMeasureTask):
    """Marr's 2.5D: can surface normals be read linearly from the features?"""

    name = SURFACE.name
    measure = SURFACE


class CorrespondenceTask(CorrespondenceReport, _SingleMeasureTask):
    """Marr's 3D: do the features identify a point of the object across rotations of 45° and more?"""

    name = CORRESPONDENCE.name
    measure = CORRESPONDENCE


class Score3dTask(Score3dReport, _DenseTask):
    """`score_3d`, each layer's stage, and the top of the report. `examine` adds it to either dense task."""

    name = "score-3d"

    def aggregate_results(self, outputs: JobOutputs) -> TaskResults:
        results = TaskResults()
        for subject in outputs.subjects:
            scores = {measure: self.load_scores(outputs, subject, measure) for measure in self.measures}
            if len(scores) == len(DENSE_MEASURES):
                best_scores = [values[raw.best_layer_index] for raw, values in scores.values()]
                estimate = Estimate.from_array(np.mean(best_scores, 0))
                results.add_score(subject.name, metric_specs.SCORE_3D, [estimate], self.protocol.description)
            self._record_layers(results, subject, scores)
        for name, images in examples.load_example_stimuli(self.protocol).items():
            results.add_array(metric_specs.EXAMPLE_FILE, "images", name, values=images)
        return results

    def _record_layers(
        self, results: TaskResults, subject: Subject, scores: dict[DenseMeasure, tuple[LayerMeasurements, np.ndarray]]
    ) -> None:
        for index, (layer, depth) in enumerate(subject.select_layers(self.config.layers).items()):
            row: dict[str, Any] = {}
            intervals = {}
            for measure, (measurements, values) in scores.items():
                intervals[measure] = Estimate.from_array(values[index]).compute_interval(*measure.score_metric.bounds)
                row[measure.score_metric.name] = intervals[measure].value
                row[f"{measure.name}_low"] = intervals[measure].low
                row[f"{measure.name}_high"] = intervals[measure].high
                row[measure.raw_metric.name] = measurements.test_values[index, 0]
                row[f"{measure.name}_best"] = index == measurements.best_layer_index
            if SURFACE in intervals:
                row["stage"] = classify_layer_stage(intervals[SURFACE], intervals.get(CORRESPONDENCE))
            results.add_rows("layer_scores", row, model=subject.name, layer=layer, depth=depth)


class OddityTask(OddityReport, _ShapeTask):
    """Can the embedding tell an object from a similar one across views? It does not enter `score_3d`."""

    name = "oddity"
    required_capabilities = frozenset({Capability.EMBEDDINGS})

    def list_stimuli(self) -> list[StimulusSelection]:
        return [StimulusSelection.select_all(self.protocol.oddity)]

    def create_jobs(self, subject: Subject) -> dict[str, Job]:
        stimuli = self.protocol.oddity

        def run_trials(_context: JobContext) -> Arrays:
            with track_progress(f"{subject.name}: odd-one-out{self.context.progress_suffix}", len(stimuli)) as advance:

                def embed_batch(indices: np.ndarray) -> torch.Tensor:
                    advance(len(indices))
                    return subject.extract_embeddings(stimuli, indices)

                embeddings = concatenate_batches(len(stimuli), embed_batch, subject.batch_size)
            return {"accuracy": compute_oddity_accuracy(embeddings)}

        return {
            "trials": Job(compute_hash(self.name, self.version, subject.fingerprint, stimuli.fingerprint), run_trials)
        }

    def aggregate_results(self, outputs: JobOutputs) -> TaskResults:
        results = TaskResults()
        object_indices = self.protocol.oddity.object_indices
        for subject in outputs.subjects:
            accuracy = outputs.load_output(subject, "trials")["accuracy"]
            sums = [sum_by_unit(values, object_indices) for values in (accuracy, np.ones_like(accuracy))]
            estimate = compute_jackknife(np.divide, *sums)
            results.add_score(subject.name, metric_specs.ODDITY_ACCURACY, [estimate], self.protocol.description)
        return results
