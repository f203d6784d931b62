"""The CPU backend: distributes views or rows over as many threads as torch uses.

`cuda_backend` has the same operations with the same parameters. Each writes to its last arguments, which the caller
zero-fills. Tensors are contiguous, and float32 unless stated:

    vertices, normals, colors: `[N, 3 * V]`, or `[1, 3 * V]` if all views share them; `[1, 0]` if not given.
    points: a wire's points, `[N, 3 * P]` or `[1, 3 * P]`.
    faces: int32 `[3 * F]`, with valid indices.
    view_params: `[N, VIEW_PARAMS_LENGTH]`.
    images: uint8 `[N, C, size, size]`. C is 1 for gray or 3 for color, plus an optional coverage channel.
    surfaces: `[N, 4, size, size]`: depth, then the normal.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from torch import Tensor

from marrscope.render.kernels import cpu_depth_map_kernels, cpu_kernels, cpu_texture_kernels
from marrscope.render.kernels.cluster_cache import ClusterCache
from marrscope.render.kernels.cpu_scratch import allocate_scratch_buffers
from marrscope.render.kernels.face_clusters import FaceClusters
from marrscope.render.kernels.jit import Real

_cluster_cache = ClusterCache()


@cache
def _get_thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="marrscope-render")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_thread_pool.cache_clear)  # a child inherits the pool but not its threads


def _run_in_threads(run_thread: Callable[[int], None], thread_count: int) -> None:
    """Call `run_thread` with each thread index. Index 0 runs on the calling thread."""
    futures = [_get_thread_pool().submit(run_thread, thread_index) for thread_index in range(1, thread_count)]
    run_thread(0)
    for future in futures:
        future.result()


def run_view_kernel(
    kernel: Callable[..., None],
    *arguments: Any,
    view_count: int,
    resolution: int = 0,
    vertex_count: int = 0,
    face_count: int = 0,
    clusters: FaceClusters | None = None,
) -> None:
    """Call `kernel(first_view, view_stride, scratch, *arguments)` once per thread.

    Args:
        kernel: a compiled view kernel.
        arguments: its remaining arguments. Tensors are passed as NumPy views.
        view_count: the number of views, which limits the number of threads.
        resolution, vertex_count, face_count: the sizes of each thread's `ScratchBuffers`.
        clusters: those of the mesh that all views show, if any.
    """
    arrays = [argument.numpy() if isinstance(argument, Tensor) else argument for argument in arguments]
    thread_count = max(1, min(torch.get_num_threads(), view_count))

    def run_thread(thread_index: int) -> None:
        scratch = allocate_scratch_buffers(resolution, vertex_count, face_count)._replace(clusters=clusters)
        kernel(thread_index, thread_count, scratch, *arrays)

    _run_in_threads(run_thread, thread_count)


def _run_mesh_kernel(
    kernel: Callable[..., None], vertices: Tensor, faces: Tensor, *arguments: Any, view_count: int, resolution: int
) -> None:
    clusters = None
    if len(vertices) == 1:
        clusters = _cluster_cache.find_clusters(vertices.numpy()[0], faces.numpy(), view_count, resolution)
    run_view_kernel(
        kernel,
        vertices,
        faces,
        *arguments,
        view_count=view_count,
        resolution=resolution,
        vertex_count=vertices.shape[1] // 3,
        face_count=len(faces) // 3,
        clusters=clusters,
    )


def process_rows(kernel: Callable[..., None], row_count: int, *tensors: Tensor) -> None:
    """Call `kernel(start_row, stop_row, *tensors)` on one contiguous range of the `row_count` rows per thread."""
    arrays = [tensor.numpy() for tensor in tensors]
    thread_count = torch.get_num_threads()

    def run_thread(thread_index: int) -> None:
        start_row = row_count * thread_index // thread_count
        stop_row = row_count * (thread_index + 1) // thread_count
        kernel(start_row, stop_row, *arrays)

    _run_in_threads(run_thread, thread_count)


def render_gray_mesh(vertices: Tensor, faces: Tensor, view_params: Tensor, samples: int, images: Tensor) -> None:
    """Render a flat-shaded gray mesh to `images`, with `samples`² samples per pixel."""
    arguments = (vertices, faces, view_params, samples, images)
    resolution = images.shape[2] * samples
    _run_mesh_kernel(cpu_kernels.render_gray_mesh, *arguments, view_count=len(images), resolution=resolution)


def render_gray_face_ranges(
    vertices: Tensor,
    faces: Tensor,
    face_ranges: Tensor,
    max_face_count: int,
    view_params: Tensor,
    samples: int,
    images: Tensor,
) -> None:
    """As `render_gray_mesh`, for a different range of `faces` in each view. A reference for the GPU, and not fast.

    Args:
        face_ranges: int64 `[N, 2]`, each view's start and stop face.
        max_face_count: the length of the longest range.
    """
    for view, (start_face, stop_face) in enumerate(face_ranges.tolist()):
        view_faces = faces[3 * start_face : 3 * stop_face]
        start_vertex = int(view_faces.min())
        view_vertices = vertices[:, 3 * start_vertex : 3 * int(view_faces.max()) + 3]
        views = slice(view, view + 1)
        render_gray_mesh(view_vertices, view_faces - start_vertex, view_params[views], samples, images[views])


def render_color_mesh(
    vertices: Tensor, faces: Tensor, normals: Tensor, colors: Tensor, view_params: Tensor, samples: int, images: Tensor
) -> None:
    """Render a mesh with vertex `normals` or `colors` to `images`, with `samples`² samples per pixel."""
    arguments = (vertices, faces, normals, colors, view_params, samples, images)
    resolution = images.shape[2] * samples
    _run_mesh_kernel(cpu_kernels.render_color_mesh, *arguments, view_count=len(images), resolution=resolution)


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
    """Render a textured mesh to `images`, with `samples`² samples per pixel.

    `colors` are linear. The tensors from `uv_coordinates` to `reverse_faces` are the fields of `MeshTextures`.
    """
    textures = (uv_coordinates, texture_indices, descriptors, texels, srgb_table, reverse_faces)
    arguments = (vertices, faces, normals, colors, *textures, view_params, samples, images)
    resolution = images.shape[2] * samples
    _run_mesh_kernel(
        cpu_texture_kernels.render_textured_mesh, *arguments, view_count=len(images), resolution=resolution
    )


def render_mesh_surface(
    vertices: Tensor, faces: Tensor, normals: Tensor, view_params: Tensor, surfaces: Tensor
) -> None:
    """Render a mesh's depth and normals to `surfaces`."""
    arguments = (vertices, faces, normals, view_params, surfaces)
    resolution = surfaces.shape[2]
    _run_mesh_kernel(cpu_kernels.render_mesh_surface, *arguments, view_count=len(surfaces), resolution=resolution)


