"""CPU view kernels. Each thread renders whole views, and reuses one z-buffer that stays in its cache.

A view kernel handles every `view_stride`-th view from `first_view`. `cpu_backend` documents the other parameters.
"""

import numba
import numpy as np

from marrscope.render.kernels.capsule_intersection import build_capsule, trace_wire_surface_pixel
from marrscope.render.kernels.cpu_rasterizer import rasterize_capsule, rasterize_mesh, resolve_gray_row
from marrscope.render.kernels.cpu_scratch import ScratchBuffers
from marrscope.render.kernels.jit import Array, Real, compile_kernel
from marrscope.render.kernels.mesh_shading import resolve_surface_pixel, shade_color_pixel

# NumPy scalars, because Numba would compile a callee once more for each Python literal passed to it.
_STORE_GRAY = np.bool_(True)
_STORE_FACE_INDEX = np.bool_(False)


@numba.njit(inline="always")
def _get_view_row(array: Array, view: int) -> Array:
    """Return row `view` of `array`, or its only row if all views share one."""
    return array[min(view, len(array) - 1)]


@compile_kernel
def render_gray_mesh(
    first_view: int,
    view_stride: int,
    scratch: ScratchBuffers,
    vertices: Array,
    faces: Array,
    view_params: Array,
    samples: int,
    images: Array,
) -> None:
    """Rasterize gray levels, and average them into `images`."""
    size = images.shape[2]
    for view in range(first_view, len(view_params), view_stride):
        rasterize_mesh(_get_view_row(vertices, view), faces, view_params[view], size * samples, _STORE_GRAY, scratch)
        for row in range(size):
            resolve_gray_row(row, np.int64(0), size, samples, scratch.z_buffer, images[view])


@compile_kernel
def render_color_mesh(
    first_view: int,
    view_stride: int,
    scratch: ScratchBuffers,
    vertices: Array,
    faces: Array,
    normals: Array,
    colors: Array,
    view_params: Array,
    samples: int,
    images: Array,
) -> None:
    """Rasterize face indices, and shade each pixel of `images`."""
    size = images.shape[2]
    z_buffer = scratch.z_buffer
    for view in range(first_view, len(view_params), view_stride):
        view_vertices = _get_view_row(vertices, view)
        view_normals = _get_view_row(normals, view)
        view_colors = _get_view_row(colors, view)
        params = view_params[view]
        image = images[view]
        rasterize_mesh(view_vertices, faces, params, size * samples, _STORE_FACE_INDEX, scratch)
        for row in range(size):
            for column in range(size):
                shade_color_pixel(
                    row, column, samples, view_vertices, faces, view_normals, view_colors, params, z_buffer, image
                )
        z_buffer[:] = 0


@compile_kernel
def render_mesh_surface(
    first_view: int,
    view_stride: int,
    scratch: ScratchBuffers,
    vertices: Array,
    faces: Array,
    normals: Array,
    view_params: Array,
    surfaces: Array,
) -> None:
    """Rasterize face indices, and write each pixel's depth and normal to `surfaces`."""
    size = surfaces.shape[2]
    z_buffer = scratch.z_buffer
    for view in range(first_view, len(view_params), view_stride):
        view_vertices = _get_view_row(vertices, view)
        view_normals = _get_view_row(normals, view)
        params = view_params[view]
        surface = surfaces[view]
        rasterize_mesh(view_vertices, faces, params, size, _STORE_FACE_INDEX, scratch)
        for row in range(size):
            for column in range(size):
                resolve_surface_pixel(row, column, view_vertices, faces, view_normals, params, z_buffer, surface)
        z_buffer[:] = 0


@compile_kernel
def render_wires(
    first_view: int,
    view_stride: int,
    scratch: ScratchBuffers,
    points: Array,
    radius: Real,
    view_params: Array,
    samples: int,
    images: Array,
) -> None:
    """Rasterize each segment, and resolve only the touched span of each row: a wire leaves most of `images` empty."""
    size = images.shape[2]
    resolution = size * samples
    for view in range(first_view, len(view_params), view_stride):
        params = view_params[view]
        view_points = _get_view_row(points, view)
        scratch.span_starts[:] = resolution
        scratch.span_stops[:] = 0
        for segment_index in range(len(view_points) // 3 - 1):
            rasterize_capsule(build_capsule(segment_index, view_points, radius, params), params, resolution, scratch)
        for row in range(size):
            span_start = resolution
            span_stop = 0
            for y in range(row * samples, (row + 1) * samples):
                span_start = min(span_start, scratch.span_starts[y])
                span_stop = max(span_stop, scratch.span_stops[y])
            if span_start < span_stop:
                start_column = span_start // samples
                stop_column = (span_stop - 1) // samples + 1
                resolve_gray_row(row, start_column, stop_column, samples, scratch.z_buffer, images[view])


@compile_kernel
def render_wire_surface(
    first_view: int,
    view_stride: int,
    _: ScratchBuffers,
    points: Array,
    radius: Real,
    view_params: Array,
    surfaces: Array,
) -> None:
    """Cast one ray through each pixel of `surfaces`."""
    for view in range(first_view, len(view_params), view_stride):
        view_points = _get_view_row(points, view)
        params = view_params[view]
        surface = surfaces[view]
        for row in range(surfaces.shape[2]):
            for column in range(surfaces.shape[2]):
                trace_wire_surface_pixel(row, column, view_points, radius, params, surface)
