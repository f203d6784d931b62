"""The task `identify`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from marrscope.data.image_cache import resize_images
from marrscope.data.image_inputs import convert_image
from marrscope.data.readers.file_discovery import read_files
from marrscope.data.readers.images import find_input_photos, open_image
from marrscope.engine.jobs import Job, JobContext
from marrscope.engine.task import JobOutputs, ResourceCache, Task, TaskContext
from marrscope.errors import InputError
from marrscope.progress import track_progress
from marrscope.runs.task_results import TaskResults
from marrscope.subjects.base import Capability, Subject, SubjectGroup
from marrscope.subjects.template_matching.building import load_single_subject
from marrscope.subjects.template_matching.recognizer import Matches, ObjectRecognizer, serialize_recognizer
from marrscope.tasks.identification.config import IdentifyConfig
from marrscope.tasks.identification.enrollment import Enrollment
from marrscope.tasks.identification.report import IdentificationReport
from marrscope.utils.batching import concatenate_batches, iterate_index_batches
from marrscope.utils.filenames import escape_undecodable_bytes
from marrscope.utils.hashing import compute_hash
from marrscope.utils.threads import map_in_threads

PHOTOS_PER_JOB = 1024
MAX_SHOWN_PHOTO_COUNT = 1000
THUMBNAIL_SIZE = 112


class IdentificationTask(IdentificationReport, Task[IdentifyConfig]):
    """Builds a recognizer of the objects, and applies it to the photos."""

    name = "identify"
    config_type = IdentifyConfig
    required_capabilities = frozenset({Capability.EMBEDDINGS})
    runs_in_examine = False

    enrollment: Enrollment  # set by `select_subjects`

    def __init__(self, config: IdentifyConfig, context: TaskContext) -> None:
        super().__init__(config, context)
        if config.photos is None:
            raise InputError("identify needs --photos, the directory of the photos to identify.")
        directory = Path(config.photos)
        self.photos = find_input_photos(directory)
        paths = self.photos.paths
        if not paths:
            raise InputError(f"--photos {directory}: the directory holds no photos.")
        self.content_hashes = read_files(lambda path: open_image(path, context.image_size)[1], paths)
        self.file_names = [escape_undecodable_bytes(path.relative_to(directory).as_posix()) for path in paths]

    @classmethod
    def load_subjects(
        cls, config: IdentifyConfig, live_modules: Mapping[str, nn.Module], resources: ResourceCache
    ) -> SubjectGroup:
        """See `Task.load_subjects`."""
        return load_single_subject(config, live_modules)

    def select_subjects(self, subjects: Sequence[Subject]) -> list[Subject]:
        """Open the templates for the one of `subjects`, and return it."""
        self.enrollment = Enrollment(self.config, subjects[0], self.context.image_size)
        return list(subjects)

    @property
    def resolved_settings(self) -> dict[str, Any]:
        object_count = len(self.enrollment.objects)
        view_count = len(self.enrollment.templates) / object_count
        return self.enrollment.source.settings | {"classes": object_count, "views": view_count}

    def create_jobs(self, subject: Subject) -> dict[str | int, Job]:
        """Return the job `recognizer` of `subject`, and a job for each range of photos, under its first index."""
        recognizer_job = Job(
            compute_hash(self.name, self.version, self.enrollment.fingerprint),
            lambda _context: self.enrollment.build_recognizer().to_arrays(),
        )
        jobs: dict[str | int, Job] = {"recognizer": recognizer_job}
        for indices in iterate_index_batches(len(self.file_names), PHOTOS_PER_JOB):
            files = [(self.file_names[index], self.content_hashes[index]) for index in indices]
            key = compute_hash(recognizer_job.key, files)
            run_job = partial(self._match_photos, subject, recognizer_job, indices)
            jobs[int(indices[0])] = Job(key, run_job, (recognizer_job,))
        return jobs

    def aggregate_results(self, outputs: JobOutputs) -> TaskResults:
        """Return the predictions, the saved recognizer and the report's thumbnails from `outputs`."""
        (subject,) = outputs.subjects
        arrays = outputs.load_output(subject, "recognizer")
        recognizer = ObjectRecognizer.from_arrays(arrays, subject)
        starts = range(0, len(self.file_names), PHOTOS_PER_JOB)
        matches = Matches.concatenate_parts([Matches(**outputs.load_output(subject, start)) for start in starts])
        predictions = recognizer.tabulate_matches(matches)
        predictions.insert(0, "file", self.file_names)
        results = TaskResults()
        results.add_rows("predictions", predictions)
        confidence_model = recognizer.confidence_model
        calibration = {
            "scenes": len(self.enrollment.scenes),
            "accuracy": confidence_model.accuracy,
            "min_confidence": confidence_model.threshold,
            "known_accepted": confidence_model.acceptance_rate,
            "unknown_rejected": confidence_model.rejection_rate,
        }
        results.add_rows("confidence", calibration)
        self._record_thumbnails(results, matches, subject.batch_size)
        self._record_notes(results)
        suffix = f"-condition{self.context.condition_index}" if self.context.condition_index else ""
        results.files[f"recognizer{suffix}.safetensors"] = serialize_recognizer(arrays)
        return results

    def _match_photos(
        self, subject: Subject, recognizer_job: Job, indices: np.ndarray, context: JobContext
    ) -> dict[str, np.ndarray]:
        recognizer = ObjectRecognizer.from_arrays(context.load_output(recognizer_job), subject)
        parts = []
        with track_progress(f"{subject.name}: photos", len(indices)) as advance:
            for batch in iterate_index_batches(len(indices), subject.batch_size):
                parts.append(recognizer.match_images([self.photos.paths[index] for index in indices[batch]]))
                advance(len(batch))
        return asdict(Matches.concatenate_parts(parts))

    def _load_photos(self, indices: np.ndarray, image_size: int) -> Tensor:
        level = self.enrollment.templates.background_level
        convert = partial(convert_image, image_size=image_size, background_level=level)
        return torch.cat(map_in_threads(convert, [self.photos.paths[index] for index in indices]))

    def _record_thumbnails(self, results: TaskResults, matches: Matches, batch_size: int) -> None:
        """Add the least confident photos in file order, and their best templates."""
        image_size = self.context.image_size
        photo_indices = np.sort(np.argsort(matches.confidences, kind="stable")[:MAX_SHOWN_PHOTO_COUNT])
        template_indices, template_rows = np.unique(matches.template_indices[photo_indices], return_inverse=True)

        def load_thumbnails(load_images: Callable[[np.ndarray, int], Tensor], indices: np.ndarray) -> np.ndarray:
            return concatenate_batches(
                len(indices),
                lambda batch: resize_images(load_images(indices[batch], image_size), min(image_size, THUMBNAIL_SIZE)),
                batch_size,
            ).numpy()

        arrays = {
            "photo_indices": photo_indices,
            "photos": load_thumbnails(self._load_photos, photo_indices),
            "template_rows": template_rows,
            "templates": load_thumbnails(self.enrollment.templates.load_images, template_indices),
        }
        for name, values in arrays.items():
            results.add_array("sheets", "identify", name, values=values)

    def _record_notes(self, results: TaskResults) -> None:
        objects = self.enrollment.objects
        results.add_notes(*objects.notes)
        derived_paths = self.photos.derived_paths
        if derived_paths:
            example_name = escape_undecodable_bytes("/".join(derived_paths[0].parts[-2:]))
            results.add_notes(
                f"{len(derived_paths):,} images, such as {example_name}, were skipped as the masks, maps or copies of "
                "photos with the same names. To identify them, rename their directory."
            )
        template_counts = self.enrollment.templates.views["object"].value_counts()
        if self.config.views is not None and template_counts.min() < self.config.views:
            results.add_notes(
                f"{(template_counts < self.config.views).sum():,} objects have fewer than --views {self.config.views} "
                "photos, so all of their photos are templates."
            )
        if objects.photo_table is not None and objects.photo_table["object"].value_counts().min() == 1:
            results.add_notes(
                "An object with one photo is calibrated on that same photo, so the confidence and accuracy on the "
                "calibration scenes do not reflect changes of viewpoint."
            )
        if len(objects) == 1:
            results.add_notes(
                "With one object, the confidence is calibrated only against empty backgrounds, so another object may "
                "be accepted as this one. Add other objects to --objects."
            )
