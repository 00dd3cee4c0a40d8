/* Runs a model once on three threads, with every block of memory exactly as large as it must be.
 * Reads the weights' size and the weights, then each input's shape, size and data; writes each
 * output's shape and data. The arguments are the outputs' ranks and element sizes. */
#include <stdio.h>
#include <stdlib.h>

#include "onnxc_threads.h"

int PLAN(onnxc_context *, const onnxc_tensor *, onnxc_tensor *);
int RUN(onnxc_context *, const onnxc_tensor *, onnxc_tensor *);

static onnxc_tensor inputs[INPUTS + 1], outputs[OUTPUTS];

static void *allocate(size_t bytes) {
    void *data;
    if (posix_memalign(&data, ONNXC_ALIGNMENT, bytes)) exit(2);
    return data;
}

static void *receive(size_t *bytes) {
    if (fread(bytes, sizeof *bytes, 1, stdin) != 1) exit(2);
    void *data = allocate(*bytes);
    if (fread(data, 1, *bytes, stdin) != *bytes) exit(2);
    return data;
}

static size_t output_bytes(int k, char **arguments) {
    size_t bytes = (size_t)atoi(arguments[2 * k + 2]);
    for (int axis = 0; axis < atoi(arguments[2 * k + 1]); axis++)
        bytes *= outputs[k].shape[axis] < 0 ? 0 : (size_t)outputs[k].shape[axis];
    return bytes;
}

int main(int count, char **arguments) {
    static onnxc_context context;
    static onnxc_threads threads;
    size_t bytes;
    int status;
    if (count != 1 + 2 * OUTPUTS) return 2;
    onnxc_threads_init(&threads, 3);
    context.pool = &threads.pool;
    context.weights = receive(&context.weights_bytes);
    for (int k = 0; k < INPUTS; k++) {
        if (fread(inputs[k].shape, sizeof inputs[k].shape, 1, stdin) != 1) return 2;
        inputs[k].data = receive(&bytes);
    }
    status = PLAN(&context, inputs, outputs);
    for (int k = 0; k < OUTPUTS; k++) outputs[k].data = allocate(output_bytes(k, arguments));
    for (size_t factor = 1; status == (factor == 1 ? ONNXC_OK : ONNXC_NO_ROOM); factor = 2) {
        context.workspace = allocate(context.workspace_bytes = factor * context.needed_bytes);
        status = RUN(&context, inputs, outputs);
    }
    fputs(status ? context.message : "", stderr);
    for (int k = 0; k < OUTPUTS && !status; k++) {
        fwrite(outputs[k].shape, sizeof outputs[k].shape, 1, stdout);
        if ((bytes = output_bytes(k, arguments))) fwrite(outputs[k].data, 1, bytes, stdout);
    }
    return status;
}
