"""Conservative tests of whether a cluster's box, or one of its triangles, may cover a sample.

They use a homogeneous projection matrix and fused arithmetic, which is faster than the rasterizer's projection and
rounds differently. Every bound is widened by more than the difference.
"""

import math

import numpy as np

from marrscope.render.kernels.cpu_scratch import BATCH_SIZE, load_interleaved_vector, load_slot, store_slot
from marrscope.render.kernels.face_clusters import CLUSTER_SIZE, ROUNDING_MARGIN, FaceClusters
from marrscope.render.kernels.jit import ONE, ZERO, Array, Real, Triangle, Vector, compile_kernel, compile_primitive
from marrscope.render.kernels.vector_math import (
    add_scaled,
    clamp_value,
    dot_vectors,
    load_vector,
    multiply_add,
    scale_vector,
)
from marrscope.render.kernels.view_params import NEAR_PLANE_OFFSET, TRANSLATION_OFFSET, get_intrinsics

# The rows and the translation of the map from a point to (column * depth, row * depth, depth), then the bounds on the
# rounding errors of a column or row, and of a depth.
Projection = tuple[Triangle, Vector, Real, Real]


@compile_primitive
def _compute_length(vector: Vector) -> Real:
    return math.sqrt(dot_vectors(vector, vector))


@compile_primitive
def build_projection(clusters: FaceClusters, view_params: Array, resolution: int) -> tuple[Projection, bool]:
    """Return a view's projection, and whether it is valid: no part of `clusters` may cross the near plane."""
    focal_length, center = get_intrinsics(view_params, resolution)
    x_row = load_vector(view_params, 0)
    y_row = load_vector(view_params, 3)
    depth_row = scale_vector(load_vector(view_params, 6), -ONE)
    x, y, z = load_vector(view_params, TRANSLATION_OFFSET)
    rows = (
        add_scaled(scale_vector(depth_row, center), x_row, focal_length),
        add_scaled(scale_vector(depth_row, center), y_row, -focal_length),
        depth_row,
    )
    translation = (focal_length * x - center * z, -focal_length * y - center * z, -z)
    mesh_center = load_vector(clusters.center, 0)
    scale = max(_compute_length(x_row), _compute_length(y_row), _compute_length(depth_row))
    depth_margin = ROUNDING_MARGIN * (
        scale * (_compute_length(mesh_center) + clusters.radius) + _compute_length((x, y, z))
    )
    min_depth = dot_vectors(depth_row, mesh_center) - z - scale * clusters.radius - depth_margin - depth_margin
    screen_margin = (focal_length + np.float32(resolution)) * depth_margin / min_depth
    return (rows, translation, screen_margin, depth_margin), min_depth > max(view_params[NEAR_PLANE_OFFSET], ZERO)


@compile_primitive
def _add_dot_product(a: Vector, b: Vector, addend: Real) -> Real:
    return multiply_add(a[0], b[0], multiply_add(a[1], b[1], multiply_add(a[2], b[2], addend)))


@compile_primitive
def _transform_vector(rows: Triangle, vector: Vector, translation: Vector) -> Vector:
    return (
        _add_dot_product(rows[0], vector, translation[0]),
        _add_dot_product(rows[1], vector, translation[1]),
        _add_dot_product(rows[2], vector, translation[2]),
    )


@compile_primitive
def _project_approximately(point: Vector, projection: Projection) -> Vector:
    """Return the column, row and depth of `point`."""
    x, y, depth = _transform_vector(projection[0], point, projection[1])
    inverse_depth = ONE / depth
    return x * inverse_depth, y * inverse_depth, depth


@compile_primitive
def _bound_box_samples(
    axes: Triangle, axis: int, position: Real, scale: Real, margin: Real, limit: Real
) -> tuple[Real, Real]:
    """Return the start and stop sample along `axis` of the box with the transformed half `axes` around `position`."""
    # Moving by d changes x / depth by (d.x - d.depth * x / depth) / (the new depth).
    extent = abs(multiply_add(-position, axes[0][2], axes[0][axis]))
    extent += abs(multiply_add(-position, axes[1][2], axes[1][axis]))
    extent += abs(multiply_add(-position, axes[2][2], axes[2][axis]))
    extent = multiply_add(extent, scale, margin)
    return np.ceil(clamp_value(position - extent, ZERO, limit)), np.ceil(clamp_value(position + extent, ZERO, limit))


@compile_kernel
def project_boxes(boxes: Array, projection: Projection, resolution: int, bounds: Array) -> None:
    """Project one batch of `boxes` to two slots of the batch `bounds`.

    They hold the start column, stop column and sample count, then the start row, stop row and largest inverse depth.
    """
    rows, _, screen_margin, depth_margin = projection
    limit = np.float32(resolution)
    origin = (-ZERO, -ZERO, -ZERO)  # the compiler omits an addition of negative zero
    for lane in range(BATCH_SIZE):
        column, row, depth = _project_approximately(load_slot(boxes, 0, lane), projection)
        axes = (
            _transform_vector(rows, load_slot(boxes, 1, lane), origin),
            _transform_vector(rows, load_slot(boxes, 2, lane), origin),
            _transform_vector(rows, load_slot(boxes, 3, lane), origin),
        )
        max_inverse_depth = ONE / (depth - depth_margin - abs(axes[0][2]) - abs(axes[1][2]) - abs(axes[2][2]))
        start_column, stop_column = _bound_box_samples(axes, 0, column, max_inverse_depth, screen_margin, limit)
        start_row, stop_row = _bound_box_samples(axes, 1, row, max_inverse_depth, screen_margin, limit)
        store_slot(bounds, 0, lane, (start_column, stop_column, (stop_column - start_column) * (stop_row - start_row)))
        store_slot(bounds, 1, lane, (start_row, stop_row, max_inverse_depth))


@compile_primitive
def _may_span_sample(a: Real, b: Real, c: Real, margin: Real) -> bool:
    low = a if a < b else b
    high = a if a > b else b
    return bool(np.ceil((low if low < c else c) - margin) <= (high if high > c else c) + margin)


@compile_kernel
def flag_candidate_triangles(triangles: Array, projection: Projection, flags: Array) -> None:
    """Set each of `flags` to whether that lane of one cluster's `triangles` may cover a sample."""
    margin = projection[2]
    for lane in range(CLUSTER_SIZE):
        a = _project_approximately(load_interleaved_vector(triangles, CLUSTER_SIZE, 0, lane), projection)
        b = _project_approximately(load_interleaved_vector(triangles, CLUSTER_SIZE, 1, lane), projection)
        c = _project_approximately(load_interleaved_vector(triangles, CLUSTER_SIZE, 2, lane), projection)
        flags[lane] = _may_span_sample(a[0], b[0], c[0], margin) & _may_span_sample(a[1], b[1], c[1], margin)
