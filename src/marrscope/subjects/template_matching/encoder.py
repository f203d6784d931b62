"""Turn images into descriptors: one for each patch of a feature map, or one for the whole image."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from marrscope.data.framed_views import ListedViews, TemplateViews, tabulate_viewpoints
from marrscope.data.object_sets import ObjectSet
from marrscope.data.stimulus_set import StimulusBatch, StimulusSet
from marrscope.errors import InputError
from marrscope.geometry.viewpoints import ElevationRange, sample_even_viewpoints
from marrscope.subjects.base import Capability, Subject
from marrscope.subjects.template_matching.patch_colors import (
    COLOR_CODE_LENGTH,
    compute_patch_chromaticities,
    encode_chromaticities,
    has_gray_template,
)
from marrscope.utils.batching import iterate_index_batches
from marrscope.utils.hashing import compute_hash
from marrscope.utils.seeding import sample_indices

# Later layers are more invariant, and mix more of the background into each patch.
TARGET_LAYER_DEPTH = 0.75
MAX_LAYER_STRIDE = 16
MAX_GRID_SIZE = 16
TEMPLATE_PATCH_COUNT = 32
MAX_DESCRIPTOR_LENGTH = 128
WHITENING_VIEW_COUNT = 16  # per rendered object
WHITENING_TEMPLATE_COUNT = 96
WHITENING_REGULARIZATION = 0.5  # added to each variance, as a fraction of their mean
COLOR_WEIGHT = 0.2  # the share of color in the cosine of two patches


class _ImageBatch(StimulusSet):
    """Images that are already in memory at the subject's size. Their `names`, if any, are for error messages."""

    fingerprint = "image batch"
    description = "images in memory"
    fields = frozenset({"image"})

    def __init__(self, images: Tensor, names: Sequence[str] = ()) -> None:
        self._images = images
        self._names = names

    def __len__(self) -> int:
        return len(self._images)

    def get_stimulus_ids(self, indices: np.ndarray) -> list[str]:
        return [self._names[index] if self._names else f"{index} of a batch" for index in indices]

    def get_metadata(self, indices: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"object": indices})

    def load_batch(self, indices: np.ndarray, image_size: int, fields: Collection[str] = ("image",)) -> StimulusBatch:
        return {"image": self._images[indices]}


@dataclass(frozen=True)
class ForegroundPatches:
    """P patches of T templates: `features` `[T, P, C]`, `chromaticities` `[T, P, 3]`, `grid_indices` `[T, P]`."""

    features: Tensor
    chromaticities: Tensor
    grid_indices: Tensor


