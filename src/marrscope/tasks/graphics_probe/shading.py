"""Lambertian shading of the cylindrical surface, fused into one forward and one backward kernel."""

import math
from typing import Any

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
    add_scaled_to_sum,
    add_to_sum,
    clamp_value,
    compile_kernel,
    compile_primitive,
    dot_vectors,
    load_vector,
    scale_vector,
)

# Coverage falls linearly to 0 where the view cosine is below this, which makes the silhouette differentiable.
FULL_COVERAGE_COSINE = 0.5
COVERAGE_SLOPE = np.float32(1 / FULL_COVERAGE_COSINE)


@compile_primitive
def _compute_normal(longitude_slope: Real, height_slope: Real, sin: Real, cos: Real) -> tuple[Vector, Real]:
    """Return the unit normal, and the inverse length that normalized it."""
    inverse_length = ONE / math.sqrt(ONE + longitude_slope * longitude_slope + height_slope * height_slope)
    normal = (sin - longitude_slope * cos, height_slope, cos + longitude_slope * sin)
    return scale_vector(normal, inverse_length), inverse_length


@compile_kernel
def _shade_rows(
    start: int,
    stop: int,
    longitude_slopes: Array,
    height_slopes: Array,
    albedo: Array,
    lighting: Array,
    longitude_sin_cos: Array,
    texture: Array,
) -> None:
    for index in range(start, stop):
        view = index // longitude_slopes.shape[1]
        row = index % longitude_slopes.shape[1]
        light_direction = load_vector(lighting[view], 0)
        view_direction = load_vector(lighting[view], 3)
        ambient = lighting[view, 6]
        diffuse = lighting[view, 7]
        coverage = texture[view, 3, row]
        shading = texture[view, 2, row]  # scratch space, until the last color channel overwrites it
        for column in range(len(coverage)):
            sin = longitude_sin_cos[0, column]
            cos = longitude_sin_cos[1, column]
            normal, _ = _compute_normal(longitude_slopes[view, row, column], height_slopes[view, row, column], sin, cos)
            coverage[column] = clamp_value(dot_vectors(normal, view_direction) * COVERAGE_SLOPE, ZERO, ONE)
            shading[column] = coverage[column] * (ambient + diffuse * max(dot_vectors(normal, light_direction), ZERO))
        for channel in range(2):
            albedo_row = albedo[view, channel, row]
            texture_row = texture[view, channel, row]
            for column in range(len(coverage)):
                texture_row[column] = albedo_row[column] * shading[column]
        for column in range(len(coverage)):  # separate, because a loop whose arrays overlap is not vectorized
            shading[column] *= albedo[view, 2, row, column]


