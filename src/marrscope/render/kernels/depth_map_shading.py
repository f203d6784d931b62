"""Forward and backward primitives for one pixel of a textured depth map.

Visibility is not differentiated: the face that a pixel sees is fixed, and gradients flow through the intersection of
the pixel's ray with that face. Grid cell (r, c) holds faces 2k and 2k + 1, for k = r * (width - 1) + c.

Arrays hold one view. `faces` `[3 * F]`, `uv_coordinates` `[2 * V]` and `texture` `[C * texture_height * texture_width]`
are flat. `depths` is `[size * size]` and `image` is `[C, size * size]`, indexed by `pixel_index`. The arithmetic on a
triangle is separate from the memory accesses, so that the CPU can vectorize it.
"""

import numpy as np

from marrscope.render.kernels.jit import ONE, ZERO, Array, Real, Triangle, Vector, compile_primitive
from marrscope.render.kernels.triangle_rasterization import intersect_triangle
from marrscope.render.kernels.vector_math import (
    add_scaled,
    cross_vectors,
    dot_vectors,
    load_vector,
    scale_vector,
    subtract_vectors,
)
from marrscope.render.kernels.view_params import compute_ray_direction, get_intrinsics, transform_to_camera
from marrscope.render.kernels.z_buffer import accumulate_value

# Below this cosine between ray and normal, the geometry gradient is set to zero: it is unbounded for an edge-on face.
GRAZING_COSINE = np.float32(0.05)

TexturedSurface = tuple[Array, Array, Array, int, int]  # faces, uv_coordinates, texture, texture_height, texture_width
# The barycentric weights, then the derivatives of the second weight, the third weight and the depth by the hit point.
HitDerivatives = tuple[Vector, Vector, Vector, Vector]


@compile_primitive
def _locate_texel(coordinate: Real, texel_count: int) -> tuple[int, Real]:
    """Return the index of the texel before `coordinate`, which is in [0, 1], and the fractional offset from it."""
    position = coordinate * np.float32(texel_count - 1)
    texel_index = max(min(int(position), texel_count - 2), 0)
    return texel_index, position - np.float32(texel_index)


@compile_primitive
def _load_face_uvs(face_index: int, faces: Array, uv_coordinates: Array) -> tuple[Vector, Vector]:
    """Return the u coordinates and the v coordinates of a face's three vertices."""
    i, j, k = load_vector(faces, 3 * face_index)
    u_values = (uv_coordinates[np.uint64(2 * i)], uv_coordinates[np.uint64(2 * j)], uv_coordinates[np.uint64(2 * k)])
    v_values = (
        uv_coordinates[np.uint64(2 * i + 1)],
        uv_coordinates[np.uint64(2 * j + 1)],
        uv_coordinates[np.uint64(2 * k + 1)],
    )
    return u_values, v_values


@compile_primitive
def _load_texel_quad(texture: Array, offset: int, texture_width: int) -> tuple[Real, Real, Real, Real]:
    """Return the 2x2 texels whose top left is at `offset`, in row-major order."""
    return (
        texture[np.uint64(offset)],
        texture[np.uint64(offset + 1)],
        texture[np.uint64(offset + texture_width)],
        texture[np.uint64(offset + texture_width + 1)],
    )


@compile_primitive
def _set_up_ray(triangle: Triangle, row: int, column: int, view_params: Array, size: int) -> tuple[Triangle, Vector]:
    """Return `triangle` in the camera frame, and the direction of the pixel's ray."""
    focal_length, center = get_intrinsics(view_params, size)
    a = transform_to_camera(view_params, triangle[0])
    b = transform_to_camera(view_params, triangle[1])
    c = transform_to_camera(view_params, triangle[2])
    return (a, b, c), compute_ray_direction(column, row, focal_length, center)


@compile_primitive
def intersect_pixel_ray(
    triangle: Triangle, row: int, column: int, view_params: Array, size: int
) -> tuple[Real, Vector]:
    """Return the depth and barycentric weights of the object-frame `triangle` at `row` and `column`."""
    (a, b, c), direction = _set_up_ray(triangle, row, column, view_params, size)
    depth, weights, _ = intersect_triangle(a, b, c, direction)
    return depth, weights


@compile_primitive
def compute_hit_derivatives(triangle: Triangle, row: int, column: int, view_params: Array, size: int) -> HitDerivatives:
    """Differentiate `intersect_pixel_ray`, which solves a + s * ab + t * ac = depth * direction."""
    (a, b, c), direction = _set_up_ray(triangle, row, column, view_params, size)
    _, weights, normal = intersect_triangle(a, b, c, direction)
    determinant = dot_vectors(normal, direction)
    threshold = GRAZING_COSINE * GRAZING_COSINE * dot_vectors(normal, normal) * dot_vectors(direction, direction)
    scale = ZERO if determinant * determinant <= threshold else ONE / determinant
    return (
        weights,
        scale_vector(cross_vectors(direction, subtract_vectors(c, a)), scale),
        scale_vector(cross_vectors(subtract_vectors(b, a), direction), scale),
        scale_vector(normal, scale),
    )


