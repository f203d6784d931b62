"""Random crops, flips and rolls of a batch of images, on the images' device."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from marrscope.utils.devices import upload_values

AUGMENTATION_RANDOM_VALUE_COUNT = 6
MAX_ASPECT_RATIO = 4 / 3  # as in torchvision's RandomResizedCrop
# Three taps with this weight at either side have the mean variance of linear interpolation: 1/6 of a squared pixel.
BLUR_SIDE_WEIGHT = 1 / 12

# Part of every `protocol` hash: runs pair only while this text stays the same.
AUGMENTATION_HASH_FORMAT = "Augmentation(crop={!r}, flips={!r}, roll={!r})"


def crop_center(images: Tensor, image_size: int) -> Tensor:
    """Return the central `[..., image_size, image_size]` of square `images` `[..., C, C]`."""
    margin = (images.shape[-1] - image_size) // 2
    return images[..., margin : margin + image_size, margin : margin + image_size]


@dataclass(frozen=True)
class Augmentation:
    """Random transforms of training images. The default is the identity.

    Attributes:
        crop: Smallest fraction of the area that a random crop keeps.
        flips: Mirror half of the images horizontally.
        roll: Largest in-plane rotation, in degrees in either direction.
    """

    crop: float = 1.0
    flips: bool = False
    roll: float = 0.0

    @property
    def interpolates(self) -> bool:
        """Whether training images are sampled between pixel centers. A flip alone does not do that."""
        return self.crop < 1 or self.roll > 0

    def format_for_hash(self) -> str:
        """Return the text that represents this augmentation in fingerprints."""
        return AUGMENTATION_HASH_FORMAT.format(self.crop, self.flips, self.roll)

    def get_canvas_size(self, image_size: int) -> int:
        """Return the side length at which to render before cropping to `image_size`.

        The center crop then has about the scale of the mean random crop. The paper's recipe gives 256 for 224.
        """
        return image_size + 2 * round(image_size * (1 - self.crop) / 7)

    def transform_images(self, images: Tensor, image_size: int, random_values: np.ndarray) -> Tensor:
        """Crop, flip and roll with one resampling.

        Args:
            images: `[N, 3, C, C]` at the canvas size, with values in [0, 255].
            image_size: Side length S of the result, in pixels.
            random_values: `[AUGMENTATION_RANDOM_VALUE_COUNT, N]`, uniform in [0, 1).

        Returns:
            float32 `[N, 3, S, S]` in [0, 255], or `images` itself if the augmentation is the identity.
        """
        if self == Augmentation():
            return images
        matrices = upload_values(self._build_affine_matrices(random_values), images.device)
        x_axis, y_axis, translation = matrices.permute(1, 2, 0)[..., None, None]
        pixel_centers = (2 * torch.arange(image_size, device=images.device) + 1) / image_size - 1
        grid = (x_axis * pixel_centers + translation) + y_axis * pixel_centers[:, None]
        is_broadcast_gray = images.stride(1) == 0
        channels = images[:, :1] if is_broadcast_gray else images
        resampled = functional.grid_sample(
            channels.float(), grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=False
        )
        return resampled.expand(-1, 3, -1, -1)

    def blur_test_images(self, images: Tensor) -> Tensor:
        """Blur `images` `[N, 3, S, S]` as much as `transform_images` does on average, by resampling.

        A network that has seen only resampled images can fail on sharper ones, most of all on thin wires.

        Returns:
            float32 `[N, 3, S, S]` in [0, 255], or `images` itself unless the augmentation `interpolates`.
        """
        if not self.interpolates:
            return images
        blurred = functional.pad(images.float(), (1, 1, 1, 1), mode="replicate")
        for axis in (2, 3):
            previous, center, following = (blurred.narrow(axis, start, images.shape[axis]) for start in range(3))
            blurred = center + BLUR_SIDE_WEIGHT * (previous + following - 2 * center)
        return blurred

    def _build_affine_matrices(self, random_values: np.ndarray) -> np.ndarray:
        """Return float32 `[2, 3, N]` maps from output to canvas coordinates, both in [-1, 1]."""
        area_values, aspect_values, x_values, y_values, flip_values, roll_values = 2 * random_values - 1
        area = self.crop + (1 - self.crop) * (area_values + 1) / 2
        max_log_aspect = np.minimum(np.log(MAX_ASPECT_RATIO), -np.log(area))  # the crop must fit in the canvas
        aspect_ratio = np.exp(aspect_values * max_log_aspect)
        width = np.sqrt(area * aspect_ratio)
        height = np.sqrt(area / aspect_ratio)
        center_x = x_values * (1 - width)
        center_y = y_values * (1 - height)
        signed_width = width * np.where(self.flips & (flip_values < 0), -1, 1)
        roll_radians = np.radians(self.roll * roll_values)
        cos = np.cos(roll_radians)
        sin = np.sin(roll_radians)
        x_row = (cos * signed_width, -sin * height, center_x)
        y_row = (sin * signed_width, cos * height, center_y)
        return np.array([x_row, y_row], np.float32)
