"""The stimuli of one seed: a set of objects, their view split, and how they are presented."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from marrscope.data.augmentation import Augmentation
from marrscope.data.backgrounds import BackgroundBank
from marrscope.data.factory import open_object_set
from marrscope.data.multi_view import MultiViewStimuli
from marrscope.data.object_sets import ObjectSet
from marrscope.data.readers.plan_csv import read_plan
from marrscope.data.silhouettes import find_mask_file
from marrscope.engine.task import ResourceCache
from marrscope.errors import InputError
from marrscope.geometry.cameras import PAPERCLIP_CAMERA, Camera
from marrscope.geometry.viewpoints import get_elevation_range
from marrscope.subjects.recognition import RecognitionProblem
from marrscope.tasks.view_generalization.config import ViewsConfig
from marrscope.tasks.view_generalization.photo_split import create_photo_split, create_planned_photo_split
from marrscope.tasks.view_generalization.view_split import (
    ViewSplit,
    create_planned_split,
    create_rendered_split,
    select_test_objects,
)
from marrscope.utils.devices import get_render_device, resolve_device
from marrscope.utils.hashing import compute_hash, hash_bytes

OBJECT_FIELDS = ("objects", "classes", "colour", "orient", "up", "seed")


@dataclass(frozen=True)
class ObjectCounts:
    """Without `--classes`: the number of built-in objects, and the most read from a directory (None for all)."""

    default_count: int
    max_count: int | None


@dataclass(frozen=True, eq=False)
class ViewDataset:
    """`objects` in the views of `split`, at `image_size` pixels. Other attributes are as in `MultiViewStimuli`."""

    objects: ObjectSet
    split: ViewSplit
    image_size: int
    seed: int
    representation: str
    backgrounds: BackgroundBank | None
    augmentation: Augmentation

    @cached_property
    def stimuli(self) -> MultiViewStimuli:
        """One stimulus for each object and view."""
        return MultiViewStimuli(
            self.objects,
            self.split.rotations,
            photo_indices=self.split.photo_indices,
            representation=self.representation,
            backgrounds=self.backgrounds,
            augmentation=self.augmentation,
        )

    @cached_property
    def fingerprint(self) -> str:
        """Hash of the stimuli and the split. It is part of the `protocol` column, so its inputs are fixed."""
        split = self.split
        split_hash = compute_hash(
            split.rotations.numpy().round(4) + 0.0,  # adding 0.0 turns -0.0 into 0.0
            hash_bytes(split.train_view_indices.tobytes()),
            split.train_angles,
            split.test_object_indices,
            self.objects.fingerprint,
        )
        background_hash = None if self.backgrounds is None else self.backgrounds.fingerprint
        return compute_hash(
            split_hash, self.image_size, self.representation, background_hash, self.augmentation.format_for_hash()
        )

    @cached_property
    def mask_fingerprint(self) -> str:
        """Hash of the photos' mask files, which `fingerprint` omits, since networks do not read them."""
        photo_paths = [] if self.objects.photos is None else self.objects.photos.paths
        mask_paths = map(find_mask_file, photo_paths)
        return compute_hash([path and hash_bytes(path.read_bytes()) for path in mask_paths])

    @property
    def blurs_test_images(self) -> bool:
        """Whether a trained network's test inputs are blurred. Coordinate arrays are never augmented."""
        return self.representation != "coordinate-array" and self.augmentation.interpolates

    @property
    def camera(self) -> Camera | None:
        """The camera of the test images, which are center crops of the augmentation's canvas; None for photos."""
        if self.objects.photo_table is not None:
            return None
        zoom = self.augmentation.get_canvas_size(self.image_size) / self.image_size
        return PAPERCLIP_CAMERA.zoom_by(zoom)

    def get_photo_paths(self, stimulus_indices: np.ndarray) -> list[Path]:
        """Return the image file of each of `stimulus_indices` `[N]`. The objects must be photographed."""
        assert self.objects.photos is not None and self.split.photo_indices is not None
        return [self.objects.photos.paths[index] for index in self.split.photo_indices.ravel()[stimulus_indices]]

    @property
    def problem(self) -> RecognitionProblem:
        """What a subject needs to fit a recognizer to this dataset."""
        split = self.split
        return RecognitionProblem(
            stimuli=self.stimuli,
            image_size=self.image_size,
            camera=self.camera,
            get_photo_paths=None if self.objects.photos is None else self.get_photo_paths,
            view_rotations=split.rotations,
            view_angles=split.angles,
            is_on_train_axis=split.is_on_train_axis,
            train_view_indices=split.train_view_indices,
            train_angles=split.train_angles,
            single_view_indices=split.reference_view_indices,
            seed=self.seed,
        )


