"""Decoding of a pose and a light from unbounded values, fused into one forward and one backward kernel."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from marrscope.render import run_row_kernel
from marrscope.render.kernels import (
    ONE,
    ZERO,
    Array,
    Real,
    Vector,
    add_scaled,
    blend_vectors,
    compile_kernel,
    compile_primitive,
    cross_vectors,
    dot_vectors,
    load_vector,
    normalize_vector,
    scale_vector,
    store_vector,
)
from marrscope.utils.devices import get_constant

# A parameter is `center + range * tanh(gain * value)`. Angles are in degrees.
YAW, PITCH, ROLL, SHIFT_X, SHIFT_Y, SCALE, RELATIVE_HEIGHT, LIGHT_X, LIGHT_Y, AMBIENT, DIFFUSE = range(11)
PARAMETER_CENTERS = (0, 0, 0, 0, 0, 1, 1, 0, 0.3, 0.37, 0.8)
PARAMETER_RANGES = (80, 30, 20, 0.35, 0.35, 0.25, 0.15, 2, 2, 0.3, 0.3)
PARAMETER_GAINS = (1.3, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5)
PARAMETER_COUNT = len(PARAMETER_CENTERS)
FLATTENED_DEPTH_SCALE = np.float32(0.02)  # `flat` and `relief` keep enough depth for the z-buffer to find the front
RADIANS_PER_DEGREE = np.float32(math.pi / 180)

# Indices into the kernels' `options`.
IS_SHADED, IS_SOLID = range(2)


class Poses(NamedTuple):
    """The poses and lights of N images. Only the first three fields are differentiable."""

    matrices: Tensor  # [N, 3, 3], from the unscaled surface to the viewer's frame
    shifts: Tensor  # [N, 3], added after `matrices`
    lighting: Tensor  # [N, 8], the argument of `shade_surface`
    yaw: Tensor  # [N], in degrees
    rotations: Tensor  # [N, 3, 3]
    scales: Tensor  # [N, 3], along the object's axes


@compile_primitive
def _compute_sin_cos(degrees: Real) -> tuple[Real, Real]:
    return np.float32(math.sin(degrees * RADIANS_PER_DEGREE)), np.float32(math.cos(degrees * RADIANS_PER_DEGREE))


@compile_primitive
def _rotate_axis(axis: Vector, parameters: Array) -> Vector:
    """Return `axis` multiplied by the matrix that `geometry.turn` gives for the angles in `parameters`."""
    x, y, z = axis
    sin, cos = _compute_sin_cos(parameters[YAW])
    x, z = cos * x + sin * z, cos * z - sin * x
    sin, cos = _compute_sin_cos(parameters[PITCH])
    y, z = cos * y - sin * z, cos * z + sin * y
    sin, cos = _compute_sin_cos(parameters[ROLL])
    return cos * x - sin * y, cos * y + sin * x, z


@compile_primitive
def _load_column(matrix: Array, column: int) -> Vector:
    return matrix[0, column], matrix[1, column], matrix[2, column]


@compile_primitive
def _get_light_vector(parameters: Array) -> Vector:
    return parameters[LIGHT_X], parameters[LIGHT_Y], ONE


@compile_kernel
def _decode_rows(
    start: int,
    stop: int,
    values: Array,
    pivot_offset: Array,
    magnification: Array,
    bounds: Array,
    options: Array,
    parameters: Array,
    matrices: Array,
    shifts: Array,
    lighting: Array,
    rotations: Array,
    scales: Array,
) -> None:
    for view in range(start, stop):
        row = parameters[view]
        for index in range(PARAMETER_COUNT):
            row[index] = bounds[0, index] + bounds[1, index] * math.tanh(bounds[2, index] * values[view, index])
        store_vector(scales[view], 0, (row[SCALE], row[SCALE] * row[RELATIVE_HEIGHT], row[SCALE]))
        light_direction = normalize_vector(_get_light_vector(row))
        store_vector(lighting[view], 0, (ZERO, ZERO, ONE))
        store_vector(lighting[view], 3, (ZERO, ZERO, ONE))
        for column in range(3):
            axis = _rotate_axis((np.float32(column == 0), np.float32(column == 1), np.float32(column == 2)), row)
            scale = magnification[0] * scales[view, column]
            if column == 2 and not options[IS_SOLID]:
                scale = scale * FLATTENED_DEPTH_SCALE
            for index in range(3):
                rotations[view, index, column] = axis[index]
                matrices[view, index, column] = axis[index] * scale
            if options[IS_SHADED]:
                lighting[view, column] = dot_vectors(light_direction, axis)
            if options[IS_SOLID]:
                lighting[view, 3 + column] = axis[2]
        lighting[view, 6] = row[AMBIENT] if options[IS_SHADED] else ONE
        lighting[view, 7] = row[DIFFUSE] if options[IS_SHADED] else ZERO
        pivot = scale_vector(_load_column(matrices[view], 2), pivot_offset[0] * options[IS_SOLID])
        store_vector(shifts[view], 0, (row[SHIFT_X] - pivot[0], row[SHIFT_Y] - pivot[1], ZERO))


@compile_kernel
def _backpropagate_rows(
    start: int,
    stop: int,
    pivot_offset: Array,
    magnification: Array,
    bounds: Array,
    options: Array,
    parameters: Array,
    rotations: Array,
    scales: Array,
    grad_matrices: Array,
    grad_shifts: Array,
    grad_lighting: Array,
    grad_pivot_offsets: Array,
    grad_values: Array,
) -> None:
    for view in range(start, stop):
        row = parameters[view]
        gradient = grad_values[view]
        axes = (_load_column(rotations[view], 0), _load_column(rotations[view], 1), _load_column(rotations[view], 2))
        light_direction = normalize_vector(_get_light_vector(row))
        grad_object_light = scale_vector(load_vector(grad_lighting[view], 0), options[IS_SHADED])
        grad_pivot = scale_vector((grad_shifts[view, 0], grad_shifts[view, 1], ZERO), -options[IS_SOLID])
        grad_pivot_offsets[view] = dot_vectors(grad_pivot, axes[2]) * magnification[0] * scales[view, 2]

        grad_rotation = (ZERO, ZERO, ZERO)  # by a small rotation vector in the viewer's frame
        for column in range(3):
            grad_column = _load_column(grad_matrices[view], column)
            if column == 2:
                grad_column = scale_vector(grad_column, ONE if options[IS_SOLID] else FLATTENED_DEPTH_SCALE)
                grad_column = add_scaled(grad_column, grad_pivot, pivot_offset[0])
            grad_column = scale_vector(grad_column, magnification[0])
            gradient[column] = dot_vectors(grad_column, axes[column])  # scratch space for the gradient of `scales`
            grad_axis = (ZERO, ZERO, grad_lighting[view, 3 + column] * options[IS_SOLID])
            grad_axis = add_scaled(grad_axis, grad_column, scales[view, column])
            grad_axis = add_scaled(grad_axis, light_direction, grad_object_light[column])
            grad_rotation = add_scaled(grad_rotation, cross_vectors(axes[column], grad_axis), RADIANS_PER_DEGREE)
        grad_scales = load_vector(gradient, 0)
        roll_sin, roll_cos = _compute_sin_cos(row[ROLL])
        gradient[YAW] = dot_vectors(grad_rotation, axes[1])
        gradient[PITCH] = dot_vectors(grad_rotation, (roll_cos, roll_sin, ZERO))
        gradient[ROLL] = grad_rotation[2]
        gradient[SHIFT_X] = grad_shifts[view, 0]
        gradient[SHIFT_Y] = grad_shifts[view, 1]
        gradient[SCALE] = dot_vectors(grad_scales, (ONE, row[RELATIVE_HEIGHT], ONE))
        gradient[RELATIVE_HEIGHT] = grad_scales[1] * row[SCALE]

        # Normalization removes the component along the direction, whose z is the inverse of the vector's length.
        grad_light = blend_vectors(axes[0], axes[1], axes[2], grad_object_light)
        grad_light = add_scaled(grad_light, light_direction, -dot_vectors(grad_light, light_direction))
        gradient[LIGHT_X] = grad_light[0] * light_direction[2]
        gradient[LIGHT_Y] = grad_light[1] * light_direction[2]
        gradient[AMBIENT] = grad_lighting[view, 6] * options[IS_SHADED]
        gradient[DIFFUSE] = grad_lighting[view, 7] * options[IS_SHADED]
        for index in range(PARAMETER_COUNT):
            tanh = (row[index] - bounds[0, index]) / bounds[1, index]
            gradient[index] *= bounds[1, index] * bounds[2, index] * (ONE - tanh * tanh)


class _PoseFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, pivot_offset: Tensor, magnification: Tensor, options: Tensor
    ) -> tuple[Tensor, ...]:
        count = len(values)
        bounds = get_constant(PARAMETER_CENTERS + PARAMETER_RANGES + PARAMETER_GAINS, values.device).view(3, -1)
        constants = (pivot_offset.detach().view(1), magnification.view(1), bounds, options)
        outputs = [values.new_empty(count, *shape) for shape in ([PARAMETER_COUNT], [3, 3], [3], [8], [3, 3], [3])]
        run_row_kernel(_decode_rows, count, values.detach().contiguous(), *constants, *outputs, output_count=6)
        parameters, matrices, shifts, lighting, rotations, scales = outputs
        ctx.inputs = (*constants, parameters, rotations.detach(), scales.detach())
        yaw = parameters[:, YAW]
        ctx.mark_non_differentiable(yaw, rotations, scales)
        return matrices, shifts, lighting, yaw, rotations, scales

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        count = len(grad_outputs[0])
        grad_pivot_offsets = grad_outputs[0].new_empty(count)
        grad_values = grad_outputs[0].new_empty(count, PARAMETER_COUNT)
        gradients = (*(gradient.contiguous() for gradient in grad_outputs[:3]), grad_pivot_offsets, grad_values)
        run_row_kernel(_backpropagate_rows, count, *ctx.inputs, *gradients, output_count=2)
        return grad_values, grad_pivot_offsets.sum(), None, None


def decode_poses(
    values: Tensor, pivot_offset: Tensor, magnification: Tensor, *, is_shaded: bool, is_solid: bool
) -> Poses:
    """Return the poses and lights for `values` `[N, PARAMETER_COUNT]`.

    Args:
        values: Unbounded, in the order of `PARAMETER_CENTERS`.
        pivot_offset: Scalar distance of a solid's center of rotation in front of its axis.
        magnification: Scalar factor on the surface's size. Not differentiated.
        is_shaded: False replaces the light with ambient light of intensity 1.
        is_solid: False flattens the surface, and computes its coverage for a frontal view.
    """
    options = get_constant((float(is_shaded), float(is_solid)), values.device)
    return Poses(*_PoseFunction.apply(values, pivot_offset, magnification, options))