def render_wires(points: Tensor, radius: Real, view_params: Tensor, samples: int, images: Tensor) -> None:
    """Render a wire of `radius` through `points` to `images`, with `samples`² samples per pixel."""
    arguments = (points, radius, view_params, samples, images)
    resolution = images.shape[2] * samples
    run_view_kernel(cpu_kernels.render_wires, *arguments, view_count=len(images), resolution=resolution)


def render_wire_surface(points: Tensor, radius: Real, view_params: Tensor, surfaces: Tensor) -> None:
    """Render the depth and normals of a wire of `radius` through `points` to `surfaces`."""
    run_view_kernel(cpu_kernels.render_wire_surface, points, radius, view_params, surfaces, view_count=len(surfaces))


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
    """Render one textured grid per view.

    Args:
        uv_coordinates: `[2 * V]`, in [0, 1].
        textures: `[N, C * texture_height * texture_width]`.
        face_indices: int32 `[N, size, size]`. Receives each pixel's face index, or -1 on the background.
        depths: `[N, size * size]`.
        images: `[N, C, size * size]`. Receives the texture samples.
    """
    inputs = (vertices, faces, uv_coordinates, textures, texture_height, texture_width, view_params)
    _run_mesh_kernel(
        cpu_depth_map_kernels.render_depth_map,
        *inputs,
        face_indices,
        depths,
        images,
        view_count=len(depths),
        resolution=face_indices.shape[1],
    )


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
    """Compute the gradients of `render_depth_map`, given its inputs and the `face_indices` that it wrote.

    Each `grad_*` tensor has the shape of the tensor that it is named after. `grad_vertices` is in the camera frame.
    """
    inputs = (vertices, faces, uv_coordinates, textures, texture_height, texture_width, view_params, face_indices)
    gradients = (grad_depths, grad_images, grad_vertices, grad_textures)
    run_view_kernel(cpu_depth_map_kernels.backpropagate_depth_map, *inputs, *gradients, view_count=len(grad_depths))
