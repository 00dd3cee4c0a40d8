/* Streams: the state that outlives a run, in one block of the caller's memory.
 *
 *     | ox_stream | the first state | the second... |
 *
 * The block holds no pointer, so it may be copied or moved. A model's C defines OX_INPUTS,
 * OX_OUTPUTS, OX_STATES, OX_STATE_RANK and OX_COPIES (whether any state is OX_COPIED), includes
 * this, and describes itself in an ox_stateful. */
#ifndef OX_STREAM_H
#define OX_STREAM_H

#include "ox_request.h"
#include "ox_run.h"

/* How an output becomes the next input. */
enum {
    OX_IN_PLACE, /* both are the same memory */
    OX_SWAPPED,  /* two rooms take turns */
    OX_COPIED    /* its size depends on the data, so the run leaves it in the workspace */
};

typedef struct ox_axis {
    int64_t low, high;
    int64_t first;   /* its size in a state that was given no value, or -1... */
    int input, axis; /* ...or else that of an input's axis, or -1 if nothing tells it */
} ox_axis;

typedef struct ox_state {
    const char *name;
    int input, output, rank, itemsize, update;
    int growing; /* the axis whose capacity is apart from its length, or -1 */
    int group;   /* the first of the states that share that capacity */
    ox_axis axes[OX_STATE_RANK];
} ox_state;

typedef struct ox_stateful {
    int (*plan)(onnxc_context *, const onnxc_tensor *, onnxc_tensor *);
    int (*run)(onnxc_context *, const onnxc_tensor *, onnxc_tensor *, const ox_update *);
    int64_t mark;       /* tells this model's streams from other memory */
    int64_t most_bytes; /* enough for every state at its bounds, or 0 */
    ox_state states[OX_STATES];
    int fed[OX_INPUTS], results[OX_OUTPUTS]; /* the other inputs and outputs, in order */
} ox_stateful;

typedef struct ox_held {
    int64_t offset, room; /* a swapped state has two rooms, and is in the one numbered `side` */
    int32_t side;
    int32_t blank; /* all zeros, and not in memory yet */
    int64_t shape[OX_STATE_RANK];
} ox_held;

/* runtime/stream.py reads the first four fields, and codegen/streams.py knows the size. */
typedef struct ox_stream {
    int64_t needed;  /* bytes, after ONNXC_STATE_FULL; 0 if no number will do */
    int64_t used;    /* bytes */
    int64_t steps;   /* that succeeded */
    int64_t spoiled; /* a step has begun to overwrite the state */
    int64_t mark;
    int32_t busy, unused;
    int64_t capacities[OX_STATES];
    ox_held held[OX_STATES];
} ox_stream;

static int64_t ox_aligned(int64_t bytes) {
    return (bytes + ONNXC_ALIGNMENT - 1) / ONNXC_ALIGNMENT * ONNXC_ALIGNMENT;
}

/* A state's elements are `count` runs of `bytes` each, which start `stride` apart. */
typedef struct ox_runs {
    int64_t count, bytes, stride;
} ox_runs;

static ox_runs ox_runs_of(const ox_state *state, const int64_t *shape, const int64_t *capacities) {
    const int64_t capacity = capacities[state->group];
    ox_runs runs = {1, state->itemsize, state->itemsize};
    for (int axis = 0; axis < state->rank; axis++) {
        if (axis < state->growing) runs.count *= shape[axis];
        else runs.bytes *= shape[axis], runs.stride *= axis == state->growing ? capacity : shape[axis];
    }
    return runs;
}

static char *ox_room(ox_stream *stream, int k, int side) {
    return (char *)stream + stream->held[k].offset + stream->held[k].room * side;
}

static int ox_state_fails(onnxc_context *context, int status, const char *name, const char *text,
                          int64_t a, int64_t b, int64_t c) {
    const int64_t numbers[3] = {a, b, c};
    ox_tell(context->message, name, text, numbers);
    return status;
}

