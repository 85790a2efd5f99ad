"""A 64-byte vector type and bit counting, for kernels that the compiler does not auto-vectorize.

These emit portable LLVM vector operations: one AVX-512 instruction each, or several narrower ones.
They can be called from compiled code only.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, overload, register_model

_VECTOR_BITS = 512
_INDEX_TYPE = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lane_count = dtype, _VECTOR_BITS // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(
            manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lane_count)
        )


def _emit_vector_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    element = builder.gep(context.make_array(array_type)(context, builder, array).data, [index])
    return builder.bitcast(element, context.get_value_type(_Vector(array_type.dtype)).as_pointer())


def _emit_shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX_TYPE, len(lanes)), lanes))


@intrinsic
def load_vector(_: Any, array: Any, index: Any) -> Any:
    """Load the 64 bytes at flat `index` of a C-contiguous array. Bounds are not checked."""

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_emit_vector_pointer(context, builder, array, *values), align=1)

    return _Vector(array.dtype)(array, types.intp), generate_code


@intrinsic
def store_vector(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store `vector` at flat `index` of a C-contiguous array of its dtype. Bounds are not checked."""

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[2], _emit_vector_pointer(context, builder, array, *values[:2]), align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, _Vector(array.dtype)), generate_code


@intrinsic
def broadcast_scalar(_: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    vector = _Vector(scalar)

    def generate_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
        return _emit_shuffle(
            builder, builder.insert_element(empty, values[0], _INDEX_TYPE(0)), [0] * vector.lane_count
        )

    return vector(scalar), generate_code


@intrinsic(prefer_literal=True)
def exchange_lanes(_: Any, vector: Any, distance: Any) -> Any:
    """Return a vector whose lane i is lane i XOR `distance`, which must be a compile-time constant."""

    def generate_code(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _emit_shuffle(
            builder, values[0], [lane ^ distance.literal_value for lane in range(vector.lane_count)]
        )

    return vector(vector, distance), generate_code


@intrinsic
def mask_lanes(_: Any, vector: Any, bits: Any) -> Any:
    """Zero each lane i of `vector` for which bit i of `bits` is clear."""

    def generate_code(_: Any, builder: Any, __: Any, values: Any) -> Any:
        mask = builder.trunc(values[1], ir.IntType(vector.lane_count))
        lanes = builder.bitcast(mask, ir.VectorType(ir.IntType(1), vector.lane_count))
        return builder.select(lanes, values[0], ir.Constant(values[0].type, None))

    return vector(vector, types.uint64), generate_code


@intrinsic
def compare_lanes(_: Any, left: Any, right: Any) -> Any:
    """Return a uint64 whose bit i is set if two integer vectors are equal in lane i."""

    def generate_code(_: Any, builder: Any, __: Any, values: Any) -> Any:
        lanes = builder.bitcast(builder.icmp_unsigned("==", *values), ir.IntType(left.lane_count))
        return builder.zext(lanes, ir.IntType(64))

    return types.uint64(left, right), generate_code


@intrinsic
def count_vector_bits(_: Any, vector: Any) -> Any:
    """Count the set bits in a vector of eight 64-bit words."""

    def generate_code(_: Any, builder: Any, __: Any, values: Any) -> Any:
        words, word = values[0].type, ir.IntType(64)
        count = builder.module.declare_intrinsic("llvm.ctpop.v8i64", fnty=ir.FunctionType(words, [words]))
        total = builder.module.declare_intrinsic(
            "llvm.vector.reduce.add.v8i64", fnty=ir.FunctionType(word, [words])
        )
        return builder.call(total, [builder.call(count, values)])

    return types.int64(vector), generate_code


def _overload_operator(
    binary_operator: Callable[[Any, Any], Any], integer_instruction: str, float_instruction: str = ""
) -> None:
    """Define a lane-wise operator on two vectors of one type, by the names of its LLVM instructions."""

    @intrinsic
    def apply_operator(_: Any, left: Any, right: Any) -> Any:
        def generate_code(_: Any, builder: Any, __: Any, values: Any) -> Any:
            if isinstance(left.dtype, types.Float):
                return getattr(builder, float_instruction)(*values, flags=["contract"])
            return getattr(builder, integer_instruction)(*values)

        return left(left, right), generate_code

    @overload(binary_operator, jit_options={"forceinline": True})
    def select_implementation(left: Any, right: Any) -> Any:
        def call_intrinsic(left: Any, right: Any) -> Any:
            return apply_operator(left, right)

        return call_intrinsic if isinstance(left, _Vector) and left == right else None


_overload_operator(operator.add, "add", "fadd")
_overload_operator(operator.mul, "mul", "fmul")
_overload_operator(operator.and_, "and_")
_overload_operator(operator.or_, "or_")
_overload_operator(operator.xor, "xor")


@intrinsic
def find_lowest_bit(_: Any, word: Any) -> Any:
    """Return the index of the lowest set bit of a uint64. The result is undefined for 0."""
    return types.int64(types.uint64), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(1))


@intrinsic
def count_word_bits(_: Any, word: Any) -> Any:
    """Count the set bits of a uint64."""
    return types.int64(types.uint64), lambda _, builder, __, values: builder.ctpop(values[0])
