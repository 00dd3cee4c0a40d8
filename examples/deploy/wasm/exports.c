/* What JavaScript sees. The result imports nothing, so it runs in a browser as it does in Node. */
#include "digits.h"

#define EXPORT(name) __attribute__((export_name(#name))) name

static ONNXC_ALIGNED unsigned char workspace[DIGITS_WORKSPACE_BYTES];
static float picture[DIGITS_INPUT0_ELEMENTS], probabilities[DIGITS_OUTPUT0_ELEMENTS];
static onnxc_context context;

float *EXPORT(input)(void) { return picture; }

float *EXPORT(output)(void) { return probabilities; }

int EXPORT(infer)(void) {
    onnxc_status status = digits_init(&context, workspace, sizeof workspace);
    return status != ONNXC_OK ? status : digits_infer(&context, picture, probabilities);
}
