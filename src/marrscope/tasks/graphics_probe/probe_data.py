"""The reconstruction targets and the ground truth that all probes of one stimulus set share."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from marrscope.data.single_view import SingleViewStimuli
from marrscope.engine.jobs import Arrays
from marrscope.engine.pooled_feature_jobs import SingleViewSplit
from marrscope.geometry.cameras import PORTRAIT_CAMERA
from marrscope.metrics.surface import compute_surface_errors
from marrscope.render import Surface, depth_map_normals
from marrscope.tasks.graphics_probe.decoder import RECONSTRUCTION_SIZE
from marrscope.tasks.graphics_probe.evaluation import compute_reconstruction_error
from marrscope.tasks.graphics_probe.outputs import MEAN_DEPTH_BASELINE
from marrscope.tasks.graphics_probe.training import ProbeTrainingData
from marrscope.utils.batching import concatenate_batches


def load_training_data(
    stimuli: SingleViewStimuli, train_indices: np.ndarray, test_indices: np.ndarray
) -> ProbeTrainingData:
    """Load all of `stimuli` as reconstruction targets, divided into the rows `train_indices` and `test_indices`."""
    images = concatenate_batches(len(stimuli), lambda indices: stimuli.load_images(indices, RECONSTRUCTION_SIZE))
    are_photos = "depth" not in stimuli.fields
    return ProbeTrainingData(images, train_indices, test_indices, are_photos, stimuli.magnification)


def _split_surface_channels(channels: Tensor) -> Surface:
    return Surface(channels[:, 0], channels[:, 1:])


def load_true_surface(stimuli: SingleViewStimuli, indices: np.ndarray) -> Surface | None:
    """Return the visible surface in the rows `indices` `[N]` of `stimuli`, on the CPU, or None if it is unknown."""
    if "depth" not in stimuli.fields or stimuli.is_printed:
        return None

    def load_channels(positions: np.ndarray) -> Tensor:
        batch = stimuli.load_batch(indices[positions], RECONSTRUCTION_SIZE, ("depth", "normals"))
        return Surface(batch["depth"], batch["normals"]).stack_channels()

    return _split_surface_channels(concatenate_batches(len(indices), load_channels))


@dataclass(frozen=True)
class ProbeGroundTruth:
    """What is known about the N test images without any probe.

    Attributes:
        identities: `[N]` identity indices.
        mean_image_error: `[N]` reconstruction error of the mean training image.
        yaw: `[N]` in degrees; None if it is unknown or constant.
        surface: At `RECONSTRUCTION_SIZE`, in the viewer's frame; None if it is unknown.
    """

    identities: np.ndarray
    mean_image_error: np.ndarray
    yaw: np.ndarray | None
    surface: Surface | None

    def compute_baseline_errors(self) -> dict[str, np.ndarray]:
        """Return the mean depth and normal error `[2]` of unsup3d's two baselines by name, if `surface` is known."""
        if self.surface is None:
            return {}
        true_depth = self.surface.depth
        mask = self.surface.mask
        mean_depth = torch.where(mask.any(0), true_depth.sum(0) / mask.sum(0), PORTRAIT_CAMERA.distance)
        depth_maps = {
            "flat plane": torch.full_like(mean_depth, PORTRAIT_CAMERA.distance),
            MEAN_DEPTH_BASELINE: mean_depth,
        }
        baseline_errors = {}
        for name, depth in depth_maps.items():
            normals = depth_map_normals(depth[None], PORTRAIT_CAMERA, 1 - 1 / RECONSTRUCTION_SIZE)
            errors = compute_surface_errors(depth.expand_as(true_depth), normals, true_depth, self.surface.normals)
            baseline_errors[name] = errors.mean(0).numpy()
        return baseline_errors


@dataclass(frozen=True)
class ProbeDataset:
    """Everything besides the features that fitting and scoring a probe needs."""

    data: ProbeTrainingData
    ground_truth: ProbeGroundTruth

    @classmethod
    def from_split(cls, split: SingleViewSplit) -> Self:
        """Render or decode the targets and the ground truth of `split`."""
        stimuli = split.stimuli
        data = load_training_data(stimuli, split.train_indices, split.test_indices)
        image_sum = data.images[split.train_indices].sum(0, dtype=torch.int32)
        mean_image = image_sum / (255 * len(split.train_indices))
        mean_image_error = compute_reconstruction_error(mean_image, data.images[split.test_indices] / 255)
        yaw = None
        if stimuli.yaw is not None and np.ptp(stimuli.yaw[split.test_indices]) != 0:
            yaw = stimuli.yaw[split.test_indices]
        surface = load_true_surface(stimuli, split.test_indices)
        identities = stimuli.identities[split.test_indices]
        return cls(data, ProbeGroundTruth(identities, mean_image_error.numpy(), yaw, surface))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return named arrays for a job's output."""
        arrays = {
            "images": self.data.images.numpy(),
            "train_indices": self.data.train_indices,
            "test_indices": self.data.test_indices,
            "are_photos": np.array(self.data.are_photos),
            "magnification": np.array(self.data.magnification),
            "identities": self.ground_truth.identities,
            "mean_image_error": self.ground_truth.mean_image_error,
        }
        if self.ground_truth.yaw is not None:
            arrays["yaw"] = self.ground_truth.yaw
        if self.ground_truth.surface is not None:
            arrays["surface"] = self.ground_truth.surface.stack_channels().numpy()
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Read `arrays`, a result of `to_arrays`."""
        images = torch.from_numpy(arrays["images"])
        data = ProbeTrainingData(
            images,
            arrays["train_indices"],
            arrays["test_indices"],
            bool(arrays["are_photos"]),
            float(arrays["magnification"]),
        )
        surface = _split_surface_channels(torch.from_numpy(arrays["surface"])) if "surface" in arrays else None
        return cls(data, ProbeGroundTruth(arrays["identities"], arrays["mean_image_error"], arrays.get("yaw"), surface))
