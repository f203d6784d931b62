"""The task `readout`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from marrscope.config.shared import SingleViewConfig
from marrscope.data.stimulus_set import StimulusSelection
from marrscope.engine.jobs import Arrays, Job, JobContext
from marrscope.engine.pooled_feature_jobs import create_pooled_features_job, open_single_view_split
from marrscope.engine.sample_sheets import add_sample_sheet
from marrscope.engine.task import JobOutputs, Task, TaskContext
from marrscope.metrics.confidence_intervals import Estimate
from marrscope.metrics.pca import PCA_COMPONENT_COUNT
from marrscope.metrics.ridge import RegressionTarget, RidgeResult, evaluate_ridge_regression
from marrscope.progress import track_progress
from marrscope.runs.task_results import TaskResults
from marrscope.subjects.base import Capability, Subject
from marrscope.subjects.pooled_features import PooledFeatures
from marrscope.tasks.layer_readout.metric_specs import TARGET_METRICS
from marrscope.tasks.layer_readout.report import LayerReadoutReport
from marrscope.tasks.layer_readout.targets import build_readout_targets
from marrscope.utils.hashing import compute_hash

# Part of the `protocol` column: rewording it stops new runs from being paired with earlier ones.
PROTOCOL_METHOD = f"ridge from {PCA_COMPONENT_COUNT} components of the layer that validates best"


@dataclass(frozen=True)
class ReadoutScores:
    """The output of one subject's job, for T targets, L layers and U test identities.

    Attributes:
        target_names: `[T]`.
        validation_r2: `[T, L]`.
        test_r2: `[T, L]`.
        leave_one_out_r2: `[T, L, U]`.
    """

    target_names: np.ndarray
    validation_r2: np.ndarray
    test_r2: np.ndarray
    leave_one_out_r2: np.ndarray

    def get_test_estimate(self, target_index: int, layer_index: int) -> Estimate:
        """Return the test R² of the target `target_index` at the layer `layer_index`."""
        index = (target_index, layer_index)
        return Estimate(float(self.test_r2[index]), self.leave_one_out_r2[index])


def _stack_results(layer_results: Sequence[Mapping[str, RidgeResult]]) -> ReadoutScores:
    target_names = list(layer_results[0])
    rows = [[results[name] for results in layer_results] for name in target_names]
    return ReadoutScores(
        target_names=np.array(target_names),
        validation_r2=np.array([[result.validation_r2 for result in row] for row in rows]),
        test_r2=np.array([[result.test_r2.value for result in row] for row in rows]),
        leave_one_out_r2=np.array([[result.test_r2.leave_one_out_values for result in row] for row in rows]),
    )


class LayerReadoutTask(LayerReadoutReport, Task[SingleViewConfig]):
    """Ridge regression from each layer to the image, its surface, the object's shape, the yaw and the light."""

    name = "readout"
    config_type = SingleViewConfig
    caches_controls = True
    required_capabilities = frozenset({Capability.FEATURE_MAPS})

    def __init__(self, config: SingleViewConfig, context: TaskContext) -> None:
        super().__init__(config, context)
        self.split = open_single_view_split(config, context)

    @property
    def resolved_settings(self) -> dict[str, Any]:
        return {"size": self.context.image_size, "count": len(self.split.stimuli)}

    def list_stimuli(self) -> list[StimulusSelection]:
        """Return the training and test images."""
        return [StimulusSelection.select_all(self.split.stimuli)]

    @cached_property
    def _targets(self) -> dict[str, RegressionTarget]:
        return build_readout_targets(self.split.stimuli)

    def create_jobs(self, subject: Subject) -> dict[str, Job]:
        """Return the regression job of `subject`, which depends on the forward pass that the probes share."""
        layers = list(subject.select_layers(self.config.layers))
        features_job = create_pooled_features_job(subject, layers, self.split)

        def run_regressions(context: JobContext) -> Arrays:
            features = PooledFeatures.from_arrays(context.load_output(features_job), layers).features
            layer_results = []
            with track_progress(f"{subject.name}: read-out{self.context.progress_suffix}", len(layers)) as advance:
                for layer_features in features.values():
                    layer_results.append(self._evaluate_layer(layer_features))
                    advance(1)
            return vars(_stack_results(layer_results))

        key = compute_hash(self.name, self.version, features_job.key)
        return {"scores": Job(key, run_regressions, dependencies=(features_job,), runs_on_client=True)}

    def aggregate_results(self, outputs: JobOutputs) -> TaskResults:
        """Return every layer's R² from `outputs`. A target's score is that of its best layer in validation."""
        results = TaskResults()
        add_sample_sheet(results, self.split.stimuli, self.split.image_size)
        for subject in outputs.subjects:
            scores = ReadoutScores(**outputs.load_output(subject, "scores"))
            self._record_scores(results, subject, scores)
        self._record_omitted_targets(results, scores.target_names.tolist())
        return results

    def _evaluate_layer(self, features: Tensor) -> dict[str, RidgeResult]:
        split = self.split
        return evaluate_ridge_regression(
            features, self._targets, split.stimuli.identities, split.train_indices, split.test_indices
        )

    def _record_scores(self, results: TaskResults, subject: Subject, scores: ReadoutScores) -> None:
        layer_depths = subject.select_layers(self.config.layers)
        protocol = self.split.describe_protocol(PROTOCOL_METHOD)
        for target_index, target in enumerate(scores.target_names.tolist()):
            metric = TARGET_METRICS[target]
            best_index = int(scores.validation_r2[target_index].argmax())
            results.add_score(subject.name, metric, [scores.get_test_estimate(target_index, best_index)], protocol)
            for layer_index, (layer, depth) in enumerate(layer_depths.items()):
                interval = scores.get_test_estimate(target_index, layer_index).compute_interval(*metric.bounds)
                row = {
                    "target": target,
                    "r2": interval.value,
                    "low": interval.low,
                    "high": interval.high,
                    "depth": depth,
                    "best": layer_index == best_index,
                }
                results.add_rows("layers", row, model=subject.name, layer=layer)

    def _record_omitted_targets(self, results: TaskResults, target_names: Collection[str]) -> None:
        omitted = [name.replace("_", " ") for name in TARGET_METRICS if name not in target_names]
        if not omitted:
            return
        if "depth" in self.split.stimuli.fields:
            cause = "these are constant or undefined for these stimuli"
        else:
            cause = "these photos have no ground truth for them"
        results.add_notes(f"The read-out omits {', '.join(omitted)}: {cause}.")
