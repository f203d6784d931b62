"""Single-view stimuli rendered from meshes, with full ground truth."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from marrscope.data.batch_rendering import MeshGroup, render_group_images, render_group_surfaces
from marrscope.data.image_cache import get_cache_capacity, resize_images
from marrscope.data.mesh_cache import MeshCache
from marrscope.data.procedural_heads import generate_heads
from marrscope.data.single_view import SingleViewStimuli
from marrscope.data.stimulus_set import SURFACE_FIELDS, StimulusBatch, get_surface_fields, validate_fields
from marrscope.geometry import Light, build_axis_rotation, turn
from marrscope.geometry.cameras import PORTRAIT_CAMERA
from marrscope.render import Surface, draw_depth_map
from marrscope.utils.devices import upload_values
from marrscope.utils.hashing import compute_hash
from marrscope.utils.seeding import create_rng

FRONTAL_FIELDS = frozenset(f"frontal_{name}" for name in SURFACE_FIELDS)
FRONTAL_LIGHT = Light((0.0, 0.3, 1.0), 0.35, 0.65)
MESH_HALF_EXTENT = 0.88  # largest absolute coordinate of a mesh; the frame spans [-1, 1]
RANDOM_VALUE_COUNT = 15  # per image; changing it changes every stimulus

# Part of every `protocol` hash: runs pair only while this text stays the same.
POSE_SAMPLING_HASH_FORMAT = "Staging(max_yaw={!r}, centre_yaw={!r}, yaw_step={!r}, printed={!r})"


@dataclass(frozen=True)
class PoseSamplingConfig:
    """How the poses of rendered stimuli are sampled.

    Attributes:
        max_yaw: Yaw is uniform within this many degrees of `center_yaw`.
        center_yaw: Center of the yaw range, in degrees.
        yaw_step: If non-zero, yaw instead cycles from `-max_yaw` to `max_yaw` in steps of this many degrees.
        printed: Show a flat print of the frontal view in place of the object.
    """

    max_yaw: float = 60.0
    center_yaw: float = 0.0
    yaw_step: float = 0.0
    printed: bool = False

    def format_for_hash(self) -> str:
        """Return the text that represents this config in fingerprints."""
        return POSE_SAMPLING_HASH_FORMAT.format(self.max_yaw, self.center_yaw, self.yaw_step, self.printed)


def _sample_yaw(pose_sampling: PoseSamplingConfig, random_values: np.ndarray) -> np.ndarray:
    """Return yaw `[N]` in degrees, from `random_values` `[N]` in [-1, 1]."""
    if not pose_sampling.yaw_step:
        return pose_sampling.center_yaw + pose_sampling.max_yaw * random_values
    yaw_cycle = np.arange(-pose_sampling.max_yaw, pose_sampling.max_yaw + 1, pose_sampling.yaw_step, dtype=np.float32)
    return np.resize(yaw_cycle, len(random_values))


class RenderedStimuli(SingleViewStimuli):
    """Meshes in random pose, light, position, scale and background color, seen by `PORTRAIT_CAMERA`.

    `depth`, `normals` and `mask` are in the viewer's frame. `frontal_depth`, `frontal_normals` and `frontal_mask`
    show the same object from the front, centered and unscaled, so they are equal for all images of an identity.
    """

    fields = SURFACE_FIELDS | FRONTAL_FIELDS | {"image"}
    test_fraction = 0.2
    yaw: np.ndarray

    def __init__(
        self, identities: np.ndarray, pose_sampling: PoseSamplingConfig, seed: int, device: torch.device
    ) -> None:
        self.identities = identities
        self.is_printed = pose_sampling.printed
        self._pose_sampling = pose_sampling
        self._seed = seed
        self._device = device
        self._image_caches: dict[int, tuple[np.ndarray, set[int]]] = {}
        rng = create_rng(seed, "portraits")
        random_values = rng.uniform(-1, 1, (len(identities), RANDOM_VALUE_COUNT)).astype(np.float32).T

        self.yaw = _sample_yaw(pose_sampling, random_values[0])
        pitch_scale = min(1.0, pose_sampling.max_yaw / 60)  # a set with constant yaw has constant pitch too
        pitch = 12 * pitch_scale * random_values[1]
        roll = 6 * random_values[2]
        scales = torch.from_numpy(1 + 0.08 * random_values[3])
        self._scaled_rotations = turn(self.yaw, pitch, roll) * scales[:, None, None]
        self._shifts = torch.from_numpy(0.08 * random_values[4:7].T) * torch.tensor([1, 1, 0])

        light_yaw_rotations = build_axis_rotation("y", 65 * random_values[7])
        light_pitch_rotations = build_axis_rotation("x", -10 - 35 * random_values[8])
        self._light_directions = (light_yaw_rotations @ light_pitch_rotations)[..., 2]
        self._ambient = torch.from_numpy(0.3 + 0.1 * random_values[9])
        self.light = None if self.is_printed else self._light_directions.numpy()

        gray_levels = 0.4 + 0.25 * random_values[10]
        tints = 0.1 * random_values[11:14]
        self._background_colors = torch.from_numpy(255 * (gray_levels + tints).T).to(torch.uint8)

    @abstractmethod
    def _iterate_mesh_groups(self, identities: np.ndarray) -> Iterator[MeshGroup]: ...

    def load_batch(self, indices: np.ndarray, image_size: int, fields: Collection[str] = ("image",)) -> StimulusBatch:
        """See `StimulusSet.load_batch`."""
        validate_fields(fields, self.fields, self.description)
        batch: StimulusBatch = {}
        if "image" in fields:
            batch["image"] = self._load_cached_images(indices, image_size)
        if not SURFACE_FIELDS.isdisjoint(fields):
            surface = self._render_surface(indices, image_size, self._scaled_rotations[indices], self._shifts[indices])
            batch |= get_surface_fields(surface)
        if not FRONTAL_FIELDS.isdisjoint(fields):
            frontal_surface = self._render_surface(indices, image_size, torch.eye(3).expand(len(indices), 3, 3))
            batch |= get_surface_fields(frontal_surface, prefix="frontal_")
        return {name: batch[name] for name in fields}

    def _load_cached_images(self, indices: np.ndarray, image_size: int) -> Tensor:
        """Render each image once for all subjects, if the whole set fits in the cache in main memory."""
        render_images = self._render_prints if self.is_printed else self._render_objects
        if self._device.type != "cpu" or len(self) > get_cache_capacity(image_size):
            return render_images(indices, image_size)
        if image_size not in self._image_caches:
            self._image_caches[image_size] = np.empty((len(self), 3, image_size, image_size), np.uint8), set()
        images, rendered_indices = self._image_caches[image_size]
        if new_indices := sorted(set(indices.tolist()) - rendered_indices):
            images[new_indices] = render_images(np.array(new_indices), image_size).numpy()
            rendered_indices.update(new_indices)
        return torch.from_numpy(images[indices])

    def _get_backgrounds(self, indices: np.ndarray) -> Tensor:
        return upload_values(self._background_colors[indices, :, None, None], self._device)

    def _render_objects(self, indices: np.ndarray, image_size: int) -> Tensor:
        ambient = self._ambient[indices]
        return render_group_images(
            self._iterate_mesh_groups(self.identities[indices]),
            self._scaled_rotations[indices],
            image_size,
            samples=3 if image_size < 64 else 2,
            camera=PORTRAIT_CAMERA,
            light=Light(self._light_directions[indices], ambient, 1.05 - ambient),
            shifts=self._shifts[indices],
            background=self._get_backgrounds(indices),
        )

    def _render_prints(self, indices: np.ndarray, image_size: int) -> Tensor:
        """Render each frontal view, and use it as the texture of a plane in the image's pose."""
        supersampled_size = 2 * image_size
        background = self._get_backgrounds(indices)
        frontal_images = render_group_images(
            self._iterate_mesh_groups(self.identities[indices]),
            torch.eye(3).expand(len(indices), 3, 3),
            supersampled_size,
            samples=2,
            camera=PORTRAIT_CAMERA,
            light=FRONTAL_LIGHT,
            background=background,
        )
        plane_depth = torch.full((len(indices), 2, 2), PORTRAIT_CAMERA.distance, device=self._device)
        rotations = self._scaled_rotations[indices].to(plane_depth)
        shifts = self._shifts[indices].to(plane_depth)
        # The texture is relative to the background, so that the plane's edges are invisible.
        texture = frontal_images.float() - background
        warped_texture, _ = draw_depth_map(plane_depth, texture, rotations, shifts, supersampled_size, PORTRAIT_CAMERA)
        return resize_images((warped_texture + background).round().to(torch.uint8), image_size)

    def _render_surface(
        self, indices: np.ndarray, image_size: int, rotations: Tensor, shifts: Tensor | None = None
    ) -> Surface:
        groups = self._iterate_mesh_groups(self.identities[indices])
        return render_group_surfaces(groups, rotations, image_size, camera=PORTRAIT_CAMERA, shifts=shifts)