@dataclass(frozen=True)
class PatchSource:
    """Where the features of patches are read.

    Attributes:
        image_size: Side length S of the subject's images, in pixels.
        layer: The feature map to read. None reads the subject's embedding, as a single patch.
    """

    subject: Subject
    image_size: int
    layer: str | None

    @property
    def fingerprint(self) -> str:
        """Hash of everything that determines the features."""
        return compute_hash(self.subject.fingerprint, self.image_size, self.layer)

    @property
    def settings(self) -> dict[str, Any]:
        """The values of `--size`, `--matching` and, for patches, `--layer` that select this source."""
        if self.layer is None:
            return {"size": self.image_size, "matching": "embedding"}
        return {"size": self.image_size, "matching": "patches", "layer": self.layer}

    def count_template_values(self) -> int:
        """Return P × D, the size of one template's descriptors."""
        _, patch_count, channel_count = self.extract_test_features().shape
        if self.layer is None:
            return channel_count
        return min(patch_count, TEMPLATE_PATCH_COUNT) * min(channel_count + COLOR_CODE_LENGTH, MAX_DESCRIPTOR_LENGTH)

    def extract_features(self, images: Tensor, names: Sequence[str] = ()) -> Tensor:
        """Return unit features `[N, G, C]`, on the CPU, of uint8 `images` `[N, 3, S, S]`. G is a square number.

        An error names an image by its entry in `names`.
        """
        stimuli = _ImageBatch(images, names)
        indices = np.arange(len(images))
        if self.layer is None:
            features = self.subject.extract_embeddings(stimuli, indices).cpu()[:, None]
        else:
            feature_map = self.subject.extract_feature_maps(stimuli, indices, [self.layer])[0].cpu()
            grid_size = min(MAX_GRID_SIZE, *feature_map.shape[2:])
            features = functional.adaptive_avg_pool2d(feature_map, grid_size).flatten(2).mT
        return functional.normalize(features, dim=2, eps=1e-30)

    def extract_foreground(self, templates: StimulusSet, indices: np.ndarray) -> ForegroundPatches:
        """Return the patches of each template that lie on its object.

        Args:
            templates: Has the fields `image` and `mask`.
            indices: `[T]` row indices.
        """
        batch = templates.load_batch(indices, self.image_size, ("image", "mask"))
        features = self.extract_features(batch["image"])
        grid_size = math.isqrt(features.shape[1])
        patch_count = min(TEMPLATE_PATCH_COUNT, features.shape[1])
        coverage = functional.adaptive_avg_pool2d(batch["mask"].float(), grid_size).flatten(1)
        # Relative to the maximum, so that a wire thinner than a patch has foreground patches too.
        foreground_ranks = (coverage >= coverage.amax(1, keepdim=True) / 2).cumsum(1)
        selected_ranks = (torch.arange(patch_count) + 0.5) / patch_count * foreground_ranks[:, -1:]
        patch_indices = torch.searchsorted(foreground_ranks, selected_ranks.long() + 1)
        rows = patch_indices[..., None]
        chromaticities = compute_patch_chromaticities(batch["image"], grid_size)
        return ForegroundPatches(
            features.take_along_dim(rows, 1), chromaticities.take_along_dim(rows, 1), patch_indices
        )

    def create_templates(self, objects: ObjectSet, views: pd.DataFrame, description: str) -> ListedViews:
        """Return the template images of `views` of `objects`, with `description`. See `ListedViews`."""
        if self.layer is None and objects.photos is not None:
            return ListedViews(objects, views, description)  # an embedding needs the same framing as its queries
        return TemplateViews(objects, views, description)

    def create_whitening_templates(self, objects: ObjectSet, elevation_range: ElevationRange) -> ListedViews:
        """Return the templates to fit an encoder to: all photos of `objects`, or a lattice within `elevation_range`.

        They do not depend on the templates in use, because a plan's accuracy holds only for the encoder that it was
        selected with.
        """
        views = objects.photo_table
        if views is None:
            lattice = sample_even_viewpoints(WHITENING_VIEW_COUNT, elevation_range).round(2)
            views = tabulate_viewpoints(np.broadcast_to(lattice, (len(objects), *lattice.shape)))
        return self.create_templates(objects, views, "whitening views")

    def extract_test_features(self) -> Tensor:
        """Return the features `[1, G, C]` of a fixed random image."""
        shape = (1, 3, self.image_size, self.image_size)
        pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        return self.extract_features(torch.from_numpy(pixels))


