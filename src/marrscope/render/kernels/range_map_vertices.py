"""Row kernels that convert range maps to vertices, and vertex gradients to range and pose gradients.

Rows are indexed across the whole batch, so R = N * height. Each call handles rows `start_row` to `stop_row`.
"""

from marrscope.render.kernels.jit import ONE, ZERO, Array, compile_kernel
from marrscope.render.kernels.vector_math import add_scaled, add_scaled_to_sum, dot_vectors, load_vector, store_vector


@compile_kernel
def compute_vertex_rows(
    start_row: int, stop_row: int, ranges: Array, origins: Array, directions: Array, vertices: Array
) -> None:
    """Write `origins + ranges * directions` to `vertices` `[R, 3 * width]`.

    `ranges` is `[R, width]`. `origins` and `directions` are `[height, 3 * width]`, shared by all maps.
    """
    for row in range(start_row, stop_row):
        row_ranges = ranges[row]
        row_origins = origins[row % len(origins)]
        row_directions = directions[row % len(origins)]
        row_vertices = vertices[row]
        for column in range(len(row_ranges)):
            origin = load_vector(row_origins, 3 * column)
            direction = load_vector(row_directions, 3 * column)
            store_vector(row_vertices, 3 * column, add_scaled(origin, direction, row_ranges[column]))


@compile_kernel
def backpropagate_vertex_rows(
    start_row: int,
    stop_row: int,
    grad_vertices: Array,
    vertices: Array,
    directions: Array,
    view_params: Array,
    grad_ranges: Array,
    grad_pose: Array,
) -> None:
    """Convert the camera-frame `grad_vertices` `[R, 3 * width]` to `grad_ranges` `[R, width]` and `grad_pose`.

    `grad_pose` `[R, 4, 3]` receives each row's gradient of the transposed rotation matrix, then of the translation.
    `vertices` and `directions` are as in `compute_vertex_rows`; `view_params` has one row per map.
    """
    for row in range(start_row, stop_row):
        row_grad_vertices = grad_vertices[row]
        row_vertices = vertices[row]
        row_directions = directions[row % len(directions)]
        map_params = view_params[row // len(directions)]
        rotation_row_x = load_vector(map_params, 0)
        rotation_row_y = load_vector(map_params, 3)
        rotation_row_z = load_vector(map_params, 6)
        grad_column_x = grad_column_y = grad_column_z = grad_translation = (ZERO, ZERO, ZERO)
        for column in range(grad_ranges.shape[1]):
            grad_vertex = load_vector(row_grad_vertices, 3 * column)
            x, y, z = load_vector(row_vertices, 3 * column)
            direction = load_vector(row_directions, 3 * column)
            rotated_direction = (
                dot_vectors(rotation_row_x, direction),
                dot_vectors(rotation_row_y, direction),
                dot_vectors(rotation_row_z, direction),
            )
            grad_ranges[row, column] = dot_vectors(grad_vertex, rotated_direction)
            grad_column_x = add_scaled_to_sum(grad_column_x, grad_vertex, x)
            grad_column_y = add_scaled_to_sum(grad_column_y, grad_vertex, y)
            grad_column_z = add_scaled_to_sum(grad_column_z, grad_vertex, z)
            grad_translation = add_scaled_to_sum(grad_translation, grad_vertex, ONE)
        for axis in range(3):
            grad_pose[row, 0, axis] = grad_column_x[axis]
            grad_pose[row, 1, axis] = grad_column_y[axis]
            grad_pose[row, 2, axis] = grad_column_z[axis]
            grad_pose[row, 3, axis] = grad_translation[axis]
