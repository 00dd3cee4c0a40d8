"""What a compiled model takes and gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from onnxc.ir.dtypes import Array, DType

Kind = Literal["tensor", "any_rank", "sequence", "map", "map_sequence"]


@dataclass(frozen=True)
class Part:
    """One `onnxc_tensor` of the C interface. A dimension is a size, a name, or None."""

    dtype: DType
    shape: tuple[int | str | None, ...]


@dataclass(frozen=True)
class Port:
    """A graph input or output, and the tensors that carry it.

    | kind         | parts                                                                      |
    | tensor       | the tensor                                                                 |
    | sequence     | all elements, flat; int64[count, 2 + MAX_RANK] of offset, rank and sizes   |
    | any_rank     | a tensor whose rank is known only at run time, as a sequence of one        |
    | map          | keys[n]; values[n]                                                         |
    | map_sequence | keys[k]; values[count, k]                                                  |

    An optional has a bool scalar before those parts. While it is false they are not read, but
    keep their rank and fixed sizes.
    """

    name: str
    kind: Kind
    optional: bool
    parts: tuple[Part, ...]
    default: Array | None = None  # of an overridable initializer


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    constants: tuple[str, ...]  # initializers, which may not be fed
    random: bool  # whether outputs change from call to call
