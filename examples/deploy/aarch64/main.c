/* The weights are mapped from a file, so the program is small and processes share them. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "digits.h"

static const float picture[DIGITS_INPUT0_ELEMENTS] = {
#include "../seven.csv"
};
static ONNXC_ALIGNED unsigned char workspace[DIGITS_WORKSPACE_BYTES];

int main(int count, char **arguments) {
    struct stat status;
    int file = count == 2 ? open(arguments[1], O_RDONLY) : -1;
    void *weights = MAP_FAILED;
    if (file >= 0 && fstat(file, &status) == 0)
        weights = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, file, 0);
    if (weights == MAP_FAILED) {
        fprintf(stderr, "usage: read_digit digits.weights\n");
        return 2;
    }

    onnxc_context context;
    float probabilities[DIGITS_OUTPUT0_ELEMENTS];
    if (digits_init_with_weights(&context, workspace, sizeof workspace, weights, status.st_size) ||
        digits_infer(&context, picture, probabilities)) {
        fprintf(stderr, "%s\n", context.message);
        return 1;
    }
    int best = 0;
    for (int digit = 1; digit < DIGITS_OUTPUT0_ELEMENTS; digit++) {
        if (probabilities[digit] > probabilities[best]) best = digit;
    }
    printf("digit %d, %d in 10000\n", best, (int)(probabilities[best] * 10000));
    return 0;
}
