"""Compiles kernels with Numba, keeps their machine code, and tells when the user is waiting for the compiler.

This leans on Numba's internals, which is why `pyproject.toml` bounds its version.
"""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic, register_jitable

from riskdsl._diagnostics import mistake
from riskdsl._ir.watch import COMPILING, LOADING, Watch
from riskdsl._series import held_exp, small_exp, small_log1p

_F = TypeVar("_F", bound=Callable[..., Any])
_REGROUPING = {"reassoc", "contract", "nsz", "arcp"}
_ALWAYS = {"nogil": True, "error_model": "numpy", "no_rewrites": True, "no_cfunc_wrapper": True}


# The machine code that was made when the package was built.
SHIPPED = Path(__file__).with_name("_machine_code")

if numba.config.DISABLE_JIT:
    message = "this needs compiled code, and NUMBA_DISABLE_JIT is set"
    raise mistake("not-installed", message, hint="unset it: the kernels are far too slow as plain Python")


def _ingredients(value: Any, seen: set[int]) -> Iterator[object]:
    """All that a kernel's machine code is made of: its own code, and the functions and constants that it names."""
    value = getattr(value, "py_func", value)
    if isinstance(value, int | float | tuple | np.dtype | np.generic):
        yield value
    elif isinstance(value, type):
        yield getattr(value, "_fields", None)
    elif hasattr(value, "_defn"):  # an intrinsic, which is written in LLVM's terms
        yield Path(inspect.getfile(value._defn)).read_text(encoding="utf-8")
    elif isinstance(value, FunctionType) and id(value) not in seen:
        seen.add(id(value))
        code = value.__code__
        yield code.co_code, code.co_names, [part for part in code.co_consts if not isinstance(part, str | CodeType)]
        named = [value.__globals__.get(name) for name in code.co_names]
        modules = [part for part in named if isinstance(part, ModuleType) and part.__name__.startswith("riskdsl")]
        named += [getattr(module, name, None) for module in modules for name in code.co_names]
        for part in (*named, *(cell.cell_contents for cell in value.__closure__ or ())):
            yield from _ingredients(part, seen)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba watches a kernel's own file, though a comment there changes nothing, and a kernel elsewhere does."""

    _cache_file: Any

    def load_overload(self, signature: Any, context: Any) -> Any:
        own, parts = self._cache_file, [Path(__file__).read_text(encoding="utf-8"), *_ingredients(self._py_func, set())]
        own._source_stamp = hashlib.sha256(repr(parts).encode()).digest()
        self._cache_file = IndexDataCacheFile(str(SHIPPED), self._impl.filename_base, own._source_stamp)
        try:
            shipped = super().load_overload(signature, context)
        finally:
            self._cache_file = own
        return shipped or super().load_overload(signature, context)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module do this again."""


class _LinkedOnly(_Library):
    """Code that is optimised and assembled as a part of its callers alone. Doing so twice would double the wait."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


class _Compiler(Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        kind = _LinkedOnly if self.state.flags.no_cpython_wrapper else _Library
        self.state.library = kind(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()


def _compiler(regroups: bool = False, makes_arrays: bool = True) -> Callable[[_F], _F]:
    def compile_(function: _F) -> _F:
        is_inner = not makes_arrays or function.__name__.startswith("_")
        compiled = numba.njit(
            function,
            **_ALWAYS,
            fastmath=regroups and _REGROUPING,
            no_cpython_wrapper=is_inner,
            pipeline_class=_Compiler,
            _nrt=makes_arrays,
        )
        # Numba would compile a kernel anew for each constant that another passes to it.
        typed = compiled.get_call_template
        compiled.get_call_template = lambda kinds, named: typed(tuple(map(numba.types.unliteral, kinds)), named)
        if not is_inner:
            with suppress(RuntimeError):  # no folder for the cache can be written
                compiled._cache = _Cache(function)
        return cast(_F, compiled)

    return compile_


# Python may call one of these, unless its name starts with an underscore.
kernel = _compiler()
# Compiles sooner and runs faster, but may make no array, and only other kernels may call it.
inner_kernel = _compiler(makes_arrays=False)
# Sums may be regrouped, which lets them run in vector registers. Infinities keep their meaning.
vector_kernel = _compiler(regroups=True)
inner_vector_kernel = _compiler(regroups=True, makes_arrays=False)


_registered: set[Callable[..., Any]] = set()


def for_kernels(function: _F) -> _F:
    """Lets kernels call a plain function, which is compiled into each that does."""
    if function not in _registered:
        _registered.add(function)
        register_jitable(forceinline=True, **_ALWAYS, fastmath=_REGROUPING, pipeline_class=_Compiler)(function)
    return function


for _function in (held_exp, small_exp, small_log1p):
    for_kernels(_function)


def _call_back(context: Any, address: Any) -> Any:
    """Calls a `ctypes` function without arguments. Its address is no constant, so the kernel can be cached."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [])

    return numba.void(numba.int64), generate


call_back: Any = intrinsic(_call_back)


@contextmanager
def compile_time_excused(watch: Watch) -> Iterator[None]:
    """Stops the watch's clock while Numba compiles a kernel, or loads one from its cache."""

    class Listener(event.Listener):  # type: ignore[misc]
        def __init__(self, reason: str) -> None:
            self.reason = reason

        def on_start(self, _: object) -> None:
            watch.pause(self.reason)

        def on_end(self, _: object) -> None:
            watch.resume(self.reason)

    with (
        event.install_listener("numba:compiler_lock", Listener(LOADING)),
        event.install_listener("numba:compile", Listener(COMPILING)),
    ):
        yield
