"""The default probes' penalty on curvature, on radius beyond the initial ellipsoid, and on residuals."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from marrscope.render import run_row_kernel
from marrscope.render.kernels import ZERO, Array, Real, compile_kernel, compile_primitive, get_sign
from marrscope.utils.devices import get_constant

SHAPE_SAMPLE_COUNT = 4  # most of the shape is shared, so this many images represent the batch
CURVATURE_WEIGHT = 0.015
EXPANSION_WEIGHT = 0.15
RESIDUAL_WEIGHTS = (0.3, 0.025, 0.025, 0.025)  # radius, red, green, blue


@compile_primitive
def _compute_curvature(values: Array, index: int) -> Real:
    """Return the second difference of `values` at `index`, or 0 if that lacks a neighbor."""
    if index < 1 or index > len(values) - 2:
        return ZERO
    return (values[index + 1] - values[index]) - (values[index] - values[index - 1])


@compile_primitive
def _differentiate_total_curvature(values: Array, index: int) -> Real:
    """Return the derivative by `values[index]` of the sum of all absolute second differences."""
    sign = get_sign(_compute_curvature(values, index))
    previous_sign = get_sign(_compute_curvature(values, index - 1))
    next_sign = get_sign(_compute_curvature(values, index + 1))
    return previous_sign + next_sign - sign - sign


@compile_kernel
def _compute_shape_penalties(start: int, stop: int, log_radius: Array, gradient: Array, row_losses: Array) -> None:
    map_count, size, _ = log_radius.shape
    curvature_weight = np.float32(CURVATURE_WEIGHT / (map_count * size * (size - 2)))
    expansion_weight = np.float32(EXPANSION_WEIGHT / (map_count * size * size))
    for index in range(start, stop):
        view = index // size
        row = index % size
        row_values = log_radius[view, row]
        loss = ZERO
        for column in range(size):
            column_values = log_radius[view, :, column]
            curvature = abs(_compute_curvature(row_values, column)) + abs(_compute_curvature(column_values, row))
            expansion = max(row_values[column], ZERO)
            loss = loss + curvature_weight * curvature + expansion_weight * expansion * expansion
            grad_curvature = _differentiate_total_curvature(row_values, column)
            grad_curvature = grad_curvature + _differentiate_total_curvature(column_values, row)
            gradient[view, row, column] = curvature_weight * grad_curvature + expansion_weight * (expansion + expansion)
        row_losses[index] = loss


class _PriorLossFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, log_radius: Tensor, residuals: Tensor) -> Tensor:
        shapes = log_radius.detach()[:SHAPE_SAMPLE_COUNT].contiguous()
        ctx.grad_log_radius = log_radius.new_zeros(log_radius.shape)
        row_losses = shapes.new_empty(len(shapes) * shapes.shape[1])
        outputs = (ctx.grad_log_radius[:SHAPE_SAMPLE_COUNT], row_losses)
        run_row_kernel(_compute_shape_penalties, len(row_losses), shapes, *outputs, output_count=2)
        ctx.weighted_residuals = residuals * get_constant(RESIDUAL_WEIGHTS, residuals.device)[:, None]
        ctx.residual_scale = len(RESIDUAL_WEIGHTS) / residuals.numel()
        residual_energy = ctx.weighted_residuals.flatten().dot(residuals.flatten())
        return row_losses.sum().add(residual_energy, alpha=ctx.residual_scale)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor]:
        return ctx.grad_log_radius * grad_output, ctx.weighted_residuals * (2 * ctx.residual_scale * grad_output)


def compute_prior_loss(log_radius: Tensor, residuals: Tensor) -> Tensor:
    """Return the scalar penalty, a weighted sum of means.

    Args:
        log_radius: `[N, S, S]`. Its absolute second differences and its squared positive part are penalized.
        residuals: `[N, 4, cells]`, whose squares are penalized.
    """
    return _PriorLossFunction.apply(log_radius, residuals)
