"""Counts shared bits for many terms at once. LLVM picks the widest instructions that the machine has."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16


def _define(context: Any, bits: Any, shifts: Any, first: Any, last: Any, term: Any, lane: Any, out: Any) -> Any:
    """For LANES columns c from `lane` on, out[c] is the weight of the bits that c shares with `term`.

    It counts the words from `first` to before `last`. A bit of word w weighs 2 ** shifts[w].
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        bits, shifts, out = (
            context.make_array(signature.args[at])(context, builder, arguments[at]) for at in (0, 1, 6)
        )
        first, last, term, lane = arguments[2:6]
        words, doubles = ir.VectorType(ir.IntType(64), LANES), ir.VectorType(ir.DoubleType(), LANES)
        count = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(words, [words]), f"llvm.ctpop.v{LANES}i64"
        )

        def spread(pointer: Any) -> Any:
            one = builder.insert_element(words(None), builder.load(pointer), ir.IntType(32)(0))
            return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), LANES)(None))

        total = cgutils.alloca_once_value(builder, words(None))
        width = builder.extract_value(bits.shape, 1)
        with cgutils.for_range(builder, last, start=first) as loop:
            row = builder.gep(bits.data, [builder.mul(loop.index, width)])
            others = builder.load(builder.bitcast(builder.gep(row, [lane]), words.as_pointer()), align=8)
            shared = builder.call(count, [builder.and_(others, spread(builder.gep(row, [term])))])
            weighed = builder.shl(shared, spread(builder.gep(shifts.data, [loop.index])))
            builder.store(builder.add(builder.load(total), weighed), total)
        target = builder.bitcast(builder.gep(out.data, [lane]), doubles.as_pointer())
        builder.store(builder.sitofp(builder.load(total), doubles), target, align=8)

    return types.void(bits, shifts, types.int64, types.int64, types.int64, types.int64, out), generate


count_shared: Any = intrinsic(_define)
