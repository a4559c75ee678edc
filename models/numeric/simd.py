"""A vector of 16 float32 values for kernels, on which `+`, `-` and `*` compile to SIMD instructions.

LLVM vectorizes long loops well, but a row of factors is so short that its loop ends before the vectorized part starts.
With the default 15 factors, a factor update takes about 1.6 times as long with plain loops.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

VECTOR_WIDTH = 16
_INT32 = ir.IntType(32)
_LLVM_VECTOR = ir.VectorType(ir.FloatType(), VECTOR_WIDTH)
_ALIGNMENT_BYTES = 4
_FASTMATH_FLAGS = ("reassoc", "contract", "nsz")


class _Float32x16(types.Type):
    pass


_NUMBA_VECTOR = _Float32x16("float32x16")
register_model(_Float32x16)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _LLVM_VECTOR))


def _call_llvm_intrinsic(builder: Any, name: str, return_type: Any, *args: Any, **options: Any) -> Any:
    function_type = ir.FunctionType(return_type, [arg.type for arg in args])
    return builder.call(builder.module.declare_intrinsic(name, fnty=function_type), args, **options)


def _broadcast_scalar(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, VECTOR_WIDTH)(None), scalar, _INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, VECTOR_WIDTH)(None))


def _build_prefix_mask(builder: Any, lane_count: Any) -> Any:
    """Return a mask of the first `lane_count` lanes."""
    lane_indices = ir.VectorType(_INT32, VECTOR_WIDTH)([_INT32(lane) for lane in range(VECTOR_WIDTH)])
    return builder.icmp_signed("<", lane_indices, _broadcast_scalar(builder, builder.trunc(lane_count, _INT32)))


def _locate_vector(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any, Any]:
    """For `args` (row, start), return the address, the number of remaining values, and whether they fill a vector."""
    row = context.make_array(signature.args[0])(context, builder, args[0])
    remaining_count = builder.sub(builder.extract_value(row.shape, 0), args[1])
    address = builder.bitcast(builder.gep(row.data, [args[1]]), _LLVM_VECTOR.as_pointer())
    return address, remaining_count, builder.icmp_signed(">=", remaining_count, remaining_count.type(VECTOR_WIDTH))


def _is_float32_row(array_type: Any) -> bool:
    return bool(array_type.ndim == 1 and array_type.layout == "C" and array_type.dtype == types.float32)


@intrinsic
def load_vector(_: Any, row: Any, start: Any) -> Any:
    """Return `row[start : start + VECTOR_WIDTH]`, padded with zeros. `row` is a contiguous 1-D float32 array."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, remaining_count, is_full = _locate_vector(context, builder, signature, args)
        with builder.if_else(is_full, likely=True) as (if_full, if_partial):
            with if_full:
                full_vector, full_block = builder.load(address, align=_ALIGNMENT_BYTES), builder.block
            with if_partial:
                mask = _build_prefix_mask(builder, remaining_count)
                operands = (address, _INT32(_ALIGNMENT_BYTES), mask, _LLVM_VECTOR(None))
                padded_vector = _call_llvm_intrinsic(builder, "llvm.masked.load.v16f32.p0", _LLVM_VECTOR, *operands)
                partial_block = builder.block
        vector = builder.phi(_LLVM_VECTOR)
        vector.add_incoming(full_vector, full_block)
        vector.add_incoming(padded_vector, partial_block)
        return vector

    return (_NUMBA_VECTOR(row, types.int64), generate_code) if _is_float32_row(row) else None


@intrinsic
def store_vector(_: Any, row: Any, start: Any, vector: Any) -> Any:
    """Write `vector` to `row[start : start + VECTOR_WIDTH]`. Nothing is written past the end of `row`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, remaining_count, is_full = _locate_vector(context, builder, signature, args)
        with builder.if_else(is_full, likely=True) as (if_full, if_partial):
            with if_full:
                builder.store(args[2], address, align=_ALIGNMENT_BYTES)
            with if_partial:
                operands = (args[2], address, _INT32(_ALIGNMENT_BYTES), _build_prefix_mask(builder, remaining_count))
                _call_llvm_intrinsic(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), *operands)

    return (types.none(row, types.int64, vector), generate_code) if _is_float32_row(row) else None


@intrinsic
def mask_range(_: Any, vector: Any, start: Any, stop: Any) -> Any:
    """Return `vector` with zeros in the lanes outside `start:stop`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.and_(builder.not_(_build_prefix_mask(builder, args[1])), _build_prefix_mask(builder, args[2]))
        return builder.select(mask, args[0], _LLVM_VECTOR(None))

    return _NUMBA_VECTOR(vector, types.int64, types.int64), generate_code


@intrinsic
def reduce_sum(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes of `vector`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = ir.FloatType()(0)
        name = "llvm.vector.reduce.fadd.v16f32"
        return _call_llvm_intrinsic(builder, name, zero.type, zero, args[0], fastmath=_FASTMATH_FLAGS)

    return types.float32(vector), generate_code


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Prefetch `array[index]`, or both ends of that row if `array` is 2-D. An `index` out of bounds is harmless."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        array_struct, offsets = context.make_array(array)(context, builder, args[0]), [args[1]]
        if array.ndim == 2:
            width = builder.extract_value(array_struct.shape, 1)
            row_start = builder.mul(args[1], width)
            offsets = [row_start, builder.add(row_start, builder.sub(width, width.type(1)))]
        for offset in offsets:
            address = builder.bitcast(builder.gep(array_struct.data, [offset]), ir.IntType(8).as_pointer())
            # The operands mean: for reading, with the highest locality, into the data cache.
            _call_llvm_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))

    return types.none(array, types.int64), generate_code


def _register_operator(operation: Any, instruction: str) -> None:
    """Overload `operation` for a vector on the left, and a vector or a scalar on the right."""

    @intrinsic
    def apply_operator(_: Any, left: Any, right: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            right_vector = args[1] if right == _NUMBA_VECTOR else _broadcast_scalar(builder, args[1])
            return getattr(builder, instruction)(args[0], right_vector, flags=_FASTMATH_FLAGS)

        return _NUMBA_VECTOR(left, _NUMBA_VECTOR if right == _NUMBA_VECTOR else types.float32), generate_code

    @overload(operation, jit_options={"forceinline": True})
    def _(left, right):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's
        return (lambda left, right: apply_operator(left, right)) if left == _NUMBA_VECTOR else None


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
