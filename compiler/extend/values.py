"""What a user's definition computes with.

The IR trusts its caller to keep indices in range and types equal. This wrapper does not, and it
hides whatever is not promised.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from onnxc import ir
from onnxc.errors import DefinitionError, UnsupportedError
from onnxc.extend.places import calling_line
from onnxc.ir import Dim, Expr, dtypes
from onnxc.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType
from onnxc.ir.expr import walk
from onnxc.ir.forms import matmul
from onnxc.ops.math.elementwise import floored_remainder, power

_DEEPEST_ELEMENT = 100  # operations; later stages recurse
_NUMBERS = {bool: BOOL, int: INT64, float: FLOAT64}
_CALL: ContextVar[object] = ContextVar("call", default=None)  # of the definition that is running
NOT_NUMPY = (
    "NumPy cannot use a tensor, which has no values yet; use the functions of extend."
    " To index an array, make it a tensor first: extend.where(True, array, 0)"
)

Operand: TypeAlias = "Tensor | bool | int | float | np.generic | np.ndarray[Any, Any]"
Inner: TypeAlias = ir.Tensor | Expr  # an expression stands for whatever has no axes


@contextlib.contextmanager
def lifetime() -> Iterator[None]:
    """Of the tensors that are made inside. A later call belongs to another node, or model."""
    token = _CALL.set(object())
    try:
        yield
    finally:
        _CALL.reset(token)


def _add(a: Expr, b: Expr) -> Expr:
    return a | b if a.dtype is BOOL else a + b


def _multiply(a: Expr, b: Expr) -> Expr:
    return a & b if a.dtype is BOOL else a * b


def _floor_divide(a: Expr, b: Expr) -> Expr:
    if not a.dtype.is_float:
        return a // b
    rest = ir.apply("fmod", a, b)
    truncated = ir.apply("rint", (a - rest) / b)
    is_above = ~ir.equal(rest, 0) & ((rest < 0) ^ (b < 0))
    return ir.select(ir.equal(b, 0), a / b, ir.select(is_above, truncated - 1, truncated))


def _method(function: Callable[[Expr, Expr], Expr], real: bool = False) -> Any:
    return lambda a, b: computed(function, a, b, real=real)


def _methods(function: Callable[[Expr, Expr], Expr], real: bool = False) -> tuple[Any, Any]:
    return _method(function, real), _method(lambda a, b: function(b, a), real)


class Tensor:
    """A value that a run will compute. An element, an index and an open size have no axes."""

    __slots__ = ("_call", "_held")
    __array_ufunc__ = None  # NumPy's arrays defer to the operators below

    def __init__(self, inner: Inner) -> None:
        self._held = inner[()] if isinstance(inner, ir.Tensor) and not inner.rank else inner
        self._call = _CALL.get()

    @property
    def _inner(self) -> Inner:
        if self._call not in (None, _CALL.get()):
            raise UnsupportedError(
                f"{self} was kept from an earlier call of a definition; keep only NumPy's arrays"
            )
        return self._held

    @property
    def shape(self) -> tuple[int | Tensor, ...]:
        sizes = () if isinstance(self._inner, Expr) else self._inner.shape
        return tuple(Tensor(n) if isinstance(n, Expr) else n for n in sizes)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._inner.dtype.numpy

    def astype(self, dtype: DTypeLike) -> Tensor:
        return Tensor(self._inner.astype(dtypes.from_numpy(np.dtype(dtype))))

    def __getitem__(self, index: Any) -> Tensor:
        given = index if isinstance(index, tuple) else (index,)
        if len(given) != self.ndim or any(isinstance(i, slice | list) for i in given):
            raise DefinitionError(
                f"{self} takes one integer for each axis, and no slice; see extend.tensor"
            )
        if isinstance(self._inner, Expr):
            return self
        return Tensor(self._inner[list(map(_checked_index, given, self._inner.shape))])

    def __repr__(self) -> str:
        return f"{self._held.dtype}[]" if isinstance(self._held, Expr) else str(self._held)

    def _known(self) -> Any:
        e = ir.item(whole(self)) if isinstance(self._inner, Expr) and not self._inner.vars else None
        if e is None or not e.is_const:
            raise DefinitionError(
                f"Python cannot use the value of {self}, which is known only at run time;"
                " use extend.where, extend.require or another function of extend"
            )
        return e.value

    def __bool__(self) -> bool:
        return bool(self._known())

    def __index__(self) -> int:
        return operator.index(self._known())

    def __float__(self) -> float:
        return float(self._known())

    def __array__(self, *_: object, **__: object) -> np.ndarray[Any, Any]:
        with contextlib.suppress(DefinitionError):
            return np.array(self._known(), self.dtype)
        raise DefinitionError(NOT_NUMPY)

    def __neg__(self) -> Tensor:
        return computed(operator.neg, self)

    def __pos__(self) -> Tensor:
        return self

    def __abs__(self) -> Tensor:
        return computed(operator.abs, self)

    def __invert__(self) -> Tensor:
        return computed(operator.invert, self)

    def __matmul__(self, other: Operand) -> Tensor:
        a, b = (whole(Tensor(each)) for each in promoted([self, other]))
        return Tensor(matmul(a, b))

    def __rmatmul__(self, other: Operand) -> Tensor:
        return as_tensor(other) @ self

    __iter__ = None
    __add__, __radd__ = _methods(_add)
    __sub__, __rsub__ = _methods(operator.sub)
    __mul__, __rmul__ = _methods(_multiply)
    __truediv__, __rtruediv__ = _methods(operator.truediv, real=True)
    __floordiv__, __rfloordiv__ = _methods(_floor_divide)
    __mod__, __rmod__ = _methods(floored_remainder)
    __pow__, __rpow__ = _methods(power)
    __and__, __rand__ = _methods(operator.and_)
    __or__, __ror__ = _methods(operator.or_)
    __xor__, __rxor__ = _methods(operator.xor)
    __lshift__, __rlshift__ = _methods(operator.lshift)
    __rshift__, __rrshift__ = _methods(operator.rshift)
    __lt__, __gt__ = _methods(operator.lt)
    __le__, __ge__ = _methods(operator.le)
    __eq__ = _method(ir.equal)
    __ne__ = _method(lambda a, b: ~ir.equal(a, b))


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number | np.bool_)


def as_tensor(value: Operand) -> Tensor:
    """A float of Python's becomes a float32."""
    if isinstance(value, Tensor):
        return value
    if is_number(value):
        return Tensor(ir.const(value))
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OSU":
        return Tensor(ir.constant(value.copy()))
    raise DefinitionError(f"expected a tensor, an array or a number, not {type(value).__name__}")


