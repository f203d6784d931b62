"""A CPU thread's working memory.

A batch holds `BATCH_SIZE` triangles or pixels, one in each lane, as a structure of arrays, so that a loop over the
lanes vectorizes. Each lane has `SLOT_COUNT` slots of one vector. The first three are a triangle's vertices.
"""

from typing import Any, NamedTuple

import numpy as np

from marrscope.render.kernels.jit import Array, Triangle, Vector, compile_primitive
from marrscope.render.kernels.z_buffer import LANE_COUNT

BATCH_SIZE = 64
SLOT_COUNT = 11


class ScratchBuffers(NamedTuple):
    """One thread's working memory. A named tuple, because Numba cannot pass a dataclass to a kernel."""

    screen_vertices: Array  # float32 [3 * V]
    vertex_cells: Array  # int32 [V]
    candidate_faces: Array  # int32 [F + 1]: indices of the faces, or clusters, that may cover a sample
    z_buffer: Array  # int64 [resolution² + LANE_COUNT]; zero between views
    batch: Array  # float32 [SLOT_COUNT * 3 * BATCH_SIZE]
    batch_indices: Array  # int32 [3, BATCH_SIZE]: each lane's face index, then rows for temporary use
    box_bounds: Array  # float32 [2 * 3 * BATCH_SIZE]: a batch of projected bounding boxes
    span_starts: Array  # int32 [resolution]: the first column that a wire may cover in each row of samples
    span_stops: Array  # int32 [resolution]: one past the last such column
    clusters: Any = None  # the `FaceClusters` of the mesh, if it has any. All threads share them


def allocate_scratch_buffers(resolution: int, vertex_count: int, face_count: int) -> ScratchBuffers:
    """Allocate buffers for a z-buffer of side `resolution` and a mesh of `vertex_count` and `face_count`."""
    return ScratchBuffers(
        screen_vertices=np.empty(3 * vertex_count, np.float32),
        vertex_cells=np.empty(vertex_count, np.int32),
        candidate_faces=np.empty(face_count + 1, np.int32),
        z_buffer=np.zeros(resolution * resolution + LANE_COUNT, np.int64),
        batch=np.zeros(SLOT_COUNT * 3 * BATCH_SIZE, np.float32),
        batch_indices=np.zeros((3, BATCH_SIZE), np.int32),
        box_bounds=np.zeros(2 * 3 * BATCH_SIZE, np.float32),
        span_starts=np.empty(resolution, np.int32),
        span_stops=np.empty(resolution, np.int32),
    )


@compile_primitive
def store_interleaved_vector(array: Array, lane_count: int, slot: int, lane: int, vector: Vector) -> None:
    """Write `vector` to `slot` of `lane` in `array`, which has the layout of a batch with `lane_count` lanes."""
    offset = np.uint64(3 * lane_count * slot + lane)
    array[offset] = vector[0]
    array[offset + np.uint64(lane_count)] = vector[1]
    array[offset + np.uint64(2 * lane_count)] = vector[2]


@compile_primitive
def load_interleaved_vector(array: Array, lane_count: int, slot: int, lane: int) -> Vector:
    """Read `slot` of `lane` in `array`, which has the layout of a batch with `lane_count` lanes."""
    offset = np.uint64(3 * lane_count * slot + lane)
    return array[offset], array[offset + np.uint64(lane_count)], array[offset + np.uint64(2 * lane_count)]


@compile_primitive
def store_slot(batch: Array, slot: int, lane: int, vector: Vector) -> None:
    """Write `vector` to `slot` of `lane` in `batch`."""
    store_interleaved_vector(batch, np.int64(BATCH_SIZE), np.int64(slot), lane, vector)


@compile_primitive
def load_slot(batch: Array, slot: int, lane: int) -> Vector:
    """Read `slot` of `lane` in `batch`."""
    return load_interleaved_vector(batch, np.int64(BATCH_SIZE), np.int64(slot), lane)


@compile_primitive
def store_batch_triangle(batch: Array, lane: int, triangle: Triangle) -> None:
    """Write `triangle` to the first three slots of `lane` in `batch`."""
    store_slot(batch, 0, lane, triangle[0])
    store_slot(batch, 1, lane, triangle[1])
    store_slot(batch, 2, lane, triangle[2])


@compile_primitive
def load_batch_triangle(batch: Array, lane: int) -> Triangle:
    """Read the first three slots of `lane` in `batch`."""
    return load_slot(batch, 0, lane), load_slot(batch, 1, lane), load_slot(batch, 2, lane)
