"""Primitives for one triangle: projection, near-plane clipping, scan conversion and ray intersection.

Arrays are flat and hold one view: `vertices` and `screen_vertices` are `[3 * V]`, `vertex_cells` is `[V]`, `faces` is
`[3 * F]`, and `z_buffer` is `[resolution * resolution]`. `a`, `b` and `c` are a triangle's vertices.
"""

from typing import Any

import numpy as np

from marrscope.render.kernels.jit import ONE, ZERO, Array, Real, Vector, compile_primitive
from marrscope.render.kernels.vector_math import (
    add_scaled,
    cross_vectors,
    dot_vectors,
    load_vector,
    normalize_vector,
    quantize_intensity,
    store_vector,
    subtract_vectors,
)
from marrscope.render.kernels.view_params import (
    NEAR_PLANE_OFFSET,
    ceil_to_sample,
    compute_lambert_intensity,
    get_intrinsics,
    project_to_screen,
    transform_to_camera,
)
from marrscope.render.kernels.z_buffer import DepthRamp, fill_span

GRAY_PAYLOAD = -1  # passed instead of a face index: store the triangle's gray level in the z-buffer

FaceCells = tuple[Any, Any, Any]
# Five vectors, in the order in which `compute_row_span` and `scan_triangle` unpack them.
TriangleSetup = tuple[Vector, Vector, Vector, Vector, Vector]


@compile_primitive
def project_point(point: Vector, view_params: Array, resolution: int) -> tuple[Vector, Any]:
    """Return the column, row and inverse depth of the object-frame `point`, and its int32 cell.

    A cell is the square between four samples, packed as `column | row << 16`. It is -1 for a clipped point.
    """
    focal_length, center = get_intrinsics(view_params, resolution)
    camera_point = transform_to_camera(view_params, point)
    screen_point = project_to_screen(camera_point, focal_length, center)
    cell = ceil_to_sample(screen_point[0], resolution) | ceil_to_sample(screen_point[1], resolution) << 16
    return screen_point, np.int32(cell if -camera_point[2] >= view_params[NEAR_PLANE_OFFSET] else -1)


@compile_primitive
def project_vertex(
    vertex_index: int, vertices: Array, view_params: Array, resolution: int, screen_vertices: Array, vertex_cells: Array
) -> None:
    """Write the projection of vertex `vertex_index` to `screen_vertices`, and its cell to `vertex_cells`."""
    screen_point, cell = project_point(load_vector(vertices, 3 * vertex_index), view_params, resolution)
    store_vector(screen_vertices, 3 * vertex_index, screen_point)
    vertex_cells[np.uint64(vertex_index)] = cell


@compile_primitive
def load_face_cells(face_index: int, faces: Array, vertex_cells: Array) -> FaceCells:
    """Read the entries of `vertex_cells` that belong to the vertices of face `face_index`."""
    i, j, k = load_vector(faces, 3 * face_index)
    return vertex_cells[np.uint32(i)], vertex_cells[np.uint32(j)], vertex_cells[np.uint32(k)]


@compile_primitive
def is_clipped(cells: FaceCells) -> bool:
    """Return whether any of a triangle's `cells` marks a vertex as closer than the near plane."""
    return (cells[0] | cells[1] | cells[2]) < 0


@compile_primitive
def may_cover_samples(cells: FaceCells) -> bool:
    """Return False if the triangle with `cells` is clipped, between two rows or columns, or outside the frame."""
    # A clipped vertex makes this negative, or zero if all three are clipped.
    differing_bits = np.int32((cells[0] ^ cells[1]) | (cells[0] ^ cells[2]))
    return ((differing_bits & 0xFFFF) != 0) & (differing_bits > 0xFFFF)


@compile_primitive
def load_triangle(face_index: int, faces: Array, vertex_values: Array) -> tuple[Vector, Vector, Vector]:
    """Read the vectors in `vertex_values` `[3 * V]` that belong to the vertices of face `face_index`."""
    i, j, k = load_vector(faces, 3 * face_index)
    return load_vector(vertex_values, 3 * i), load_vector(vertex_values, 3 * j), load_vector(vertex_values, 3 * k)