static int ox_check_bounds(onnxc_context *context, const ox_state *state, const int64_t *shape, int if_over) {
    double bytes = state->itemsize;
    for (int axis = 0; axis < state->rank; axis++) {
        const ox_axis *bounds = &state->axes[axis];
        if (shape[axis] > bounds->high)
            return ox_state_fails(context, if_over, state->name, "axis %d has room for %d, not %d",
                                  axis, bounds->high, shape[axis]);
        if (shape[axis] < bounds->low)
            return ox_state_fails(context, ONNXC_BAD_INPUT, state->name, "axis %d needs at least %d, not %d",
                                  axis, bounds->low, shape[axis]);
        bytes *= (double)ox_most(shape[axis], 1);
    }
    if (bytes <= OX_MOST_BYTES) return ONNXC_OK;
    return ox_state_fails(context, ONNXC_BAD_INPUT, state->name, "it is over the limit of %d bytes",
                          (int64_t)OX_MOST_BYTES, 0, 0);
}

static int ox_lacks_room(onnxc_context *context, int64_t bytes, int64_t needed) {
    context->needed_bytes = (uint64_t)needed == (size_t)needed ? (size_t)needed : 0;
    return ox_state_fails(context, ONNXC_STATE_FULL, "", "the state has %d bytes, but %d are needed",
                          bytes, needed, 0);
}

/* Makes room for each state to take the shape in `wanted`, where that is not null. Rooms and
 * capacities only grow, and double as they do, so appending takes linear time. */
static int ox_arrange(const ox_stateful *model, onnxc_context *context, ox_stream *stream, size_t bytes,
                      const int64_t *const *wanted) {
    int64_t capacities[OX_STATES], rooms[OX_STATES], end = ox_aligned(sizeof *stream);
    memcpy(capacities, stream->capacities, sizeof capacities);
    for (int k = 0; k < OX_STATES; k++) {
        const ox_state *state = &model->states[k];
        int64_t *const capacity = &capacities[state->group];
        /* Powers of two would put every run of elements in the same sets of the processor's cache. */
        while (wanted[k] && state->growing >= 0 && *capacity < wanted[k][state->growing])
            *capacity = ox_least(2 * *capacity + 16, state->axes[state->growing].high);
    }
    for (int k = 0; k < OX_STATES; k++) {
        const ox_state *state = &model->states[k];
        const ox_held *held = &stream->held[k];
        const ox_runs runs = ox_runs_of(state, wanted[k] ? wanted[k] : held->shape, capacities);
        const int64_t room = ox_aligned(runs.count * runs.stride);
        rooms[k] = room <= held->room ? held->room : ox_most(room, state->growing < 0 ? 2 * held->room : 0);
        end += rooms[k] * (state->update == OX_SWAPPED ? 2 : 1);
    }
    if ((uint64_t)end > bytes) return ox_lacks_room(context, (int64_t)bytes, stream->needed = end);
    if (end == stream->used && !memcmp(capacities, stream->capacities, sizeof capacities)) return ONNXC_OK;
    stream->used = end;
    for (int k = OX_STATES; k--;) { /* everything moves up, so the last goes first */
        const ox_state *state = &model->states[k];
        ox_held *held = &stream->held[k];
        const ox_runs now = ox_runs_of(state, held->shape, stream->capacities);
        const char *const old = ox_room(stream, k, held->side);
        end -= rooms[k] * (state->update == OX_SWAPPED ? 2 : 1);
        held->offset = end, held->room = rooms[k];
        ox_copy_runs(ox_room(stream, k, held->side), ox_runs_of(state, held->shape, capacities).stride,
                     old, now.stride, held->blank ? 0 : now.count, now.bytes);
    }
    memcpy(stream->capacities, capacities, sizeof capacities);
    return ONNXC_OK;
}

