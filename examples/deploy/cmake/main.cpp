// Two compiled models in one program: one with fixed shapes, one that takes any batch.
#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <vector>

#include "batched.h"
#include "onnxc_threads.h"
#include "single.h"

namespace {

const std::vector<float> picture = {
#include "../seven.csv"
};

struct alignas(ONNXC_ALIGNMENT) Block {
    char bytes[ONNXC_ALIGNMENT];
};

void check(onnxc_status status, const onnxc_context &context) {
    if (status != ONNXC_OK) throw std::runtime_error(context.message);
}

void report(const float *probabilities) {
    const float *best = std::max_element(probabilities, probabilities + 10);
    std::printf("digit %d, %d in 10000\n", int(best - probabilities), int(*best * 10000));
}

void read_one() {
    static ONNXC_ALIGNED unsigned char workspace[SINGLE_WORKSPACE_BYTES];
    float probabilities[SINGLE_OUTPUT0_ELEMENTS];
    onnxc_context context;
    check(single_init(&context, workspace, sizeof workspace), context);
    check(single_infer(&context, picture.data(), probabilities), context);
    report(probabilities);
}

void read_many(int64_t batch, onnxc_pool *pool) {
    std::vector<float> images;
    for (int64_t i = 0; i < batch; i++) images.insert(images.end(), picture.begin(), picture.end());

    onnxc_context context;
    check(batched_init(&context, nullptr, 0), context);
    context.pool = pool;
    onnxc_tensor input = {images.data(), {batch, 1, 8, 8}}, output = {};
    check(batched_plan(&context, &input, &output), context);

    std::vector<Block> workspace(context.needed_bytes / sizeof(Block) + 1);
    std::vector<float> probabilities(output.shape[0] * output.shape[1]);
    context.workspace = workspace.data();
    context.workspace_bytes = workspace.size() * sizeof(Block);
    output.data = probabilities.data();
    check(batched_run(&context, &input, &output), context);
    report(&probabilities[(batch - 1) * output.shape[1]]);
}

}  // namespace

int main() {
    static onnxc_threads threads;
    onnxc_threads_init(&threads, 2);
    read_one();
    read_many(500, &threads.pool);
    onnxc_threads_stop(&threads);
}
