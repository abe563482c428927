"""Short vectors for kernels, where numba's own loops would not keep their sums in registers.

They are LLVM's generic vectors, so they compile for any processor. Arithmetic and comparisons work lane by lane, with
a vector or a number on the right. Arrays must be contiguous, and `at` counts from their first element. Nothing
checks bounds.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_BIT, _INT = ir.IntType(1), ir.IntType(32)

IS_WIDE = "+avx512bw" in cpu_target.target_context.codegen().magic_tuple()[-1]
"""Whether the processor has 512-bit registers and masked moves. No result depends on it."""


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.width))


def _lanes(numbers: Any) -> Any:
    return ir.Constant(ir.VectorType(_INT, len(numbers)), list(numbers))


def _repeated(builder: Any, value: Any, width: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(value.type, width), None), value, _INT(0))
    return builder.shuffle_vector(one, one, _lanes([0] * width))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    return _repeated(builder, context.cast(builder, value, kind, vector.dtype), vector.width)


def _address(context: Any, builder: Any, kind: Any, values: Any, vector: Vector) -> Any:
    """From a call's first two values: the array and the place in it."""
    if kind.layout != "C":
        raise TypeError("vectors need a contiguous array")
    element = builder.gep(context.make_array(kind)(context, builder, values[0]).data, [values[1]])
    return builder.bitcast(element, context.get_value_type(vector).as_pointer())


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _masked(builder: Any, action: str, kind: Any, count: Any, arguments: list[Any], after: list[Any]) -> Any:
    """LLVM's load or store of the first `count` lanes."""
    byte = ir.IntType(8)
    chosen = builder.icmp_signed(
        "<",
        ir.Constant(ir.VectorType(byte, kind.count), list(range(kind.count))),
        _repeated(builder, builder.trunc(count, byte), kind.count),
    )
    name = f"llvm.masked.{action}.v{kind.count}{kind.element.intrinsic_name}.p0"
    return _call(builder, name, kind if after else ir.VoidType(), [*arguments, _INT(1), chosen, *after])


def _load_part(builder: Any, address: Any, kind: Any, vector: Vector, count: Any) -> Any:
    if IS_WIDE:
        return _masked(builder, "load", kind, count, [address], [kind(None)])
    builder.store(kind(None), spare := cgutils.alloca_once(builder, kind))
    _copy(builder, spare, address, vector, count)
    return builder.load(spare)


def _store_part(builder: Any, address: Any, value: Any, vector: Vector, count: Any) -> None:
    if IS_WIDE:
        _masked(builder, "store", value.type, count, [value, address], [])
    else:
        builder.store(value, spare := cgutils.alloca_once(builder, value.type))
        _copy(builder, address, spare, vector, count)


def _copy(builder: Any, target: Any, source: Any, vector: Vector, count: Any) -> None:
    """For processors with no masked moves, where LLVM would take a branch for every lane."""
    count = builder.select(builder.icmp_signed(">", count, count.type(0)), count, count.type(0))
    cgutils.raw_memcpy(builder, target, source, count, vector.dtype.bitwidth // 8)


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, width: Any) -> Any:
    """A vector of one number."""
    vector = Vector(value, width.literal_value)
    return vector(value, width), lambda context, builder, _, values: _repeated(builder, values[0], vector.width)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, at: Any, width: Any, count: Any) -> Any:
    """Up to `count` elements, and zeros after them. `width` is a number, or a vector to match."""
    vector = Vector(array.dtype, width.width if isinstance(width, Vector) else width.literal_value)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address, kind = _address(context, builder, array, values, vector), context.get_value_type(vector)
        result = cgutils.alloca_once(builder, kind)
        with builder.if_else(builder.icmp_signed(">=", values[3], values[3].type(vector.width))) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=1), result)
            with part:
                builder.store(_load_part(builder, address, kind, vector, values[3]), result)
        return builder.load(result)

    return vector(array, types.intp, width, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, at: Any, vector: Any, count: Any) -> Any:
    """Write up to `count` lanes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        address, value, count = _address(context, builder, array, values, vector), values[2], values[3]
        with builder.if_else(builder.icmp_signed(">=", count, count.type(vector.width))) as (whole, part):
            with whole:
                builder.store(value, address, align=1)
            with part:
                _store_part(builder, address, value, vector, count)

    return (types.void(array, types.intp, vector, types.intp), generate) if array.dtype == vector.dtype else None


@intrinsic
def copy(typing: Any, source: Any, start: Any, target: Any, at: Any, count: Any) -> Any:
    """Copy bytes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        byte = Vector(types.uint8, 1)
        origin = _address(context, builder, source, values, byte)
        _copy(builder, _address(context, builder, target, values[2:], byte), origin, byte, values[4])

    return types.void(source, types.intp, target, types.intp, types.intp), generate


