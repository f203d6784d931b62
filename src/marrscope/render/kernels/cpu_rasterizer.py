"""CPU routines that fill and resolve the z-buffer of one view."""

import math

import numpy as np

from marrscope.render.kernels.capsule_intersection import Capsule, compute_screen_bounds, intersect_capsule
from marrscope.render.kernels.cpu_cluster_rasterizer import try_rasterize_clusters
from marrscope.render.kernels.cpu_scratch import BATCH_SIZE, ScratchBuffers, store_batch_triangle
from marrscope.render.kernels.cpu_triangle_batches import rasterize_batch
from marrscope.render.kernels.face_clusters import FaceClusters
from marrscope.render.kernels.jit import EPSILON, ONE, ZERO, Array, compile_kernel, compile_primitive
from marrscope.render.kernels.mesh_shading import resolve_gray_pixel
from marrscope.render.kernels.triangle_rasterization import (
    GRAY_PAYLOAD,
    is_clipped,
    load_face_cells,
    load_triangle,
    may_cover_samples,
    project_vertex,
    rasterize_clipped_triangle,
)
from marrscope.render.kernels.vector_math import quantize_intensity
from marrscope.render.kernels.view_params import (
    NEAR_PLANE_OFFSET,
    ceil_to_sample,
    compute_lambert_intensity,
    compute_ray_direction,
    get_intrinsics,
)
from marrscope.render.kernels.z_buffer import GRAY_LEVEL_MASK, pack_key


@compile_kernel
def _project_vertices(
    vertices: Array, view_params: Array, resolution: int, screen_vertices: Array, vertex_cells: Array
) -> bool:
    """Fill `screen_vertices` and `vertex_cells`, and return whether any vertex is clipped."""
    for vertex_index in range(len(vertex_cells)):
        project_vertex(vertex_index, vertices, view_params, resolution, screen_vertices, vertex_cells)
    cell_bits = np.int32(0)
    for vertex_index in range(len(vertex_cells)):
        cell_bits = np.int32(cell_bits | vertex_cells[vertex_index])
    return bool(cell_bits < 0)


@compile_kernel
def _find_candidate_faces(faces: Array, vertex_cells: Array, candidate_faces: Array) -> int:
    """Write the faces that may cover a sample to `candidate_faces`, and return their count."""
    candidate_count = 0
    for face_index in range(len(faces) // 3):  # branch-free: in a dense mesh, the test's result is unpredictable
        candidate_faces[np.uint64(candidate_count)] = face_index
        candidate_count += may_cover_samples(load_face_cells(face_index, faces, vertex_cells))
    return candidate_count


@compile_primitive
def _try_clusters(
    clusters: FaceClusters | None, view_params: Array, resolution: int, store_gray: bool, scratch: ScratchBuffers
) -> bool:
    """Rasterize `clusters` and return True, if they suit the view. Numba compiles nothing for a None parameter."""
    if clusters is None:
        return False
    return bool(try_rasterize_clusters(clusters, view_params, resolution, store_gray, scratch))


@compile_kernel
def rasterize_mesh(
    vertices: Array, faces: Array, view_params: Array, resolution: int, store_gray: bool, scratch: ScratchBuffers
) -> None:
    """Write one view of the flat `vertices` `[3 * V]` and `faces` `[3 * F]` to `scratch.z_buffer`.

    The payload is each face's gray level if `store_gray` is true, and otherwise its index.
    """
    if _try_clusters(scratch.clusters, view_params, resolution, store_gray, scratch):
        return
    if _project_vertices(vertices, view_params, resolution, scratch.screen_vertices, scratch.vertex_cells):
        for face_index in range(len(faces) // 3):
            if is_clipped(load_face_cells(face_index, faces, scratch.vertex_cells)):
                payload = GRAY_PAYLOAD if store_gray else face_index
                rasterize_clipped_triangle(
                    face_index, payload, vertices, faces, view_params, resolution, scratch.z_buffer
                )
    candidate_count = _find_candidate_faces(faces, scratch.vertex_cells, scratch.candidate_faces)
    for batch_start in range(0, candidate_count, BATCH_SIZE):
        batch_faces = scratch.candidate_faces[batch_start : min(batch_start + BATCH_SIZE, candidate_count)]
        for lane in range(len(batch_faces)):
            store_batch_triangle(scratch.batch, lane, load_triangle(batch_faces[lane], faces, scratch.screen_vertices))
            scratch.batch_indices[0, lane] = batch_faces[lane]
        rasterize_batch(len(batch_faces), view_params, resolution, store_gray, scratch)


@compile_primitive
def rasterize_capsule(capsule: Capsule, view_params: Array, resolution: int, scratch: ScratchBuffers) -> None:
    """Write the gray levels of `capsule` to `scratch.z_buffer`, and widen each row's span in `scratch` to cover it."""
    focal_length, center = get_intrinsics(view_params, resolution)
    start, end, screen_radius = compute_screen_bounds(capsule, view_params, resolution)
    if abs(end[1] - start[1]) > ONE:
        slope = (end[0] - start[0]) / (end[1] - start[1])
        half_span = screen_radius * math.sqrt(ONE + slope * slope)
    else:  # nearly horizontal: only the bounding box limits the span
        slope = ZERO
        half_span = ONE / EPSILON
    min_x = min(start[0], end[0]) - screen_radius
    max_x = max(start[0], end[0]) + screen_radius
    start_row = ceil_to_sample(min(start[1], end[1]) - screen_radius, resolution)
    stop_row = ceil_to_sample(max(start[1], end[1]) + screen_radius, resolution)
    for y in range(start_row, stop_row):
        axis_x = start[0] + (np.float32(y) - start[1]) * slope
        start_column = ceil_to_sample(max(axis_x - half_span, min_x), resolution)
        stop_column = ceil_to_sample(min(axis_x + half_span, max_x), resolution)
        scratch.span_starts[y] = min(scratch.span_starts[y], start_column)
        scratch.span_stops[y] = max(scratch.span_stops[y], stop_column)
        for x in range(start_column, stop_column):
            direction = compute_ray_direction(x, y, focal_length, center)
            depth, normal = intersect_capsule(capsule, direction, view_params[NEAR_PLANE_OFFSET])
            key = pack_key(ONE / depth, quantize_intensity(compute_lambert_intensity(view_params, normal)))
            offset = np.uint32(y * resolution + x)
            scratch.z_buffer[offset] = max(scratch.z_buffer[offset], key if depth > ZERO else 0)


@compile_kernel
def resolve_gray_row(
    row: int, start_column: int, stop_column: int, samples: int, z_buffer: Array, image: Array
) -> None:
    """Write pixels `start_column` to `stop_column` of `row` to `image`, and clear their samples in `z_buffer`."""
    columns = range(np.uint64(start_column), np.uint64(stop_column))
    if samples == 1 and len(image) == 1:
        image_row = image[0, row]
        row_keys = z_buffer[row * image.shape[1] :]
        for column in columns:
            image_row[column] = row_keys[column] & GRAY_LEVEL_MASK
    elif samples == 2:  # passed as a constant, so that the loop over samples unrolls
        for column in columns:
            resolve_gray_pixel(row, np.int64(column), 2, z_buffer, image)
    else:
        for column in columns:
            resolve_gray_pixel(row, np.int64(column), samples, z_buffer, image)
    for y in range(row * samples, (row + 1) * samples):
        row_offset = y * image.shape[1] * samples
        z_buffer[row_offset + start_column * samples : row_offset + stop_column * samples] = 0
