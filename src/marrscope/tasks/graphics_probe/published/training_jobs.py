"""The job that trains a network by the published recipe, and the features that depend on it."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import safetensors.torch

from marrscope.engine.jobs import Arrays, Job, JobContext, JobCostEstimate
from marrscope.engine.pooled_feature_jobs import SingleViewSplit, compute_pooled_feature_arrays
from marrscope.errors import InputError, format_suggestions
from marrscope.models.architectures.probe_backbones import ARCHITECTURES, LEVELS
from marrscope.models.factory import create_probe_backbone_extractor
from marrscope.models.serialization import serialize_model
from marrscope.progress import track_progress
from marrscope.subjects.network import NetworkSubject
from marrscope.tasks.graphics_probe.config import ProbeConfig
from marrscope.tasks.graphics_probe.fit_jobs import FeatureSource
from marrscope.tasks.graphics_probe.outputs import POSITIVE_CONTROL_NAME
from marrscope.tasks.graphics_probe.probe_data import load_true_surface
from marrscope.tasks.graphics_probe.published.evaluation import PublishedLevelOutputs, evaluate_joint_model
from marrscope.tasks.graphics_probe.published.joint_training import create_optimizer_config, train_joint_model
from marrscope.tasks.graphics_probe.published.probe_models import (
    POSITIVE_CONTROL_LEVEL,
    JointProbeModel,
    ReconstructionModel,
    SeparateEncoderModel,
)
from marrscope.tasks.graphics_probe.published.recipes import RECIPES, Recipe
from marrscope.training.schedules import OptimizerConfig
from marrscope.utils.devices import resolve_device
from marrscope.utils.hashing import compute_hash
from marrscope.utils.precision import supports_bf16
from marrscope.utils.seeding import seed_torch


def create_untrained_subject(architecture: str, config: ProbeConfig, seed: int) -> NetworkSubject:
    """Return `architecture` with initial weights from `seed`, at the scale and on the device of `config`.

    Raises:
        InputError: The architecture is not one of the paper's, or `--size` is not the scale's image size.
    """
    if architecture not in ARCHITECTURES:
        suggestions = format_suggestions(architecture, ARCHITECTURES)
        raise InputError(f"The published recipe trains {', '.join(ARCHITECTURES)}, not {architecture}.{suggestions}")
    with seed_torch(seed, "backbone"):
        extractor = create_probe_backbone_extractor(architecture, config.scale)
    if config.size not in (None, extractor.image_size):
        raise InputError(
            f"--size {config.size}: at --scale {config.scale} the published recipe takes {extractor.image_size} px. "
            "Omit --size."
        )
    levels = LEVELS if config.bottom else LEVELS[1:]
    extractor = replace(extractor, named_levels=levels, device=resolve_device(config.device))
    return NetworkSubject(name=architecture, extractor=extractor, source=f"{architecture}:{config.scale}")


@dataclass(frozen=True)
class TrainingOutputs:
    """The output of a training job: the backbone as a safetensors file, and each level's evaluation."""

    model_file: bytes
    levels: dict[str, PublishedLevelOutputs]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return named arrays for a job's output."""
        arrays = {"model_file": np.frombuffer(self.model_file, np.uint8), "levels": np.array(list(self.levels))}
        for level, outputs in self.levels.items():
            arrays |= outputs.to_arrays(f"{level}/")
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Read `arrays`, a result of `to_arrays`."""
        levels = {level: PublishedLevelOutputs.from_arrays(arrays, f"{level}/") for level in arrays["levels"].tolist()}
        return cls(arrays["model_file"].tobytes(), levels)


@dataclass(frozen=True)
class _ReconstructionTraining:
    """A training with the published loss, with one seed."""

    seed: int
    config: ProbeConfig
    split: SingleViewSplit

    @property
    def recipe(self) -> Recipe:
        """The recipe of `--scale`, with the changes that the options select."""
        recipe = replace(RECIPES[self.config.scale], has_equal_templates=self.config.equal_templates)
        if self.config.unscaled:
            recipe = replace(recipe, scales_view_codes=False, weight_decay=0.0)
        if self.config.centre_yaw:  # mirroring would add views from the other side
            recipe = replace(recipe, mirrors_images=False)
        return recipe

    @property
    def batch_size(self) -> int:
        """Images in one step."""
        assert self.config.batch is not None
        return self.config.batch

    @property
    def optimizer_config(self) -> OptimizerConfig:
        """The schedule, whose length is from `--steps` or else from `--epochs`."""
        assert self.config.rate is not None
        step_count = self.config.steps
        if step_count is None:
            assert self.config.epochs is not None
            step_count = math.ceil(self.config.epochs * len(self.split.train_indices) / self.batch_size)
        return create_optimizer_config(step_count, self.config.rate, self.recipe)

    def _create_job(
        self, identity: tuple[object, ...], create_model: Callable[[], ReconstructionModel], run: Callable[..., Arrays]
    ) -> Job:
        def run_timing_steps(step_count: int) -> None:
            optimizer_config = replace(self.optimizer_config, step_count=step_count)
            train_joint_model(
                create_model(),
                self.split.stimuli,
                self.split.train_indices,
                optimizer_config,
                batch_size=self.batch_size,
                seed=self.seed,
                advance=lambda _amount: None,
            )

        settings = (asdict(self.optimizer_config), asdict(self.recipe), self.batch_size, self.seed)
        key = compute_hash(*identity, self.split.fingerprint, *settings)
        return Job(key, run, cost=JobCostEstimate(self.optimizer_config.step_count, run_timing_steps))

    def _train_and_evaluate(
        self, model: ReconstructionModel, name: str, context: JobContext
    ) -> dict[str, PublishedLevelOutputs]:
        stimuli = self.split.stimuli
        with track_progress(f"{name}, seed {self.seed}: training", self.optimizer_config.step_count) as advance:
            losses = train_joint_model(
                model,
                stimuli,
                self.split.train_indices,
                self.optimizer_config,
                batch_size=self.batch_size,
                seed=self.seed,
                advance=advance,
                checkpoint_path=context.checkpoint_path,
            )
        if not np.isfinite(losses[-1]):
            raise InputError(f"Training {name} diverged. Lower --rate from {self.config.rate:g}.")
        true_surface = load_true_surface(stimuli, self.split.test_indices)
        return evaluate_joint_model(model, stimuli, self.split.test_indices, true_surface)


@dataclass(frozen=True)
class PositiveControlTraining(_ReconstructionTraining):
    """The training of unsup3d's separate encoders."""

    @cached_property
    def job(self) -> Job:
        """The job whose output is a `PublishedLevelOutputs`, without a prefix."""
        return self._create_job(("positive control",), self._create_model, self._run_job)

    def _create_model(self) -> SeparateEncoderModel:
        with seed_torch(self.seed, "positive control"):
            return SeparateEncoderModel(self.recipe, self.split.image_size, resolve_device(self.config.device))

    def _run_job(self, context: JobContext) -> Arrays:
        levels = self._train_and_evaluate(self._create_model(), POSITIVE_CONTROL_NAME, context)
        return levels[POSITIVE_CONTROL_LEVEL].to_arrays("")


