"""The jobs that encode each view set, and access to their outputs."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from marrscope.engine.jobs import Arrays, Job, JobContext
from marrscope.errors import InputError
from marrscope.progress import track_progress
from marrscope.subjects.template_matching.encoder import PatchEncoder, PatchSource
from marrscope.tasks.view_planning.similarity import RIVAL_COUNT
from marrscope.tasks.view_planning.view_sets import PlanningViewSets, ViewSet
from marrscope.utils.batching import concatenate_batches, iterate_index_batches
from marrscope.utils.hashing import compute_hash

MAX_FEATURE_BYTES = 4 << 30
IMAGES_PER_JOB = 1024  # A job encodes whole objects, at least one.


def validate_memory(source: PatchSource, view_sets: PlanningViewSets) -> None:
    """Raise an `InputError` if `source`'s descriptors and similarities of `view_sets` exceed `MAX_FEATURE_BYTES`."""
    similarity_count = (1 + RIVAL_COUNT) * view_sets.planning.view_count
    required_bytes = 2 * len(view_sets.candidates.stimuli) * (source.count_template_values() + similarity_count)
    if required_bytes > MAX_FEATURE_BYTES:
        raise InputError(
            f"The features of these views for {source.subject.name} need {required_bytes / 2**30:.1f} GiB, and the "
            f"limit is {MAX_FEATURE_BYTES >> 30} GiB. Lower --candidates, --classes or --size."
        )


def create_encoder_job(source: PatchSource, view_sets: PlanningViewSets, seed: int) -> Job:
    """Return the job that fits the encoder of `source` for `view_sets`, as `identify` does with `seed`."""
    templates = view_sets.candidates.stimuli  # of photos, the scoring ones are held out
    if templates.objects.photos is None:
        templates = source.create_whitening_templates(templates.objects, view_sets.elevation_range)
    return Job(
        compute_hash("plan encoder", source.fingerprint, templates.fingerprint, seed),
        lambda _context: PatchEncoder.fit_to_templates(source, templates, seed).to_arrays(),
    )


def create_feature_jobs(source: PatchSource, encoder_job: Job, view_set: ViewSet, are_templates: bool) -> list[Job]:
    """Return the jobs that encode a view set, in the order of its objects.

    Args:
        source: The model and its layer.
        encoder_job: The result of `create_encoder_job`.
        view_set: The views.
        are_templates: Encode only the foreground patches.
    """
    objects_per_job = max(1, IMAGES_PER_JOB // view_set.view_count)
    # An embedding is the same for a template and a query, so photos that are both share their jobs.
    are_templates = are_templates and source.layer is not None
    return [
        Job(
            compute_hash("plan features", encoder_job.key, view_set.stimuli.fingerprint, are_templates, object_indices),
            partial(_encode_objects, source, encoder_job, view_set, are_templates, object_indices),
            (encoder_job,),
        )
        for object_indices in iterate_index_batches(view_set.object_count, objects_per_job)
    ]


class DescriptorReader:
    """Reads the outputs of `jobs`, a result of `create_feature_jobs`, through `context`, one job at a time."""

    def __init__(self, context: JobContext, jobs: Sequence[Job]) -> None:
        self._context = context
        self._jobs = jobs
        self._job_index = 0
        self._descriptors = context.load_output(jobs[0])["descriptors"]
        self._objects_per_job = len(self._descriptors)

    def load_object(self, object_index: int) -> Tensor:
        """Return float16 `[V, patches, D]` of the object `object_index`. Consecutive objects are the fastest."""
        job_index, offset = divmod(object_index, self._objects_per_job)
        if job_index != self._job_index:
            self._descriptors = self._context.load_output(self._jobs[job_index])["descriptors"]
            self._job_index = job_index
        return torch.from_numpy(self._descriptors[offset])

    def load_all_objects(self, object_count: int) -> Tensor:
        """Return float16 `[object_count, V, patches, D]`."""
        descriptors = torch.empty(object_count, *self._descriptors.shape[1:], dtype=torch.float16)
        for object_index in range(object_count):
            descriptors[object_index] = self.load_object(object_index)
        return descriptors


def _encode_objects(
    source: PatchSource,
    encoder_job: Job,
    view_set: ViewSet,
    are_templates: bool,
    object_indices: np.ndarray,
    context: JobContext,
) -> Arrays:
    encoder = PatchEncoder.from_arrays(source, context.load_output(encoder_job))
    stimuli = view_set.stimuli

    def encode_views(object_index: int, view_indices: np.ndarray) -> Tensor:
        rows = view_set.get_row_indices(object_index, view_indices)
        if are_templates:
            return encoder.encode_templates(stimuli, rows)[0]
        return encoder.encode_images(stimuli.load_images(rows, source.image_size))

    description = f"{source.subject.name}: {stimuli.description}"
    if len(object_indices) < view_set.object_count:
        description += f", objects {object_indices[0] + 1} to {object_indices[-1] + 1} of {view_set.object_count}"
    descriptors = []
    with track_progress(description, len(object_indices)) as advance:
        for object_index in object_indices:
            valid_count = view_set.valid_mask[object_index].sum()
            valid = concatenate_batches(valid_count, partial(encode_views, object_index), source.subject.batch_size)
            descriptors.append(valid[np.arange(view_set.view_count) % valid_count])  # padding repeats the views
            advance(1)
    return {"descriptors": torch.stack(descriptors).numpy()}
