"""How kernels are compiled: on first use, once per type, and cached on disk."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from types import FunctionType
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import register_jitable

type Function = Callable[..., Any]

NARROW_INTEGERS = "".join(np.dtype(name).char for name in ("u1", "i1", "u2", "i2", "u4", "i4"))
"""The codes of the integer types of up to 32 bits, as in ``codes="df" + NARROW_INTEGERS``."""

# Kernels allocate nothing, so they go without reference counts and a slice costs nothing.
_OPTIONS = frozendict(error_model="numpy", _nrt=False)
_ARGUMENT = re.compile(r"(out )?(\w+)(?:\[(.*?)\])?")
_CACHE_FILE = re.compile(r".+?_(?P<sources>[0-9a-f]{12})(_[0-9a-f]{12})?-\d+\.py.+\.nb[ic]")
_KERNELS: list[Kernel] = []


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


# Read on import: by the first call, an upgrade may have replaced the sources that are running.
_SOURCES = _digest(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
)


class Kernel:
    """A function that runs compiled. See `kernel`."""

    def __init__(
        self,
        function: Function,
        signature: str,
        codes: str = "df",
        brief: bool = False,
        needed: bool = True,
    ) -> None:
        self._function = cast(FunctionType, function)
        self._signature, self._brief = signature, brief
        self._codes = codes if "T" in signature else "d"
        self._compiled: dict[str, Function] = {}
        if needed:
            _KERNELS.append(self)

    def __call__(self, *arguments: Any) -> Any:
        code = arguments[0].dtype.char
        return (self._compiled.get(code) or self._version(code))(*arguments)

    def precompile(self) -> None:
        """Compile every version that a call could ask for."""
        for code in self._codes:
            self._version(code)

    def _version(self, asked: str) -> Function:
        code = np.dtype(np.dtype(asked).str).char  # C's long and long long may be one type
        code = code if code in self._codes else "d"
        with global_compiler_lock:  # threads that arrive together compile once
            if code not in self._compiled:
                self._compiled[code] = self._compile(code)
            return self._compiled.setdefault(asked, self._compiled[code])

    def _compile(self, code: str) -> Function:
        source, signature = self._function, self._signature.replace("T", np.dtype(code).str[1:])
        if numba.config.DISABLE_JIT:
            return _interpreted(source)
        # Numba names its cache files after the function, and sees no change in what it calls. A
        # name for each state of the sources, signature and processor means no stale code, and no
        # file that two processes fill differently.
        target = cpu_target.target_context.codegen().magic_tuple()
        variant = _digest(f"{signature} {numba.config.BOUNDSCHECK} {target}".encode())
        renamed = FunctionType(source.__code__, source.__globals__, closure=source.__closure__)
        renamed.__qualname__ = f"{source.__name__}_{_SOURCES}_{variant}"
        types = tuple(_numba_type(*argument) for argument in _ARGUMENT.findall(signature))
        options = {"nogil": not self._brief, "no_cfunc_wrapper": True, **_OPTIONS}
        try:
            return _through_cache(renamed, numba.njit(types, cache=True, **options))
        except RuntimeError, OSError:  # no cache folder can be written
            return cast(Function, numba.njit(types, **options)(renamed))


def kernel[Declared: Function](
    signature: str, codes: str = "df", *, brief: bool = False, needed: bool = True
) -> Callable[[Declared], Declared]:
    """Declare a kernel, with its arguments in Numba's notation.

    ``T`` is the type of the first argument: one of NumPy's `codes`. Arrays are read-only unless
    marked ``out``, so that writable and read-only inputs share one compiled version. A kernel
    releases the GIL unless it is `brief`: winning it back would take longer than the work.
    `precompile` passes over a kernel that is not `needed` on this machine.
    """

    def declare(function: Declared) -> Declared:
        return cast(Declared, Kernel(function, signature, codes, brief, needed))

    return declare


def helper[Declared: Function](function: Declared) -> Declared:
    """Declare a function that kernels inline."""
    if numba.config.DISABLE_JIT:
        return cast(Declared, _interpreted(function))
    return cast(Declared, register_jitable(forceinline=True, **_OPTIONS)(function))


def precompile() -> None:
    """Compile every kernel and fill the cache on disk.

    Kernels otherwise compile on first use. Call this while building a container image, with
    ``NUMBA_CACHE_DIR`` set to a folder that stays writable.

    Examples
    --------
    >>> import farout as fo
    >>> fo.precompile()
    """
    for each in _KERNELS:
        each.precompile()


def _numba_type(out: str, name: str, dimensions: str) -> numba.types.Type:
    scalar = getattr(numba.types, name)
    if not dimensions:
        return scalar
    layout = "C" if dimensions.endswith("::1") else "A"
    return numba.types.Array(scalar, dimensions.count(",") + 1, layout, readonly=not out)


def _through_cache(function: FunctionType, jit: Function) -> Function:
    """Load or compile a function, replacing a damaged cache file and removing outdated ones."""
    try:
        compiled = jit(function)
    except EOFError, UnpicklingError:  # cut short by a full disk or a power cut
        FunctionCache(function).flush()
        compiled = jit(function)
    if compiled.stats.cache_misses:
        for path in Path(compiled.stats.cache_path).iterdir():
            if (name := _CACHE_FILE.fullmatch(path.name)) and name["sources"] != _SOURCES:
                with suppress(OSError):  # another process was quicker, or the file is not ours
                    path.unlink()
    return cast(Function, compiled)


def _interpreted(function: Function) -> Function:
    """Run plain Python on NumPy's scalars, which wrap round and divide by zero as machines do."""

    def as_machine(value: object) -> object:
        return np.array(value)[()] if type(value) in (int, float) else value

    def run(*arguments: object) -> object:
        with np.errstate(all="ignore"):
            return as_machine(function(*map(as_machine, arguments)))

    return run


if hasattr(os, "register_at_fork"):
    # A child would inherit the lock without the thread that holds it, so a fork waits its turn.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
