"""The lighting model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Light:
    """Ambient light plus one directional Lambertian light. Tensors give a value for each of N views.

    Attributes:
        direction: Toward the light, in the viewer's frame; `[N, 3]` if a tensor.
        ambient: Intensity of the ambient term; `[N]` if a tensor.
        diffuse: Intensity of the directional term; `[N]` if a tensor.
    """

    direction: Tensor | tuple[float, float, float] = (-0.32, 0.77, 0.56)
    ambient: Tensor | float = 0.3
    diffuse: Tensor | float = 0.7


PAPERCLIP_LIGHT = Light()