def inner(value: Operand) -> Inner:
    return as_tensor(value)._inner


def whole(value: Operand) -> ir.Tensor:
    """As a tensor of the IR, even if it has no axes."""
    held = inner(value)
    return held if isinstance(held, ir.Tensor) else checked_map((), lambda: held)


def checked_map(shape: Iterable[Dim], element: Callable[..., Expr]) -> ir.Tensor:
    return _well_formed(ir.tensor(shape, element))


def _well_formed(t: ir.Tensor) -> ir.Tensor:
    assert isinstance(t, ir.tensors.Map)
    if t.body.vars.difference(t.index):
        raise DefinitionError(
            "a whole tensor cannot depend on an index of extend.tensor; inside its function,"
            " compute with elements such as x[i]"
        )
    depth: dict[Expr, int] = {}
    for e in walk(t.body):
        depth[e] = 1 + max((depth[arg] for arg in e.args), default=0)
    if depth[t.body] > _DEEPEST_ELEMENT:
        raise DefinitionError(
            f"one element is over the limit of {_DEEPEST_ELEMENT} operations in a row;"
            " compute with whole tensors, or in C"
        )
    return t


def integer(value: Any, what: str) -> Expr:
    e = inner(value)
    if not isinstance(e, Expr) or not e.dtype.is_integer:
        raise DefinitionError(f"{what} must be one integer, not {Tensor(e)}")
    return e.astype(INT64)


def sizes(shape: Any) -> list[Dim]:
    if not isinstance(shape, tuple | list):
        raise DefinitionError(f"a shape is a tuple of sizes, not {shape!r}")
    given = [integer(n, "a size") for n in shape]
    if any(n.vars for n in given):
        raise DefinitionError("a size cannot depend on an index of extend.tensor")
    placed = f"{calling_line().short}: a size"  # a failure while compiling gets its line anyway
    return [ir.dimension(n, "a size" if n.is_const else placed) for n in given]


def _checked_index(index: Any, size: Dim) -> Expr:
    """Only a number that is written out counts from the end: i - 1 must not wrap around unseen."""
    given = integer(index, "an index")
    position = given + size if is_number(index) and index < 0 else given
    is_inside = ir.within(position, size)
    text = "{}: the index {} is out of range for a dimension of {}"
    if is_number(index) and is_inside == 0:
        raise DefinitionError(f"the index {index} is out of range for a dimension of {size}")
    if is_inside == 1:
        return position
    return ir.to_index(ir.ensure(position, is_inside, text, calling_line().short, given, size))


def _category(dtype: DType) -> int:
    return 2 if dtype.is_float else int(dtype.is_integer)


def promoted(operands: Sequence[Operand], real: bool = False) -> list[Inner]:
    """In one type. As in PyTorch, a float outranks any integer, and a number yields to a tensor."""
    given: list[Any] = [x.item() if isinstance(x, np.generic) else x for x in operands]
    types = [inner(x).dtype.compute for x in given if not is_number(x)]
    numbers = [_NUMBERS.get(type(x), INT64) for x in given if is_number(x)]
    category = max(2 * real, *map(_category, types + numbers))
    leading = [t.numpy for t in types if _category(t) == category]
    default = (BOOL, INT64, FLOAT32 if types else FLOAT64)[category]
    dtype = dtypes.from_numpy(np.result_type(*leading)) if leading else default
    return [converted(x, dtype) for x in given]


def converted(value: Any, dtype: DType) -> Inner:
    if not is_number(value):
        return inner(value).astype(dtype)
    if not dtype.is_float and not dtype.range[0] <= value <= dtype.range[1]:
        raise DefinitionError(f"{value} does not fit in {dtype}")
    return ir.const(value, dtype)


def each_element(function: Callable[..., Expr], operands: Sequence[Inner]) -> Tensor:
    if all(isinstance(each, Expr) for each in operands):
        return Tensor(function(*operands))
    return Tensor(_well_formed(ir.elementwise(function, *operands)))


def computed(function: Callable[..., Expr], *operands: Operand, real: bool = False) -> Tensor:
    """With `real`, integers become floats first."""
    return each_element(function, promoted(operands, real))
