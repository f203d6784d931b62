"""The packed pose, camera and light of one view, and the transforms and shading that read them.

`view_params` is one float32 row: a row-major 3x3 rotation matrix, then the fields at the offsets below. In the camera
frame the camera is at the origin and depth is -z. A sample is one z-buffer entry: `resolution`, the z-buffer's side
length, is the image size times `samples`, and sample centers have integer coordinates.
"""

from typing import Any

import numpy as np

from marrscope.render.kernels.jit import HALF, ONE, ZERO, Array, Real, Vector, compile_primitive
from marrscope.render.kernels.vector_math import add_scaled, clamp_value, dot_vectors, load_vector

TRANSLATION_OFFSET = 9
FOCAL_LENGTH_OFFSET = 12
NEAR_PLANE_OFFSET = 13
LIGHT_DIRECTION_OFFSET = 14
AMBIENT_OFFSET = 17
DIFFUSE_OFFSET = 18
VIEW_PARAMS_LENGTH = 19


@compile_primitive
def rotate_to_camera(view_params: Array, direction: Vector) -> Vector:
    """Rotate `direction` from the object frame to the camera frame of `view_params`."""
    return (
        dot_vectors(load_vector(view_params, 0), direction),
        dot_vectors(load_vector(view_params, 3), direction),
        dot_vectors(load_vector(view_params, 6), direction),
    )


@compile_primitive
def transform_to_camera(view_params: Array, point: Vector) -> Vector:
    """Transform `point` from the object frame to the camera frame of `view_params`."""
    return add_scaled(rotate_to_camera(view_params, point), load_vector(view_params, TRANSLATION_OFFSET), ONE)


@compile_primitive
def get_intrinsics(view_params: Array, resolution: int) -> tuple[Real, Real]:
    """Return the focal length and the principal point of `view_params`, in samples at `resolution`."""
    half_resolution = np.float32(resolution) * HALF
    return view_params[FOCAL_LENGTH_OFFSET] * half_resolution, half_resolution - HALF


@compile_primitive
def project_to_screen(point: Vector, focal_length: Real, center: Real) -> Vector:
    """Return the column, row and inverse depth of the camera-frame `point`, given the intrinsics in samples."""
    inverse_depth = -ONE / point[2]
    column = center + focal_length * point[0] * inverse_depth
    row = center - focal_length * point[1] * inverse_depth
    return column, row, inverse_depth


@compile_primitive
def compute_ray_direction(column: int, row: int, focal_length: Real, center: Real) -> Vector:
    """Return the direction through the sample at `column` and `row`, with z = -1 so that the ray parameter is depth."""
    sample_pitch = ONE / focal_length
    return (np.float32(column) - center) * sample_pitch, (center - np.float32(row)) * sample_pitch, -ONE


@compile_primitive
def ceil_to_sample(position: Real, resolution: int) -> Any:
    """Return the int32 index of the first sample at or after `position`, clamped to [0, `resolution`]."""
    position = clamp_value(position, ZERO, np.float32(resolution))
    truncated = np.int32(position)  # math.ceil would call the C library, which halves the rasterizer's speed
    return np.int32(truncated + (np.float32(truncated) < position))


@compile_primitive
def compute_lambert_intensity(view_params: Array, normal: Vector) -> Real:
    """Return the ambient plus diffuse intensity of the light in `view_params` for the camera-frame unit `normal`."""
    cosine = dot_vectors(normal, load_vector(view_params, LIGHT_DIRECTION_OFFSET))
    return view_params[AMBIENT_OFFSET] + view_params[DIFFUSE_OFFSET] * (cosine if cosine > ZERO else ZERO)
