"""Scan conversion of a batch of screen-space triangles on the CPU.

A loop over a triangle's rows mispredicts its exit, which dominates the cost of a small triangle. The samples of those
that fit in two rows of two are therefore computed in the vectorized setup, and stored without a branch.
"""

import numpy as np

from marrscope.render.kernels.cpu_scratch import BATCH_SIZE, ScratchBuffers, load_batch_triangle, load_slot, store_slot
from marrscope.render.kernels.jit import ONE, ZERO, Array, Real, Vector, compile_kernel, compile_primitive
from marrscope.render.kernels.triangle_rasterization import (
    GRAY_PAYLOAD,
    TriangleSetup,
    compute_row_span,
    scan_triangle,
    set_up_triangle,
)
from marrscope.render.kernels.vector_math import clamp_value
from marrscope.render.kernels.z_buffer import pack_key

SETUP_SLOT = 3  # the first of the five vectors of a TriangleSetup
SPAN_SLOT = 8  # the first of two results of `_compute_short_span`
SUMMARY_SLOT = 10  # the rows of those spans, then the side length of the covered samples: 0 if there are none
SMALL_EXTENT = np.float32(2)


@compile_primitive
def _compute_short_span(setup: TriangleSetup, y: Real, resolution: int) -> tuple[Vector, Real]:
    """Return a span's first column and first two inverse depths, which are -1 outside it, and its sample count."""
    left, count, (first, slope, low, high) = compute_row_span(setup, y, resolution)
    length = np.float32(count) if y < setup[4][1] else ZERO
    # `slope * ZERO` is NaN for an infinite slope, as in `fill_span`.
    first_depth = clamp_value(first + slope * ZERO, low, high) if length > ZERO else -ONE
    second_depth = clamp_value(first + slope, low, high) if length > ONE else -ONE
    return (np.float32(left), first_depth, second_depth), length


@compile_kernel
def _set_up_batch(batch: Array, view_params: Array, resolution: int) -> None:
    for lane in range(BATCH_SIZE):
        a, b, c = load_batch_triangle(batch, lane)
        setup = set_up_triangle(a, b, c, view_params, resolution)
        store_slot(batch, SETUP_SLOT, lane, setup[0])
        store_slot(batch, SETUP_SLOT + 1, lane, setup[1])
        store_slot(batch, SETUP_SLOT + 2, lane, setup[2])
        store_slot(batch, SETUP_SLOT + 3, lane, setup[3])
        store_slot(batch, SETUP_SLOT + 4, lane, setup[4])
        start_row, stop_row, _ = setup[4]
        upper_span, upper_length = _compute_short_span(setup, start_row, resolution)
        lower_span, lower_length = _compute_short_span(setup, start_row + ONE, resolution)
        store_slot(batch, SPAN_SLOT, lane, upper_span)
        store_slot(batch, SPAN_SLOT + 1, lane, lower_span)
        row_count = stop_row - start_row
        length = upper_length if upper_length > lower_length else lower_length
        lower_row = start_row + ONE if row_count > ONE else start_row
        store_slot(batch, SUMMARY_SLOT, lane, (start_row, lower_row, row_count if row_count > SMALL_EXTENT else length))


@compile_primitive
def _store_short_span(span: Vector, row: Real, payload: int, resolution: int, z_buffer: Array) -> None:
    """Depth-test both samples of `span`. A negative inverse depth gives a negative key, which is never stored."""
    offset = np.uint64(int(row) * resolution + int(span[0]))
    next_offset = offset + np.uint64(1)
    z_buffer[offset] = max(z_buffer[offset], pack_key(span[1], payload))
    z_buffer[next_offset] = max(z_buffer[next_offset], pack_key(span[2], payload))


@compile_kernel
def rasterize_batch(
    triangle_count: int, view_params: Array, resolution: int, store_gray: bool, scratch: ScratchBuffers
) -> None:
    """Write the first `triangle_count` triangles of `scratch.batch` to `scratch.z_buffer`.

    The payload is each triangle's gray level if `store_gray` is true, and otherwise its face index.
    """
    batch = scratch.batch
    face_indices = scratch.batch_indices[0]
    small_lanes = scratch.batch_indices[1]
    large_lanes = scratch.batch_indices[2]
    _set_up_batch(batch, view_params, resolution)
    small_count = 0
    large_count = 0
    for lane in range(triangle_count):
        extent = load_slot(batch, SUMMARY_SLOT, lane)[2]
        small_lanes[np.uint64(small_count)] = lane
        large_lanes[np.uint64(large_count)] = lane
        small_count += (extent > ZERO) & (extent <= SMALL_EXTENT)
        large_count += extent > SMALL_EXTENT
    for lane in small_lanes[:small_count]:
        payload = int(load_slot(batch, SETUP_SLOT + 1, lane)[2]) if store_gray else face_indices[np.uint32(lane)]
        upper_row, lower_row, _ = load_slot(batch, SUMMARY_SLOT, lane)
        _store_short_span(load_slot(batch, SPAN_SLOT, lane), upper_row, payload, resolution, scratch.z_buffer)
        _store_short_span(load_slot(batch, SPAN_SLOT + 1, lane), lower_row, payload, resolution, scratch.z_buffer)
    for lane in large_lanes[:large_count]:
        setup = (
            load_slot(batch, SETUP_SLOT, lane),
            load_slot(batch, SETUP_SLOT + 1, lane),
            load_slot(batch, SETUP_SLOT + 2, lane),
            load_slot(batch, SETUP_SLOT + 3, lane),
            load_slot(batch, SETUP_SLOT + 4, lane),
        )
        scan_triangle(setup, GRAY_PAYLOAD if store_gray else face_indices[lane], resolution, scratch.z_buffer)
