"""Inference of 3×3 convolutions with a quarter of the multiplications: Winograd's F(4×4, 3×3) (Lavin and Gray, 2016).

torch has no such path on a CPU. Its rounding error is about 2e-6 of the outputs' magnitude.
"""

import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from marrscope.render import run_row_kernel
from marrscope.render.kernels import Array, Real, compile_kernel, compile_primitive

OUTPUT_TILE = 4
INPUT_TILE = 6
MIN_CHANNEL_COUNT = 64  # with fewer channels or smaller maps, the transforms cost more than they save
MIN_MAP_SIZE = 7
TILES_PER_CHUNK = 256  # the transformed tiles of one chunk stay in the CPU's cache
MAX_CACHED_BYTES = 1 << 29

WEIGHT_TRANSFORM = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
TWO, FOUR, FIVE, EIGHT = np.array([2, 4, 5, 8], np.float32)

Span = tuple[Array, int, int]  # a flat array, the start of its first vector, and the stride between vectors


@compile_primitive
def _load_cells(values: Array, start: int, stride: int) -> tuple[Real, ...]:
    """Return six `values` that are `stride` apart. Unsigned indices need no test for negative ones."""
    return (
        values[np.uint64(start)],
        values[np.uint64(start + stride)],
        values[np.uint64(start + 2 * stride)],
        values[np.uint64(start + 3 * stride)],
        values[np.uint64(start + 4 * stride)],
        values[np.uint64(start + 5 * stride)],
    )


@compile_primitive
def _transform_input_cells(source: Span, target: Span, count: int) -> None:
    """Apply the input transform to six vectors of `count` values."""
    values, start, stride = target
    for index in range(count):
        a, b, c, d, e, f = _load_cells(source[0], source[1] + index, source[2])
        values[np.uint64(start + index)] = FOUR * a - FIVE * c + e
        values[np.uint64(start + index + stride)] = (e - FOUR * c) + (d - FOUR * b)
        values[np.uint64(start + index + 2 * stride)] = (e - FOUR * c) - (d - FOUR * b)
        values[np.uint64(start + index + 3 * stride)] = (e - c) + TWO * (d - b)
        values[np.uint64(start + index + 4 * stride)] = (e - c) - TWO * (d - b)
        values[np.uint64(start + index + 5 * stride)] = FOUR * b - FIVE * d + f


@compile_primitive
def _transform_output_cells(source: Span, target: Span, count: int) -> None:
    """Apply the output transform, from six vectors of `count` values to four."""
    values, start, stride = target
    for index in range(count):
        a, b, c, d, e, f = _load_cells(source[0], source[1] + index, source[2])
        values[np.uint64(start + index)] = a + (b + c) + (d + e)
        values[np.uint64(start + index + stride)] = (b - c) + TWO * (d - e)
        values[np.uint64(start + index + 2 * stride)] = (b + c) + FOUR * (d + e)
        values[np.uint64(start + index + 3 * stride)] = (b - c) + EIGHT * (d - e) + f


@compile_kernel
def _transform_inputs(start: int, stop: int, maps: Array, scratch: Array, tiles: Array) -> None:
    """Map padded `maps` `[N, H, W, C]` to `tiles` `[N, tile rows, tile columns, 36, C]`, by rows of tiles."""
    _, row_count, column_count, _, channel_count = tiles.shape
    line_length = maps.shape[2] * channel_count
    lines = scratch[start]
    for index in range(start, stop):
        image, row = divmod(index, row_count)
        rows = maps[image].reshape(-1), OUTPUT_TILE * row * line_length, line_length
        _transform_input_cells(rows, (lines, 0, line_length), line_length)
        cells = tiles[image, row].reshape(-1)
        for column in range(column_count):
            for y in range(INPUT_TILE):
                source = lines, y * line_length + OUTPUT_TILE * column * channel_count, channel_count
                target = cells, (column * INPUT_TILE + y) * INPUT_TILE * channel_count, channel_count
                _transform_input_cells(source, target, channel_count)


@compile_kernel
def _transform_outputs(start: int, stop: int, tiles: Array, scratch: Array, maps: Array) -> None:
    """Map `tiles` `[36, B, tile columns, C]` to `maps` `[B, 4, 4 * tile columns, C]`, for B rows of tiles."""
    _, band_count, column_count, channel_count = tiles.shape
    cell_length = column_count * channel_count
    cell_stride = band_count * cell_length
    line_length = OUTPUT_TILE * cell_length
    cells = tiles.reshape(-1)
    lines = scratch[start]
    for band in range(start, stop):
        for y in range(INPUT_TILE):
            for column in range(column_count):
                source = cells, INPUT_TILE * y * cell_stride + band * cell_length + column * channel_count, cell_stride
                target = lines, y * line_length + OUTPUT_TILE * column * channel_count, channel_count
                _transform_output_cells(source, target, channel_count)
        _transform_output_cells((lines, 0, line_length), (maps[band].reshape(-1), 0, line_length), line_length)


