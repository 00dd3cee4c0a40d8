/* The weights stay in flash, and the workspace is a static array. */
#include "board.h"
#include "digits.h"

static const float picture[DIGITS_INPUT0_ELEMENTS] = {
#include "../seven.csv"
};
static ONNXC_ALIGNED unsigned char workspace[DIGITS_WORKSPACE_BYTES];
static onnxc_context context;

int main(void) {
    float probabilities[DIGITS_OUTPUT0_ELEMENTS];
    unsigned best = 0;
    if (digits_init(&context, workspace, sizeof workspace) != ONNXC_OK ||
        digits_infer(&context, picture, probabilities) != ONNXC_OK) {
        print(context.message);
        return 1;
    }
    for (unsigned digit = 1; digit < DIGITS_OUTPUT0_ELEMENTS; digit++) {
        if (probabilities[digit] > probabilities[best]) best = digit;
    }
    print("digit ");
    print_number(best);
    print(", ");
    print_number((unsigned)(probabilities[best] * 10000));
    print(" in 10000\n");
    return 0;
}
