"""Group a mesh's faces into small, compact clusters, each with an oriented bounding box."""

import math
from typing import NamedTuple

import numpy as np

from marrscope.render.kernels.cpu_scratch import (
    BATCH_SIZE,
    load_interleaved_vector,
    store_interleaved_vector,
    store_slot,
)
from marrscope.render.kernels.jit import (
    EPSILON,
    HALF,
    ONE,
    ZERO,
    Array,
    Real,
    Triangle,
    Vector,
    compile_kernel,
    compile_primitive,
)
from marrscope.render.kernels.triangle_rasterization import load_triangle
from marrscope.render.kernels.vector_math import (
    add_scaled,
    add_vectors,
    cross_vectors,
    dot_vectors,
    normalize_vector,
    scale_vector,
    store_vector,
    subtract_vectors,
)

CLUSTER_SIZE = 16
BOX_SLOT_COUNT = 4  # the center, then three half axes
# Relative to a coordinate's magnitude. It exceeds the rounding error of any float32 transform here.
ROUNDING_MARGIN = np.float32(4e-6)
ANGLE_COUNT = 3  # orientations of a box that are tried, over a quarter turn
STEP_COSINE = np.float32(math.cos(math.pi / 2 / ANGLE_COUNT))
STEP_SINE = np.float32(math.sin(math.pi / 2 / ANGLE_COUNT))
VALUES_PER_CACHE_LINE = 16


class FaceClusters(NamedTuple):
    """C clusters of `CLUSTER_SIZE` faces. Repetitions of the last face make C a multiple of `BATCH_SIZE`."""

    face_indices: Array  # int32 [C, CLUSTER_SIZE]
    triangles: Array  # float32 [C, 9 * CLUSTER_SIZE]: the faces' vertices, one face in each lane
    boxes: Array  # float32 [C / BATCH_SIZE, 3 * BOX_SLOT_COUNT * BATCH_SIZE]: batches, one cluster in each lane
    batch_centers: Array  # float32 [C / BATCH_SIZE, 3]
    center: Array  # float32 [3], of a sphere around all boxes
    radius: Real


@compile_kernel
def _compute_positions(vertices: Array, faces: Array, positions: Array) -> None:
    """Write the sum of each face's vertices to `positions` `[F, 3]`."""
    for face_index in range(len(positions)):
        a, b, c = load_triangle(face_index, faces, vertices)
        store_vector(positions[face_index], 0, add_vectors(add_vectors(a, b), c))


