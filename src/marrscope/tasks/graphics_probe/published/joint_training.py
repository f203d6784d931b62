"""Joint training of a backbone and the probes of all its levels to reconstruct images."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from marrscope.data.image_cache import get_cache_capacity
from marrscope.data.stimulus_set import StimulusSet
from marrscope.progress import ProgressCallback
from marrscope.tasks.graphics_probe.published.history import HISTORY_LENGTH
from marrscope.tasks.graphics_probe.published.probe_models import ReconstructionModel
from marrscope.tasks.graphics_probe.published.recipes import Recipe
from marrscope.training.batch_loss import BatchLoss
from marrscope.training.distributed import get_local_batch_slice, get_world_size
from marrscope.training.muon import Muon
from marrscope.training.samplers import EpochBatchSampler
from marrscope.training.schedules import OptimizerConfig
from marrscope.training.trainer import train_module
from marrscope.utils.batching import concatenate_batches
from marrscope.utils.devices import select_rows, upload_values
from marrscope.utils.seeding import create_rng

WARMUP_FRACTION = 0.04
MONITORED_BATCH_COUNT = 3  # the history is measured on the same training images at every step


class _MuonConfig(OptimizerConfig):
    """Muon for the encoder of a `ReconstructionModel`, and Adam for its other parameters."""

    def create_optimizer(self, module: nn.Module) -> torch.optim.Optimizer:
        encoder_layers = cast(ReconstructionModel, module).list_encoder_layers()
        matrices = [layer.weight for layer in encoder_layers if isinstance(layer, nn.Linear | nn.Conv2d)]
        return Muon(module.parameters(), matrices, self.learning_rate, self.weight_decay)


def create_optimizer_config(step_count: int, learning_rate: float, recipe: Recipe) -> OptimizerConfig:
    """Return the optimizer and schedule of `recipe` for `step_count` steps, with a peak of `learning_rate`."""
    config_type = _MuonConfig if recipe.uses_muon else OptimizerConfig
    return config_type(
        step_count,
        learning_rate,
        "adam",
        recipe.weight_decay,
        warmup_fraction=WARMUP_FRACTION if recipe.anneals_rate else 0,
        use_cosine_decay=recipe.anneals_rate,
        max_grad_norm=recipe.max_grad_norm,
    )


def select_monitored_indices(train_indices: np.ndarray, batch_size: int) -> np.ndarray:
    """Return the evenly spaced entries of `train_indices` that the history is measured on, for `batch_size`."""
    positions = np.linspace(0, len(train_indices) - 1, MONITORED_BATCH_COUNT * batch_size)
    return train_indices[positions.astype(int)]


def _create_image_loader(
    stimuli: StimulusSet, indices: np.ndarray, image_size: int, sample_count: int
) -> Callable[[np.ndarray], Tensor]:
    """Return a loader of positions in `indices`. It preloads them if they fit in memory and will be used repeatedly."""

    def load_images(positions: np.ndarray) -> Tensor:
        return stimuli.load_images(indices[positions], image_size)

    if len(indices) > get_cache_capacity(image_size) or sample_count <= len(indices) * get_world_size():
        return load_images
    images = concatenate_batches(len(indices), load_images)
    return partial(select_rows, images)


def train_joint_model(
    model: ReconstructionModel,
    stimuli: StimulusSet,
    train_indices: np.ndarray,
    optimizer_config: OptimizerConfig,
    *,
    batch_size: int,
    seed: int,
    advance: ProgressCallback,
    checkpoint_path: Path | None = None,
) -> np.ndarray:
    """Train `model` in place, and return the loss at each step.

    Args:
        model: The encoder and its decoders.
        stimuli: The images to reconstruct.
        train_indices: `[N]` rows of `stimuli`.
        optimizer_config: From `create_optimizer_config`.
        batch_size: Images in one step, over all processes.
        seed: Determines the batches.
        advance: Receives each completed step.
        checkpoint_path: Where training state is saved, and resumed from if it exists.
    """
    step_count = optimizer_config.step_count
    sampler = EpochBatchSampler(len(train_indices), batch_size, seed)
    history_rows = {int(step): row for row, step in enumerate(np.linspace(0, step_count - 1, HISTORY_LENGTH))}
    local_slice = get_local_batch_slice(batch_size)
    load_images = _create_image_loader(stimuli, train_indices, model.image_size, step_count * batch_size)
    monitored_images = stimuli.load_images(select_monitored_indices(train_indices, batch_size), model.image_size)

    def record_history(step: int) -> None:
        if step in history_rows:
            with torch.no_grad():
                model.history.record_row(history_rows[step], step, *model.eval()(monitored_images))
            model.train()

    def load_batches(steps: range) -> list[Tensor]:
        (step,) = steps
        images = upload_values(load_images(sampler[step][local_slice]), model.device)
        if model.recipe.mirrors_images:
            is_mirrored = create_rng(seed, "mirror", step).random(batch_size)[local_slice] < 0.5
            images = images.flip(-1).where(upload_values(is_mirrored, images.device).view(-1, 1, 1, 1), images)
        return [images[None]]

    batch_loss = BatchLoss(load_batches, model.compute_loss, step_count)
    return train_module(model, batch_loss, optimizer_config, advance, checkpoint_path, prepare_step=record_history)
