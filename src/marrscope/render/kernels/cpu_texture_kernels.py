"""The CPU view kernel for textured meshes. `cpu_kernels` describes view kernels, and `cpu_backend` the parameters."""

import numpy as np

from marrscope.render.kernels.cpu_rasterizer import rasterize_mesh
from marrscope.render.kernels.cpu_scratch import ScratchBuffers
from marrscope.render.kernels.jit import Array, compile_kernel, compile_primitive
from marrscope.render.kernels.textured_shading import shade_textured_pixel

_STORE_FACE_INDEX = np.bool_(False)


@compile_primitive
def _find_pixel_bounds(vertex_cells: Array, size: int, samples: int) -> tuple[int, int, int, int]:
    """Return the start row, stop row, start column and stop column of the pixels that the mesh may cover."""
    min_cell = max_cell = vertex_cells[0]
    min_column = max_column = vertex_cells[0] & 0xFFFF
    for vertex_index in range(len(vertex_cells)):
        cell = vertex_cells[vertex_index]
        min_cell = min(min_cell, cell)
        max_cell = max(max_cell, cell)
        min_column = min(min_column, cell & 0xFFFF)
        max_column = max(max_column, cell & 0xFFFF)
    if min_cell < 0:  # a clipped vertex has no projection
        return 0, size, 0, size
    # The margin of one pixel allows for rounding in the evaluation of edges.
    start_row = max((min_cell >> 16) // samples - 1, 0)
    stop_row = min((max_cell >> 16) // samples + 2, size)
    return start_row, stop_row, max(min_column // samples - 1, 0), min(max_column // samples + 2, size)


@compile_kernel
def render_textured_mesh(
    first_view: int,
    view_stride: int,
    scratch: ScratchBuffers,
    vertices: Array,
    faces: Array,
    normals: Array,
    colors: Array,
    uv_coordinates: Array,
    texture_indices: Array,
    descriptors: Array,
    texels: Array,
    srgb_table: Array,
    reverse_faces: Array,
    view_params: Array,
    samples: int,
    images: Array,
) -> None:
    """Rasterize face indices, and shade the pixels of `images` within the mesh's bounds."""
    size = images.shape[2]
    z_buffer = scratch.z_buffer
    textures = (uv_coordinates, texture_indices, descriptors, texels, srgb_table, reverse_faces)
    for view in range(first_view, len(view_params), view_stride):
        view_vertices = vertices[min(view, len(vertices) - 1)]
        mesh = (view_vertices, faces, normals[min(view, len(normals) - 1)], colors[min(view, len(colors) - 1)])
        params = view_params[view]
        image = images[view]
        rasterize_mesh(view_vertices, faces, params, size * samples, _STORE_FACE_INDEX, scratch)
        start_row, stop_row, start_column, stop_column = _find_pixel_bounds(scratch.vertex_cells, size, samples)
        for row in range(start_row, stop_row):
            if samples == 1:  # passed as a constant, so that the loops over samples unroll
                for column in range(start_column, stop_column):
                    shade_textured_pixel(row, column, np.int64(1), mesh, textures, params, z_buffer, image)
            elif samples == 2:
                for column in range(start_column, stop_column):
                    shade_textured_pixel(row, column, np.int64(2), mesh, textures, params, z_buffer, image)
            else:
                for column in range(start_column, stop_column):
                    shade_textured_pixel(row, column, samples, mesh, textures, params, z_buffer, image)
