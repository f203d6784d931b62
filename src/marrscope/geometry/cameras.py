"""The pinhole camera model."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Camera:
    """A pinhole camera on the +Z axis that looks at the origin, with +Y up. The defaults are the paperclip paper's.

    Attributes:
        distance: From the origin, in scene units.
        field_of_view: Across the full width of the square image, in degrees.
    """

    distance: float = 15.0
    field_of_view: float = 60.0

    @property
    def focal_length(self) -> float:
        """The focal length, in half-widths of the image."""
        return 1 / math.tan(math.radians(self.field_of_view) / 2)

    @property
    def half_width(self) -> float:
        """Half the width of the view frustum at the origin, in scene units."""
        return self.distance / self.focal_length

    @property
    def near_plane(self) -> float:
        """The depth below which surfaces are clipped, in scene units."""
        return self.distance / 100

    def zoom_by(self, factor: float) -> Camera:
        """Return a camera at the same position whose focal length is `factor` times as long."""
        return Camera(self.distance, 2 * math.degrees(math.atan(1 / (factor * self.focal_length))))

    def project_points(self, points: Tensor) -> Tensor:
        """Project viewer-frame `points` `[..., 3]` to `[..., 2]`. The image spans [-1, 1], with x right and y up."""
        return self.focal_length * points[..., :2] / (self.distance - points[..., 2:])


PAPERCLIP_CAMERA = Camera()
# The probe paper's 10° field of view, at the distance where the image spans [-1, 1] in scene units.
PORTRAIT_CAMERA = Camera(distance=Camera(field_of_view=10).focal_length, field_of_view=10)