def select_patch_source(subject: Subject, image_size: int, matching: str | None, layer: str | None) -> PatchSource:
    """Return the features that a recognizer reads from `subject`.

    Args:
        subject: Has `Capability.EMBEDDINGS`.
        image_size: Side length of its images, in pixels.
        matching: `patches` or `embedding`; None selects patches if the subject is a network with feature maps.
        layer: The feature map for patches; None selects one.

    Raises:
        InputError: `matching` is `patches`, and the subject has no feature maps.
    """
    depths = {}
    if Capability.WEIGHTS in subject.capabilities:
        depths = subject.get_feature_extractor().layer_graph.feature_map_depths
    if matching == "patches" and not depths:
        raise InputError(f"--matching patches needs a network with feature maps, unlike {subject.name}. Omit it.")
    if matching == "embedding" or not depths:
        return PatchSource(subject, image_size, None)
    if layer is None:
        stimuli = _ImageBatch(torch.zeros(1, 3, image_size, image_size, dtype=torch.uint8))
        feature_maps = subject.extract_feature_maps(stimuli, np.arange(1), list(depths))
        grid_sizes = {name: feature_map.shape[-1] for name, feature_map in zip(depths, feature_maps, strict=True)}
        min_grid_size = min(image_size // MAX_LAYER_STRIDE, max(grid_sizes.values()))
        fine_layers = [name for name in depths if grid_sizes[name] >= min_grid_size]
        layer = min(fine_layers, key=lambda name: abs(depths[name] - TARGET_LAYER_DEPTH))
    return PatchSource(subject, image_size, layer)


@dataclass(frozen=True)
class PatchEncoder:
    """Maps features to float16 descriptors, which are compared by Euclidean distance.

    Patches are whitened and normalized. An embedding is only centered and scaled, so that its distances rank as its
    cosines do, and float16 resolves the nearly parallel embeddings of an untrained network.

    Attributes:
        center: `[C]` mean feature.
        projection: `[C, D]` whitening matrix for patches; a scalar for embeddings.
        color_weight: The share of color in a descriptor. It is 0 if any template is gray, since the real object may
            have any color.
    """

    source: PatchSource
    center: Tensor
    projection: Tensor
    color_weight: float = 0.0

    @classmethod
    def fit_to_templates(cls, source: PatchSource, templates: StimulusSet, seed: int) -> Self:
        """Return the encoder of `source` for the statistics of a sample of `templates`, drawn from `seed`."""
        indices = sample_indices(len(templates), WHITENING_TEMPLATE_COUNT, seed)
        batches = iterate_index_batches(len(indices), source.subject.batch_size)
        foregrounds = [source.extract_foreground(templates, indices[batch]) for batch in batches]
        chromaticities = torch.cat([patches.chromaticities for patches in foregrounds])
        sample = torch.cat([patches.features for patches in foregrounds]).flatten(0, 1)
        center = sample.mean(0)
        deviations = sample - center
        if source.layer is None:
            mean_distance = deviations.norm(dim=1).mean()
            return cls(source, center, 1 / mean_distance.clamp(min=1e-4))
        variances, components = torch.linalg.eigh((deviations.T @ deviations).double() / len(sample))
        color_weight = 0.0 if has_gray_template(chromaticities) else COLOR_WEIGHT
        component_count = MAX_DESCRIPTOR_LENGTH - COLOR_CODE_LENGTH if color_weight else MAX_DESCRIPTOR_LENGTH
        variances = variances[-component_count:]
        variances = (variances + WHITENING_REGULARIZATION * variances.mean()).clamp(min=1e-20)
        projection = (components[:, -component_count:] / variances.sqrt()).float().contiguous()
        return cls(source, center, projection, color_weight)

    @classmethod
    def from_arrays(cls, source: PatchSource, arrays: Mapping[str, np.ndarray]) -> Self:
        """Return the encoder of `source` whose `to_arrays` is among `arrays`."""
        center, projection = (torch.from_numpy(arrays[name]) for name in ("center", "projection"))
        return cls(source, center, projection, float(arrays["color_weight"]))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the fitted values, by name."""
        return {
            "center": self.center.numpy(),
            "projection": self.projection.numpy(),
            "color_weight": np.array(self.color_weight),
        }

    def encode_images(self, images: Tensor, names: Sequence[str] = ()) -> Tensor:
        """Return the descriptors `[N, G, D]` of every patch. See `PatchSource.extract_features`."""
        features = self.source.extract_features(images, names)
        return self._build_descriptors(features, compute_patch_chromaticities(images, math.isqrt(features.shape[1])))

    def encode_templates(self, templates: StimulusSet, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the descriptors `[T, P, D]` and grid indices `[T, P]` of the rows `indices` `[T]` of `templates`."""
        patches = self.source.extract_foreground(templates, indices)
        return self._build_descriptors(patches.features, patches.chromaticities), patches.grid_indices

    def _build_descriptors(self, features: Tensor, chromaticities: Tensor) -> Tensor:
        if self.source.layer is None:
            return ((features - self.center) * self.projection).half()
        descriptors = functional.normalize((features - self.center) @ self.projection, dim=2)
        if not self.color_weight:
            return descriptors.half()
        color_codes = encode_chromaticities(chromaticities) * self.color_weight**0.5
        return torch.cat([descriptors * (1 - self.color_weight) ** 0.5, color_codes], 2).half()
