"""An int8 model needs no floats on a microcontroller, and gives the codes of the desktop."""

import subprocess

import numpy as np
import onnx
import pytest
from firmware import check_on_board, on_cores, soft_floats
from integer_models import classifier, elementwise
from quantized import Net, codes
from support import assert_same, build, runtime_oracle

from onnxc.toolchain.cache import package_folder


@pytest.mark.parametrize("make", [classifier, pytest.param(elementwise, marks=pytest.mark.slow)])
@on_cores("m0", "m3", "m4", "m55", quick=["m3"])
def test_a_board_gives_the_codes_of_the_desktop(core, make, tmp_path):
    net = make()
    check_on_board(core, net, build(net.model).run(net.feeds), tmp_path)
    assert core == "m55" or soft_floats(tmp_path) == []


@pytest.mark.parametrize("make", [classifier, elementwise])
def test_those_are_the_codes_of_the_standard_but_for_ties(make):
    net = make()
    got = build(net.model).run(net.feeds)
    for name, want in net.wanted(runtime_oracle).items():
        assert len(np.unique(want)) >= min(want.size, 60) / 3, name
        assert abs(got[name].astype(int) - want).max() <= 1, name


@pytest.mark.slow
@on_cores("m3")
def test_a_float_model_is_seen_to_link_soft_float(core, tmp_path):
    net = Net()
    net.output(net("Mul", net.input(np.float32([1.5, -3])), np.float32(1.25)))
    check_on_board(core, net, net.wanted(runtime_oracle), tmp_path)
    assert "__aeabi_fmul" in soft_floats(tmp_path)


@on_cores("m3")
def test_wide_integers_keep_their_sign(core, tmp_path):
    net = Net()
    for dtype in np.uint32, np.int64, np.uint64:
        real = net("Cast", net.input(codes(dtype, 40)), to=onnx.TensorProto.FLOAT)
        net.output(net.q(real, np.float32(np.iinfo(dtype).max / 100), np.int8(0)))
    check_on_board(core, net, net.wanted(runtime_oracle), tmp_path)


EXACT = """#include <stdio.h>
#include "ox_fixed_point.h"
int main(void) {
    uint32_t x[2];
    while (fread(x, sizeof x, 1, stdin)) {
        const uint32_t a = x[0], b = x[1], results[] = {
            ox_exact_add(a, b), ox_exact_sub(a, b), ox_exact_mul(a, b), ox_exact_div(a, b),
            ox_exact_max(a, b), ox_exact_min(a, b), ox_exact_of((int32_t)a),
            ox_exact_of_wide((int64_t)((uint64_t)a << 32 | b)),
            ox_exact_of(ox_exact_less(a, b)), ox_exact_of(ox_exact_less_equal(a, b)),
            ox_exact_of(ox_exact_code(a, 7, -128, 127))};
        fwrite(results, sizeof results, 1, stdout);
    }
    return 0;
}
"""


def test_the_exact_path_is_float32(tmp_path):
    """On any bits, on neighbours, on ties, and on each pair of special values."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 2**32, (2, 200_000), np.uint32)
    b[::2] = a[::2] ^ (b[::2] & np.uint32(0x83FFFFFF)) >> rng.integers(0, 2, 100_000) * 12
    b[::3] &= np.uint32(0xFFFFF000)
    a[::5] = (rng.integers(-600, 600, 40_000) / np.float32(4)).astype(np.float32).view(np.uint32)
    special = np.float32([0, 1e-45, 1e-38, 0.5, 1, 3e38, np.inf, np.nan])
    grid = np.meshgrid(*[np.concatenate([special, -special]).view(np.uint32)] * 2)
    a, b = (np.concatenate([each, more.ravel()]) for each, more in zip((a, b), grid))
    (tmp_path / "exact.c").write_text(EXACT)
    flags = ["-O1", "-U__ARM_FP", f"-I{package_folder('onnxc.runtime_c')}"]
    subprocess.run(["cc", *flags, "exact.c", "-o", "exact", "-lm"], cwd=tmp_path, check=True)
    given = np.stack([a, b], 1).tobytes()
    done = subprocess.run(tmp_path / "exact", input=given, capture_output=True, check=True)

    x, y = a.view(np.float32), b.view(np.float32)
    with np.errstate(all="ignore"):
        wide = (a.astype(np.uint64) << 32 | b).view(np.int64)
        code = np.fmin(np.fmax(np.rint(x * 1) + 7, -128), 127)
        wanted = [x + y, x - y, x * y, x / y, np.maximum(x, y), np.minimum(x, y), a.view(np.int32)]
        wanted = [each.astype(np.float32) for each in (*wanted, wide, x < y, x <= y, code)]
        for k, got in enumerate(np.frombuffer(done.stdout, np.float32).reshape(-1, 11).T):
            assert_same(got, wanted[k], 0, 0, f"result {k}")
