"""The task `render`."""

import io
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from marrscope.data.image_encoding import encode_png
from marrscope.engine.jobs import Job, JobContext
from marrscope.engine.sample_sheets import add_sample_sheet
from marrscope.engine.task import JobOutputs, Task, TaskContext
from marrscope.progress import track_progress
from marrscope.runs.task_results import TaskResults
from marrscope.tasks.stimulus_export.config import RenderConfig
from marrscope.tasks.stimulus_export.report import StimulusExportReport
from marrscope.tasks.stimulus_export.stimuli import open_export_selection
from marrscope.utils.batching import iterate_index_batches
from marrscope.utils.devices import get_render_device, resolve_device
from marrscope.utils.filenames import create_directory_names
from marrscope.utils.hashing import compute_hash
from marrscope.utils.threads import map_in_threads

BATCH_SIZE = 64
# Each takes the object's directory and the image's index within it.
PATH_FORMATS = {
    "image": "{}/{:04d}.png",
    "depth": "{}/depth/{:04d}.npy",
    "normals": "{}/normals/{:04d}.npy",
    "mask": "{}/mask/{:04d}.png",
}


class StimulusExportTask(StimulusExportReport, Task[RenderConfig]):
    """Writes `<object>/*.png`, optional ground-truth maps, and a `views.csv` that `--objects` or `--images` reads."""

    name = "render"
    config_type = RenderConfig
    runs_in_examine = False

    def __init__(self, config: RenderConfig, context: TaskContext) -> None:
        super().__init__(config, context)
        self.selection = open_export_selection(config, get_render_device(resolve_device(config.device)))

    @property
    def resolved_settings(self) -> dict[str, Any]:
        return {"classes": len(self.selection.object_names)}

    @cached_property
    def _metadata(self) -> pd.DataFrame:
        stimuli = self.selection.stimuli
        return stimuli.get_metadata(np.arange(len(stimuli))).reset_index(drop=True)

    @cached_property
    def _path_arguments(self) -> list[tuple[str, int]]:
        """For each image, the arguments of `PATH_FORMATS`."""
        directory_names = np.array(create_directory_names(self.selection.object_names), object)
        indices_within_object = self._metadata.groupby("object").cumcount()
        return list(zip(directory_names[self._metadata["object"]], indices_within_object, strict=True))

    def create_shared_jobs(self) -> dict[str, Job]:
        """Return the job that writes the files."""
        selection = self.selection
        settings = (selection.object_names, selection.image_size, selection.fields)
        key = compute_hash(self.name, selection.stimuli.fingerprint, settings)
        return {"files": Job(key, self._write_files, runs_on_client=True)}

    def aggregate_results(self, outputs: JobOutputs) -> TaskResults:
        """Return the table `views` and a contact sheet. The job in `outputs` returns no arrays."""
        table = self._metadata.drop(columns="object")
        table.insert(0, "file", [PATH_FORMATS["image"].format(*arguments) for arguments in self._path_arguments])
        table.insert(1, "object", np.array(self.selection.object_names, object)[self._metadata["object"]])
        results = TaskResults()
        results.add_rows("views", table)
        add_sample_sheet(results, self.selection.stimuli, self.selection.image_size)
        return results

    def _write_files(self, context: JobContext) -> dict[str, np.ndarray]:
        def write_file(file: tuple[str, Tensor]) -> None:
            path, values = file
            context.write_file(path, _encode_field(values))

        image_count = len(self.selection.stimuli)
        with track_progress("Rendering", image_count) as advance:
            for indices in iterate_index_batches(image_count, BATCH_SIZE):
                files: list[tuple[str, Tensor]] = []
                for name, batch_values in self.selection.load_batch(indices).items():
                    paths = [PATH_FORMATS[name].format(*self._path_arguments[index]) for index in indices]
                    files.extend(zip(paths, batch_values, strict=True))
                map_in_threads(write_file, files)
                advance(len(indices))
        return {}


def _encode_field(values: Tensor) -> bytes:
    """Return a float map as `.npy`, and a bool mask `[S, S]` or a uint8 image `[3, S, S]` as PNG."""
    if values.is_floating_point():
        buffer = io.BytesIO()
        np.save(buffer, values.numpy())
        return buffer.getvalue()
    if values.dtype == torch.bool:
        return encode_png(values[None].to(torch.uint8) * 255)
    is_gray = values.stride(0) == 0  # a gray render stores one channel
    return encode_png(values[:1] if is_gray else values)