@compile_primitive
def shade_depth_map_pixel(
    pixel_index: int,
    face_index: int,
    depth: Real,
    weights: Vector,
    surface: TexturedSurface,
    depths: Array,
    image: Array,
) -> None:
    """Write `depth` to `depths`, and the bilinear texture sample at `weights` of face `face_index` to `image`."""
    faces, uv_coordinates, texture, texture_height, texture_width = surface
    depths[np.uint64(pixel_index)] = depth
    if not len(image):
        return
    u_values, v_values = _load_face_uvs(face_index, faces, uv_coordinates)
    x, x_fraction = _locate_texel(dot_vectors(u_values, weights), texture_width)
    y, y_fraction = _locate_texel(dot_vectors(v_values, weights), texture_height)
    for channel in range(len(image)):
        offset = (channel * texture_height + y) * texture_width + x
        top_left, top_right, bottom_left, bottom_right = _load_texel_quad(texture, offset, texture_width)
        top = top_left + x_fraction * (top_right - top_left)
        bottom = bottom_left + x_fraction * (bottom_right - bottom_left)
        image[channel, np.uint64(pixel_index)] = top + y_fraction * (bottom - top)


@compile_primitive
def _backpropagate_texture_sample(
    pixel_index: int, face_index: int, weights: Vector, surface: TexturedSurface, grad_image: Array, grad_texture: Array
) -> Vector:
    """Add one pixel of `grad_image` to `grad_texture`, and return the gradient of `weights`."""
    faces, uv_coordinates, texture, texture_height, texture_width = surface
    u_values, v_values = _load_face_uvs(face_index, faces, uv_coordinates)
    x, x_fraction = _locate_texel(dot_vectors(u_values, weights), texture_width)
    y, y_fraction = _locate_texel(dot_vectors(v_values, weights), texture_height)
    left_weight = ONE - x_fraction
    top_weight = ONE - y_fraction
    grad_x = ZERO
    grad_y = ZERO
    for channel in range(len(grad_image)):
        grad_color = grad_image[channel, np.uint64(pixel_index)]
        grad_top = grad_color * top_weight
        grad_bottom = grad_color * y_fraction
        offset = (channel * texture_height + y) * texture_width + x
        top_left, top_right, bottom_left, bottom_right = _load_texel_quad(texture, offset, texture_width)
        grad_x += grad_top * (top_right - top_left) + grad_bottom * (bottom_right - bottom_left)
        grad_y += grad_color * (left_weight * (bottom_left - top_left) + x_fraction * (bottom_right - top_right))
        accumulate_value(grad_texture, offset, grad_top * left_weight)
        accumulate_value(grad_texture, offset + 1, grad_top * x_fraction)
        accumulate_value(grad_texture, offset + texture_width, grad_bottom * left_weight)
        accumulate_value(grad_texture, offset + texture_width + 1, grad_bottom * x_fraction)
    grad_u = grad_x * np.float32(texture_width - 1)
    grad_v = grad_y * np.float32(texture_height - 1)
    return add_scaled(scale_vector(u_values, grad_u), v_values, grad_v)


@compile_primitive
def _accumulate_vertex_gradient(grad_vertices: Array, vertex_index: int, grad_point: Vector, weight: Real) -> None:
    accumulate_value(grad_vertices, 3 * vertex_index, weight * grad_point[0])
    accumulate_value(grad_vertices, 3 * vertex_index + 1, weight * grad_point[1])
    accumulate_value(grad_vertices, 3 * vertex_index + 2, weight * grad_point[2])


@compile_primitive
def backpropagate_depth_map_pixel(
    pixel_index: int,
    face_index: int,
    derivatives: HitDerivatives,
    surface: TexturedSurface,
    gradients: tuple[Array, Array, Array, Array],
) -> None:
    """Add one pixel of the first two `gradients` to the last two.

    They are those of the depths, the image, the camera-frame vertices `[3 * V]` and the texture.
    """
    grad_depths, grad_image, grad_vertices, grad_texture = gradients
    weights = derivatives[0]
    grad_point = scale_vector(derivatives[3], grad_depths[np.uint64(pixel_index)])
    if len(grad_image):
        grad_weights = _backpropagate_texture_sample(
            pixel_index, face_index, weights, surface, grad_image, grad_texture
        )
        grad_point = add_scaled(grad_point, derivatives[1], grad_weights[1] - grad_weights[0])
        grad_point = add_scaled(grad_point, derivatives[2], grad_weights[2] - grad_weights[0])
    i, j, k = load_vector(surface[0], 3 * face_index)
    _accumulate_vertex_gradient(grad_vertices, i, grad_point, weights[0])
    _accumulate_vertex_gradient(grad_vertices, j, grad_point, weights[1])
    _accumulate_vertex_gradient(grad_vertices, k, grad_point, weights[2])
