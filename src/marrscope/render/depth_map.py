"""Differentiable rendering of textured depth maps and range maps from new viewpoints."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from marrscope.errors import InputError
from marrscope.geometry import Camera
from marrscope.geometry.lighting import PAPERCLIP_LIGHT
from marrscope.render.dispatch import run_operation, run_row_kernel
from marrscope.render.kernels.range_map_vertices import backpropagate_vertex_rows, compute_vertex_rows
from marrscope.render.packing import allocate_zeros, pack_view_params, validate_resolution
from marrscope.utils.devices import get_constant

Rays = tuple[Tensor, Tensor]  # origins and directions, broadcastable to `[height, width, 3]`


@lru_cache(maxsize=32)
def build_grid_mesh(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Triangulate a grid of `height` by `width` vertices on `device`. The result is cached: do not modify it.

    Returns:
        The uv coordinates `[height, width, 2]` in [0, 1], with u to the right and v down, and the int32 faces
        `[F, 3]`, which index the vertices in row-major order.
    """
    with torch.inference_mode(False):  # the cached tensors are also used by calls that need gradients
        v, u = torch.meshgrid(torch.linspace(0, 1, height), torch.linspace(0, 1, width), indexing="ij")
        vertex_indices = torch.arange(height * width, dtype=torch.int32).view(height, width)
        top_left_indices = vertex_indices[:-1, :-1].reshape(-1, 1)
        faces = top_left_indices + torch.tensor([0, width, 1, 1, width, width + 1], dtype=torch.int32)
        return torch.stack([u, v], -1).to(device), faces.view(-1, 3).to(device)


def _compute_camera_rays(depth: Tensor, camera: Camera, extent: float) -> Rays:
    uv_coordinates, _ = build_grid_mesh(depth.shape[-2], depth.shape[-1], depth.device)
    image_plane_points = (2 * uv_coordinates - 1) * (extent / camera.focal_length)
    right, down = image_plane_points.unbind(-1)
    origin = get_constant((0, 0, camera.distance), depth.device)
    return origin, torch.stack([right, -down, -torch.ones_like(down)], -1)


def range_map_points(ranges: Tensor, rays: Rays) -> Tensor:
    """Convert range maps to vertices `[N, height, width, 3]` in the object's frame.

    Args:
        ranges: `[N, height, width]`, each vertex's ray parameter.
        rays: the origins, broadcastable to the directions, and the directions `[height, width, 3]`.
    """
    origins, directions = rays
    repeated_ranges = torch.stack([ranges] * 3, -1)  # broadcasting along an axis of length 3 does not vectorize
    return torch.addcmul(origins.expand_as(directions).contiguous(), repeated_ranges, directions)


def depth_map_points(depth: Tensor, camera: Camera, extent: float = 1.0) -> Tensor:
    """Unproject depth maps to vertices `[N, height, width, 3]` in the object's frame.

    Args:
        depth: `[N, height, width]`.
        camera: the camera from which `depth` is measured.
        extent: the map's width as a multiple of the frame's.
    """
    return range_map_points(depth, _compute_camera_rays(depth, camera, extent))


def depth_map_normals(depth: Tensor, camera: Camera, extent: float = 1.0) -> Tensor:
    """Compute unit normals `[N, 3, height, width]` in the object's frame, by central differences.

    Args:
        depth: `[N, height, width]`.
        camera: the camera from which `depth` is measured.
        extent: the map's width as a multiple of the frame's.
    """
    height, width = depth.shape[-2:]
    _, directions = _compute_camera_rays(depth, camera, extent)
    image_plane_width = 2 * extent / camera.focal_length
    padded_depth = torch.nn.functional.pad(depth, (1, 1, 1, 1), mode="replicate")
    normal_x = (padded_depth[:, 1:-1, 2:] - padded_depth[:, 1:-1, :-2]) * ((width - 1) / (2 * image_plane_width))
    normal_y = (padded_depth[:, :-2, 1:-1] - padded_depth[:, 2:, 1:-1]) * ((height - 1) / (2 * image_plane_width))
    normal_z = depth + directions[..., 0] * normal_x + directions[..., 1] * normal_y
    normals = torch.stack([normal_x, normal_y, normal_z], 1)
    inverse_length = (normal_x * normal_x + normal_y * normal_y + normal_z * normal_z).rsqrt()
    return normals * inverse_length[:, None]


