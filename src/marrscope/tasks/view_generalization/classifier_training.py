"""Train a network to classify objects from their training views."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from marrscope.errors import InputError
from marrscope.models.feature_extractor import FeatureExtractor
from marrscope.models.module_copying import copy_module
from marrscope.progress import track_progress
from marrscope.subjects.recognition import Recognizer
from marrscope.tasks.view_generalization.config import ViewsConfig
from marrscope.tasks.view_generalization.hull_objects import create_hull_stimuli
from marrscope.tasks.view_generalization.learning_rates import get_default_learning_rate
from marrscope.tasks.view_generalization.training_batches import TrainingBatchLoader
from marrscope.tasks.view_generalization.view_dataset import ViewDataset
from marrscope.training.batch_loss import BatchLoss
from marrscope.training.distributed import get_rank
from marrscope.training.schedules import OptimizerConfig
from marrscope.training.trainer import train_module
from marrscope.utils.seeding import seed_torch


@dataclass(frozen=True, kw_only=True)
class TrainingRecipe:
    """How a classifier is trained.

    Attributes:
        name: `paper` or `default`.
        from_scratch: Start from random weights instead of the model's.
        batch_size: Images in each step.
        step_count: Optimizer steps; if None, `epoch_count` determines them.
        epoch_count: Passes over the training views.
        learning_rate: Peak learning rate; None selects the recipe's.
        hull_fraction: The probability that a training image is replaced with a render of its object's visual hull.
    """

    name: str
    from_scratch: bool
    batch_size: int
    step_count: int | None = None
    epoch_count: float | None = None
    learning_rate: float | None = None
    hull_fraction: float = 0.0

    @classmethod
    def from_config(cls, config: ViewsConfig) -> "TrainingRecipe":
        """Return the recipe that the training options of `config` describe."""
        return cls(
            name=config.recipe,
            from_scratch=config.train,
            batch_size=config.batch,
            step_count=config.steps,
            epoch_count=config.epochs,
            learning_rate=config.rate,
            hull_fraction=config.hull_renders,
        )

    def resolve_learning_rate(self, extractor: FeatureExtractor, source: str | None) -> "TrainingRecipe":
        """Return a copy whose `learning_rate` is set, for `extractor` as loaded from the `--model` value `source`."""
        if self.learning_rate is not None:
            return self
        learning_rate = get_default_learning_rate(self.name, extractor, source, from_scratch=self.from_scratch)
        return replace(self, learning_rate=learning_rate)

    def create_optimizer_config(self, sample_count: int) -> OptimizerConfig:
        """Return the optimizer and schedule for `sample_count` training images. Needs `resolve_learning_rate`."""
        steps_per_epoch = math.ceil(sample_count / self.batch_size)
        step_count = self.step_count or math.ceil((self.epoch_count or 0) * steps_per_epoch)
        learning_rate = self.learning_rate
        assert learning_rate is not None
        if self.name == "paper":
            return OptimizerConfig(
                step_count, learning_rate, "sgd", weight_decay=1e-4, warmup_fraction=0, max_grad_norm=10
            )
        return OptimizerConfig(step_count, learning_rate, "adamw", weight_decay=0.05)

    def format_protocol(self) -> str:
        """Return this recipe's part of the `protocol` column. Its wording is fixed, since runs are paired by it."""
        verb = "trained" if self.from_scratch else "fine-tuned"
        length = f"{self.step_count} updates" if self.step_count else f"{self.epoch_count:g} epochs"
        rate = f" at rate {self.learning_rate:g}" if self.learning_rate else ""
        hulls = f", {self.hull_fraction:g} of them renders of visual hulls" if self.hull_fraction else ""
        return f"networks {verb} by the {self.name} recipe, {length} of {self.batch_size}{rate}{hulls}"


@dataclass(frozen=True)
class TrainedClassifier:
    """The trained backbone, a map from stimulus indices `[N]` to its head's logits `[N, O]`, and the losses."""

    extractor: FeatureExtractor
    compute_logits: Callable[[np.ndarray], Tensor]
    losses: np.ndarray

    @property
    def recognizer(self) -> Recognizer:
        """Predicts the object with the highest logit."""
        return Recognizer(lambda indices: self.compute_logits(indices).argmax(1)[:, None], self.extractor.batch_size)


def train_classifier(
    initial_extractor: FeatureExtractor,
    dataset: ViewDataset,
    recipe: TrainingRecipe,
    progress_label: str,
    checkpoint_path: Path | None = None,
) -> TrainedClassifier:
    """Train a copy of a network, with a linear head, by cross-entropy over the objects.

    Args:
        initial_extractor: The architecture and, unless `recipe.from_scratch`, the initial weights. It is not modified.
        dataset: Provides the training views, their augmentation and the seed.
        recipe: The optimizer and the length of training, with its learning rate resolved.
        progress_label: Prefix of the progress bar.
        checkpoint_path: Training state is saved here periodically, and resumed from here.

    Raises:
        InputError: The final loss is not finite.
    """
    seed = dataset.seed
    train_views = dataset.split.train_view_indices
    if recipe.from_scratch:
        extractor = replace(initial_extractor.create_untrained_copy(seed), name=initial_extractor.name)
    else:
        extractor = replace(initial_extractor, module=copy_module(initial_extractor.module))

    def extract_embeddings(stimulus_indices: np.ndarray) -> Tensor:
        inputs = dataset.stimuli.load_images(stimulus_indices, dataset.image_size)
        if dataset.blurs_test_images:
            inputs = dataset.augmentation.blur_test_images(inputs)
        return extractor.extract_embeddings(inputs)

    embedding_dim = extract_embeddings(dataset.stimuli.get_indices(np.arange(2), train_views[:2, 0])).shape[1]
    with seed_torch(seed, "classifier"):
        head = nn.Linear(embedding_dim, dataset.split.object_count).to(extractor.device)
    optimizer_config = recipe.create_optimizer_config(train_views.size)
    hull_stimuli = create_hull_stimuli(dataset, extractor.device, progress_label) if recipe.hull_fraction else None
    loader = TrainingBatchLoader(dataset, recipe.batch_size, extractor.device, hull_stimuli, recipe.hull_fraction)

    def compute_loss(inputs: Tensor, labels: Tensor) -> Tensor:
        logits = head(extractor.compute_embeddings(extractor.preprocess_images(inputs)))
        return functional.cross_entropy(logits, labels)

    batch_loss = BatchLoss(
        loader.load_batches,
        compute_loss,
        optimizer_config.step_count,
        loader.steps_per_load,
        seed_step=lambda step: seed_torch(seed, "dropout", step, get_rank()),
    )
    module = nn.ModuleList([extractor.module, head]).requires_grad_()
    with track_progress(f"{progress_label}, training", optimizer_config.step_count) as advance:
        losses = train_module(module, batch_loss, optimizer_config, advance, checkpoint_path)
    if not np.isfinite(losses[-1]):
        raise InputError(f"Training {extractor.name} diverged. Lower --rate from {optimizer_config.learning_rate:g}.")

    @torch.no_grad()
    def compute_logits(stimulus_indices: np.ndarray) -> Tensor:
        return head(extract_embeddings(stimulus_indices))

    return TrainedClassifier(extractor, compute_logits, losses)
