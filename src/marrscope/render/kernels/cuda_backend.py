"""The CUDA backend. It has the operations of `cpu_backend`, which documents their parameters."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from marrscope.render.kernels import cuda_kernels
from marrscope.render.kernels.cuda_launcher import launch_kernel, wrap_row_kernel
from marrscope.render.kernels.jit import Real
from marrscope.render.kernels.z_buffer import PAYLOAD_MASK

MAX_SCRATCH_BYTES = 1 << 29
_BYTES_PER_SAMPLE = 8  # one int64 key
_BYTES_PER_VERTEX = 16  # three float32 screen coordinates and one int32 cell


def _expand_to_views(rows: Tensor, view_params: Tensor) -> Tensor:
    return rows.expand(len(view_params), -1)


def _count_pixels(images: Tensor) -> int:
    return len(images) * images.shape[2] * images.shape[3]


def _allocate_z_buffers(view_params: Tensor, resolution: int, vertex_count: int) -> Iterator[tuple[slice, Tensor]]:
    """Yield a slice of the views and empty z-buffers, for as many views at a time as fit in MAX_SCRATCH_BYTES."""
    bytes_per_view = _BYTES_PER_SAMPLE * resolution * resolution + _BYTES_PER_VERTEX * vertex_count
    chunk_size = max(1, MAX_SCRATCH_BYTES // bytes_per_view)
    for chunk_start in range(0, len(view_params), chunk_size):
        chunk = slice(chunk_start, chunk_start + chunk_size)
        yield chunk, view_params.new_zeros(len(view_params[chunk]), resolution * resolution, dtype=torch.int64)


def _rasterize_in_chunks(
    vertices: Tensor, faces: Tensor, view_params: Tensor, resolution: int, *, store_gray: bool
) -> Iterator[tuple[slice, Tensor]]:
    """Yield each slice of the views and its filled z-buffers."""
    vertex_count = vertices.shape[1] // 3
    face_count = len(faces) // 3
    for chunk, z_buffers in _allocate_z_buffers(view_params, resolution, vertex_count):
        view_count = len(z_buffers)
        screen_vertices = view_params.new_empty(view_count, 3 * vertex_count)
        vertex_cells = view_params.new_empty(view_count, vertex_count, dtype=torch.int32)
        launch_kernel(
            cuda_kernels.project_vertices,
            view_count * vertex_count,
            vertices[chunk],
            view_params[chunk],
            resolution,
            screen_vertices,
            vertex_cells,
        )
        launch_kernel(
            cuda_kernels.rasterize_triangles,
            view_count * face_count,
            vertices[chunk],
            faces,
            view_params[chunk],
            resolution,
            store_gray,
            screen_vertices,
            vertex_cells,
            z_buffers,
        )
        yield chunk, z_buffers


def process_rows(kernel: Any, row_count: int, *tensors: Tensor) -> None:
    """Call `kernel(row, row + 1, *tensors)` for each of `row_count` rows, one per thread."""
    launch_kernel(wrap_row_kernel(kernel), row_count, tensors[0], tensors[1:])


def render_gray_mesh(vertices: Tensor, faces: Tensor, view_params: Tensor, samples: int, images: Tensor) -> None:
    """See `cpu_backend.render_gray_mesh`."""
    vertices = _expand_to_views(vertices, view_params)
    resolution = images.shape[2] * samples
    for chunk, z_buffers in _rasterize_in_chunks(vertices, faces, view_params, resolution, store_gray=True):
        launch_kernel(cuda_kernels.resolve_gray_pixels, _count_pixels(images[chunk]), z_buffers, samples, images[chunk])


def render_gray_face_ranges(
    vertices: Tensor,
    faces: Tensor,
    face_ranges: Tensor,
    max_face_count: int,
    view_params: Tensor,
    samples: int,
    images: Tensor,
) -> None:
    """See `cpu_backend.render_gray_face_ranges`."""
    resolution = images.shape[2] * samples
    for chunk, z_buffers in _allocate_z_buffers(view_params, resolution, vertex_count=0):
        inputs = (vertices[0], faces, face_ranges[chunk], max_face_count, view_params[chunk], resolution)
        launch_kernel(cuda_kernels.rasterize_face_ranges, len(z_buffers) * max_face_count, *inputs, z_buffers)
        launch_kernel(cuda_kernels.resolve_gray_pixels, _count_pixels(images[chunk]), z_buffers, samples, images[chunk])


def render_color_mesh(
    vertices: Tensor, faces: Tensor, normals: Tensor, colors: Tensor, view_params: Tensor, samples: int, images: Tensor
) -> None:
    """See `cpu_backend.render_color_mesh`."""
    vertices = _expand_to_views(vertices, view_params)
    normals = _expand_to_views(normals, view_params)
    colors = _expand_to_views(colors, view_params)
    resolution = images.shape[2] * samples
    for chunk, z_buffers in _rasterize_in_chunks(vertices, faces, view_params, resolution, store_gray=False):
        chunk_tensors = [tensor[chunk] for tensor in (vertices, normals, colors, view_params, images)]
        pixel_count = _count_pixels(images[chunk])
        launch_kernel(cuda_kernels.shade_color_pixels, pixel_count, z_buffers, faces, samples, *chunk_tensors)


def render_textured_mesh(
    vertices: Tensor,
    faces: Tensor,
    normals: Tensor,
    colors: Tensor,
    uv_coordinates: Tensor,
    texture_indices: Tensor,
    descriptors: Tensor,
    texels: Tensor,
    srgb_table: Tensor,
    reverse_faces: Tensor,
    view_params: Tensor,
    samples: int,
    images: Tensor,
) -> None:
    """See `cpu_backend.render_textured_mesh`."""
    vertices = _expand_to_views(vertices, view_params)
    normals = _expand_to_views(normals, view_params)
    colors = _expand_to_views(colors, view_params)
    textures = (uv_coordinates, texture_indices, descriptors, texels, srgb_table, reverse_faces)
    resolution = images.shape[2] * samples
    for chunk, z_buffers in _rasterize_in_chunks(vertices, faces, view_params, resolution, store_gray=False):
        chunk_tensors = [tensor[chunk] for tensor in (vertices, normals, colors, view_params, images)]
        pixel_count = _count_pixels(images[chunk])
        launch_kernel(
            cuda_kernels.shade_textured_pixels, pixel_count, z_buffers, faces, textures, samples, *chunk_tensors
        )


def render_mesh_surface(
    vertices: Tensor, faces: Tensor, normals: Tensor, view_params: Tensor, surfaces: Tensor
) -> None:
    """See `cpu_backend.render_mesh_surface`."""
    vertices = _expand_to_views(vertices, view_params)
    normals = _expand_to_views(normals, view_params)
    for chunk, z_buffers in _rasterize_in_chunks(vertices, faces, view_params, surfaces.shape[2], store_gray=False):
        chunk_tensors = [tensor[chunk] for tensor in (vertices, normals, view_params, surfaces)]
        launch_kernel(cuda_kernels.resolve_surface_pixels, z_buffers.numel(), z_buffers, faces, *chunk_tensors)


def render_wires(points: Tensor, radius: Real, view_params: Tensor, samples: int, images: Tensor) -> None:
    """See `cpu_backend.render_wires`."""
    points = _expand_to_views(points, view_params)
    launch_kernel(cuda_kernels.trace_wire_pixels, _count_pixels(images), points, radius, view_params, samples, images)


def render_wire_surface(points: Tensor, radius: Real, view_params: Tensor, surfaces: Tensor) -> None:
    """See `cpu_backend.render_wire_surface`."""
    points = _expand_to_views(points, view_params)
    pixel_count = _count_pixels(surfaces)
    launch_kernel(cuda_kernels.trace_wire_surface_pixels, pixel_count, points, radius, view_params, surfaces)


def render_depth_map(
    vertices: Tensor,
    faces: Tensor,
    uv_coordinates: Tensor,
    textures: Tensor,
    texture_height: int,
    texture_width: int,
    view_params: Tensor,
    face_indices: Tensor,
    depths: Tensor,
    images: Tensor,
) -> None:
    """See `cpu_backend.render_depth_map`."""
    size = face_indices.shape[1]
    for chunk, z_buffers in _rasterize_in_chunks(vertices, faces, view_params, size, store_gray=False):
        face_indices[chunk] = torch.where(z_buffers > 0, z_buffers & PAYLOAD_MASK, -1).view_as(face_indices[chunk])
    inputs = (vertices, faces, uv_coordinates, textures, texture_height, texture_width, view_params, face_indices)
    launch_kernel(cuda_kernels.shade_depth_map_pixels, face_indices.numel(), *inputs, depths, images)


def backpropagate_depth_map(
    vertices: Tensor,
    faces: Tensor,
    uv_coordinates: Tensor,
    textures: Tensor,
    texture_height: int,
    texture_width: int,
    view_params: Tensor,
    face_indices: Tensor,
    grad_depths: Tensor,
    grad_images: Tensor,
    grad_vertices: Tensor,
    grad_textures: Tensor,
) -> None:
    """See `cpu_backend.backpropagate_depth_map`."""
    inputs = (vertices, faces, uv_coordinates, textures, texture_height, texture_width, view_params, face_indices)
    gradients = (grad_depths, grad_images, grad_vertices, grad_textures)
    launch_kernel(cuda_kernels.backpropagate_depth_map_pixels, face_indices.numel(), *inputs, *gradients)
