"""Rasterize a mesh's `FaceClusters` on the CPU, skipping those that cannot change the z-buffer.

Where faces are much smaller than samples, most clusters lie between samples or behind nearer ones. Both tests are
conservative, and the other faces take the arithmetic of any mesh, so the z-buffer is the same bit for bit.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from marrscope.render.kernels.cluster_culling import (
    Projection,
    build_projection,
    flag_candidate_triangles,
    project_boxes,
)
from marrscope.render.kernels.cpu_scratch import (
    BATCH_SIZE,
    ScratchBuffers,
    load_batch_triangle,
    load_interleaved_vector,
    load_slot,
    store_batch_triangle,
)
from marrscope.render.kernels.cpu_triangle_batches import rasterize_batch
from marrscope.render.kernels.face_clusters import CLUSTER_SIZE, VALUES_PER_CACHE_LINE, FaceClusters
from marrscope.render.kernels.jit import ZERO, Array, compile_kernel, compile_primitive
from marrscope.render.kernels.triangle_rasterization import may_cover_samples, project_point
from marrscope.render.kernels.vector_math import clamp_value, dot_vectors, load_vector, subtract_vectors
from marrscope.render.kernels.z_buffer import pack_key

PREFETCH_DISTANCE = 12  # in clusters
LAYER_COUNT = 6  # ranges of depth, which are drawn from front to back so that each occludes the later ones


@intrinsic
def _prefetch_element(_: Any, array: Any, index: Any) -> Any:
    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data_pointer = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data_pointer, [arguments[1]]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + [cgutils.int32_t] * 3)
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # a read, into every level, of data
        return context.get_dummy_value()

    return types.void(array, types.int64), generate_ir


@compile_primitive
def _prefetch(array: Array) -> None:
    """Start loading `array` into the cache. The hardware cannot predict which clusters are read."""
    for index in range(0, len(array), VALUES_PER_CACHE_LINE):
        _prefetch_element(array, index)


@compile_primitive
def _is_occluded(bounds: Array, lane: int, resolution: int, z_buffer: Array) -> bool:
    """Return whether every sample in the `bounds` of `lane` already holds a nearer key."""
    start_column, stop_column, _ = load_slot(bounds, 0, lane)
    start_row, stop_row, max_inverse_depth = load_slot(bounds, 1, lane)
    key = pack_key(max_inverse_depth, np.int64(0))
    for row in range(int(start_row), int(stop_row)):
        for column in range(int(start_column), int(stop_column)):
            if z_buffer[np.uint64(row * resolution + column)] < key:
                return False
    return True


@compile_kernel
def _find_visible_clusters(
    clusters: FaceClusters, projection: Projection, layer: int, resolution: int, scratch: ScratchBuffers
) -> int:
    """Write the clusters of depth `layer` that pass both tests to `scratch.candidate_faces`, and count them."""
    bounds = scratch.box_bounds
    lanes = scratch.batch_indices[1]
    depth_row = projection[0][2]
    center = load_vector(clusters.center, 0)
    layers_per_depth = LAYER_COUNT / (2 * clusters.radius * math.sqrt(dot_vectors(depth_row, depth_row)))
    cluster_count = 0
    for batch_index in range(len(clusters.boxes)):
        depth = dot_vectors(depth_row, subtract_vectors(load_vector(clusters.batch_centers[batch_index], 0), center))
        if int(clamp_value(depth * layers_per_depth + LAYER_COUNT / 2, 0.0, LAYER_COUNT - 1.0)) != layer:
            continue
        project_boxes(clusters.boxes[batch_index], projection, resolution, bounds)
        lane_count = 0
        for lane in range(BATCH_SIZE):
            lanes[np.uint64(lane_count)] = lane
            lane_count += load_slot(bounds, 0, lane)[2] > ZERO
        for lane in lanes[:lane_count]:
            scratch.candidate_faces[np.uint64(cluster_count)] = batch_index * BATCH_SIZE + lane
            cluster_count += not _is_occluded(bounds, lane, resolution, scratch.z_buffer)
    return cluster_count


@compile_primitive
def _append_triangles(
    clusters: FaceClusters, cluster: int, projection: Projection, triangle_count: int, scratch: ScratchBuffers
) -> int:
    """Append the candidate triangles of `cluster` to the `triangle_count` in the batch, and return the new count."""
    triangles = clusters.triangles[cluster]
    flags = scratch.batch_indices[1]
    lanes = scratch.batch_indices[2]
    flag_candidate_triangles(triangles, projection, flags)
    lane_count = 0
    for lane in range(CLUSTER_SIZE):
        lanes[np.uint64(lane_count)] = lane
        lane_count += flags[lane]
    for index in range(lane_count):
        lane = lanes[index]
        a = load_interleaved_vector(triangles, CLUSTER_SIZE, 0, lane)
        b = load_interleaved_vector(triangles, CLUSTER_SIZE, 1, lane)
        c = load_interleaved_vector(triangles, CLUSTER_SIZE, 2, lane)
        store_batch_triangle(scratch.batch, triangle_count + index, (a, b, c))
        scratch.batch_indices[0, np.uint64(triangle_count + index)] = clusters.face_indices[cluster, np.uint32(lane)]
    return triangle_count + lane_count


@compile_kernel
def _project_batch(batch: Array, view_params: Array, resolution: int) -> None:
    """Project the triangles of `batch` in place. Those that `rasterize_mesh` would skip collapse to a point."""
    for lane in range(BATCH_SIZE):
        triangle = load_batch_triangle(batch, lane)
        a, cell_a = project_point(triangle[0], view_params, resolution)
        b, cell_b = project_point(triangle[1], view_params, resolution)
        c, cell_c = project_point(triangle[2], view_params, resolution)
        store_batch_triangle(batch, lane, (a, b, c) if may_cover_samples((cell_a, cell_b, cell_c)) else (a, a, a))


@compile_kernel
def try_rasterize_clusters(
    clusters: FaceClusters, view_params: Array, resolution: int, store_gray: bool, scratch: ScratchBuffers
) -> bool:
    """As `rasterize_mesh`, unless `clusters` may cross the near plane. Return whether they were rasterized."""
    projection, is_valid = build_projection(clusters, view_params, resolution)
    if not is_valid:
        return False
    for layer in range(LAYER_COUNT):
        cluster_count = _find_visible_clusters(clusters, projection, layer, resolution, scratch)
        triangle_count = np.int64(0)
        for index in range(cluster_count):
            later_cluster = scratch.candidate_faces[min(index + PREFETCH_DISTANCE, cluster_count - 1)]
            _prefetch(clusters.triangles[later_cluster])
            _prefetch(clusters.face_indices[later_cluster])
            triangle_count = _append_triangles(
                clusters, scratch.candidate_faces[index], projection, triangle_count, scratch
            )
            if triangle_count > BATCH_SIZE - CLUSTER_SIZE or index == cluster_count - 1:
                _project_batch(scratch.batch, view_params, resolution)
                rasterize_batch(triangle_count, view_params, resolution, store_gray, scratch)
                triangle_count = np.int64(0)
    return True