static int ox_start(const ox_stateful *model, onnxc_context *context, ox_stream *stream, size_t bytes) {
    /* With room for every state at its bounds, nothing ever moves. */
    const int is_roomy = model->most_bytes && bytes >= (uint64_t)model->most_bytes;
    int64_t largest[OX_STATES][OX_STATE_RANK];
    const int64_t *wanted[OX_STATES];
    int status;
    if (bytes < sizeof *stream) {
        if (bytes >= sizeof stream->needed) stream->needed = ox_aligned(sizeof *stream);
        return ox_lacks_room(context, (int64_t)bytes, ox_aligned(sizeof *stream));
    }
    memset(stream, 0, sizeof *stream);
    for (int k = 0; k < OX_STATES; k++) {
        const ox_state *state = &model->states[k];
        for (int axis = 0; axis < state->rank; axis++) {
            stream->held[k].shape[axis] = ox_most(state->axes[axis].first, 0);
            largest[k][axis] = state->axes[axis].high;
        }
        stream->held[k].blank = 1;
        wanted[k] = is_roomy ? largest[k] : stream->held[k].shape;
    }
    OX_TRY(ox_arrange(model, context, stream, bytes, wanted));
    stream->mark = model->mark;
    return ONNXC_OK;
}

static int ox_write_state(const ox_stateful *model, onnxc_context *context, ox_stream *stream, size_t bytes,
                          int k, const onnxc_tensor *value) {
    const ox_state *state = &model->states[k];
    const int64_t *wanted[OX_STATES] = {0};
    const int32_t was_blank = stream->held[k].blank;
    ox_runs runs;
    int status, is_empty = 0;
    OX_TRY(ox_check_bounds(context, state, wanted[k] = value->shape, ONNXC_BAD_INPUT));
    for (int axis = 0; axis < state->rank; axis++) is_empty |= value->shape[axis] == 0;
    if (!value->data && !is_empty)
        return ox_state_fails(context, ONNXC_BAD_ARGUMENT, state->name, "the pointer is null", 0, 0, 0);
    stream->held[k].blank = 1; /* the old value must not move: it may not fit the new room */
    status = ox_arrange(model, context, stream, bytes, wanted);
    stream->held[k].blank = was_blank;
    if (status != ONNXC_OK) return status;
    runs = ox_runs_of(state, value->shape, stream->capacities);
    ox_copy_runs(ox_room(stream, k, stream->held[k].side), runs.stride, value->data, runs.bytes, runs.count, runs.bytes);
    memcpy(stream->held[k].shape, value->shape, (size_t)state->rank * sizeof(int64_t));
    stream->held[k].blank = 0;
    return ONNXC_OK;
}

static void ox_read_state(const ox_state *state, ox_stream *stream, int k, onnxc_tensor *value) {
    const ox_held *held = &stream->held[k];
    const ox_runs runs = ox_runs_of(state, held->shape, stream->capacities);
    memcpy(value->shape, held->shape, (size_t)state->rank * sizeof(int64_t));
    if (!value->data) return;
    ox_copy_runs(value->data, runs.bytes, held->blank ? 0 : ox_room(stream, k, held->side), runs.stride,
                 runs.count, runs.bytes);
}

/* The shapes of the states as inputs. A blank one takes its open sizes from the other inputs. */
static int ox_shape_states(const ox_stateful *model, onnxc_context *context, const ox_stream *stream,
                           onnxc_tensor *inputs) {
    for (int k = 0; k < OX_STATES; k++) {
        const ox_state *state = &model->states[k];
        int64_t *const shape = inputs[state->input].shape;
        memcpy(shape, stream->held[k].shape, sizeof stream->held[k].shape);
        for (int axis = 0; stream->held[k].blank && axis < state->rank; axis++) {
            const ox_axis *source = &state->axes[axis];
            if (source->first >= 0) continue;
            if (source->input < 0)
                return ox_state_fails(context, ONNXC_BAD_INPUT, state->name,
                                      "no input tells the size of axis %d, so it needs a first value", axis, 0, 0);
            shape[axis] = inputs[source->input].shape[source->axis];
        }
    }
    return ONNXC_OK;
}

