"""CPU view kernels for textured depth maps. Covered pixels are gathered in batches, whose ray tests vectorize.

`cpu_kernels` describes view kernels, and `cpu_backend` documents their parameters.
"""

import numpy as np

from marrscope.render.kernels.cpu_rasterizer import rasterize_mesh
from marrscope.render.kernels.cpu_scratch import (
    BATCH_SIZE,
    ScratchBuffers,
    load_batch_triangle,
    load_slot,
    store_batch_triangle,
    store_slot,
)
from marrscope.render.kernels.depth_map_shading import (
    backpropagate_depth_map_pixel,
    compute_hit_derivatives,
    intersect_pixel_ray,
    shade_depth_map_pixel,
)
from marrscope.render.kernels.jit import Array, compile_kernel
from marrscope.render.kernels.triangle_rasterization import load_triangle
from marrscope.render.kernels.z_buffer import PAYLOAD_MASK

HIT_SLOT = 3  # the first slot of a ray test's results
# Rows of `ScratchBuffers.batch_indices`.
FACES = 0
ROWS = 1
COLUMNS = 2


@compile_kernel
def _gather_pixel_batch(
    row: int, column: int, face_indices: Array, vertices: Array, faces: Array, scratch: ScratchBuffers
) -> tuple[int, int, int]:
    """Fill the batch with covered pixels from `row` and `column` on. Return their count, and where to continue."""
    size = len(face_indices)
    indices = scratch.batch_indices
    count = 0
    while row < size and count < BATCH_SIZE:
        stop_column = min(size, column + BATCH_SIZE - count)
        for x in range(column, stop_column):  # branch-free compaction
            face_index = face_indices[np.uint64(row), np.uint64(x)]
            indices[FACES, np.uint64(count)] = face_index
            indices[ROWS, np.uint64(count)] = row
            indices[COLUMNS, np.uint64(count)] = x
            count += face_index >= 0
        row += stop_column // size
        column = stop_column % size
    for lane in range(count):
        store_batch_triangle(scratch.batch, lane, load_triangle(indices[FACES, lane], faces, vertices))
    return count, row, column


@compile_kernel
def _intersect_batch(batch: Array, indices: Array, view_params: Array, size: int) -> None:
    for lane in range(BATCH_SIZE):
        triangle = load_batch_triangle(batch, lane)
        depth, weights = intersect_pixel_ray(triangle, indices[ROWS, lane], indices[COLUMNS, lane], view_params, size)
        store_slot(batch, HIT_SLOT, lane, weights)
        store_slot(batch, HIT_SLOT + 1, lane, (depth, depth, depth))


@compile_kernel
def _differentiate_batch(batch: Array, indices: Array, view_params: Array, size: int) -> None:
    for lane in range(BATCH_SIZE):
        triangle = load_batch_triangle(batch, lane)
        derivatives = compute_hit_derivatives(triangle, indices[ROWS, lane], indices[COLUMNS, lane], view_params, size)
        store_slot(batch, HIT_SLOT, lane, derivatives[0])
        store_slot(batch, HIT_SLOT + 1, lane, derivatives[1])
        store_slot(batch, HIT_SLOT + 2, lane, derivatives[2])
        store_slot(batch, HIT_SLOT + 3, lane, derivatives[3])


@compile_kernel
def render_depth_map(
    first_view: int,
    view_stride: int,
    scratch: ScratchBuffers,
    vertices: Array,
    faces: Array,
    uv_coordinates: Array,
    textures: Array,
    texture_height: int,
    texture_width: int,
    view_params: Array,
    face_indices: Array,
    depths: Array,
    images: Array,
) -> None:
    """Rasterize into `face_indices`, and write each covered pixel to `depths` and `images`."""
    size = face_indices.shape[1]
    indices = scratch.batch_indices
    for view in range(first_view, len(view_params), view_stride):
        rasterize_mesh(vertices[view], faces, view_params[view], size, np.bool_(False), scratch)
        for y in range(size):
            for x in range(size):
                key = scratch.z_buffer[np.uint64(y * size + x)]
                face_indices[view, y, x] = key & PAYLOAD_MASK if key else -1
        scratch.z_buffer[:] = 0
        surface = (faces, uv_coordinates, textures[view], texture_height, texture_width)
        view_depths = depths[view]
        image = images[view]
        row = column = np.int64(0)
        while row < size:
            count, row, column = _gather_pixel_batch(row, column, face_indices[view], vertices[view], faces, scratch)
            _intersect_batch(scratch.batch, indices, view_params[view], size)
            for lane in range(count):
                pixel_index = indices[ROWS, lane] * size + indices[COLUMNS, lane]
                weights = load_slot(scratch.batch, HIT_SLOT, lane)
                depth = load_slot(scratch.batch, HIT_SLOT + 1, lane)[0]
                shade_depth_map_pixel(pixel_index, indices[FACES, lane], depth, weights, surface, view_depths, image)


@compile_kernel
def backpropagate_depth_map(
    first_view: int,
    view_stride: int,
    scratch: ScratchBuffers,
    vertices: Array,
    faces: Array,
    uv_coordinates: Array,
    textures: Array,
    texture_height: int,
    texture_width: int,
    view_params: Array,
    face_indices: Array,
    grad_depths: Array,
    grad_images: Array,
    grad_vertices: Array,
    grad_textures: Array,
) -> None:
    """Add each covered pixel of `grad_depths` and `grad_images` to `grad_vertices` and `grad_textures`."""
    size = face_indices.shape[1]
    indices = scratch.batch_indices
    for view in range(first_view, len(view_params), view_stride):
        surface = (faces, uv_coordinates, textures[view], texture_height, texture_width)
        gradients = (grad_depths[view], grad_images[view], grad_vertices[view], grad_textures[view])
        row = column = np.int64(0)
        while row < size:
            count, row, column = _gather_pixel_batch(row, column, face_indices[view], vertices[view], faces, scratch)
            _differentiate_batch(scratch.batch, indices, view_params[view], size)
            for lane in range(count):
                pixel_index = indices[ROWS, lane] * size + indices[COLUMNS, lane]
                derivatives = (
                    load_slot(scratch.batch, HIT_SLOT, lane),
                    load_slot(scratch.batch, HIT_SLOT + 1, lane),
                    load_slot(scratch.batch, HIT_SLOT + 2, lane),
                    load_slot(scratch.batch, HIT_SLOT + 3, lane),
                )
                backpropagate_depth_map_pixel(pixel_index, indices[FACES, lane], derivatives, surface, gradients)