class _RangeMapRenderer(torch.autograd.Function):
    """Renders the image `[N, C, size, size]` and its depth `[N, size, size]`."""

    @staticmethod
    def forward(
        ctx: Any,
        ranges: Tensor,
        texture: Tensor,
        rotations: Tensor,
        shifts: Tensor,
        rays: Rays,
        size: int,
        camera: Camera,
    ) -> tuple[Tensor, Tensor]:
        view_count, height, width = ranges.shape
        _, channel_count, texture_height, texture_width = texture.shape
        uv_coordinates, faces = build_grid_mesh(height, width, ranges.device)
        view_params = pack_view_params(rotations, shifts, camera, PAPERCLIP_LIGHT, ranges.device)
        origins, directions = (tensor.expand(height, width, 3).reshape(height, -1).contiguous() for tensor in rays)
        range_rows = ranges.detach().reshape(-1, width).contiguous()
        vertices = view_params.new_empty(view_count, 3 * height * width)
        vertex_rows = vertices.view(len(range_rows), -1)
        run_row_kernel(compute_vertex_rows, len(range_rows), range_rows, origins, directions, vertex_rows)

        face_indices = view_params.new_empty(view_count, size, size, dtype=torch.int32)
        depths = allocate_zeros((view_count, size, size), ranges.device)
        images = allocate_zeros((view_count, channel_count, size, size), ranges.device)
        ctx.shared_arguments = (
            vertices,
            faces.flatten(),
            uv_coordinates.flatten(),
            texture.detach().flatten(1).contiguous(),
            texture_height,
            texture_width,
            view_params,
            face_indices,
        )
        run_operation("render_depth_map", *ctx.shared_arguments, depths.flatten(1), images.flatten(2), output_count=3)
        ctx.vertex_rows = vertex_rows
        ctx.directions = directions
        ctx.view_params = view_params
        ctx.ranges_shape = ranges.shape
        ctx.texture_shape = texture.shape
        return images, depths

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_images: Tensor, grad_depths: Tensor) -> tuple[Tensor | None, ...]:
        view_count, height, width = ctx.ranges_shape
        grad_vertices = allocate_zeros((view_count, 3 * height * width), grad_depths.device)
        grad_texture = allocate_zeros(ctx.texture_shape, grad_depths.device)
        grad_outputs = (grad_depths.contiguous().flatten(1), grad_images.contiguous().flatten(2))
        gradients = (*grad_outputs, grad_vertices, grad_texture.flatten(1))
        run_operation("backpropagate_depth_map", *ctx.shared_arguments, *gradients, output_count=2)

        row_count = view_count * height
        grad_range_rows = grad_vertices.new_empty(row_count, width)
        grad_pose_rows = grad_vertices.new_empty(row_count, 4, 3)
        run_row_kernel(
            backpropagate_vertex_rows,
            row_count,
            grad_vertices.view_as(ctx.vertex_rows),
            ctx.vertex_rows,
            ctx.directions,
            ctx.view_params,
            grad_range_rows,
            grad_pose_rows,
            output_count=2,
        )
        grad_pose = grad_pose_rows.view(view_count, height, 4, 3).sum(1)
        grad_rotations = grad_pose[:, :3].mT
        grad_shifts = grad_pose[:, 3]
        return grad_range_rows.view(ctx.ranges_shape), grad_texture, grad_rotations, grad_shifts, None, None, None


def _validate_map_shapes(ranges: Tensor, texture: Tensor, rotations: Tensor, shifts: Tensor) -> None:
    shapes = [list(tensor.shape) for tensor in (ranges, texture, rotations, shifts)]
    has_valid_maps = ranges.ndim == 3 and texture.ndim == 4 and min(*ranges.shape[1:], *texture.shape[2:]) >= 2
    if not has_valid_maps or len({shape[0] for shape in shapes}) > 1:
        raise InputError(
            "The depth or range map, texture, rotations and shifts must be [N, h, w], [N, C, H, W], [N, 3, 3] and "
            f"[N, 3], with h, w, H and W at least 2, not {shapes}."
        )


def draw_range_map(
    ranges: Tensor, rays: Rays, texture: Tensor, rotations: Tensor, shifts: Tensor, size: int, camera: Camera
) -> tuple[Tensor, Tensor]:
    """Render textured grids whose vertices lie on arbitrary fixed rays, such as a cylinder's radii.

    Differentiable in `ranges`, `texture`, `rotations` and `shifts`.

    Args:
        ranges: `[N, height, width]`, each vertex's ray parameter.
        rays: the origins and the directions in the object's frame, each broadcastable to `[height, width, 3]`.
        texture: `[N, C, H, W]`, stretched over the map and sampled bilinearly.
        rotations: `[N, 3, 3]`; a scalar multiple of a rotation also scales the surface.
        shifts: `[N, 3]`, added after the rotation.
        size: the image's side length in pixels.
        camera: the pinhole camera of all views.

    Returns:
        The image `[N, C, size, size]` and its depth `[N, size, size]`, both zero on the background.

    Raises:
        InputError: if a shape or `size` is invalid.
    """
    validate_resolution(size)
    _validate_map_shapes(ranges, texture, rotations, shifts)
    inputs = [tensor.float() for tensor in (ranges, texture, rotations, shifts)]
    with torch.autocast(ranges.device.type, enabled=False):
        return _RangeMapRenderer.apply(*inputs, rays, size, camera)


def draw_depth_map(
    depth: Tensor, texture: Tensor, rotations: Tensor, shifts: Tensor, size: int, camera: Camera, extent: float = 1.0
) -> tuple[Tensor, Tensor]:
    """Rotate textured depth maps about the origin, translate them and render them.

    Differentiable in `depth`, `texture`, `rotations` and `shifts`.

    Args:
        depth: `[N, height, width]`, of the unrotated surface. With `extent` 1, its corners lie on the frame's corners.
        texture: `[N, C, H, W]`, stretched over the map and sampled bilinearly.
        rotations: `[N, 3, 3]`; a scalar multiple of a rotation also scales the surface.
        shifts: `[N, 3]`, added after the rotation.
        size: the image's side length in pixels.
        camera: the camera from which `depth` is measured, and which renders the result.
        extent: the map's width as a multiple of the frame's.

    Returns:
        The image `[N, C, size, size]` and its depth `[N, size, size]`, both zero on the background.

    Raises:
        InputError: if a shape or `size` is invalid.
    """
    rays = _compute_camera_rays(depth, camera, extent)
    return draw_range_map(depth, rays, texture, rotations, shifts, size, camera)