@dataclass(frozen=True)
class PublishedTraining(_ReconstructionTraining):
    """The training of one architecture with its probes."""

    architecture: str

    @property
    def uses_bf16(self) -> bool:
        """Whether training uses bf16. `--precision auto` selects it only at paper scale on a GPU."""
        if self.config.precision != "auto":
            return self.config.precision == "bf16"
        device = resolve_device(self.config.device)
        return self.config.scale == "paper" and device.type == "cuda" and supports_bf16(device)

    @cached_property
    def job(self) -> Job:
        """The job whose output is a `TrainingOutputs`."""
        identity = ("published training", self._create_subject().fingerprint, self.config.bottom, self.uses_bf16)
        return self._create_job(identity, lambda: self._create_joint_model(self._create_subject()), self._run_job)

    def create_feature_source(self, layers: list[str]) -> FeatureSource:
        """Return the pooled features of the trained network at `layers`."""

        def compute_features(context: JobContext) -> Arrays:
            return compute_pooled_feature_arrays(self._load_trained_subject(context), layers, self.split)

        key = compute_hash("trained network's pooled features", self.job.key, layers)
        return FeatureSource(Job(key, compute_features, (self.job,)), layers, self._load_trained_subject)

    def _create_subject(self) -> NetworkSubject:
        return create_untrained_subject(self.architecture, self.config, self.seed)

    def _load_trained_subject(self, context: JobContext) -> NetworkSubject:
        model_file = TrainingOutputs.from_arrays(context.load_output(self.job)).model_file
        subject = self._create_subject()
        subject.extractor.module.load_state_dict(safetensors.torch.load(model_file))
        return subject

    def _create_joint_model(self, subject: NetworkSubject) -> JointProbeModel:
        with seed_torch(self.seed, "heads"):
            return JointProbeModel(replace(subject.extractor, use_bf16=self.uses_bf16), self.recipe)

    def _run_job(self, context: JobContext) -> Arrays:
        subject = self._create_subject()
        levels = self._train_and_evaluate(self._create_joint_model(subject), self.architecture, context)
        return TrainingOutputs(serialize_model(subject.extractor, subject.source), levels).to_arrays()