class _WeightCache:
    """Transformed weights, the least recently stored evicted first. An entry is used only for equal weights."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Tensor, Tensor]] = {}
        self._lock = threading.Lock()

    def transform_weight(self, weight: Tensor) -> Tensor:
        """Return `[36, inputs, outputs]` for `weight` `[outputs, inputs, 3, 3]`."""
        with self._lock:
            entry = self._entries.get(weight.data_ptr())
            if entry is None or not torch.equal(entry[0], weight):
                matrix = torch.from_numpy(np.kron(WEIGHT_TRANSFORM, WEIGHT_TRANSFORM)).float()
                transformed = matrix @ weight.permute(2, 3, 1, 0).reshape(9, -1)
                entry = weight.clone(), transformed.view(len(matrix), weight.shape[1], -1)
                self._entries[weight.data_ptr()] = entry
                while sum(tensor.nbytes for pair in self._entries.values() for tensor in pair) > MAX_CACHED_BYTES:
                    del self._entries[next(iter(self._entries))]
            return entry[1]


_weight_cache = _WeightCache()


def _count_tiles(length: int) -> int:
    return -(-length // OUTPUT_TILE)


def convolve_3x3(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return `conv2d(inputs, weight, bias, padding=1)`, channels last, for float32 CPU tensors without gradients."""
    image_count, _, height, width = inputs.shape
    row_count, column_count = _count_tiles(height), _count_tiles(width)
    padding = (0, 0, 1, OUTPUT_TILE * column_count - width + 1, 1, OUTPUT_TILE * row_count - height + 1)
    transformed_weight = _weight_cache.transform_weight(weight.detach())
    outputs = inputs.new_empty(image_count, OUTPUT_TILE * row_count, OUTPUT_TILE * column_count, len(weight))
    chunk_size = max(1, TILES_PER_CHUNK // (row_count * column_count))
    for maps, chunk_outputs in zip(inputs.detach().split(chunk_size), outputs.split(chunk_size), strict=True):
        maps = functional.pad(maps.permute(0, 2, 3, 1), padding).contiguous()
        band_count = len(maps) * row_count
        scratch = maps.new_empty(band_count, INPUT_TILE * maps.shape[2] * max(weight.shape[:2]))
        tiles = maps.new_empty(len(maps), row_count, column_count, INPUT_TILE**2, maps.shape[3])
        run_row_kernel(_transform_inputs, band_count, maps, scratch, tiles)
        products = torch.bmm(tiles.flatten(0, 2).transpose(0, 1), transformed_weight).unflatten(1, (band_count, -1))
        bands = chunk_outputs.view(band_count, OUTPUT_TILE, *outputs.shape[2:])
        run_row_kernel(_transform_outputs, band_count, products, scratch, bands)
    outputs = outputs[:, :height, :width].contiguous()
    if bias is not None:
        outputs += bias
    return outputs.permute(0, 3, 1, 2)


def _is_supported(weight: Tensor, *options: Any) -> bool:
    """Test a convolution's `weight`, and `options`: its stride, padding, dilation and groups."""
    is_plain = options == ((1, 1), (1, 1), (1, 1), 1) and weight.shape[2:] == (3, 3)
    return is_plain and min(weight.shape[:2]) >= MIN_CHANNEL_COUNT


def benefits_from_winograd(module: nn.Module) -> bool:
    """Return whether `module` has a layer that gains, on AVX2: the only instruction set that was measured."""
    layers = (layer for layer in module.modules() if isinstance(layer, nn.Conv2d))
    return torch.backends.cpu.get_cpu_capability() == "AVX2" and any(
        _is_supported(layer.weight, layer.stride, layer.padding, layer.dilation, layer.groups) for layer in layers
    )


class WinogradMode(TorchFunctionMode):
    """Runs the 3×3 convolutions of a forward pass on the CPU through `convolve_3x3`, where that is faster."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_layer_call = function is torch.conv2d and len(args) == 7 and not (types or torch.is_grad_enabled())
        if is_layer_call and _is_supported(args[1], *args[3:]):
            inputs, weight, bias = args[:3]
            is_float32 = inputs.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
            if is_float32 and inputs.ndim == 4 and inputs.numel() and min(inputs.shape[2:]) >= MIN_MAP_SIZE:
                return convolve_3x3(inputs, weight, bias)
        return function(*args, **(kwargs or {}))
