"""Separate objects from their backgrounds, and paste them at a chosen size and position on other backgrounds."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn import functional

from marrscope.data.object_sets import ObjectSet
from marrscope.data.readers.images import read_image
from marrscope.data.silhouettes import find_mask_file, read_photo_silhouette
from marrscope.errors import InputError
from marrscope.geometry.lighting import PAPERCLIP_LIGHT, Light

RENDER_BACKGROUND_LEVEL = 128
# An object spans less than half of the standard camera's frame, so cutouts are made at a multiple of the image size.
CANVAS_SCALE = 2
MIN_CANVAS_SIZE = 64

MIN_COMPONENT_FRACTION = 0.05  # of the largest connected component's area


@dataclass(frozen=True)
class Cutout:
    """An object in an image.

    Attributes:
        image: uint8 `[3, H, W]`.
        mask: Bool `[H, W]`, true on the object.
        background_color: `[3, 1, 1]` in [0, 255].
    """

    image: Tensor
    mask: Tensor
    background_color: Tensor

    def find_bounding_box(self) -> tuple[slice, slice]:
        """Return the rows and the columns that the mask spans; the whole image if the mask is empty."""
        from scipy import ndimage  # slow to import

        boxes = ndimage.find_objects(self.mask.numpy().view(np.uint8))
        return boxes[0] if boxes else (slice(None), slice(None))

    def compute_fill(self) -> float:
        """Return the longer side of the object's bounding box, as a fraction of the image's longer side."""
        return max(self.mask[self.find_bounding_box()].shape) / max(self.mask.shape)

    def paste_on(self, background: Tensor, fill: float, position: tuple[float, float]) -> tuple[Tensor, Tensor]:
        """Return the composite image, uint8 `[3, S, S]`, and the object's mask in it, bool `[S, S]`.

        Args:
            background: `[3, S, S]` in [0, 255].
            fill: The longer side of the object's bounding box, as a fraction of S; at most 1.
            position: From (0, 0), where the box touches the left and top edges, to (1, 1).
        """
        image_size = background.shape[-1]
        rows, columns = self.find_bounding_box()
        alpha = self.mask[None, rows, columns].float()
        channels = torch.cat([self.image[:, rows, columns] * alpha, alpha])
        scale = fill * image_size / max(alpha.shape)
        height = max(1, round(scale * alpha.shape[1]))
        width = max(1, round(scale * alpha.shape[2]))
        channels = functional.interpolate(channels[None], (height, width), mode="bilinear", antialias=True)[0]
        left = round(position[0] * (image_size - width))
        top = round(position[1] * (image_size - height))
        channels = functional.pad(channels, (left, image_size - width - left, top, image_size - height - top))
        image = channels[:3] + (1 - channels[3]) * background
        return image.round_().clamp_(0, 255).to(torch.uint8), channels[3] >= 0.5


def render_cutouts(
    objects: ObjectSet, object_indices: np.ndarray, rotations: Tensor, image_size: int, light: Light = PAPERCLIP_LIGHT
) -> list[Cutout]:
    """Render N cutouts, on the CPU.

    Args:
        objects: Objects that have the field `mask`.
        object_indices: `[N]` indices into `objects`.
        rotations: `[N, 3, 3]` object-to-viewer rotations.
        image_size: Side length in pixels of the images that the cutouts will be pasted on.
        light: Lighting in the viewer's frame.
    """
    background = torch.full((len(object_indices), 1, 1, 1), RENDER_BACKGROUND_LEVEL, dtype=torch.uint8)
    canvas_size = max(CANVAS_SCALE * image_size, MIN_CANVAS_SIZE)
    fields = ("image", "mask")
    batch = objects.load_views(object_indices, rotations, canvas_size, fields, background=background, light=light)
    color = background[0].expand(3, 1, 1)
    return [Cutout(image, mask, color) for image, mask in zip(batch["image"].cpu(), batch["mask"].cpu(), strict=True)]


def read_photo_cutout(path: Path, image_size: int, background_level: int = 0) -> Cutout:
    """Return the object in a photo: its silhouette without holes or specks, or the whole photo if it has none.

    Args:
        path: The photo. See `read_photo_silhouette`.
        image_size: Side length in pixels of the images that the cutout will be pasted on.
        background_level: The gray level behind transparent pixels.
    """
    from scipy import ndimage  # slow to import

    canvas_size = CANVAS_SCALE * image_size
    photo = Image.fromarray(read_image(path, background_level=background_level).pixels)
    pixels = np.array(ImageOps.contain(photo, (canvas_size, canvas_size)))
    height, width = pixels.shape[:2]
    top = round((canvas_size - height) / 2)
    left = round((canvas_size - width) / 2)
    silhouette = np.zeros((height, width), bool)
    try:
        silhouette = read_photo_silhouette(path, canvas_size)[top : top + height, left : left + width]
    except InputError:
        if find_mask_file(path) is not None:
            raise  # the mask file is unusable; otherwise the photo only lacks a plain background
    mask = np.ones_like(silhouette)
    if silhouette.any():
        labels, _ = ndimage.label(ndimage.binary_fill_holes(silhouette))
        areas = np.bincount(labels.ravel())
        areas[0] = 0
        mask = (areas >= MIN_COMPONENT_FRACTION * areas.max())[labels]
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    background_color = torch.from_numpy(np.median(border, axis=0)).float().view(3, 1, 1)
    return Cutout(torch.from_numpy(pixels).permute(2, 0, 1), torch.from_numpy(mask), background_color)
