"""Matrix products."""

from __future__ import annotations

from onnxc import ir
from onnxc.ir import Tensor, forms, require
from onnxc.ops.registry import op


@op("MatMul", widen=True)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return forms.matmul(a, b)


def _scaled(t: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return t
    return (
        t * factor if t.dtype.is_float else (t.astype(ir.dtypes.FLOAT64) * factor).astype(t.dtype)
    )


@op("Gemm", widen=True)
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
    broadcast: bool = True,
) -> Tensor:
    require(a.rank == b.rank == 2, "{} and {} are not both matrices", a.shape, b.shape)
    y = forms.matmul(ir.swap_last(a) if transA else a, ir.swap_last(b) if transB else b)
    y = _scaled(y, alpha)
    if c is None or beta == 0:
        return y
    require(broadcast or c.rank == 2, "{} does not match {} without broadcast", c.shape, y.shape)
    return y + ir.broadcast_to(_scaled(c, beta), y.shape)