@intrinsic
def element(typing: Any, array: Any, at: Any) -> Any:
    """One number, at less cost than indexing."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        one = builder.load(_address(context, builder, array, values, Vector(array.dtype, 1)), align=1)
        return builder.extract_element(one, _INT(0))

    return array.dtype(array, types.intp), generate


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start to bring an element into the cache. It may lie past the end."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        arguments = [_address(context, builder, array, values, Vector(types.uint8, 1)), _INT(0), _INT(3), _INT(1)]
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), arguments)

    return types.void(array, types.intp), generate


@intrinsic
def floats(typing: Any, vector: Any) -> Any:
    """uint8 or float32 lanes as float32."""
    result = Vector(types.float32, vector.width)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return values[0] if vector == result else builder.uitofp(values[0], context.get_value_type(result))

    return result(vector), generate


@intrinsic
def truncated(typing: Any, vector: Any) -> Any:
    """float32 lanes as uint8, held between 0 and 255."""
    result = Vector(types.uint8, vector.width)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        whole = builder.fptosi(values[0], kind := ir.VectorType(_INT, vector.width))
        for name, limit in (("smax", 0), ("smin", 255)):
            whole = _call(builder, f"llvm.{name}.v{vector.width}i32", kind, [whole, kind([limit] * vector.width)])
        return builder.trunc(whole, context.get_value_type(result))

    return result(vector), generate


@intrinsic
def average(typing: Any, vector: Any, other: Any) -> Any:
    """Of uint8 lanes, rounded up."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        wide = ir.VectorType(ir.IntType(16), vector.width)
        first, second, one = *(builder.zext(value, wide) for value in values), wide([1] * vector.width)
        return builder.trunc(builder.lshr(builder.add(builder.add(first, second), one), one), values[0].type)

    return vector(vector, other), generate


@intrinsic
def where(typing: Any, chosen: Any, vector: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(values[0], values[1], _as_vector(context, builder, values[2], otherwise, vector))

    return vector(chosen, vector, otherwise), generate


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of float32 lanes, by halves."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        value = values[0]
        while (half := value.type.count // 2) >= 1:
            low, high = (builder.shuffle_vector(value, value, _lanes(range(i, i + half))) for i in (0, half))
            value = builder.fadd(low, high)
        return builder.extract_element(value, _INT(0))

    return vector.dtype(vector), generate


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, types.intp), lambda context, builder, _, values: builder.extract_element(*values)


@intrinsic
def bits(typing: Any, chosen: Any) -> Any:
    """A comparison of up to 64 lanes as an integer, with the first lane lowest."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(chosen.width)), ir.IntType(64))

    return types.int64(chosen), generate


@intrinsic
def lowest_bit(typing: Any, number: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(values[0], _BIT(0))


def _define(function: Any, instruction: Any, compares: bool = False) -> None:
    def result_of(vector: Any, other: Any) -> Any:
        if isinstance(vector, Vector) and (other == vector or isinstance(other, types.Number)):
            return Vector(types.boolean, vector.width) if compares else vector

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, other = signature.args
        return instruction(builder, values[0], _as_vector(context, builder, values[1], other, vector))

    type_callable(function)(lambda _: result_of)
    for other in (Vector, types.Number):
        lower_builtin(function, Vector, other)(generate)


def _arithmetic(on_floats: str, on_bytes: str) -> Any:
    def instruction(builder: Any, first: Any, second: Any) -> Any:
        if isinstance(first.type.element, ir.IntType):
            return getattr(builder, on_bytes)(first, second)
        return getattr(builder, on_floats)(first, second, flags=["contract"])

    return instruction


def _comparison(sign: str) -> Any:
    def instruction(builder: Any, first: Any, second: Any) -> Any:
        compare = builder.icmp_unsigned if isinstance(first.type.element, ir.IntType) else builder.fcmp_ordered
        return compare(sign, first, second)

    return instruction


def minimum(vector: Any, other: Any) -> Any:
    raise TypeError("only kernels have vectors")


def maximum(vector: Any, other: Any) -> Any:
    raise TypeError("only kernels have vectors")


_define(operator.add, _arithmetic("fadd", "add"))
_define(operator.sub, _arithmetic("fsub", "sub"))
_define(operator.mul, _arithmetic("fmul", "mul"))
_define(operator.truediv, _arithmetic("fdiv", "udiv"))
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.xor, ir.IRBuilder.xor)
_define(operator.rshift, ir.IRBuilder.lshr)
_define(operator.gt, _comparison(">"), compares=True)
_define(operator.ne, _comparison("!="), compares=True)
_define(minimum, lambda builder, a, b: builder.select(_comparison("<")(builder, a, b), a, b))
_define(maximum, lambda builder, a, b: builder.select(_comparison(">")(builder, a, b), a, b))