def _create_split(config: ViewsConfig, objects: ObjectSet) -> ViewSplit:
    plan = None if config.plan is None else read_plan(config.plan, objects.names, objects.unselected_names)
    if len(objects) < 2:
        raise InputError(f"Recognition needs at least two objects, but --objects gives {objects.description}.")
    test_objects = select_test_objects(len(objects), config.tested)
    if objects.photo_table is not None:
        if config.axis != "y" or config.tilt:
            raise InputError("Photos rotate about y only, so --axis and --tilt cannot be set for them.")
        if plan is not None:
            return create_planned_photo_split(objects.photo_table, objects.names, test_objects, plan)
        return create_photo_split(objects.photo_table, objects.names, test_objects, config.train_angles)
    if plan is not None:
        return create_planned_split(plan, test_objects, get_elevation_range(config.poses, config.elevation))
    assert config.step is not None
    return create_rendered_split(
        len(objects),
        test_objects,
        config.train_angles,
        axis=config.axis,
        step=config.step,
        pair_step=config.pair_step or 0,
        tilt=config.tilt,
    )


def _open_backgrounds(
    config: ViewsConfig, objects: ObjectSet, canvas_size: int, device: torch.device, resources: ResourceCache
) -> BackgroundBank | None:
    if config.backgrounds == "none":
        return None
    if objects.photo_table is not None or config.representation != "image":
        raise InputError("--backgrounds applies to rendered images only, not to photos or coordinates.")
    return resources.get_or_create(
        ("views backgrounds", config.backgrounds, config.seed, canvas_size),
        lambda: BackgroundBank(config.backgrounds, canvas_size, config.seed, device),
    )


def open_view_dataset(
    config: ViewsConfig, image_size: int, object_counts: ObjectCounts, resources: ResourceCache
) -> ViewDataset:
    """Open and validate the stimuli for `config.seed`.

    Args:
        config: The condition's options, with defaults resolved.
        image_size: Side length of the images, in pixels.
        object_counts: Applies if `config.classes` is not set.
        resources: Objects and backgrounds are opened once for all the conditions that use them.
    """
    assert config.representation is not None
    device = get_render_device(resolve_device(config.device))
    augmentation = Augmentation(config.crop or 1.0, bool(config.flips), config.roll)
    canvas_size = augmentation.get_canvas_size(image_size)
    objects = resources.get_or_create(
        ("views objects", *(getattr(config, name) for name in OBJECT_FIELDS), object_counts, canvas_size),
        lambda: open_object_set(
            config,
            default_count=object_counts.default_count,
            max_count=object_counts.max_count,
            image_size=canvas_size,
            device=device,
        ),
    )
    if config.representation != "image" and "vertices" not in objects.fields:
        raise InputError(
            f"--representation {config.representation} encodes a wire's vertices, so it needs --objects paperclips."
        )
    if config.hull_renders and objects.photo_table is not None:
        raise InputError(f"--hull-renders needs rendered objects, but --objects gives {objects.description}.")
    backgrounds = _open_backgrounds(config, objects, canvas_size, device, resources)
    split = _create_split(config, objects)
    return ViewDataset(objects, split, image_size, config.seed, config.representation, backgrounds, augmentation)
