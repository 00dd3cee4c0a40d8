"""The part of a module's shared object that is the same for every model."""

from __future__ import annotations

import contextlib
import sys
import sysconfig
import threading
from pathlib import Path

import numpy as np

from onnxc import forks
from onnxc.errors import CompileError
from onnxc.runtime.manifest import Manifest
from onnxc.toolchain import cache, sources, system
from onnxc.toolchain.cc import Compiler
from onnxc.toolchain.scratch import Scratch
from onnxc.units import host_units

OLDEST_PYTHON = (3, 11)

_SOURCES = (
    *("python/glue.c", "python/glue.h", "python/glue_posix.h", "python/glue_windows.h"),
    *("python/workspaces.h", "ox_cpu.h", "ox_watch.h", *sources.PUBLIC_HEADERS),
)
_ABI3 = "-DPy_LIMITED_API=0x{:02x}{:02x}0000".format(*OLDEST_PYTHON)
# Hidden symbols keep two modules apart in one process. cffi's own C is not free of warnings.
_FLAGS = ("-O2", *system.COMPILE_FLAGS, *system.GLUE_FLAGS, "-fvisibility=hidden", "-w", _ABI3)


class Glue:
    """Starts to build at once, beside whatever the caller does next."""

    def __init__(self, compiler: Compiler) -> None:
        runtime = cache.package_folder("onnxc.runtime_c")
        texts = [(runtime / name).read_bytes() for name in _SOURCES]
        units = {unit.name: unit.detector for unit in host_units()}
        self.key = cache.key_of(texts, units, _FLAGS, compiler, sys.version, np.__version__)
        self._make = lambda: _build(compiler, runtime, units)
        # A daemon, so that neither a refused model nor an interrupt waits for it.
        self._builder = threading.Thread(target=self._try, daemon=True)
        self._builder.start()

    def object_file(self) -> Path:
        self._builder.join()
        return cache.entry(self.key, self._make) / "glue.o"

    def _try(self) -> None:
        with contextlib.suppress(CompileError, OSError):  # `object_file` meets it again
            cache.entry(self.key, self._make)


def _build(
    compiler: Compiler, runtime: Path, units: dict[str, str]
) -> tuple[dict[str, bytes], Manifest]:
    with forks.postponed():  # its first use imports
        python = Path(sysconfig.get_path("include"))
    if not (python / "Python.h").is_file():
        version = sysconfig.get_python_version()
        raise CompileError(
            f"Python.h is not in {python}; install Python's headers "
            f"(apt install python{version}-dev, or dnf install python{version}-devel)"
        )
    includes = [f"-I{python}", f"-I{np.get_include()}", "-iquote", str(runtime)]
    with Scratch() as scratch:
        _write_source(scratch.folder / "glue.c", runtime, units)
        compiler.run(scratch, [*_FLAGS, *includes, "-c", "glue.c", "-o", "glue.o"])
        return {"glue.o": (scratch.folder / "glue.o").read_bytes()}, {"kind": "glue"}


@forks.postponed()
def _write_source(path: Path, runtime: Path, units: dict[str, str]) -> None:
    from cffi import FFI
    from cffi.recompiler import make_c_source

    ffi = FFI()
    ffi.cdef((runtime / "python/glue.h").read_text())
    ffi.cdef("".join(f"int onnxc_has_{unit}(void);" for unit in units))
    source = "\n".join(['#include "python/glue.c"', *units.values()])
    # `ffi.emit_c_code` does the same, but prints.
    make_c_source(ffi, "_onnxc_glue", source, str(path))
