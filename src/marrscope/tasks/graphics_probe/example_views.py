"""Render the example surfaces. A run stores the images, so that its report needs no renderer."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from marrscope.geometry import Light, build_axis_rotation
from marrscope.geometry.cameras import PORTRAIT_CAMERA
from marrscope.render import build_grid_mesh, draw_mesh
from marrscope.tasks.graphics_probe.outputs import (
    EXAMPLE_IMAGE_SIZE,
    PUBLISHED_LEVEL_SUFFIX,
    TURNTABLE_YAWS,
    ExampleSurfaces,
    ExampleViews,
    compute_grid_normals,
)

OVERVIEW_EXAMPLE_COUNT = 2
SHAPE_LIGHT = Light((-0.4, 0.45, 0.8), 0.12, 0.75)
ALBEDO_LIGHT = Light(ambient=1.0, diffuse=0.0)


def render_example_views(surfaces: ExampleSurfaces, level: str) -> ExampleViews:
    """Return the images of `surfaces` that the report shows for `level`, which may end in `PUBLISHED_LEVEL_SUFFIX`."""
    surfaces = surfaces.to_finite_float32()
    overview = torch.stack([_render_example(surfaces, index) for index in range(OVERVIEW_EXAMPLE_COUNT)]).numpy()
    if not level.endswith(PUBLISHED_LEVEL_SUFFIX):
        return ExampleViews(overview)
    shape_views = _render_shape_views(surfaces.points[0], TURNTABLE_YAWS)
    albedo_view = _render_albedo_views(surfaces.points[0], surfaces.albedo[0], TURNTABLE_YAWS[1:2])
    examples = zip(surfaces.points, surfaces.albedo, strict=True)
    frontal_views = [_render_albedo_views(points, albedo, [0]) for points, albedo in examples]
    return ExampleViews(overview, torch.cat([shape_views, albedo_view]).numpy(), torch.cat(frontal_views).numpy())


def _render_grid(points: np.ndarray, yaws: Sequence[float], light: Light, **vertex_values: Tensor) -> Tensor:
    _, faces = build_grid_mesh(points.shape[0], points.shape[1], torch.device("cpu"))
    return draw_mesh(
        torch.from_numpy(points).flatten(0, 1),
        faces,
        build_axis_rotation("y", yaws),
        EXAMPLE_IMAGE_SIZE,
        camera=PORTRAIT_CAMERA,
        light=light,
        background=torch.full((1, 3, 1, 1), 255, dtype=torch.uint8),
        **vertex_values,  # type: ignore[arg-type]
    )


def _render_shape_views(points: np.ndarray, yaws: Sequence[float]) -> Tensor:
    """Return uint8 `[len(yaws), 3, S, S]`: the vertex grid `points` `[H, W, 3]`, shaded gray, at each of `yaws`."""
    normals = torch.from_numpy(compute_grid_normals(points))
    return _render_grid(points, yaws, SHAPE_LIGHT, normals=normals.flatten(0, 1))


def _render_albedo_views(points: np.ndarray, albedo: np.ndarray, yaws: Sequence[float]) -> Tensor:
    """Return the views of `_render_shape_views`, colored by `albedo` `[3, H, W]` and unshaded."""
    return _render_grid(points, yaws, ALBEDO_LIGHT, colours=torch.from_numpy(albedo).flatten(1).T)


def _render_example(surfaces: ExampleSurfaces, index: int) -> Tensor:
    """Return uint8 `[4, 3, S, S]`: the surface from the front and the side, its albedo, and the reconstruction."""
    shape_images = _render_shape_views(surfaces.points[index], [0, 75])
    albedo_image = _render_albedo_views(surfaces.points[index], surfaces.albedo[index], [0])
    size = EXAMPLE_IMAGE_SIZE
    reconstruction = functional.interpolate(torch.from_numpy(surfaces.redrawn[index])[None], size, mode="bilinear")
    return torch.cat([shape_images, albedo_image, (reconstruction.clamp(0, 1) * 255).to(torch.uint8)])