@compile_primitive
def transform_triangle(
    face_index: int, vertices: Array, faces: Array, view_params: Array
) -> tuple[Vector, Vector, Vector]:
    """Return the vertices of face `face_index` in the camera frame of `view_params`."""
    a, b, c = load_triangle(face_index, faces, vertices)
    return transform_to_camera(view_params, a), transform_to_camera(view_params, b), transform_to_camera(view_params, c)


@compile_primitive
def _sort_vertices(a: Vector, b: Vector, c: Vector, axis: int) -> tuple[Vector, Vector, Vector]:
    """Order three vertices by increasing coordinate `axis`, with a sorting network."""
    a, b = (b, a) if b[axis] < a[axis] else (a, b)
    b, c = (c, b) if c[axis] < b[axis] else (b, c)
    a, b = (b, a) if b[axis] < a[axis] else (a, b)
    return a, b, c


@compile_primitive
def set_up_triangle(a: Vector, b: Vector, c: Vector, view_params: Array, resolution: int) -> TriangleSetup:
    """Compute the inputs of `scan_triangle` from screen-space vertices. Branch-free, so that it vectorizes."""
    a, b, c = _sort_vertices(a, b, c, 1)
    ab = subtract_vectors(b, a)
    ac = subtract_vectors(c, a)
    bc = subtract_vectors(c, b)
    plane_normal = cross_vectors(ab, ac)
    inverse_area = -ONE / plane_normal[2] if plane_normal[2] != ZERO else ZERO
    column_gradient = plane_normal[0] * inverse_area
    row_gradient = plane_normal[1] * inverse_area
    # The inverse-depth plane gives the normal that faces the camera, for either winding.
    focal_length, center = get_intrinsics(view_params, resolution)
    center_inverse_depth = a[2] + column_gradient * (center - a[0]) + row_gradient * (center - a[1])
    normal = normalize_vector((-column_gradient * focal_length, row_gradient * focal_length, center_inverse_depth))
    gray_level = quantize_intensity(compute_lambert_intensity(view_params, normal))
    edge_slopes = (ac[0] / ac[1], ab[0] / ab[1], bc[0] / bc[1])
    min_inverse_depth = min(a[2], min(b[2], c[2]))
    start_row = np.float32(ceil_to_sample(a[1], resolution))
    stop_row = np.float32(ceil_to_sample(c[1], resolution))
    max_inverse_depth = max(a[2], max(b[2], c[2]))
    return (
        a,
        (b[0], b[1], np.float32(gray_level)),
        edge_slopes,
        (column_gradient, row_gradient, min_inverse_depth),
        (start_row, stop_row, max_inverse_depth),
    )


@compile_primitive
def compute_row_span(setup: TriangleSetup, y: Real, resolution: int) -> tuple[Any, Any, DepthRamp]:
    """Return the first column, the sample count and the inverse depths of the triangle `setup` in row `y`.

    Every edge is evaluated from its upper end by one formula, so two triangles agree exactly on a shared edge: each
    sample belongs to one of them, and there are no cracks.
    """
    top_x, top_y, top_inverse_depth = setup[0]
    middle_x, middle_y, _ = setup[1]
    long_slope, upper_slope, lower_slope = setup[2]
    column_gradient, row_gradient, min_inverse_depth = setup[3]
    _, _, max_inverse_depth = setup[4]
    edge_x, edge_y, edge_slope = (top_x, top_y, upper_slope) if y < middle_y else (middle_x, middle_y, lower_slope)
    long_edge_column = ceil_to_sample(top_x + (y - top_y) * long_slope, resolution)
    short_edge_column = ceil_to_sample(edge_x + (y - edge_y) * edge_slope, resolution)
    left = min(long_edge_column, short_edge_column)
    count = np.int32(max(long_edge_column, short_edge_column) - left)
    inverse_depth = top_inverse_depth + column_gradient * (np.float32(left) - top_x) + row_gradient * (y - top_y)
    return left, count, (inverse_depth, column_gradient, min_inverse_depth, max_inverse_depth)