@compile_primitive
def _find_longest_axis(positions: Array) -> int:
    """Return the axis along which a sample of `positions` `[F, 3]` is most spread out."""
    longest_axis = 0
    longest_extent = ZERO
    for axis in range(3):
        low = high = positions[0, axis]
        for index in range(0, len(positions), 1 + len(positions) // 64):
            low = min(low, positions[np.uint64(index), axis])
            high = max(high, positions[np.uint64(index), axis])
        if high - low > longest_extent:
            longest_axis = axis
            longest_extent = high - low
    return longest_axis


@compile_primitive
def _partition_faces(positions: Array, order: Array, split: int) -> None:
    """Reorder both arrays so that the `split` lowest positions along their longest axis are first (quickselect)."""
    values = positions[:, _find_longest_axis(positions)]
    low = 0
    high = len(order) - 1
    while low < high:
        pivot = values[split]
        left = low
        right = high
        while left <= right:
            while values[np.uint64(left)] < pivot:
                left += 1
            while values[np.uint64(right)] > pivot:
                right -= 1
            if left <= right:
                i = np.uint64(left)
                j = np.uint64(right)
                order[i], order[j] = order[j], order[i]
                for axis in range(3):
                    positions[i, axis], positions[j, axis] = positions[j, axis], positions[i, axis]
                left += 1
                right -= 1
        low = left if right < split else low
        high = right if split < left else high


@compile_kernel
def _sort_faces(positions: Array, order: Array) -> None:
    """Reorder both arrays as the leaves of a k-d tree, each of which but the last has `CLUSTER_SIZE` faces."""
    split = CLUSTER_SIZE
    while 2 * split < len(order):
        split *= 2
    while split >= CLUSTER_SIZE:
        for start in range(0, len(order) - split, 2 * split):
            _partition_faces(positions[start : start + 2 * split], order[start : start + 2 * split], split)
        split //= 2


@compile_primitive
def _compute_extent(triangles: Array, axis: Vector) -> tuple[Real, Real]:
    """Return the lowest and highest coordinate along `axis` of one cluster's `triangles`."""
    low = np.float32(np.inf)
    high = -low
    for lane in range(CLUSTER_SIZE):
        a = dot_vectors(load_interleaved_vector(triangles, CLUSTER_SIZE, 0, lane), axis)
        b = dot_vectors(load_interleaved_vector(triangles, CLUSTER_SIZE, 1, lane), axis)
        c = dot_vectors(load_interleaved_vector(triangles, CLUSTER_SIZE, 2, lane), axis)
        low = min(low, min(a, b, c))
        high = max(high, max(a, b, c))
    return low, high


@compile_primitive
def _minimize_perimeter(triangles: Array, first: Vector, second: Vector) -> tuple[Vector, Vector]:
    """Return the orthogonal axes `first` and `second`, rotated in their plane to fit `triangles` more tightly."""
    best_axes = (first, second)
    best_perimeter = np.float32(np.inf)
    for _ in range(ANGLE_COUNT):
        first_low, first_high = _compute_extent(triangles, first)
        second_low, second_high = _compute_extent(triangles, second)
        perimeter = (first_high - first_low) + (second_high - second_low)
        if perimeter < best_perimeter:
            best_axes = (first, second)
            best_perimeter = perimeter
        rotated_first = add_scaled(scale_vector(first, STEP_COSINE), second, STEP_SINE)
        second = add_scaled(scale_vector(second, STEP_COSINE), first, -STEP_SINE)
        first = rotated_first
    return best_axes


@compile_primitive
def _select_box_axes(face_indices: Array, vertices: Array, faces: Array, triangles: Array) -> Triangle:
    """Return orthonormal axes for one cluster, the last of them near its mean normal."""
    longest_edge = (ZERO, ZERO, ZERO)
    normal_sum = (ZERO, ZERO, ZERO)
    for face_index in face_indices:
        a, b, c = load_triangle(face_index, faces, vertices)
        edge = subtract_vectors(b, a)
        longest_edge = edge if dot_vectors(edge, edge) > dot_vectors(longest_edge, longest_edge) else longest_edge
        normal = cross_vectors(edge, subtract_vectors(c, a))
        normal_sum = add_scaled(normal_sum, normal, math.copysign(ONE, dot_vectors(normal, normal_sum)))
    first = normalize_vector(longest_edge)
    second = normalize_vector(cross_vectors(normalize_vector(normal_sum), first))
    first, second = _minimize_perimeter(triangles, first, second)
    third = cross_vectors(first, second)
    error = (
        abs(dot_vectors(first, second)) + abs(dot_vectors(first, first) - ONE) + abs(dot_vectors(third, third) - ONE)
    )
    if error < ROUNDING_MARGIN / np.float32(4):
        return first, second, third
    return (ONE, ZERO, ZERO), (ZERO, ONE, ZERO), (ZERO, ZERO, ONE)


@compile_kernel
def _fill_clusters(vertices: Array, faces: Array, face_indices: Array, triangles: Array, boxes: Array) -> None:
    for cluster in range(len(face_indices)):
        cluster_triangles = triangles[cluster]
        for lane in range(CLUSTER_SIZE):
            triangle = load_triangle(face_indices[cluster, lane], faces, vertices)
            for corner in range(3):
                store_interleaved_vector(cluster_triangles, CLUSTER_SIZE, corner, lane, triangle[corner])
        axes = _select_box_axes(face_indices[cluster], vertices, faces, cluster_triangles)
        magnitude = EPSILON
        for coordinate in cluster_triangles:
            magnitude = max(magnitude, abs(coordinate))
        center = (ZERO, ZERO, ZERO)
        for index in range(3):
            low, high = _compute_extent(cluster_triangles, axes[index])
            center = add_scaled(center, axes[index], HALF * (low + high))
            half_axis = scale_vector(axes[index], HALF * (high - low) + ROUNDING_MARGIN * magnitude)
            store_slot(boxes[cluster // BATCH_SIZE], 1 + index, cluster % BATCH_SIZE, half_axis)
        store_slot(boxes[cluster // BATCH_SIZE], 0, cluster % BATCH_SIZE, center)


def _allocate_aligned_rows(row_count: int, row_length: int, dtype: type) -> Array:
    """Return an uninitialized array of a 4-byte `dtype` that starts at a cache line."""
    values: Array = np.empty(row_count * row_length + VALUES_PER_CACHE_LINE, dtype)
    start = -(values.ctypes.data // values.itemsize) % VALUES_PER_CACHE_LINE
    return values[start : start + row_count * row_length].reshape(row_count, row_length)


def build_face_clusters(vertices: Array, faces: Array) -> FaceClusters:
    """Cluster the flat int32 `faces` `[3 * F]` of the flat float32 `vertices` `[3 * V]`, which must be finite."""
    face_count = len(faces) // 3
    positions = np.empty((face_count, 3), np.float32)
    order = np.arange(face_count, dtype=np.int32)
    _compute_positions(vertices, faces, positions)
    _sort_faces(positions, order)
    padded_order = np.pad(order, (0, -face_count % (CLUSTER_SIZE * BATCH_SIZE)), "edge").reshape(-1, CLUSTER_SIZE)
    face_indices = _allocate_aligned_rows(len(padded_order), CLUSTER_SIZE, np.int32)
    face_indices[:] = padded_order
    triangles = _allocate_aligned_rows(len(padded_order), 9 * CLUSTER_SIZE, np.float32)
    boxes = _allocate_aligned_rows(len(padded_order) // BATCH_SIZE, 3 * BOX_SLOT_COUNT * BATCH_SIZE, np.float32)
    _fill_clusters(vertices, faces, face_indices, triangles, boxes)
    box_slots = boxes.reshape(len(boxes), BOX_SLOT_COUNT, 3, BATCH_SIZE)
    center = (box_slots[:, 0].min((0, 2)) + box_slots[:, 0].max((0, 2))) / np.float32(2)
    distances = np.linalg.norm(box_slots[:, 0] - center[:, None], axis=1)
    radius = (distances + np.sqrt(np.square(box_slots[:, 1:]).sum((1, 2)))).max()
    return FaceClusters(face_indices, triangles, boxes, box_slots[:, 0].mean(2), center, radius)