class HeadStimuli(RenderedStimuli):
    """One image of each of `count` procedural heads. `seed` determines the heads and their poses."""

    def __init__(self, count: int, pose_sampling: PoseSamplingConfig, seed: int, device: torch.device) -> None:
        super().__init__(np.arange(count), pose_sampling, seed, device)
        self.fingerprint = compute_hash("heads", count, pose_sampling.format_for_hash(), seed)
        self.description = f"{count:,} built-in heads"

    def _iterate_mesh_groups(self, identities: np.ndarray) -> Iterator[MeshGroup]:
        heads = generate_heads(identities, self._seed, self._device)
        yield MeshGroup(np.arange(len(identities)), heads.vertices, heads.faces, heads.normals, heads.albedo)


class MeshStimuli(RenderedStimuli):
    """`count` images, divided evenly among `meshes`. `source_name` is the directory name for the description."""

    def __init__(
        self,
        meshes: MeshCache,
        source_name: str,
        count: int,
        pose_sampling: PoseSamplingConfig,
        seed: int,
        device: torch.device,
    ) -> None:
        super().__init__(np.arange(count) * len(meshes) // count, pose_sampling, seed, device)
        self.fingerprint = compute_hash(meshes.fingerprint, count, pose_sampling.format_for_hash(), seed)
        self.description = f"{count:,} images of {len(meshes):,} meshes in {source_name}"
        self.identity_names = meshes.names
        self.notes = meshes.notes
        self._meshes = meshes

    def _iterate_mesh_groups(self, identities: np.ndarray) -> Iterator[MeshGroup]:
        for identity in np.unique(identities):
            mesh = self._meshes[identity]
            vertices = mesh.vertices * (MESH_HALF_EXTENT / mesh.vertices.abs().max())
            yield MeshGroup(
                batch_indices=np.flatnonzero(identities == identity),
                vertices=upload_values(vertices, self._device),
                faces=mesh.faces,
                colors=mesh.colors,
                textures=mesh.textures,
            )
