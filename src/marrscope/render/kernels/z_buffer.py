"""The z-buffer's format, and the CPU versions of the two writes that need atomics on a GPU.

The z-buffer holds one int64 key per sample: the float32 bits of the inverse depth above a 32-bit payload, which is a
gray level or a face index. The largest key is kept, so the result is independent of the drawing order. Zero is the
background. `cuda_launcher` substitutes atomic versions of `fill_span` and `accumulate_value`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from marrscope.render.kernels.jit import Array, Real, compile_primitive

PAYLOAD_MASK = 0xFFFFFFFF
GRAY_LEVEL_MASK = 0xFF
LANE_COUNT = 8  # the CPU z-buffer is padded by this many keys, so that a span's last vector store stays in bounds

DepthRamp = tuple[Real, Real, Real, Real]  # inverse depth along a span: first value, slope, minimum, maximum

_INT32_VECTOR = ir.VectorType(ir.IntType(32), LANE_COUNT)
_INT64_VECTOR = ir.VectorType(ir.IntType(64), LANE_COUNT)
_FLOAT32_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    empty_vector = ir.Constant(ir.VectorType(scalar.type, LANE_COUNT), None)
    vector = builder.insert_element(empty_vector, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.Constant(_INT32_VECTOR, [0] * LANE_COUNT))


def _emit_inverse_depths(builder: Any, ramp: Any) -> Any:
    first, slope, low, high = (_emit_broadcast(builder, builder.extract_value(ramp, index)) for index in range(4))
    lane_offsets = ir.Constant(_FLOAT32_VECTOR, [float(lane) for lane in range(LANE_COUNT)])
    inverse_depths = builder.fadd(first, builder.fmul(slope, lane_offsets))
    inverse_depths = builder.select(builder.fcmp_ordered(">", inverse_depths, low), inverse_depths, low)
    return builder.select(builder.fcmp_ordered("<", inverse_depths, high), inverse_depths, high)


def _emit_span_keys(builder: Any, count: Any, ramp: Any, payload: Any) -> Any:
    """Emit LANE_COUNT keys. Lanes from `count` on are zero, so they never replace a stored key."""
    depth_bits = builder.zext(builder.bitcast(_emit_inverse_depths(builder, ramp), _INT32_VECTOR), _INT64_VECTOR)
    shifted_bits = builder.shl(depth_bits, ir.Constant(_INT64_VECTOR, [32] * LANE_COUNT))
    keys = builder.or_(shifted_bits, _emit_broadcast(builder, payload))
    lane_indices = ir.Constant(_INT64_VECTOR, list(range(LANE_COUNT)))
    is_in_span = builder.icmp_signed("<", lane_indices, _emit_broadcast(builder, count))
    return builder.select(is_in_span, keys, ir.Constant(_INT64_VECTOR, None))


@intrinsic
def _store_nearest_keys(_: Any, z_buffer: Any, start: Any, count: Any, ramp: Any, payload: Any) -> Any:
    """Depth-test and store up to LANE_COUNT adjacent keys in one vector operation.

    Most spans are a few samples long. A scalar loop mispredicts its exit on nearly every span, and LLVM does not
    vectorize loops so short, so the vector IR is explicit. LLVM lowers it for the host CPU.
    """

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        z_buffer, start, count, ramp, payload = arguments
        new_keys = _emit_span_keys(builder, count, ramp, payload)
        data_pointer = context.make_array(signature.args[0])(context, builder, z_buffer).data
        address = builder.bitcast(builder.gep(data_pointer, [start]), _INT64_VECTOR.as_pointer())
        stored_keys = builder.load(address, align=8)
        is_nearer = builder.icmp_signed(">", new_keys, stored_keys)
        builder.store(builder.select(is_nearer, new_keys, stored_keys), address, align=8)
        return context.get_dummy_value()

    return types.void(z_buffer, types.int64, types.int64, types.UniTuple(types.float32, 4), types.int64), generate_ir


@compile_primitive
def pack_key(inverse_depth: Real, payload: int) -> Any:
    """Return the int64 z-buffer key for a positive `inverse_depth` and a 32-bit `payload`."""
    return np.int64(np.float32(inverse_depth).view(np.int32)) << 32 | payload


@compile_primitive
def fill_span(z_buffer: Array, start: int, count: int, ramp: DepthRamp, payload: int) -> None:
    """Depth-test `count` samples of `z_buffer` from index `start` against `ramp`, and store `payload` where nearer."""
    first, slope, low, high = ramp
    _store_nearest_keys(z_buffer, start, count, ramp, payload)
    offset = LANE_COUNT
    while offset < count:
        remaining_ramp = (first + slope * np.float32(offset), slope, low, high)
        _store_nearest_keys(z_buffer, start + offset, count - offset, remaining_ramp, payload)
        offset += LANE_COUNT


@compile_primitive
def accumulate_value(totals: Array, index: int, value: Real) -> None:
    """Add `value` to `totals[index]`."""
    totals[np.uint64(index)] += value
