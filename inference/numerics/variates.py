"""A `Generator`'s scalar draws for compiled code, by the C routines that NumPy exports for this.

They give what its methods of the same names give. Numba's own versions of those methods take
seconds to compile.
"""

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.random import Generator, _generator

_LIBRARY = ctypes.CDLL(_generator.__file__)


def _bit_generator(context: Any, builder: Any, rng: Any) -> Any:
    members = context.make_helper(builder, types.npy_rng, rng)
    return context.make_helper(builder, types.npy_bitgen, members.bit_generator)


def _next_double(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    bits = _bit_generator(context, builder, arguments[0])
    kind = ir.FunctionType(ir.DoubleType(), [bits.state.type])
    return builder.call(builder.inttoptr(bits.fnptr_next_double, kind.as_pointer()), [bits.state])


def _routine(name: str) -> Callable[..., Any]:
    """Bound by name rather than address, since addresses differ from one process to the next."""
    address = ctypes.cast(getattr(_LIBRARY, f"random_{name}"), ctypes.c_void_p).value
    binding.add_symbol(f"bayeszoo_{name}", address)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = _bit_generator(context, builder, arguments[0])
        # NumPy's bitgen_t. Its last member, next_raw, is not read by these routines.
        members = [bits.state, bits.fnptr_next_uint64, bits.fnptr_next_uint32]
        members += [bits.fnptr_next_double, bits.fnptr_next_uint64]
        bitgen = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, members))
        values = [bitgen, *arguments[1:]]
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in values])
        function = cgutils.get_or_insert_function(builder.module, kind, f"bayeszoo_{name}")
        return builder.call(function, values)

    return generate


def _without_parameters(name: str) -> Any:
    generate = _routine(name)
    return intrinsic(lambda _, rng: (types.float64(rng), generate))


def _with_shape(name: str) -> Any:
    generate = _routine(name)
    return intrinsic(lambda _, rng, shape: (types.float64(rng, types.float64), generate))


standard_uniform: Callable[[Generator], float] = intrinsic(
    lambda _, rng: (types.float64(rng), _next_double)
)
standard_normal: Callable[[Generator], float] = _without_parameters("standard_normal")
standard_exponential: Callable[[Generator], float] = _without_parameters("standard_exponential")
standard_gamma: Callable[[Generator, float], float] = _with_shape("standard_gamma")
