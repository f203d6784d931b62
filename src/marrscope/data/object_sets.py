"""Sets of objects that can be rendered at any rotation."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from marrscope.data.batch_rendering import MeshGroup, render_group_images, render_group_surfaces
from marrscope.data.image_cache import ImageCache
from marrscope.data.mesh_cache import MeshCache
from marrscope.data.paperclips import generate_paperclips
from marrscope.data.procedural_heads import generate_heads
from marrscope.data.stimulus_set import SURFACE_FIELDS, StimulusBatch, get_surface_fields, validate_fields
from marrscope.geometry.cameras import PAPERCLIP_CAMERA
from marrscope.geometry.lighting import PAPERCLIP_LIGHT, Light
from marrscope.render import MeshCollection, Surface, draw_wires, wire_surface
from marrscope.utils.devices import select_rows, upload_values
from marrscope.utils.hashing import compute_hash
from marrscope.utils.seeding import create_rng

MESH_DIAGONAL = 10.0  # bounding-box diagonal of a rendered mesh, in scene units
HEAD_SCALE = 6.0
SAMPLES_PER_PIXEL_SIDE = 2
MAX_RESIDENT_BYTES = 1 << 30  # of GPU memory, for the meshes of one object set


class ObjectSet(ABC):
    """Objects whose views are rendered on demand, or looked up among photos.

    Attributes:
        names: Name of each object. An object index is a position in this list.
        unselected_names: The source's other objects, if only a subset is used.
        fingerprint: Hash of everything that determines the objects.
        description: Noun phrase for protocols and error messages, such as "100 paperclips".
        fields: Names that `load_views` accepts. Consumers test this set, never the class.
        notes: Assumptions made while reading the source, for the report.
        photo_table: For photographed objects, one row per photo: `object` (an index), `azimuth`, `elevation` and
            `roll`, in degrees in (-180, 180]. None if the objects can be rendered at any rotation.
        photos: The images that the rows of `photo_table` describe, in the same order.
        meshes: The mesh of each object, if the objects were read from mesh files.
    """

    names: list[str]
    unselected_names: frozenset[str] = frozenset()
    fingerprint: str
    description: str
    fields: frozenset[str]
    notes: tuple[str, ...] = ()
    photo_table: pd.DataFrame | None = None
    photos: ImageCache | None = None
    meshes: MeshCache | None = None

    def __len__(self) -> int:
        return len(self.names)

    @abstractmethod
    def load_views(
        self,
        object_indices: np.ndarray,
        rotations: Tensor,
        image_size: int,
        fields: Collection[str] = ("image",),
        *,
        photo_indices: np.ndarray | None = None,
        background: Tensor | None = None,
        light: Light = PAPERCLIP_LIGHT,
    ) -> StimulusBatch:
        """Render one view of each object with `PAPERCLIP_CAMERA`, or decode its photo.

        Args:
            object_indices: `[N]` indices into `names`.
            rotations: `[N, 3, 3]` object-to-viewer rotations.
            image_size: Side length S of images and maps, in pixels.
            fields: A subset of `self.fields`: those of `StimulusSet.load_batch` and, for wires, `vertices`
                (`[N, 8, 2]` image positions in [-1, 1]) and `shape_points` (`[N, 8, 3]`, in the object's frame).
            photo_indices: `[N]` rows of `photo_table` that show these views. Required if there is a `photo_table`.
            background: uint8, broadcastable to `[N, 3, S, S]`; None is black. For rendered objects only.
            light: Lighting in the viewer's frame. For rendered objects only.

        Returns:
            One tensor for each of `fields`.
        """


class RenderedObjectSet(ObjectSet):
    """Objects with known geometry, and therefore with ground-truth depth, normals and masks."""

    fields = SURFACE_FIELDS | {"image"}

    @abstractmethod
    def _render_images(
        self, object_indices: np.ndarray, rotations: Tensor, image_size: int, background: Tensor | None, light: Light
    ) -> Tensor: ...

    @abstractmethod
    def _render_surface(self, object_indices: np.ndarray, rotations: Tensor, image_size: int) -> Surface: ...

    def _compute_point_fields(self, object_indices: np.ndarray, rotations: Tensor) -> StimulusBatch:
        """Return the fields that describe feature points. Only wires have any."""
        return {}

    def load_views(
        self,
        object_indices: np.ndarray,
        rotations: Tensor,
        image_size: int,
        fields: Collection[str] = ("image",),
        *,
        photo_indices: np.ndarray | None = None,
        background: Tensor | None = None,
        light: Light = PAPERCLIP_LIGHT,
    ) -> StimulusBatch:
        """See `ObjectSet.load_views`."""
        validate_fields(fields, self.fields, self.description)
        batch: StimulusBatch = {}
        if "image" in fields:
            batch["image"] = self._render_images(object_indices, rotations, image_size, background, light)
        if not SURFACE_FIELDS.isdisjoint(fields):
            batch |= get_surface_fields(self._render_surface(object_indices, rotations, image_size))
        if not batch.keys() >= set(fields):
            batch |= self._compute_point_fields(object_indices, rotations)
        return {name: batch[name] for name in fields}


class PaperclipObjectSet(RenderedObjectSet):
    """`count` random bent wires, generated from `seed` and rendered on `device`."""

    fields = RenderedObjectSet.fields | {"vertices", "shape_points"}

    def __init__(self, count: int, seed: int, device: torch.device) -> None:
        self.names = [f"paperclip-{object_index}" for object_index in range(count)]
        self.fingerprint = compute_hash("paperclips", count, seed)
        self.description = f"{count:,} paperclips"
        self._points = generate_paperclips(count, seed).to(device)

    def _render_images(
        self, object_indices: np.ndarray, rotations: Tensor, image_size: int, background: Tensor | None, light: Light
    ) -> Tensor:
        points = select_rows(self._points, object_indices)
        return draw_wires(points, rotations, image_size, background=background, light=light)

    def _render_surface(self, object_indices: np.ndarray, rotations: Tensor, image_size: int) -> Surface:
        return wire_surface(select_rows(self._points, object_indices), rotations, image_size)

    def _compute_point_fields(self, object_indices: np.ndarray, rotations: Tensor) -> StimulusBatch:
        points = select_rows(self._points, object_indices)
        rotated_points = points @ upload_values(rotations, points.device).mT
        return {"shape_points": points, "vertices": PAPERCLIP_CAMERA.project_points(rotated_points)}


class TriangleObjectSet(RenderedObjectSet):
    """Objects made of triangles. With `orient`, each has a fixed random orientation that precedes every rotation."""

    def __init__(self, count: int, orient: bool, seed: int, device: torch.device) -> None:
        from scipy.spatial.transform import Rotation  # slow to import

        if orient:
            quaternions = create_rng(seed, "orientations").normal(size=(count, 4))
        else:
            quaternions = np.tile([0.0, 0, 0, 1], (count, 1))
        self._orientations = torch.from_numpy(Rotation.from_quat(quaternions).as_matrix()).float()
        self._device = device

    @abstractmethod
    def _iterate_mesh_groups(self, object_indices: np.ndarray) -> Iterator[MeshGroup]: ...

    @cached_property
    def _collection(self) -> MeshCollection | None:
        """All objects on a GPU, if each is a fixed, gray, flat-shaded mesh and they fit in `MAX_RESIDENT_BYTES`."""
        if self._device.type == "cpu":
            return None
        meshes = []
        byte_count = 0
        for object_index in range(len(self)):
            (group,) = self._iterate_mesh_groups(np.array([object_index]))
            byte_count += group.vertices.nbytes + group.faces.nbytes
            is_gray = group.normals is None and group.colors is None and group.textures is None
            if not is_gray or byte_count > MAX_RESIDENT_BYTES:
                return None
            meshes.append((group.vertices, group.faces))
        return MeshCollection(meshes, self._device)

    def _render_images(
        self, object_indices: np.ndarray, rotations: Tensor, image_size: int, background: Tensor | None, light: Light
    ) -> Tensor:
        rotations = rotations @ self._orientations[object_indices]
        if self._collection is not None:
            return self._collection.draw_meshes(
                object_indices,
                rotations,
                image_size,
                SAMPLES_PER_PIXEL_SIDE,
                background=background,
                camera=PAPERCLIP_CAMERA,
                light=light,
            )
        return render_group_images(
            self._iterate_mesh_groups(object_indices),
            rotations,
            image_size,
            samples=SAMPLES_PER_PIXEL_SIDE,
            camera=PAPERCLIP_CAMERA,
            light=light,
            background=background,
        )

    def _render_surface(self, object_indices: np.ndarray, rotations: Tensor, image_size: int) -> Surface:
        return render_group_surfaces(
            self._iterate_mesh_groups(object_indices),
            rotations @ self._orientations[object_indices],
            image_size,
            camera=PAPERCLIP_CAMERA,
        )


class MeshObjectSet(TriangleObjectSet):
    """One object for each of `meshes`. `source_name` is the file or directory name for the description."""

    meshes: MeshCache

    def __init__(self, meshes: MeshCache, source_name: str, orient: bool, seed: int, device: torch.device) -> None:
        super().__init__(len(meshes), orient, seed, device)
        self.meshes = meshes
        self._resident_groups: dict[int, MeshGroup] = {}
        self._resident_bytes = 0
        self.names = meshes.names
        orientation_key = [seed] if orient else False
        self.fingerprint = compute_hash(meshes.fingerprint, orientation_key)
        self.description = f"{len(self):,} meshes in {source_name}"
        self.notes = meshes.notes
        if len(self) < meshes.available_count:
            self.notes += (
                f"A random {len(self):,} of the {meshes.available_count:,} meshes were used; --classes sets the "
                "number.",
            )

    def _iterate_mesh_groups(self, object_indices: np.ndarray) -> Iterator[MeshGroup]:
        for object_index in np.unique(object_indices):
            group = self._resident_groups.get(object_index) or self._upload_mesh(object_index)
            yield replace(group, batch_indices=np.flatnonzero(object_indices == object_index))

    def _upload_mesh(self, object_index: int) -> MeshGroup:
        """Return a group with no views. On a GPU, it is kept until the groups there take `MAX_RESIDENT_BYTES`."""
        mesh = self.meshes[object_index]
        group = MeshGroup(
            batch_indices=np.arange(0),
            vertices=upload_values(mesh.vertices, self._device) * MESH_DIAGONAL,
            faces=mesh.faces,
            colors=None if mesh.colors is None else upload_values(mesh.colors, self._device),
            textures=None if mesh.textures is None else mesh.textures.to(self._device),
        )
        if self._device.type != "cpu" and self._resident_bytes + mesh.count_bytes() <= MAX_RESIDENT_BYTES:
            self._resident_groups[object_index] = group
            self._resident_bytes += mesh.count_bytes()
        return group


class HeadObjectSet(TriangleObjectSet):
    """`count` upright procedural heads, in their own colors if `color` is set and otherwise gray."""

    def __init__(self, count: int, color: bool, seed: int, device: torch.device) -> None:
        super().__init__(count, orient=False, seed=seed, device=device)
        self.names = [f"head-{object_index}" for object_index in range(count)]
        self.fingerprint = compute_hash("heads", count, color, seed)
        self.description = f"{count:,} built-in heads"
        self._color = color
        self._seed = seed

    def _iterate_mesh_groups(self, object_indices: np.ndarray) -> Iterator[MeshGroup]:
        heads = generate_heads(object_indices, self._seed, self._device)
        yield MeshGroup(
            batch_indices=np.arange(len(object_indices)),
            vertices=heads.vertices * HEAD_SCALE,
            faces=heads.faces,
            normals=heads.normals,
            colors=heads.albedo if self._color else None,
        )
