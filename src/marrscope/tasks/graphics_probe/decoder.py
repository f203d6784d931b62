"""The default probe: a small decoder from features to scene parameters, and their differentiable rendering."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from marrscope.geometry.cameras import PORTRAIT_CAMERA
from marrscope.render import draw_range_map, range_map_points
from marrscope.tasks.graphics_probe.cylindrical_surface import CylindricalSurface
from marrscope.tasks.graphics_probe.map_upsampling import (
    CELL_COUNT,
    MAP_SIZE,
    SymmetricMapUpsampler,
    build_upsampling_matrix,
    create_constant_buffer,
    get_grid_levels,
)
from marrscope.tasks.graphics_probe.pose_decoding import PARAMETER_COUNT, decode_poses
from marrscope.tasks.graphics_probe.shading import shade_surface

ProbeType = Literal["flat", "relief", "solid"]
PROBE_TYPES: tuple[ProbeType, ...] = ("flat", "relief", "solid")
PROBE_INPUT_DIM = 96
HIDDEN_DIM = 128
RECONSTRUCTION_SIZE = 32

# Adam updates all weights at a similar rate, so these factors act as learning rates for (radius, red, green, blue).
# The shape that all images share changes fastest, and the fine grids of one image's residual slowest.
SHARED_LR_SCALE = (0.65, 2.0, 2.0, 2.0)
RESIDUAL_LR_SCALE = (0.013, 0.09, 0.09, 0.09)
FINER_GRID_LR_SCALE = 0.5

# The pose and light, the background's mean color, and its 3 x 3 color offsets.
SCENE_VECTOR_SIZES = [PARAMETER_COUNT, 3, 27]


@dataclass(frozen=True)
class SceneParameters:
    """What a probe decodes from N feature vectors."""

    log_radius: Tensor  # [N, MAP_SIZE, MAP_SIZE], relative to the initial ellipsoid
    albedo: Tensor  # [N, 3, MAP_SIZE, MAP_SIZE]
    residuals: Tensor  # [N, 4, CELL_COUNT]: each image's difference from the shared radius and albedo
    yaw: Tensor  # this and the next five are the fields of `Poses`
    rotations: Tensor
    scales: Tensor
    matrices: Tensor
    shifts: Tensor
    lighting: Tensor
    background: Tensor  # [N, 3, RECONSTRUCTION_SIZE, RECONSTRUCTION_SIZE]


def _create_dense_layer(input_dim: int, output_dim: int, rng: np.random.Generator) -> nn.Parameter:
    """Return `[input_dim + 1, output_dim]`: uniformly initialized weights, with the bias as the last row."""
    values = rng.uniform(-1, 1, (input_dim + 1, output_dim)) / math.sqrt(input_dim)
    return nn.Parameter(torch.from_numpy(values).float())


class GraphicsProbe(nn.Module):
    """Decodes `[N, PROBE_INPUT_DIM]` features into a scene.

    Args:
        probe_type: `flat` is a textured plane that can rotate; in `relief` depth affects its shading; in `solid`
            depth also displaces it.
        rng: Initializes the hidden layers.
        pivot_offset: Initial distance of a solid's center of rotation in front of its axis. Photos are cropped
            around the face, not around the head.
        magnification: Fixed factor on the surface's size in the viewer's frame.

    Attributes:
        detail_weight: Scalar weight in [0, 1] of the residuals' finer grids, which training raises gradually.
    """

    def __init__(
        self, probe_type: ProbeType, rng: np.random.Generator, pivot_offset: float, magnification: float = 1.0
    ) -> None:
        super().__init__()
        self.probe_type = probe_type
        self.detail_weight = create_constant_buffer(torch.ones(()))
        self.initial_pivot_offset = nn.Buffer(torch.tensor(pivot_offset))
        self.magnification = nn.Buffer(torch.tensor(magnification))

        scene_dim = sum(SCENE_VECTOR_SIZES)
        self.input_layer = _create_dense_layer(PROBE_INPUT_DIM, HIDDEN_DIM, rng)
        self.hidden_layer = _create_dense_layer(HIDDEN_DIM, HIDDEN_DIM, rng)
        self.residual_weights = nn.Parameter(torch.zeros(HIDDEN_DIM, 4 * CELL_COUNT))
        self.scene_weights = nn.Parameter(torch.zeros(HIDDEN_DIM, scene_dim))
        self.skip_weights = nn.Parameter(torch.zeros(PROBE_INPUT_DIM, scene_dim))
        self.shared_pyramid = nn.Parameter(torch.zeros(4, CELL_COUNT))
        self.shared_detail = nn.Parameter(torch.zeros(4, MAP_SIZE, MAP_SIZE // 2))
        self.scene_bias = nn.Parameter(torch.zeros(scene_dim))
        self.pivot_correction = nn.Parameter(torch.zeros(()))

        self.upsampler = SymmetricMapUpsampler()
        self.surface = CylindricalSurface()
        grid_levels = get_grid_levels()
        residual_scale = torch.tensor(RESIDUAL_LR_SCALE)[:, None] * FINER_GRID_LR_SCALE**grid_levels
        background_matrix = build_upsampling_matrix(3, RECONSTRUCTION_SIZE)
        self.is_coarsest_grid = create_constant_buffer(grid_levels == 0)
        self.residual_scale = create_constant_buffer(residual_scale)
        self.shared_scale = create_constant_buffer(torch.tensor(SHARED_LR_SCALE)[:, None])
        self.background_matrix = create_constant_buffer(torch.kron(background_matrix, background_matrix))

    def forward(self, features: Tensor) -> SceneParameters:
        """Return the scene for `features` `[N, PROBE_INPUT_DIM]`."""
        count = len(features)
        hidden = features
        for layer in (self.input_layer, self.hidden_layer):
            weights, bias = layer.split([len(layer) - 1, 1])
            hidden = functional.silu(torch.addmm(bias, hidden, weights))

        residuals = (hidden @ self.residual_weights).view(count, 4, -1) * self.residual_scale
        grid_weights = torch.where(self.is_coarsest_grid, 1, self.detail_weight)
        pyramid = residuals * grid_weights + self.shared_pyramid * self.shared_scale
        left_halves = self.upsampler(pyramid) + self.shared_detail * self.shared_scale[..., None]
        left_log_radius, left_albedo_logits = left_halves.split([1, 3], 1)
        log_radius = self.upsampler.mirror_maps(left_log_radius)
        albedo = self.upsampler.mirror_maps(left_albedo_logits.sigmoid())

        scene_vector = torch.addmm(self.scene_bias, hidden, self.scene_weights)
        scene_vector = scene_vector.addmm(features, self.skip_weights, alpha=0.33)
        pose_values, mean_color, color_offsets = scene_vector.split(SCENE_VECTOR_SIZES, 1)
        is_solid = self.probe_type == "solid"
        pivot_offset = self.initial_pivot_offset.add(self.pivot_correction, alpha=4)
        poses = decode_poses(
            pose_values, pivot_offset, self.magnification, is_shaded=self.probe_type != "flat", is_solid=is_solid
        )
        background_grid = mean_color[..., None].add(color_offsets.view(count, 3, 9), alpha=1.7).sigmoid()
        background = background_grid @ self.background_matrix
        return SceneParameters(
            log_radius=log_radius.squeeze(1),
            albedo=albedo,
            residuals=residuals,
            background=background.view(count, 3, RECONSTRUCTION_SIZE, RECONSTRUCTION_SIZE),
            **poses._asdict(),
        )

    def compute_normals(self, scene: SceneParameters) -> Tensor:
        """Return the unit normals `[N, 3, MAP_SIZE, MAP_SIZE]` of `scene`, in the unscaled object's frame."""
        return self.surface.compute_normals(self.surface(scene.log_radius))

    def compute_vertices(self, scene: SceneParameters) -> Tensor:
        """Return the vertices `[N, MAP_SIZE, MAP_SIZE, 3]` of `scene`, in the object's frame."""
        radius = self.surface(scene.log_radius).radius
        return range_map_points(radius, self.surface.rays) * scene.scales[:, None, None]

    def compute_pose(self, scene: SceneParameters) -> tuple[Tensor, Tensor]:
        """Return the matrices `[N, 3, 3]` and shifts `[N, 3]` that map the surface of `scene` to the viewer's frame."""
        return scene.matrices, scene.shifts

    def render_texture(self, scene: SceneParameters, radius: Tensor, texture: Tensor) -> tuple[Tensor, Tensor]:
        """Render any texture on a surface, in the pose of `scene`.

        Args:
            scene: Gives the pose.
            radius: `[N, MAP_SIZE, MAP_SIZE]` distances from the axis.
            texture: `[N, C, MAP_SIZE, MAP_SIZE]`.

        Returns:
            The image `[N, C, S, S]` and its depth `[N, S, S]`, where S is `RECONSTRUCTION_SIZE`.
        """
        matrices, shifts = self.compute_pose(scene)
        rays = self.surface.rays
        return draw_range_map(radius, rays, texture, matrices, shifts, RECONSTRUCTION_SIZE, PORTRAIT_CAMERA)

    def render_foreground(self, scene: SceneParameters) -> Tensor:
        """Return `[N, 4, S, S]`: the premultiplied color and the coverage of the object in `scene`."""
        maps = self.surface(scene.log_radius)
        texture = shade_surface(
            maps.longitude_slopes,
            maps.height_slopes,
            scene.albedo,
            scene.lighting,
            self.surface.longitude_sin_cos,
        )
        return self.render_texture(scene, maps.radius, texture)[0]

    def render_layers(self, scene: SceneParameters) -> tuple[Tensor, Tensor]:
        """Return the object and the visible background of `scene`, each `[N, 3, S, S]`. They sum to the image."""
        color, coverage = self.render_foreground(scene).split([3, 1], 1)
        return color, scene.background * (1 - coverage)
