"""All that touches LLVM: tiles of a product that stay in registers, a BLAS call and a bit cast.

The vectors are LLVM's own, so it chooses the instructions: AVX-512, AVX2 or NEON.
Nothing here checks a bound. `products` is the only caller of the products, and checks the shapes.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from runner.kernels.jit import TARGET

_FEATURES = TARGET[2].split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx2" in _FEATURES else 4  # floats in a register
REGISTERS = 32 if LANES == 16 or not TARGET[0].startswith("x86") else 16

_FLOAT, _INT, _INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_FLOAT, LANES)

Factor = Callable[[int, Any], Any]


class _Emitter:
    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    def at(self, start: Any, *steps: tuple[Any, Any]) -> Any:
        """The address start + Σ count × stride, in floats."""
        for step in steps:
            count, stride = (_INDEX(n) if isinstance(n, int) else n for n in step)
            start = self.builder.gep(start, [self.builder.mul(count, stride)], inbounds=True)
        return start

    def load(self, address: Any) -> Any:
        return self.builder.load(self.builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    def store(self, vector: Any, address: Any) -> None:
        self.builder.store(vector, self.builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    def shuffle(self, first: Any, second: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(_INT, len(lanes))(lanes))

    def broadcast(self, address: Any) -> Any:
        one = self.builder.insert_element(_VECTOR(None), self.builder.load(address), _INT(0))
        return self.shuffle(one, one, [0] * LANES)

    def sums(self, steps: Any, shape: tuple[int, int], left: Factor, right: Factor) -> Any:
        """sums[i][j] = Σₖ left(i, k) × right(j, k), for k < steps."""
        builder, (height, width) = self.builder, shape
        totals = [
            [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(width)]
            for _ in range(height)
        ]
        with cgutils.for_range(builder, steps) as loop:
            rights = [right(j, loop.index) for j in range(width)]
            for i, row in enumerate(totals):
                factor = left(i, loop.index)
                for total, other in zip(row, rights, strict=True):
                    product = builder.fmul(factor, other, flags=["contract"])
                    fused = builder.fadd(builder.load(total), product, flags=["contract"])
                    builder.store(fused, total)
        return [[builder.load(total) for total in row] for row in totals]

    def add_lanes(self, vectors: list[Any]) -> Any:
        """A vector of four: the sum of each of four vectors' lanes."""
        for step in (1, 2):
            own = [lane + LANES * bool(lane & step) for lane in range(LANES)]
            beside = [lane ^ step for lane in own]
            vectors = [
                self.builder.fadd(self.shuffle(a, b, own), self.shuffle(a, b, beside))
                for a, b in zip(vectors[::2], vectors[1::2], strict=True)
            ]
        (vector,) = vectors
        while (half := vector.type.count // 2) >= 4:
            low, high = (self.shuffle(vector, vector, [*range(n, n + half)]) for n in (0, half))
            vector = self.builder.fadd(low, high)
        return vector


def _intrinsic(matrices: int, integers: int, emit: Callable[..., None]) -> Any:
    """A function of one tuple: matrices, which `emit` gets as addresses, and then integers."""
    kinds = types.Tuple([types.float32[:, ::1]] * matrices + [types.int64] * integers)

    def generate(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> None:
        values = cgutils.unpack_tuple(builder, arguments[0])
        array = context.make_array(kinds[0])
        addresses = [array(context, builder, value).data for value in values[:matrices]]
        emit(_Emitter(builder), *addresses, *values[matrices:])

    return intrinsic(lambda _, arguments: (types.void(kinds), generate))


def product_tile(height: int, vectors: int) -> Any:
    """out[row + i, column + j] = Σₖ left[row + i, k] × right[k, column + j]

    for i < height and j < vectors × LANES. The two strides of `left` make a transpose free.
    """

    def emit(e: _Emitter, out: Any, left: Any, right: Any, *integers: Any) -> None:
        row, column, depth, width, row_stride, depth_stride = integers
        left, right = e.at(left, (row, row_stride)), e.at(right, (column, 1))
        sums = e.sums(
            depth,
            (height, vectors),
            lambda i, k: e.broadcast(e.at(left, (i, row_stride), (k, depth_stride))),
            lambda j, k: e.load(e.at(right, (k, width), (j, LANES))),
        )
        for i in range(height):
            for j in range(vectors):
                e.store(sums[i][j], e.at(out, (row, width), (i, width), (column, 1), (j, LANES)))

    return _intrinsic(3, 6, emit)


def dot_tile(height: int) -> Any:
    """out[row + i, column + j] += Σₖ left[row + i, k] × right[column + j, k]

    for i < height and j < 4, as far as `out` has those columns. LANES divides the depth.
    """

    def emit(e: _Emitter, out: Any, left: Any, right: Any, *integers: Any) -> None:
        row, column, depth, width = integers
        builder, last = e.builder, e.builder.sub(width, _INDEX(1))
        columns = [builder.add(column, _INDEX(j)) for j in range(4)]
        present = [builder.icmp_signed("<=", each, last) for each in columns]
        lefts = [e.at(left, (row, depth), (i, depth)) for i in range(height)]
        rights = [
            e.at(right, (builder.select(present[j], columns[j], last), depth)) for j in range(4)
        ]
        sums = e.sums(
            builder.udiv(depth, _INDEX(LANES)),
            (height, 4),
            lambda i, k: e.load(e.at(lefts[i], (k, LANES))),
            lambda j, k: e.load(e.at(rights[j], (k, LANES))),
        )
        fours = [e.add_lanes(vectors) for vectors in sums]
        targets = [e.at(out, (row, width), (i, width), (column, 1)) for i in range(height)]

        def add(value: Any, address: Any) -> None:
            address = builder.bitcast(address, value.type.as_pointer())
            builder.store(builder.fadd(builder.load(address, align=4), value), address, align=4)

        with builder.if_else(present[3], likely=True) as (whole, at_the_edge):
            with whole:
                for four, target in zip(fours, targets, strict=True):
                    add(four, target)
            with at_the_edge:
                for j in range(3):
                    with builder.if_then(present[j]):
                        for four, target in zip(fours, targets, strict=True):
                            add(builder.extract_element(four, _INT(j)), e.at(target, (j, 1)))

    return _intrinsic(3, 4, emit)


def _emit_blas(e: _Emitter, out: Any, left: Any, right: Any, *integers: Any) -> None:
    """out (height, width) = left · right, either transposed if asked, and added to `out` if asked.

    BLAS takes every number by address, and reads matrices by columns, so the factors swap places.
    """
    height, width, depth, left_transposed, right_transposed, add = integers
    builder = e.builder

    def cell(value: Any) -> Any:
        return cgutils.alloca_once_value(builder, value)

    def size(value: Any) -> Any:
        return cell(builder.trunc(value, _INT))

    def choose(flag: Any, yes: Any, no: Any) -> Any:
        return builder.select(cgutils.is_true(builder, flag), yes, no)

    letters = [ir.IntType(8)(ord(letter)) for letter in "TN"]
    arguments = [
        *(cell(choose(flag, *letters)) for flag in (right_transposed, left_transposed)),
        *(size(width), size(height), size(depth), cell(_FLOAT(1))),
        *(right, size(choose(right_transposed, depth, width))),
        *(left, size(choose(left_transposed, height, depth))),
        *(cell(builder.sitofp(add, _FLOAT)), out, size(width)),
    ]
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, _SGEMM), arguments)


_SGEMM = "gail_runner_sgemm"  # by name, because cached code cannot hold an address
binding.add_symbol(_SGEMM, get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))
blas_product = _intrinsic(3, 6, _emit_blas)


def _shift_into_exponent(_: Any, value: Any) -> Any:
    """The float32 whose exponent field is the low bits of `value`."""

    def generate(_: Any, builder: ir.IRBuilder, __: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(arguments[0], _INT), _INT(23)), _FLOAT)

    return types.float32(types.float32), generate


shift_into_exponent: Any = intrinsic(_shift_into_exponent)