/* Checks the shapes of the outputs that are state: either those that are copied, or the others. */
static int ox_check_next(const ox_stateful *model, onnxc_context *context, const onnxc_tensor *outputs,
                         int copied, const int64_t **wanted) {
    int status;
    for (int k = 0; k < OX_STATES; k++) {
        const ox_state *state = &model->states[k];
        if ((state->update == OX_COPIED) != copied) continue;
        wanted[k] = outputs[state->output].shape;
        OX_TRY(ox_check_bounds(context, state, wanted[k], ONNXC_STATE_FULL));
    }
    return ONNXC_OK;
}

static int ox_run_on_states(const ox_stateful *model, onnxc_context *context, ox_stream *stream,
                            onnxc_tensor *inputs, onnxc_tensor *outputs) {
    ox_update update;
    for (int k = 0; k < OX_STATES; k++) {
        const ox_state *state = &model->states[k];
        const int side = stream->held[k].side;
        inputs[state->input].data = ox_room(stream, k, side);
        outputs[state->output].data = ox_room(stream, k, side ^ (state->update == OX_SWAPPED));
        if (stream->held[k].blank) {
            const ox_runs runs = ox_runs_of(state, inputs[state->input].shape, stream->capacities);
            ox_copy_runs(inputs[state->input].data, runs.stride, 0, 0, runs.count, runs.bytes);
        }
    }
    update.capacities = stream->capacities, update.spoiled = &stream->spoiled;
    return model->run(context, inputs, outputs, &update);
}

static void ox_commit(const ox_stateful *model, ox_stream *stream, const onnxc_tensor *outputs) {
    for (int k = 0; k < OX_STATES; k++) {
        const ox_state *state = &model->states[k];
        const onnxc_tensor *next = &outputs[state->output];
        ox_held *held = &stream->held[k];
        memcpy(held->shape, next->shape, (size_t)state->rank * sizeof(int64_t));
        held->side ^= state->update == OX_SWAPPED, held->blank = 0;
        if (state->update == OX_COPIED)
            ox_copy(ox_room(stream, k, 0), 0, next->data, ox_runs_of(state, next->shape, stream->capacities).bytes);
    }
    stream->spoiled = 0, stream->steps++;
}

static int ox_step(const ox_stateful *model, onnxc_context *context, const ox_request *request,
                   const onnxc_tensor *fed, onnxc_tensor *results) {
    ox_stream *const stream = (ox_stream *)request->memory;
    onnxc_tensor inputs[OX_INPUTS], outputs[OX_OUTPUTS];
    const int64_t *wanted[OX_STATES] = {0}, *first[OX_STATES];
    const uint64_t calls = context->calls;
    int64_t used;
    int status;
    for (int k = 0; k < OX_INPUTS - OX_STATES; k++) inputs[model->fed[k]] = fed[k];
    for (int k = 0; k < OX_OUTPUTS - OX_STATES; k++) outputs[model->results[k]] = results[k];
    OX_TRY(ox_shape_states(model, context, stream, inputs));
    OX_TRY(model->plan(context, inputs, outputs));
    OX_TRY(ox_check_next(model, context, outputs, 0, wanted));
    if (request->action == OX_STEP) {
        for (int k = 0; k < OX_STATES; k++) {
            first[k] = inputs[model->states[k].input].shape;
            if (stream->held[k].blank) OX_TRY(ox_check_bounds(context, &model->states[k], first[k], ONNXC_BAD_INPUT));
        }
        if (stream->steps == 0) OX_TRY(ox_arrange(model, context, stream, request->bytes, first));
        OX_TRY(ox_arrange(model, context, stream, request->bytes, wanted));
        /* If a state that is to be copied needs more room, the others move and lose what the run
         * wrote. A model with such a state overwrites nothing, so it can run again. */
        do {
            used = stream->used, context->calls = calls;
            OX_TRY(ox_run_on_states(model, context, stream, inputs, outputs));
            if (!OX_COPIES) break;
            OX_TRY(ox_check_next(model, context, outputs, 1, wanted));
            OX_TRY(ox_arrange(model, context, stream, request->bytes, wanted));
        } while (stream->used != used);
        ox_commit(model, stream, outputs);
    }
    for (int k = 0; k < OX_OUTPUTS - OX_STATES; k++) results[k] = outputs[model->results[k]];
    return ONNXC_OK;
}

