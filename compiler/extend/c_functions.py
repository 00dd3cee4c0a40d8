"""Lets a definition call a function that its user supplies as C source."""

from __future__ import annotations

import linecache
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from onnxc import ir
from onnxc.errors import CompileError, DefinitionError
from onnxc.extend import values
from onnxc.extend.c_source import read_function
from onnxc.extend.places import Line, calling_line
from onnxc.extend.values import Tensor
from onnxc.ir import Expr, dtypes
from onnxc.ir.dtypes import DType
from onnxc.ir.expr import Foreign, foreign_call

_ELEMENTS = {
    dtype.c_storage: dtype
    for dtype in (
        *(dtypes.FLOAT32, dtypes.FLOAT64),
        *(dtypes.INT8, dtypes.INT16, dtypes.INT32, dtypes.INT64),
        *(dtypes.UINT8, dtypes.UINT16, dtypes.UINT32, dtypes.UINT64),
    )
}
_NUMBERS = _ELEMENTS | {"int": dtypes.INT32, "size_t": dtypes.INT64}
_NO_TYPE = {
    *("const", "static", "extern", "inline", "__inline", "__inline__"),
    *("restrict", "__restrict", "__restrict__"),
}


class _Parameter(NamedTuple):
    dtype: DType
    role: str  # "number", "input" or "output"


def c_function(name: str, source: str | os.PathLike[str]) -> Callable[..., Any]:
    """The function `name` of `source`, which is C as a string, or the path of a file.

    One that takes and returns numbers is applied to each element. One that takes pointers is
    called once: give a tensor for each const pointer, and for each other the shape of a result.
    """
    caller = calling_line()
    try:
        if isinstance(source, str):
            function = read_function(name, source, _place_of(source, name, caller))
        else:
            text = Path(source).read_text("utf-8-sig")
            function = read_function(name, text, Line(os.fspath(source), 1))
        parameters = list(map(_parameter, function.parameters))
        result = _type_name(function.result)
        on_elements = all(each.role == "number" for each in parameters)
        if on_elements and result not in _NUMBERS:
            raise DefinitionError(f"{name} must return one of {', '.join(_NUMBERS)}")
        if not on_elements and (
            result not in ("void", "int") or all(each.role != "output" for each in parameters)
        ):
            raise DefinitionError(
                f"{name} takes pointers, so it must write through one, and return void or int"
            )
    except (DefinitionError, OSError, UnicodeError) as error:
        raise CompileError(f"{caller}: {error}") from None

    def call(*arguments: Any) -> Any:
        if len(arguments) != len(parameters):
            raise DefinitionError(f"{name} takes {len(parameters)} arguments, not {len(arguments)}")
        given = [_argument(name, *pair) for pair in zip(parameters, arguments)]
        if on_elements:
            return values.each_element(
                lambda *x: foreign_call(function.foreign, x, _NUMBERS[result]), given
            )
        return _on_tensors(name, function.foreign, parameters, given, can_fail=result == "int")

    return call


def _place_of(source: str, name: str, caller: Line) -> Line:
    """Where a string stands in the user's file, so that the C compiler's messages lead there."""
    linecache.checkcache(caller.file)
    text = "".join(linecache.getlines(caller.file))
    start = text.find(source)
    return Line(f"<{name}>", 1) if start < 0 else Line(caller.file, text.count("\n", 0, start) + 1)


def _type_name(declaration: str) -> str:
    return " ".join(word for word in re.findall(r"\w+|\S", declaration) if word not in _NO_TYPE)


def _parameter(declaration: str) -> _Parameter:
    parts = re.fullmatch(r"(\w+) (\* )?\w+( \[[\w ]*\])?", _type_name(declaration))
    is_pointer = bool(parts and (parts[2] or parts[3]))
    known = _ELEMENTS if is_pointer else _NUMBERS
    if not parts or parts[1] not in known or (parts[2] and parts[3]):
        raise DefinitionError(f"the type of {declaration!r} must be one of {', '.join(known)}")
    is_const = re.search(r"\bconst\b", declaration.partition("*")[0])
    return _Parameter(
        known[parts[1]], ("input" if is_const else "output") if is_pointer else "number"
    )


def _argument(name: str, parameter: _Parameter, value: Any) -> Any:
    if parameter.role == "output":
        return ir.Result(parameter.dtype, values.sizes(value))
    given = values.as_tensor(value)
    if values.inner(given).dtype.is_float and not parameter.dtype.is_float:
        raise DefinitionError(f"{name} takes {parameter.dtype}, not {given}; see astype")
    return values.converted(value, parameter.dtype)


def _on_tensors(
    name: str,
    function: Foreign,
    parameters: Sequence[_Parameter],
    given: Sequence[Any],
    can_fail: bool,
) -> Tensor | tuple[Tensor, ...]:
    inputs: dict[str, ir.Tensor] = {}
    outputs: dict[str, ir.Result] = {}
    passed: list[tuple[str, Expr | str]] = []  # C to put before each, and a number or an operand
    for k, (parameter, value) in enumerate(zip(parameters, given)):
        operand, is_number = f"argument{k}", parameter.role == "number"
        if parameter.role == "output":
            outputs[operand] = value
        elif is_number and not isinstance(value, Expr):
            raise DefinitionError(f"argument {k + 1} of {name} must be one number, not {value}")
        elif is_number and (value.is_const or value.is_index) and not (value.vars or value.tensors):
            passed.append(("", value))
            continue
        else:
            inputs[operand] = values.whole(Tensor(value))
        passed.append(("*" * is_number, operand))
    failure = f"{calling_line().short.replace('%', '%%')}: {name} failed with the status %d"
    params = {"function": function, "passed": passed, "failure": failure if can_fail else None}
    ir.Call("foreign", inputs, outputs, params)
    results = tuple(map(Tensor, outputs.values()))
    return results[0] if len(results) == 1 else results
