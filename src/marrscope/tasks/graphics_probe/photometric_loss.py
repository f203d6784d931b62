"""The default probes' multi-scale L1 loss, over pixels and over 2 x 2 and 4 x 4 blocks, as fused kernels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from marrscope.render import run_row_kernel
from marrscope.render.kernels import (
    ONE,
    UINT8_MAX,
    ZERO,
    Array,
    Real,
    add_to_sum,
    compile_kernel,
    compile_primitive,
    get_sign,
)

BLOCK_SIZE = 4
UINT8_SCALE = np.float32(ONE / UINT8_MAX)


@compile_primitive
def _sum_quadrant(upper_errors: Array, lower_errors: Array, x: int) -> Real:
    left = np.uint64(x)
    right = np.uint64(x + 1)
    return upper_errors[left] + upper_errors[right] + lower_errors[left] + lower_errors[right]


@compile_primitive
def _store_sign_sums(upper_errors: Array, lower_errors: Array, x: int, pooled_signs: Real) -> None:
    """Replace each error of the quadrant at column `x` with its sign plus `pooled_signs`."""
    for offset in range(2):
        column = np.uint64(x + offset)
        upper_errors[column] = get_sign(upper_errors[column]) + pooled_signs
        lower_errors[column] = get_sign(lower_errors[column]) + pooled_signs


@compile_kernel
def _compute_band_losses(
    start: int,
    stop: int,
    foreground: Array,
    background: Array,
    images: Array,
    weights: Array,
    sign_sums: Array,
    band_losses: Array,
) -> None:
    """Compute the loss of each band of `BLOCK_SIZE` rows, and its gradient by the weighted errors, `sign_sums`.

    The last two axes of each image are the band and the pixel in it. Average pooling, then a mean, is a sum.
    """
    band_count, pixel_count = weights.shape
    image_size = pixel_count // BLOCK_SIZE
    for index in range(start, stop):
        view = index // band_count
        band = index % band_count
        loss = ZERO
        coverage = foreground[view, 3, band]
        band_weights = weights[band]
        for channel in range(3):
            color = foreground[view, channel, band]
            background_color = background[view, channel, band]
            image = images[view, channel, band]
            errors = sign_sums[view, channel, band]  # scratch space, until the signs overwrite it
            for pixel in range(pixel_count):
                reconstruction = color[pixel] + background_color[pixel] * (ONE - coverage[pixel])
                errors[pixel] = (reconstruction - np.float32(image[pixel]) * UINT8_SCALE) * band_weights[pixel]
                loss = add_to_sum(loss, abs(errors[pixel]))
            rows = (errors, errors[image_size:], errors[2 * image_size :], errors[3 * image_size :])
            for block in range(band_count):
                left = block * BLOCK_SIZE
                top_left = _sum_quadrant(rows[0], rows[1], left)
                top_right = _sum_quadrant(rows[0], rows[1], left + 2)
                bottom_left = _sum_quadrant(rows[2], rows[3], left)
                bottom_right = _sum_quadrant(rows[2], rows[3], left + 2)
                block_sum = top_left + top_right + bottom_left + bottom_right
                block_loss = abs(block_sum) + abs(top_left) + abs(top_right) + abs(bottom_left) + abs(bottom_right)
                loss = add_to_sum(loss, block_loss)
                block_sign = get_sign(block_sum)
                _store_sign_sums(rows[0], rows[1], left, get_sign(top_left) + block_sign)
                _store_sign_sums(rows[0], rows[1], left + 2, get_sign(top_right) + block_sign)
                _store_sign_sums(rows[2], rows[3], left, get_sign(bottom_left) + block_sign)
                _store_sign_sums(rows[2], rows[3], left + 2, get_sign(bottom_right) + block_sign)
        band_losses[index] = loss


@compile_kernel
def _backpropagate_band_losses(
    start: int,
    stop: int,
    foreground: Array,
    background: Array,
    sign_sums: Array,
    weights: Array,
    grad_foreground: Array,
    grad_background: Array,
) -> None:
    """Compute each band's gradients. `weights` includes the gradient of the loss."""
    band_count, pixel_count = weights.shape
    for index in range(start, stop):
        view = index // band_count
        band = index % band_count
        coverage = foreground[view, 3, band]
        grad_coverage = grad_foreground[view, 3, band]
        for pixel in range(pixel_count):
            grad_coverage[pixel] = ZERO
        for channel in range(3):
            for pixel in range(pixel_count):
                grad_color = sign_sums[view, channel, band, pixel] * weights[band, pixel]
                grad_foreground[view, channel, band, pixel] = grad_color
                grad_background[view, channel, band, pixel] = grad_color * (ONE - coverage[pixel])
                grad_coverage[pixel] -= grad_color * background[view, channel, band, pixel]


def _split_into_bands(images: Tensor) -> Tensor:
    """Reshape `[..., S, S]` to `[..., S / BLOCK_SIZE, BLOCK_SIZE * S]`."""
    return images.detach().contiguous().view(*images.shape[:-2], -1, BLOCK_SIZE * images.shape[-1])


class _PhotometricLossFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        foreground, background, images, weights = map(_split_into_bands, inputs)
        ctx.weights = weights / images.numel()
        sign_sums = torch.empty_like(background)
        band_losses = foreground.new_empty(len(foreground) * len(weights))
        kernel_inputs = (foreground, background, images, ctx.weights)
        run_row_kernel(_compute_band_losses, len(band_losses), *kernel_inputs, sign_sums, band_losses, output_count=2)
        ctx.layers = (foreground, background, sign_sums)
        ctx.shapes = (inputs[0].shape, inputs[1].shape)
        return band_losses.sum()

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [grad_output.new_empty(shape) for shape in ctx.shapes]
        arguments = (*ctx.layers, ctx.weights * grad_output, *map(_split_into_bands, gradients))
        run_row_kernel(_backpropagate_band_losses, len(gradients[0]) * len(ctx.weights), *arguments, output_count=2)
        return *gradients, None, None


def compute_photometric_loss(foreground: Tensor, background: Tensor, images: Tensor, weights: Tensor) -> Tensor:
    """Return the scalar loss of `foreground` composited over `background`.

    Args:
        foreground: `[N, 4, S, S]`: premultiplied color, then coverage. S is a multiple of `BLOCK_SIZE`.
        background: `[N, 3, S, S]`.
        images: uint8 `[N, 3, S, S]` targets.
        weights: `[S, S]` pixel weights. Not differentiated.
    """
    return _PhotometricLossFunction.apply(foreground, background, images, weights)