@compile_kernel
def _shade_rows_backward(
    start: int,
    stop: int,
    longitude_slopes: Array,
    height_slopes: Array,
    albedo: Array,
    lighting: Array,
    longitude_sin_cos: Array,
    grad_output: Array,
    grad_slopes: Array,
    grad_albedo: Array,
    grad_lighting: Array,
) -> None:
    for index in range(start, stop):
        view = index // longitude_slopes.shape[1]
        row = index % longitude_slopes.shape[1]
        light_direction = load_vector(lighting[view], 0)
        view_direction = load_vector(lighting[view], 3)
        ambient = lighting[view, 6]
        diffuse = lighting[view, 7]
        grad_light_direction = (ZERO, ZERO, ZERO)
        grad_view_direction = (ZERO, ZERO, ZERO)
        grad_ambient = ZERO
        grad_diffuse = ZERO
        grad_coverages = grad_output[view, 3, row]
        grad_height_slopes = grad_slopes[1, view, row]
        # Scratch space, until the gradients overwrite it. Short loops over few arrays vectorize.
        grad_shadings = grad_longitude_slopes = grad_slopes[0, view, row]
        shadings = grad_albedo[view, 2, row]
        for column in range(len(grad_coverages)):
            grad_shadings[column] = (
                grad_output[view, 0, row, column] * albedo[view, 0, row, column]
                + grad_output[view, 1, row, column] * albedo[view, 1, row, column]
                + grad_output[view, 2, row, column] * albedo[view, 2, row, column]
            )
        for column in range(len(grad_coverages)):
            sin = longitude_sin_cos[0, column]
            cos = longitude_sin_cos[1, column]
            normal, inverse_length = _compute_normal(
                longitude_slopes[view, row, column], height_slopes[view, row, column], sin, cos
            )
            coverage = clamp_value(dot_vectors(normal, view_direction) * COVERAGE_SLOPE, ZERO, ONE)
            lambert = max(dot_vectors(normal, light_direction), ZERO)
            irradiance = ambient + diffuse * lambert
            shadings[column] = coverage * irradiance
            grad_coverage = grad_coverages[column] + grad_shadings[column] * irradiance
            grad_irradiance = grad_shadings[column] * coverage
            grad_view_cosine = grad_coverage * (COVERAGE_SLOPE if (coverage > ZERO) & (coverage < ONE) else ZERO)
            grad_lambert = grad_irradiance * (diffuse if lambert > ZERO else ZERO)
            grad_ambient = add_to_sum(grad_ambient, grad_irradiance)
            grad_diffuse = add_to_sum(grad_diffuse, grad_irradiance * lambert)
            grad_light_direction = add_scaled_to_sum(grad_light_direction, normal, grad_lambert)
            grad_view_direction = add_scaled_to_sum(grad_view_direction, normal, grad_view_cosine)
            grad_normal = add_scaled(scale_vector(light_direction, grad_lambert), view_direction, grad_view_cosine)
            # Normalization removes the gradient's component along the normal.
            grad_normal = add_scaled(grad_normal, normal, -dot_vectors(grad_normal, normal))
            grad_normal = scale_vector(grad_normal, inverse_length)
            grad_longitude_slopes[column] = grad_normal[2] * sin - grad_normal[0] * cos
            grad_height_slopes[column] = grad_normal[1]
        for channel in range(2):
            grad_color_row = grad_output[view, channel, row]
            grad_albedo_row = grad_albedo[view, channel, row]
            for column in range(len(shadings)):
                grad_albedo_row[column] = grad_color_row[column] * shadings[column]
        for column in range(len(shadings)):
            shadings[column] *= grad_output[view, 2, row, column]
        for axis in range(3):
            grad_lighting[view, row, axis] = grad_light_direction[axis]
            grad_lighting[view, row, 3 + axis] = grad_view_direction[axis]
        grad_lighting[view, row, 6] = grad_ambient
        grad_lighting[view, row, 7] = grad_diffuse


class _ShadingFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        ctx.inputs = [tensor.detach().contiguous() for tensor in inputs]
        view_count, row_count, column_count = inputs[0].shape
        texture = inputs[0].new_empty(view_count, 4, row_count, column_count)
        run_row_kernel(_shade_rows, view_count * row_count, *ctx.inputs, texture)
        return texture

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        view_count, _, row_count, column_count = grad_output.shape
        grad_slopes = grad_output.new_empty(2, view_count, row_count, column_count)
        grad_albedo = torch.empty_like(ctx.inputs[2])
        grad_lighting = grad_output.new_empty(view_count, row_count, 8)
        gradients = (grad_output.contiguous(), grad_slopes, grad_albedo, grad_lighting)
        run_row_kernel(_shade_rows_backward, view_count * row_count, *ctx.inputs, *gradients, output_count=3)
        return grad_slopes[0], grad_slopes[1], grad_albedo, grad_lighting.sum(1), None


def shade_surface(
    longitude_slopes: Tensor, height_slopes: Tensor, albedo: Tensor, lighting: Tensor, longitude_sin_cos: Tensor
) -> Tensor:
    """Return `[N, 4, rows, columns]`: the shaded color, premultiplied by coverage, and then the coverage.

    Args:
        longitude_slopes: `[N, rows, columns]`, as in `SurfaceMaps`.
        height_slopes: `[N, rows, columns]`, as in `SurfaceMaps`.
        albedo: `[N, 3, rows, columns]`.
        lighting: `[N, 8]`: the directions to the light and to the camera in the object's frame, ambient, and diffuse.
        longitude_sin_cos: `[2, columns]`, the sine and cosine of each column's longitude. Not differentiated.
    """
    return _ShadingFunction.apply(longitude_slopes, height_slopes, albedo, lighting, longitude_sin_cos)
