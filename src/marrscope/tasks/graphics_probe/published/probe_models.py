"""The two models that the published loss trains: a backbone with its probes, and unsup3d as a positive control."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import cast

import torch
from torch import Tensor, nn

from marrscope.data.image_cache import resize_images
from marrscope.models.architectures.probe_backbones import ProbeBackbone
from marrscope.models.feature_extractor import FeatureExtractor
from marrscope.tasks.graphics_probe.published.decoders import build_confidence_network, build_image_encoder
from marrscope.tasks.graphics_probe.published.elements import (
    GraphicsElements,
    compute_edge_loss,
    compute_laplace_loss,
    reconstruct_image,
)
from marrscope.tasks.graphics_probe.published.heads import ElementDecoders, ProbeHead, get_probe_counts
from marrscope.tasks.graphics_probe.published.history import TrainingHistory
from marrscope.tasks.graphics_probe.published.recipes import Recipe
from marrscope.utils.devices import upload_values
from marrscope.utils.precision import precision_context

MIN_SIGMA = 1e-3
POSITIVE_CONTROL_LEVEL = "input"


class ReconstructionModel(nn.Module, ABC):
    """Decodes graphics elements at one or more levels, and has one confidence network for all of them.

    Args:
        recipe: The decoders and the loss.
        probe_counts: Number of probes at each level.
        image_size: Side length of the inputs, in pixels.
        device: Where the model runs.
    """

    def __init__(self, recipe: Recipe, probe_counts: Mapping[str, int], image_size: int, device: torch.device) -> None:
        super().__init__()
        self.recipe = recipe
        self.probe_counts = probe_counts
        self.image_size = image_size
        self.device = device
        self.confidence_network = build_confidence_network(recipe)
        self.history = TrainingHistory(len(probe_counts), recipe)

    @abstractmethod
    def list_encoder_layers(self) -> list[nn.Module]:
        """Return all modules, nested ones included, between the image and the codes."""

    @abstractmethod
    def _decode_levels(self, images: Tensor, targets: Tensor) -> dict[str, GraphicsElements]: ...

    def forward(self, images: Tensor) -> tuple[dict[str, GraphicsElements], Tensor]:
        """Return each level's elements for uint8 `images` `[N, 3, S, S]`, and targets at the map size, in [0, 1]."""
        targets = resize_images(upload_values(images, self.device), self.recipe.map_size) / 255
        return self._decode_levels(images, targets), targets

    def compute_loss(self, images: Tensor) -> Tensor:
        """Return the sum over levels of the plain and the flipped loss, for uint8 `images` `[N, 3, S, S]`."""
        elements, targets = self(images)
        sigmas = self.confidence_network(2 * targets - 1) + MIN_SIGMA
        loss = targets.new_zeros(())
        for level_elements in elements.values():
            for sigma, is_flipped in zip(sigmas.unbind(1), (False, True), strict=True):
                reconstructions, is_covered = reconstruct_image(level_elements, is_flipped)
                loss = loss + compute_laplace_loss(reconstructions, targets, sigma, is_covered)
                if self.recipe.edge_weight:
                    edge_loss = compute_edge_loss(reconstructions, targets, sigma, is_covered)
                    loss = loss + self.recipe.edge_weight * edge_loss
        return loss


class JointProbeModel(ReconstructionModel):
    """A backbone, and a probe head for each of its levels.

    Args:
        extractor: Holds a `ProbeBackbone`, which is trained in place.
        recipe: The heads and the loss.
    """

    def __init__(self, extractor: FeatureExtractor, recipe: Recipe) -> None:
        probe_counts = get_probe_counts(extractor.named_levels, recipe)
        super().__init__(recipe, probe_counts, extractor.image_size, extractor.device)
        self.extractor = extractor
        self.backbone = cast(ProbeBackbone, extractor.module)
        token_dims = self.backbone.level_widths
        self.heads = nn.ModuleDict(
            {level: ProbeHead(token_dims[level], probe_count, recipe) for level, probe_count in probe_counts.items()}
        )
        self.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def list_encoder_layers(self) -> list[nn.Module]:
        """Return the backbone's modules and the heads' projections."""
        return [*self.backbone.modules(), *(cast(ProbeHead, head).projection for head in self.heads.values())]

    def _decode_levels(self, images: Tensor, targets: Tensor) -> dict[str, GraphicsElements]:
        with precision_context(self.device, self.extractor.use_bf16):
            tokens = self.backbone.extract_probe_tokens(self.extractor.preprocess_images(images))
            return {level: head(tokens[level]) for level, head in self.heads.items()}


class SeparateEncoderModel(ReconstructionModel):
    """unsup3d's arrangement: an encoder for each element, and no templates, with the probes' decoders and loss.

    Args:
        recipe: The decoders and the loss.
        image_size: Side length of the inputs, which are resized to the map size.
        device: Where the model runs.
    """

    def __init__(self, recipe: Recipe, image_size: int, device: torch.device) -> None:
        super().__init__(recipe, {POSITIVE_CONTROL_LEVEL: 1}, image_size, device)
        depth_dim, albedo_dim, view_dim, light_dim = recipe.code_dims
        width = recipe.map_size // 2
        self.encoders = nn.ModuleList(
            [
                build_image_encoder(recipe.map_size, width, depth_dim),
                build_image_encoder(recipe.map_size, width, albedo_dim),
                build_image_encoder(recipe.map_size, width, view_dim, is_normalized=False),
                build_image_encoder(recipe.map_size, width, light_dim, is_normalized=False),
            ]
        )
        self.decoders = ElementDecoders(recipe)
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def list_encoder_layers(self) -> list[nn.Module]:
        """Return the modules of the four encoders."""
        return list(self.encoders.modules())

    def _decode_levels(self, images: Tensor, targets: Tensor) -> dict[str, GraphicsElements]:
        codes = [encoder(2 * targets - 1)[:, None] for encoder in self.encoders]
        return {POSITIVE_CONTROL_LEVEL: self.decoders(*codes)}
