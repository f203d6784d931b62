"""Fitting of the default probes to reconstruct the training images."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from marrscope.progress import ProgressCallback
from marrscope.tasks.graphics_probe.decoder import (
    PROBE_INPUT_DIM,
    RECONSTRUCTION_SIZE,
    GraphicsProbe,
    ProbeType,
)
from marrscope.tasks.graphics_probe.photometric_loss import compute_photometric_loss
from marrscope.tasks.graphics_probe.prior_loss import compute_prior_loss
from marrscope.training.batch_loss import BatchLoss
from marrscope.training.samplers import EpochBatchSampler
from marrscope.training.schedules import OptimizerConfig
from marrscope.training.trainer import train_module
from marrscope.utils.devices import upload_values
from marrscope.utils.seeding import create_rng

BATCH_SIZE = 32
STEPS_PER_LOAD = 100
LEARNING_RATE = 0.018
WEIGHT_DECAY = 0.025
DETAIL_RAMP_FRACTION = 0.45  # per-image detail fades in over this fraction of the steps, so that pose is learned first
DEFAULT_PIVOT_OFFSET = 0.2
FACE_CROP_PIVOT_OFFSET = 0.5
PHOTO_PIVOT_OFFSETS = (0.2, 0.6, 1.0)
TRAINING_WEIGHT_SIGMA = 1.07


@dataclass(frozen=True)
class ProbeTrainingData:
    """The reconstruction targets of every probe of one stimulus set.

    Attributes:
        images: uint8 `[N, 3, RECONSTRUCTION_SIZE, RECONSTRUCTION_SIZE]`, on the CPU: all the stimuli.
        train_indices: Rows of `images` to fit on.
        test_indices: Rows of `images` to evaluate on.
        are_photos: The images were not rendered here, so their crop and the center of rotation are unknown.
        magnification: See `SingleViewStimuli`. Above 1, the images are rendered face crops.
    """

    images: Tensor
    train_indices: np.ndarray
    test_indices: np.ndarray
    are_photos: bool
    magnification: float


@dataclass(frozen=True)
class _FitResult:
    probe: GraphicsProbe
    final_loss: float


def compute_input_scale(features: Tensor, train_indices: np.ndarray) -> Tensor:
    """Return `[PROBE_INPUT_DIM]` factors that half-whiten the leading components, so that all layers share one scale.

    Args:
        features: `[N, D]` principal components, with D at least `PROBE_INPUT_DIM`.
        train_indices: The rows that determine the scale.
    """
    deviations = features[train_indices, :PROBE_INPUT_DIM].std(0)
    return torch.where(deviations > 0, (deviations * deviations.mean()).rsqrt(), 0)


@cache
def get_center_weights(sigma: float, device: torch.device) -> Tensor:
    """Return `[S, S]` Gaussian pixel weights of mean 1 on `device`, with `sigma` in half-widths of the image."""
    steps = torch.linspace(-1, 1, RECONSTRUCTION_SIZE, device=device)
    weights = (-(steps**2 + steps[:, None] ** 2) / (2 * sigma**2)).exp()
    return weights / weights.mean()


def _train_probe(
    probe: GraphicsProbe, inputs: Tensor, data: ProbeTrainingData, step_count: int, seed: int, advance: ProgressCallback
) -> _FitResult:
    sampler = EpochBatchSampler(len(data.train_indices), BATCH_SIZE, seed)
    images = data.images.to(inputs.device)
    weights = get_center_weights(TRAINING_WEIGHT_SIGMA, inputs.device)

    def load_batches(steps: range) -> list[Tensor]:
        indices = data.train_indices[np.stack([sampler[step] for step in steps])]
        detail_weights = np.minimum(1, (np.array(steps) / (DETAIL_RAMP_FRACTION * step_count)) ** 2)
        return [upload_values(values, inputs.device) for values in (indices, detail_weights.astype(np.float32))]

    def compute_loss(indices: Tensor, detail_weight: Tensor) -> Tensor:
        probe.detail_weight.copy_(detail_weight)
        scene = probe(inputs.index_select(0, indices))
        foreground = probe.render_foreground(scene)
        loss = compute_photometric_loss(foreground, scene.background, images.index_select(0, indices), weights)
        return loss + compute_prior_loss(scene.log_radius, scene.residuals)

    optimizer_config = OptimizerConfig(step_count, LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    batch_loss = BatchLoss(load_batches, compute_loss, step_count, STEPS_PER_LOAD)
    losses = train_module(probe, batch_loss, optimizer_config, advance)
    final_loss = losses[-step_count // 10 :].mean()
    return _FitResult(probe, float(np.nan_to_num(final_loss, nan=np.inf)))


def _select_pivot_offsets(probe_type: ProbeType, data: ProbeTrainingData) -> tuple[float, ...]:
    if data.are_photos and probe_type == "solid":
        return PHOTO_PIVOT_OFFSETS
    if data.magnification > 1:
        return (FACE_CROP_PIVOT_OFFSET,)
    return (DEFAULT_PIVOT_OFFSET,)


def fit_probe(
    probe_type: ProbeType,
    inputs: Tensor,
    data: ProbeTrainingData,
    step_count: int,
    seed: int,
    advance: ProgressCallback,
) -> GraphicsProbe:
    """Return a fitted probe.

    On photos a solid probe can converge to the opposite direction of rotation, so it is fitted from several
    initializations, and the one with the lowest training loss is returned.

    Args:
        probe_type: What depth may affect.
        inputs: `[N, PROBE_INPUT_DIM]` scaled features of all of `data.images`, on the device to fit on.
        data: The reconstruction targets.
        step_count: Optimizer steps for each initialization.
        seed: Determines the initial weights and the batches.
        advance: Receives a total of `step_count`.
    """
    pivot_offsets = _select_pivot_offsets(probe_type, data)

    def advance_one_fit(amount: float) -> None:
        advance(amount / len(pivot_offsets))

    results = []
    for pivot_offset in pivot_offsets:
        probe = GraphicsProbe(probe_type, create_rng(seed, "probe"), pivot_offset, data.magnification).to(inputs.device)
        results.append(_train_probe(probe, inputs, data, step_count, seed, advance_one_fit))
    return min(results, key=lambda result: result.final_loss).probe
