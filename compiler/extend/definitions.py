"""Registers a user's function as an operator, and reports its mistakes."""

from __future__ import annotations

import inspect
import os
import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from onnxc import ir
from onnxc.errors import CompileError, DefinitionError, Error, UnsupportedError
from onnxc.extend import traces, values
from onnxc.extend.places import Line, calling_line, failing_line
from onnxc.frontend.read import read_domain
from onnxc.ir import Data
from onnxc.ir.composite import kind_of
from onnxc.ir.dtypes import BFLOAT16, FLOAT16, FLOAT32, STRING
from onnxc.ops import registry
from onnxc.ops.registry import Definition, Function, Subgraph


def op(domain: str, name: str) -> Callable[[Function], Function]:
    """Defines an operator for the rest of the process, in the place of any other of that name.

    The function takes a node's inputs in order and its attributes by keyword, and gives a tensor,
    or a tuple of them.
    """
    line = calling_line()
    if not isinstance(domain, str) or not isinstance(name, str):
        raise CompileError(f"{line}: extend.op takes the operator's domain and name, as strings")

    def register(function: Function) -> Function:
        if not callable(function):
            raise CompileError(f"{line}: a definition must be a function")
        key = read_domain(domain), name
        registry.CUSTOM[key] = _Custom(
            function, since=1, widen=True, fold=True, pure=True, any_type=True, key=key, line=line
        )
        return function

    return register


def import_plugin(path: Path) -> None:
    """Runs a file of definitions. As a script can, it may import the files beside it."""
    if not path.is_file():
        raise CompileError(f"the plugin '{path}' is not a file")
    sys.path.append(str(path.absolute().parent))
    try:
        runpy.run_path(os.fspath(path), run_name="onnxc_plugin")
    except Error:
        raise
    except SyntaxError as error:
        raise CompileError(f"{error.filename or path}:{error.lineno or 1}: {error.msg}") from None
    except (Exception, SystemExit) as error:  # an exit of 0 would pass for a finished command
        line = failing_line(error, Line(os.fspath(path), 1))
        raise CompileError(f"{line}: {_told(error)}") from None


def _told(error: BaseException) -> str:
    if isinstance(error, TypeError) and "__array_ufunc__" in str(error):
        return values.NOT_NUMPY
    is_own = isinstance(error, DefinitionError | Error)
    return str(error) if is_own else f"{type(error).__name__}: {error}".removesuffix(": ")


@dataclass(frozen=True, eq=False)
class _Custom(Definition):
    key: tuple[str, str]
    line: Line
    __hash__ = object.__hash__  # a user's callable may have no hash

    def bind(
        self, inputs: Sequence[Data | None], attributes: Mapping[str, Any], outputs: int
    ) -> dict[str, Any]:
        return {"inputs": inputs, "attributes": attributes, "outputs": outputs}

    def call(self, arguments: Mapping[str, Any]) -> list[Data | None]:
        try:
            with traces.tracing(self.key, arguments["inputs"]) as results, values.lifetime():
                results += self._results(**arguments)
            return list(results)
        except Exception as error:
            # Other ranks, or the other branch of an If, may still fit; a slip in Python never does.
            misfits = DefinitionError | AssertionError | IndexError | ValueError
            is_misfit = isinstance(error, misfits) and not isinstance(error, UnsupportedError)
            kind = DefinitionError if is_misfit else UnsupportedError
            raise kind(f"{failing_line(error, self.line)}: {_told(error)}") from None

    def _results(
        self, inputs: Sequence[Data | None], attributes: Mapping[str, Any], outputs: int
    ) -> list[ir.Tensor]:
        operands = [None if each is None else _operand(each) for each in inputs]
        settings = {name: _attribute(name, value) for name, value in attributes.items()}
        try:
            inspect.signature(self.function).bind(*operands, **settings)
        except TypeError as error:
            raise UnsupportedError(
                f"the definition does not fit {len(inputs)} input(s) and the attributes"
                f" {sorted(attributes)}: {error}"
            ) from None
        given = self.function(*operands, **settings)
        if given is None:
            raise UnsupportedError("the definition returns nothing")
        results = list(map(values.whole, given if isinstance(given, tuple | list) else [given]))
        if len(results) < outputs:
            raise UnsupportedError(f"the definition gives {len(results)} output(s), not {outputs}")
        types = (each.dtype for each in inputs if isinstance(each, ir.Tensor))
        first = next((dtype for dtype in types if dtype.is_float), None)
        if first is FLOAT16 or first is BFLOAT16:
            return [each.astype(first) if each.dtype is FLOAT32 else each for each in results]
        return results


def _operand(value: Data) -> values.Tensor:
    if not isinstance(value, ir.Tensor) or value.dtype is STRING:
        kind = "strings" if isinstance(value, ir.Tensor) else f"a {kind_of(value)}"
        raise UnsupportedError(f"a custom operator takes tensors of numbers, not {kind}")
    return values.Tensor(value.astype(value.dtype.compute))


def _attribute(name: str, value: Any) -> Any:
    """A copy: the definition may run again."""
    if isinstance(value, Subgraph):
        raise UnsupportedError(f"a custom operator takes no graph, as the attribute {name!r} is")
    if isinstance(value, list):
        return [_attribute(name, each) for each in value]
    return value.copy() if isinstance(value, np.ndarray) else value
