"""Compiles kernels with Numba, or runs them as plain Python, and tells when the user is waiting for the compiler.

This leans on Numba's internals, which is why `pyproject.toml` bounds its version.
"""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable

from riskdsl._ir.watch import COMPILING, LOADING, Watch
from riskdsl._series import held_exp, small_exp, small_log1p

_F = TypeVar("_F", bound=Callable[..., Any])
_REGROUPING = {"reassoc", "contract", "nsz", "arcp"}
_ALWAYS = {"nogil": True, "error_model": "numpy", "no_rewrites": True, "no_cfunc_wrapper": True}


@cache
def _source_digest() -> bytes:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"\0".join(each.read_bytes() for each in sources)).digest()


class _PackageCache(FunctionCache):  # type: ignore[misc]
    """Numba watches only a kernel's own file, but its machine code holds the kernels and constants of others."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _source_digest()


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


class _Thread(threading.local):
    interprets = False


_thread = _Thread()


class _Kernel:
    def __init__(self, compiled: Any) -> None:
        self.compiled = compiled
        self._numba_type_ = compiled._numba_type_  # what another kernel takes this for

    def __call__(self, *arguments: Any) -> Any:
        return (self.compiled.py_func if _thread.interprets else self.compiled)(*arguments)


@contextmanager
def interpreted() -> Iterator[None]:
    """Kernels that this thread calls are not compiled. They are then some hundred times slower."""
    _thread.interprets = True
    try:
        with np.errstate(all="ignore"):  # as in compiled code
            yield
    finally:
        _thread.interprets = False


def is_interpreting() -> bool:
    return _thread.interprets


def is_compiled(function: Any) -> bool:
    """Whether a kernel is loaded, or in the cache."""
    compiled = function.compiled
    is_cached = isinstance(compiled._cache, _PackageCache) and compiled._cache._cache_file._load_index()
    return bool(compiled.signatures or is_cached)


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
        if not is_inner:
            with suppress(RuntimeError):  # no folder for the cache can be written
                compiled._cache = _PackageCache(function)
        return cast(_F, _Kernel(compiled))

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
