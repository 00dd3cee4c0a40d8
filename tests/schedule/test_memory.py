from quantized import Net
from support import generate, normal, runtime_oracle


def test_the_workspace_is_close_to_the_most_that_is_alive_at_once():
    """The large maps come first, and the kernel with the most scratch when they are gone."""
    net = Net()
    x = net.input(normal(1, 1, 96, 96))
    for channels, filters in ((1, 64), (64, 64), (64, 64)):
        x = net("Relu", net("Conv", x, normal(filters, channels, 1, 1) / 8))
    x = net("MaxPool", x, kernel_shape=[4, 4], strides=[4, 4])
    net.output(net("Conv", x, normal(192, 64, 3, 3) / 24))
    (source,) = generate(net.model, "x86-64-v3").sources
    two_maps = 2 * 64 * 96 * 96 * 4
    assert source.thread_bytes > 0.15 * two_maps
    assert two_maps <= source.workspace_bytes < 1.15 * two_maps
    net.check(runtime_oracle, 1e-4, 1e-4, threads=3)
