import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import saved
from stateful import ATTENTION, AUDIO, AUDIO_STATE, CACHE_PAIRS, by_hand, zeros
from support import assert_same, normal, parse, reference_oracle

from onnxc.cli import main

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")
STRICT = "-std=c99 -pedantic -Wall -Wextra -Werror"

# Prints 1 if each step of a stream has the bits of a run with the state passed by hand.
BY_HAND = """
#include <stdio.h>
#include <string.h>
#include "net.h"
static ONNXC_ALIGNED unsigned char workspace[NET_WORKSPACE_BYTES], state[NET_STATE_BYTES];
int main(void) {
    static float x[12], y[2][12], h[2][5], tail[2][8], kept[5];
    int64_t n[2] = {0};
    onnxc_tensor value = {kept, {0}};
    onnxc_context context;
    int same = !net_init(&context, workspace, sizeof workspace);
    same &= !net_start(&context, state, sizeof state);
    for (int k = 0, old = 0; k < 5; k++, old = !old) {
        for (int i = 0; i < 12; i++) x[i] = (float)((i + k) % 7 - 3) / 4;
        same &= !net_infer(&context, x, h[old], tail[old], &n[old],
                           y[0], h[!old], tail[!old], &n[!old]);
        same &= !net_infer_step(&context, state, sizeof state, x, y[1]);
        same &= !net_read_state(&context, state, sizeof state, 0, &value);
        same &= !memcmp(y[0], y[1], sizeof y[0]) && !memcmp(kept, h[!old], sizeof kept);
        same &= kept[0] != 0;
    }
    return printf("%d", same) < 0;
}"""


# Replaces many short rows by one long one, and prints 1 if nothing else is touched.
RESHAPED = """
#include <stdio.h>
#include <string.h>
#include "net.h"
static ONNXC_ALIGNED unsigned char state[1 << 16];
static float given[200], kept[200];
static size_t bytes;
static onnxc_context context;
static int put(int index, int64_t rows, int64_t columns) {
    const onnxc_tensor value = {given, {rows, columns}};
    int status;
    while ((status = net_write_state(&context, state, bytes, index, &value)) == ONNXC_STATE_FULL)
        bytes = context.needed_bytes;
    return !status;
}
static int holds(int index, int64_t count) {
    onnxc_tensor value = {kept, {0}};
    return !net_read_state(&context, state, bytes, index, &value) &&
           value.shape[0] * value.shape[1] == count && !memcmp(kept, given, count * sizeof *kept);
}
int main(void) {
    int right = !net_init(&context, NULL, 0);
    for (int i = 0; i < 200; i++) given[i] = (float)i + 1;
    while (net_start(&context, state, bytes) == ONNXC_STATE_FULL) bytes = context.needed_bytes;
    right &= put(0, 20, 10) && put(1, 1, 200) && put(0, 1, 200) && holds(0, 200) && holds(1, 200);
    for (size_t i = bytes; i < sizeof state; i++) right &= !state[i];
    return printf("%d", right) < 0;
}"""


def built(folder, model, source, *options):
    """Gives the program that `source` makes with the model's bundle."""
    net = folder / "net"
    command = ["compile", str(saved(model, folder)), "--emit", "c", "--target", "generic"]
    assert main([*command, "-o", str(net), *options]) == 0
    subprocess.run(["make", "-s", "libnet.a", f"CFLAGS={STRICT}"], cwd=net, check=True)
    (net / "main.c").write_text(source)
    subprocess.run(["cc", "main.c", "libnet.a", "-lm", "-o", "main"], cwd=net, check=True)
    return net / "main"


def test_a_stream_has_the_bits_of_runs_and_calls_nothing_that_may_block(tmp_path):
    pairs = [f"--state={name}={output}" for name, output in AUDIO_STATE.items()]
    program = built(tmp_path, AUDIO, BY_HAND, "--dim", "b=1", *pairs)
    assert subprocess.check_output([program]) == b"1"
    if sys.platform == "linux" and shutil.which("nm"):
        listed = subprocess.check_output(["nm", "-uj", program.with_name("libnet.a")], text=True)
        outside = {name for name in listed.split() if not name.startswith(("net", "_"))}
        assert outside <= {"memchr", "memcmp", "memcpy", "memmove", "memset", "strlen"}


def test_a_value_of_another_shape_is_written_within_its_own_room(tmp_path):
    model = parse("""g (float[n, 1] x, float[n, i] a, float[1, j] b)
        => (float[n, ?] c, float[1, j] d) { c = Concat <axis = 1> (a, x)  d = Neg(b) }""")
    program = built(tmp_path, model, RESHAPED, "--state=a=c", "--state=b=d")
    assert subprocess.check_output([program]) == b"1"


@pytest.mark.slow
def test_a_bounded_cache_grows_in_the_callers_memory_until_it_is_full(tmp_path):
    source = Path(__file__).with_name("stream_calls.c").read_text()
    sizes = "--dim=b=1", "--dim=t=1", "--dim=p=0..40"
    program = built(tmp_path, ATTENTION, source, "--state=past_*=new_*", *sizes)
    steps = normal(40, 1, 2, 1, 8)
    got = np.frombuffer(subprocess.check_output([program], input=steps.tobytes()), np.float32)

    def run(feeds):
        return dict(zip(("y", "new_k", "new_v"), reference_oracle(ATTENTION, feeds)))

    state, expected = zeros(past_k=(1, 2, 0, 8), past_v=(1, 2, 0, 8)), []
    for x in steps:
        outputs, state = by_hand(run, CACHE_PAIRS, state, {"x": x})
        expected.append(outputs["y"])
    assert_same(got, np.concatenate([*expected, state["past_v"]], axis=None))
