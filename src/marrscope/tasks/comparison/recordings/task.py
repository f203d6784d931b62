"""The task of `compare --recordings`."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
import pandas as pd
import torch

from marrscope.data.readers.recordings import RegionResponses, read_recordings
from marrscope.engine.jobs import Arrays, Job
from marrscope.engine.sample_sheets import add_sample_sheet
from marrscope.engine.task import JobOutputs, TaskContext
from marrscope.errors import InputError
from marrscope.metrics.confidence_intervals import Estimate
from marrscope.progress import track_progress
from marrscope.runs.task_results import TaskResults
from marrscope.subjects.base import Subject
from marrscope.subjects.pooled_features import extract_pooled_maps
from marrscope.tasks.comparison.base import REFERENCE_ROLE, ComparisonTask, assign_folds
from marrscope.tasks.comparison.config import RECORDING_TASK_NAME, CompareConfig
from marrscope.tasks.comparison.recordings import encoding, rsa
from marrscope.tasks.comparison.recordings.layer_fits import FOLD_COUNT, LayerFits
from marrscope.tasks.comparison.recordings.metric_specs import ENCODING, RECORDINGS_NAME, RSA, create_recording_metrics
from marrscope.tasks.comparison.recordings.report import RecordingComparisonReport
from marrscope.utils.batching import iterate_index_batches
from marrscope.utils.hashing import compute_hash

MIN_STIMULUS_COUNT = 20
MAX_STIMULUS_COUNT = 5000  # memory grows with its square, and time with its cube
MIN_REPEATED_STIMULUS_COUNT = 10
CEILING_FUNCTIONS = {RSA: rsa.compute_rsa_ceiling, ENCODING: encoding.compute_encoding_ceiling}


def _list_measures(region: RegionResponses) -> tuple[str, ...]:
    return (RSA, ENCODING) if region.means.shape[1] >= rsa.MIN_UNIT_COUNT else (ENCODING,)


class RecordingComparisonTask(RecordingComparisonReport, ComparisonTask):
    """Which layer is most like each recorded region, and how near the noise ceiling does it come?"""

    name = RECORDING_TASK_NAME

    def __init__(self, config: CompareConfig, context: TaskContext) -> None:
        self.recordings = read_recordings(config.source_path)
        ids = self.recordings.stimulus_ids
        if not MIN_STIMULUS_COUNT <= len(ids) <= MAX_STIMULUS_COUNT:
            raise InputError(
                f"--recordings {config.source_path} has {len(ids):,} distinct stimuli. Give {MIN_STIMULUS_COUNT} to "
                f"{MAX_STIMULUS_COUNT:,}."
            )
        super().__init__(config, context, pd.Series(ids, range(1, len(ids) + 1)), RECORDINGS_NAME)
        self.folds = assign_folds(np.zeros(len(ids)), FOLD_COUNT, config.seed)
        self.fingerprint = compute_hash(self.stimuli.fingerprint, self.recordings.fingerprint, config.seed)

    @property
    def protocol(self) -> str:
        """The `protocol` column. Runs are paired only while it stays the same."""
        return (
            f"{self.stimuli.description}; {self.context.image_size} px; layer chosen in {FOLD_COUNT} folds; "
            f"recordings {self.fingerprint[:8]}"
        )

    def create_jobs(self, subject: Subject) -> dict[str, Job]:
        """Return the job that matches every layer of `subject` to every region."""
        layers = list(subject.select_layers(self.config.layers))
        key = compute_hash(self.name, self.version, subject.fingerprint, layers, self.fingerprint)
        return {"fits": Job(key, lambda _context: self._fit_regions(subject, layers))}

    def _extract_features(self, subject: Subject, layers: Sequence[str]) -> list[torch.Tensor]:
        """Return `[N, D]` for each of `layers`."""
        batches = []
        with track_progress(f"{subject.name}: layers{self.context.progress_suffix}", len(self.stimuli)) as advance:
            for indices in iterate_index_batches(len(self.stimuli), subject.batch_size):
                batches.append(extract_pooled_maps(subject, self.stimuli, indices, layers))
                advance(len(indices))
        return [torch.cat(maps).flatten(1) for maps in zip(*batches, strict=True)]

    def _fit_regions(self, subject: Subject, layers: Sequence[str]) -> Arrays:
        rdms = []
        kernels = []
        for features in self._extract_features(subject, layers):
            rdms.append(rsa.compute_rdm(features.double().numpy()))
            kernels.append(encoding.compute_kernel(features.double().numpy()))
        arrays: dict[str, np.ndarray] = {}
        regions = self.recordings.regions
        with track_progress(f"{subject.name}: regions{self.context.progress_suffix}", len(regions)) as advance:
            for index, region in enumerate(regions.values()):
                for measure in _list_measures(region):
                    if measure == RSA:
                        fits = rsa.compare_rdms(rdms, rsa.compute_rdm(region.means), self.folds)
                    else:
                        fits = encoding.fit_encoding_models(kernels, encoding.standardize_targets(region), self.folds)
                    arrays |= {f"{index}/{measure}/{name}": values for name, values in vars(fits).items()}
                advance(1)
        return arrays

    def aggregate_results(self, outputs: JobOutputs) -> TaskResults:
        """Return each region's noise ceilings, and each subject's scores by layer, from the job `outputs`."""
        results = TaskResults(notes=list(self.recordings.notes))
        add_sample_sheet(results, self.stimuli, self.context.image_size)
        for name, region in self.recordings.regions.items():
            self._record_ceilings(results, name, region)
        if "scores" in results.tables:
            results.add_rows("models", {"model": RECORDINGS_NAME, "role": REFERENCE_ROLE})
        for subject in outputs.subjects:
            arrays = outputs.load_output(subject, "fits")
            for index, (name, region) in enumerate(self.recordings.regions.items()):
                for measure in _list_measures(region):
                    fits = LayerFits(*(arrays[f"{index}/{measure}/{field.name}"] for field in fields(LayerFits)))
                    self._record_fits(results, subject, name, measure, fits)
        return results

    def _record_ceilings(self, results: TaskResults, name: str, region: RegionResponses) -> None:
        has_repeats = region.is_repeated.sum() >= MIN_REPEATED_STIMULUS_COUNT
        if not has_repeats:
            results.add_notes(f"{name} needs repeats of {MIN_REPEATED_STIMULUS_COUNT} stimuli for a noise ceiling.")
        if RSA not in _list_measures(region):
            results.add_notes(f"{name} has no representational similarity: that needs {rsa.MIN_UNIT_COUNT} units.")
        for measure in _list_measures(region):
            metrics = create_recording_metrics(name, measure)
            results.declare_metrics(metrics.score, metrics.noise_ceiling)
            if has_repeats:
                estimate = Estimate.from_array(CEILING_FUNCTIONS[measure](region))
                results.add_score(RECORDINGS_NAME, metrics.noise_ceiling, [estimate], self.protocol)

    def _record_fits(self, results: TaskResults, subject: Subject, name: str, measure: str, fits: LayerFits) -> None:
        metric = create_recording_metrics(name, measure).score
        if not np.isfinite(fits.selected_score[0]):
            results.add_notes(f"{subject.name} has no score for {name}: its features are the same for every image.")
            return
        results.add_score(subject.name, metric, [Estimate.from_array(fits.selected_score)], self.protocol)
        for index, (layer, depth) in enumerate(subject.select_layers(self.config.layers).items()):
            interval = Estimate.from_array(fits.layer_scores[index]).compute_interval(*metric.bounds)
            row = {"depth": depth, **interval._asdict(), "best": index == fits.best_layer_index}
            results.add_rows("recording_layers", row, model=subject.name, region=name, measure=measure, layer=layer)