static int ox_serve_alone(const ox_stateful *model, onnxc_context *context, const ox_request *request,
                          const onnxc_tensor *inputs, onnxc_tensor *outputs) {
    ox_stream *const stream = (ox_stream *)request->memory;
    const int k = request->index;
    stream->needed = 0;
    if (stream->spoiled)
        return ox_state_fails(context, ONNXC_BAD_ARGUMENT, "",
                              "a failed step has left the state half updated; start again", 0, 0, 0);
    if (request->action == OX_STEP || request->action == OX_PLAN_STEP) {
        const int status = ox_step(model, context, request, inputs, outputs);
        if (status == ONNXC_STATE_FULL && !stream->needed) context->needed_bytes = 0;
        return status;
    }
    if (k < 0 || k >= OX_STATES)
        return ox_state_fails(context, ONNXC_BAD_ARGUMENT, "", "there is no state number %d", k, 0, 0);
    if (request->action == OX_WRITE) return ox_write_state(model, context, stream, request->bytes, k, inputs);
    ox_read_state(&model->states[k], stream, k, outputs);
    return ONNXC_OK;
}

/* Never waits. A processor or a C compiler with no such instruction goes without the check. */
#if defined(__GCC_ATOMIC_INT_LOCK_FREE) && __GCC_ATOMIC_INT_LOCK_FREE == 2
#define OX_EXCHANGE(flag, value) __atomic_exchange_n(&(flag), value, __ATOMIC_ACQ_REL)
#else
#define OX_EXCHANGE(flag, value) 0
#endif

static int ox_serve(const ox_stateful *model, onnxc_context *context, const ox_request *request,
                    const onnxc_tensor *inputs, onnxc_tensor *outputs) {
    ox_stream *const stream = (ox_stream *)request->memory;
    const char *problem = "the state has not been started for this model";
    if (request->action == OX_START) return ox_start(model, context, stream, request->bytes);
    if (request->bytes >= sizeof *stream && stream->mark == model->mark) {
        problem = "another thread is using the state";
        if (!OX_EXCHANGE(stream->busy, 1)) {
            const int status = (uint64_t)stream->used > request->bytes
                                   ? ox_lacks_room(context, (int64_t)request->bytes, stream->used)
                                   : ox_serve_alone(model, context, request, inputs, outputs);
            (void)OX_EXCHANGE(stream->busy, 0);
            return status;
        }
    }
    return ox_state_fails(context, ONNXC_BAD_ARGUMENT, "", problem, 0, 0, 0);
}

#ifdef OX_WATCHED
/* Python plans and runs a request as it does a model. The first two inputs are the stream's memory,
 * and the action with its index. */
static int ox_serve_python(const ox_stateful *model, onnxc_context *context, int is_plan,
                           const onnxc_tensor *inputs, onnxc_tensor *outputs) {
    const int64_t *const asked = (const int64_t *)inputs[1].data;
    ox_request request = {(int)asked[0], (int)asked[1], inputs[0].data, (size_t)inputs[0].shape[0]};
    int status;
    if (is_plan && request.action == OX_STEP) request.action = OX_PLAN_STEP;
    if (is_plan && (request.action == OX_START || request.action == OX_WRITE)) return ONNXC_OK;
    status = ox_serve(model, context, &request, inputs + 2, outputs);
    if (status == ONNXC_STATE_FULL) context->needed_bytes = 0; /* it is not the workspace's */
    return status;
}
#endif

#endif
