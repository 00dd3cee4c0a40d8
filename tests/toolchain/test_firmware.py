"""What a bundle for a microcontroller offers to firmware."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from commands import command, saved
from firmware import board, check_on_board, needs_tools, on_cores, write_bundle
from integer_models import IntegerNet, classifier
from quantized import Net, codes, f32, i8, scales, u8
from support import build, generate, normal


def small():
    net = IntegerNet()
    x = net.weighted("Conv", net.start(1, 3, 7, 5), 9, 3, 3, 3)
    x = net.weighted("Conv", x, 9, 1, 3, 3, group=9)
    net.show(net.weighted("Gemm", net.layer("Flatten", x), 5, 27, transB=1))
    return net


def constants(model, folder, **options):
    header = (write_bundle(model, "m4", folder, **options) / "net.h").read_text()
    found = re.findall(r"#define NET_((?:IN|OUT)PUT\d+_\w+) \(?([-+.\de]+)f?\)?\n", header)
    return {name: np.float32(value) for name, value in found}


def test_the_header_has_scales_and_bounds(tmp_path):
    net = Net()
    moved = net("Transpose", net.input(codes(i8, 2, 6), ["n", 6]))
    real = net.dq(moved, f32(1.7e-5), i8(-128))
    net.output(net("Flatten", net.q(real, f32(0.3), np.uint16(40000)), axis=0))
    a, parameters = net.input(codes(u8, 4)), [f32(0.25), u8(7)]
    net.output(net("com.microsoft.QLinearAdd", a, *parameters, a, *parameters, f32(3), u8(1)))
    by_channel, twice = net.input(codes(i8, 1, 3)), net.input(codes(i8, 1, 3), [1, "open"])
    net.output(net.dq(by_channel, scales(3)))
    net.output(net("Add", net.dq(twice, f32(1)), net.dq(twice, f32(2))))
    fixed = {"INPUT1": 4, "OUTPUT1": 4, "INPUT2": 3, "OUTPUT2": 3}
    sizes = {f"{port}_{kind}ELEMENTS": n for kind in ("", "MAX_") for port, n in fixed.items()}

    assert constants(net.model, tmp_path, dims={"n": (1, 5)}) == sizes | {
        **{"INPUT0_MAX_ELEMENTS": 30, "INPUT0_SCALE": f32(1.7e-5), "INPUT0_ZERO_POINT": -128},
        **{"OUTPUT0_MAX_ELEMENTS": 30, "OUTPUT0_SCALE": f32(0.3), "OUTPUT0_ZERO_POINT": 40000},
        **{"INPUT1_SCALE": 0.25, "INPUT1_ZERO_POINT": 7},
        **{"OUTPUT1_SCALE": 3, "OUTPUT1_ZERO_POINT": 1},
    }


def test_compile_and_inspect_tell_flash_ram_and_the_peak(tmp_path):
    net = IntegerNet()
    x = net.weighted("Conv", net.start(1, 3, 8, 8), 4, 3, 1, 1)
    wide = net.weighted("Conv", x, 90, 4, 1, 1)
    pooled = net.layer("MaxPool", wide, kernel_shape=[2, 2])
    net.show(net.layer("LpNormalization", net.layer("GlobalMaxPool", pooled), axis=1))
    path, target = saved(net.model, tmp_path), "--target=cortex-m3"
    compiled = command("compile", path, "--emit=c", target, "-o", tmp_path / "net")
    facts = command("inspect", path, target, "--json").json["footprint"]

    assert compiled.out == f"{tmp_path / 'net'}\n"
    assert command("inspect", path, target).out.endswith(compiled.err)
    assert facts["weights_bytes"] == (tmp_path / "net/net.weights").stat().st_size
    assert f"WORKSPACE_BYTES {facts['workspace_bytes']}\n" in (tmp_path / "net/net.h").read_text()
    flash, ram, peak, floats = compiled.err.splitlines()
    assert flash.startswith("Flash: about ") and ram.endswith("282 B of inputs and outputs")
    assert re.fullmatch(r"The workspace is fullest at MaxPool node 'maxpool_\d+'", peak)
    assert re.fullmatch(r"Floating point is used by LpNormalization node '\w+'", floats)


@pytest.mark.parametrize("target", ["generic", "cortex-m0", "cortex-m55"])
@pytest.mark.parametrize("is_quantised", [False, True])
def test_a_fixed_batch_takes_no_more_flash(target, is_quantised):
    def weights_bytes(batch):
        net = IntegerNet()
        if is_quantised:
            net.show(net.weighted("Gemm", net.start(batch, 32), 48, 32, transB=1))
        else:
            net.output(
                net("Gemm", net.input(normal(batch, 32)), normal(32, 48), normal(48), beta=2.0)
            )
        return generate(net.model, target).weights.size

    assert weights_bytes(64) < 1.02 * weights_bytes(1) + 48 * 8


def test_the_weights_are_hardly_padded():
    net = Net()
    net.output(net("MatMulInteger", net.input(codes(i8, 1, 1000)), codes(i8, 1000, 6)))
    assert generate(net.model, "cortex-m4").weights.size == 6000 + 64


@needs_tools
@pytest.mark.parametrize(
    "core, flags, wanted",
    [
        ("m0", "-marm -mcpu=arm926ej-s", "-mthumb -mcpu=cortex-m0"),
        ("m3", "-mthumb -mcpu=cortex-m0", "-mthumb -mcpu=cortex-m3"),
        ("m4", "-mthumb -mcpu=cortex-m3", "-mthumb -mcpu=cortex-m4"),
        ("m4", "-mthumb -mcpu=cortex-m4 -Ofast", "-O2"),
        ("m4", "-mthumb -mcpu=cortex-m4 -mbig-endian", "-mlittle-endian"),
        ("m55", "-mthumb -mcpu=cortex-m55 -mfloat-abi=soft", "-mfloat-abi=hard -mcpu=cortex-m55"),
    ],
)
def test_flags_that_lack_the_instructions_are_an_error(core, flags, wanted, tmp_path):
    net = Net()
    net.output(net("Neg", net.input(codes(i8, 3))))
    source = write_bundle(net.model, core, tmp_path) / f"src/net_cortex_{core}.c"
    done = subprocess.run(["arm-none-eabi-gcc", *flags.split(), "-E", source], capture_output=True)
    assert done.returncode and re.search(f"error: #error .*{wanted}", done.stderr.decode())


@needs_tools
def test_a_loop_that_is_left_to_the_c_compiler_draws_no_warning(tmp_path):
    net = Net()
    net.output(net("Transpose", net.input(codes(i8, 24, 4))))
    net.output(net("Neg", net.input(np.arange(99))))
    source = write_bundle(net.model, "m55", tmp_path) / "src/net_cortex_m55.c"
    assert "OX_SIMD" in source.read_text()
    flags = board.flags_for("m55", "-Wall -Werror -fsyntax-only")
    board.words("arm-none-eabi-gcc", *flags, source)


def as_an_ide(compiler):
    """Compiles the sources with the project's own flags, and none of the makefile's."""

    def build_library(folder, flags):
        objects = []
        for source in folder.glob("net/src/*.c"):
            objects.append(source.with_suffix(".o"))
            board.words(*compiler, *flags, "-c", source, "-o", objects[-1])
        board.words("arm-none-eabi-ar", "rcs", folder / "net/libnet.a", *objects)

    return build_library


@pytest.mark.slow
@pytest.mark.parametrize("compiler, level", [("gcc", "-O0"), ("clang", "-Os")])
@on_cores("m0", "m4", "m55")
def test_the_sources_build_in_any_project(core, compiler, level, tmp_path):
    call = ["arm-none-eabi-gcc"]
    if compiler == "clang":
        if not shutil.which("clang"):
            pytest.skip("needs clang")
        library = Path(board.words(*call, "-print-file-name=libc.a")[0][0])
        include = library.parents[1] / "include"
        call = ["clang", "--target=arm-none-eabi", "-fshort-enums", "-isystem", include]
    net = small()
    check_on_board(core, net, build(net.model).run(net.feeds), tmp_path, level, as_an_ide(call))


@needs_tools
def test_macros_place_the_weights_and_leave_the_messages_out(tmp_path):
    net = small()
    net.output(net("Gather", codes(i8, 9, 2), net.input(np.int32([8, 0]))))
    flags = '-Os -DONNXC_NO_MESSAGES -DONNXC_WEIGHTS_SECTION=".rodata.outer"'
    build_library = as_an_ide(["arm-none-eabi-gcc"])
    check_on_board("m4", net, build(net.model).run(net.feeds), tmp_path, flags, build_library)
    image = (tmp_path / "firmware.elf").read_bytes()
    texts = "gather_", "workspace has", "another build", "in0'"
    assert [text for text in texts if text.encode() in image.partition(b"GCC:")[0]] == []
    sections = board.words("arm-none-eabi-size", "-A", tmp_path / "net/src/net_weights.o")
    assert [".rodata.outer", str((tmp_path / "net/net.weights").stat().st_size), "0"] in sections


@needs_tools
@pytest.mark.slow
def test_the_estimate_of_the_code_is_near(tmp_path):
    model = classifier().model
    write_bundle(model, "m4", tmp_path)
    board.build_library(tmp_path, board.flags_for("m4", "-Os"))
    total = int(board.words("arm-none-eabi-size", "-t", tmp_path / "net/libnet.a")[-1][0])
    facts = command("inspect", saved(model, tmp_path), "--target=cortex-m4", "--json").json
    code = total - facts["weights_bytes"]
    assert 0.7 < facts["footprint"]["estimated_code_bytes"] / code < 1.4
