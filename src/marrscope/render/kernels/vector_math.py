"""Scalar and 3-vector arithmetic. Vectors are tuples, so that they stay in registers."""

import math

import numpy as np

from marrscope.render.kernels.jit import (
    EPSILON,
    HALF,
    ONE,
    UINT8_MAX,
    ZERO,
    Array,
    Real,
    Vector,
    compile_inexact_primitive,
    compile_primitive,
)


@compile_primitive
def load_vector(flat_array: Array, start: int) -> Vector:
    """Read the three elements of `flat_array` that begin at index `start`."""
    offset = np.uint64(start)  # unsigned, so that Numba emits no code for negative indices
    return flat_array[offset], flat_array[offset + np.uint64(1)], flat_array[offset + np.uint64(2)]


@compile_primitive
def store_vector(flat_array: Array, start: int, vector: Vector) -> None:
    """Write `vector` to the three elements of `flat_array` that begin at index `start`."""
    offset = np.uint64(start)
    flat_array[offset] = vector[0]
    flat_array[offset + np.uint64(1)] = vector[1]
    flat_array[offset + np.uint64(2)] = vector[2]


@compile_inexact_primitive
def add_to_sum(total: Real, value: Real) -> Real:
    """Return `total + value`. A loop that sums with this function can be vectorized."""
    return total + value


@compile_inexact_primitive
def multiply_add(a: Real, b: Real, addend: Real) -> Real:
    """Return `a * b + addend`, in one instruction and with one rounding where the processor allows."""
    return a * b + addend


@compile_primitive
def add_scaled_to_sum(total: Vector, vector: Vector, factor: Real) -> Vector:
    """Return `total + vector * factor`, summed with `add_to_sum`."""
    x, y, z = scale_vector(vector, factor)
    return add_to_sum(total[0], x), add_to_sum(total[1], y), add_to_sum(total[2], z)


@compile_primitive
def dot_vectors(a: Vector, b: Vector) -> Real:
    """Return the dot product of `a` and `b`."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compile_primitive
def cross_vectors(a: Vector, b: Vector) -> Vector:
    """Return the cross product `a` × `b`."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compile_primitive
def add_vectors(a: Vector, b: Vector) -> Vector:
    """Return `a + b`."""
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@compile_primitive
def subtract_vectors(a: Vector, b: Vector) -> Vector:
    """Return `a - b`."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@compile_primitive
def scale_vector(vector: Vector, factor: Real) -> Vector:
    """Return `vector * factor`."""
    return vector[0] * factor, vector[1] * factor, vector[2] * factor


@compile_primitive
def add_scaled(base: Vector, vector: Vector, factor: Real) -> Vector:
    """Return `base + vector * factor`."""
    return base[0] + vector[0] * factor, base[1] + vector[1] * factor, base[2] + vector[2] * factor


@compile_primitive
def blend_vectors(a: Vector, b: Vector, c: Vector, weights: Vector) -> Vector:
    """Return the sum of `a`, `b` and `c`, each multiplied by its entry of `weights`."""
    partial_sum = add_scaled(scale_vector(a, weights[0]), b, weights[1])
    return add_scaled(partial_sum, c, weights[2])


@compile_primitive
def normalize_vector(vector: Vector) -> Vector:
    """Scale `vector` to unit length. The zero vector stays zero."""
    return scale_vector(vector, ONE / math.sqrt(dot_vectors(vector, vector) + EPSILON))


@compile_primitive
def clamp_value(value: Real, low: Real, high: Real) -> Real:
    """Limit `value` to [`low`, `high`]. NaN becomes `low`, so the result is always safe to index with."""
    value = value if value > low else low
    return value if value < high else high


@compile_primitive
def get_sign(value: Real) -> Real:
    """Return 1, -1 or 0, the subgradient of the absolute value that torch uses."""
    return (ONE if value > ZERO else ZERO) - (ONE if value < ZERO else ZERO)


@compile_primitive
def quantize_intensity(intensity: Real) -> Real:
    """Clamp `intensity` to [0, 1] and round it to an int32 from 0 to 255."""
    return np.int32(clamp_value(intensity, ZERO, ONE) * UINT8_MAX + HALF)