@compile_primitive
def scan_triangle(setup: TriangleSetup, payload: int, resolution: int, z_buffer: Array) -> None:
    """Write the triangle `setup` to `z_buffer` row by row. `payload` is a face index or GRAY_PAYLOAD."""
    _, _, gray_level = setup[1]
    start_row, stop_row, _ = setup[4]
    stored_payload = int(gray_level) if payload == GRAY_PAYLOAD else payload
    for row in range(int(start_row), int(stop_row)):
        left, count, ramp = compute_row_span(setup, np.float32(row), resolution)
        fill_span(z_buffer, row * resolution + left, count, ramp, stored_payload)


@compile_primitive
def _clip_edge(inside: Vector, outside: Vector, near_plane: Real) -> Vector:
    """Intersect an edge with the near plane, always from its `inside` end, so that adjacent triangles agree."""
    edge = subtract_vectors(outside, inside)
    return add_scaled(inside, edge, (-near_plane - inside[2]) / edge[2])


@compile_primitive
def _clip_triangle(a: Vector, b: Vector, c: Vector, near_plane: Real) -> tuple[int, Vector, Vector, Vector, Vector]:
    """Return the part of a triangle beyond `near_plane` as a triangle count (0 to 2) and the vertices of a fan."""
    a, b, c = _sort_vertices(a, b, c, 2)
    if -b[2] >= near_plane:
        return 2, a, b, _clip_edge(b, c, near_plane), _clip_edge(a, c, near_plane)
    triangle_count = 1 if -a[2] >= near_plane else 0
    return triangle_count, a, _clip_edge(a, b, near_plane), _clip_edge(a, c, near_plane), c


@compile_primitive
def rasterize_clipped_triangle(
    face_index: int, payload: int, vertices: Array, faces: Array, view_params: Array, resolution: int, z_buffer: Array
) -> None:
    """Clip face `face_index` at the near plane, and write the remainder to `z_buffer` with `payload`."""
    focal_length, center = get_intrinsics(view_params, resolution)
    a, b, c = transform_triangle(face_index, vertices, faces, view_params)
    triangle_count, a, b, c, d = _clip_triangle(a, b, c, view_params[NEAR_PLANE_OFFSET])
    for _ in range(triangle_count):
        screen_a = project_to_screen(a, focal_length, center)
        screen_b = project_to_screen(b, focal_length, center)
        screen_c = project_to_screen(c, focal_length, center)
        setup = set_up_triangle(screen_a, screen_b, screen_c, view_params, resolution)
        scan_triangle(setup, payload, resolution, z_buffer)
        b = c
        c = d


@compile_primitive
def intersect_triangle(a: Vector, b: Vector, c: Vector, direction: Vector) -> tuple[Real, Vector, Vector]:
    """Return the depth, barycentric weights and unnormalized normal where the ray `direction` meets a triangle."""
    ab = subtract_vectors(b, a)
    ac = subtract_vectors(c, a)
    normal = cross_vectors(ab, ac)
    determinant = dot_vectors(normal, direction)
    inverse_determinant = ONE / determinant if determinant != ZERO else ZERO
    a_cross_direction = cross_vectors(a, direction)
    # Scan conversion found the sample inside the triangle; clamping only corrects rounding on sliver triangles.
    weight_b = min(max(dot_vectors(ac, a_cross_direction) * inverse_determinant, ZERO), ONE)
    weight_c = min(max(-dot_vectors(ab, a_cross_direction) * inverse_determinant, ZERO), ONE - weight_b)
    depth = -(a[2] + weight_b * ab[2] + weight_c * ac[2])
    return depth, (ONE - weight_b - weight_c, weight_b, weight_c), normal
