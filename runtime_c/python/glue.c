/* What every compiled Python module links in. It does not depend on the model.
 *
 * Python opens a model through cffi, with the functions of glue.h. Each call then goes through
 * the two functions at the end, which read and make arrays with NumPy's C interface: through cffi
 * that would take longer than a small model does.
 */
#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define OX_WATCHED
#include <Python.h>
#include <numpy/arrayobject.h>
#include <stdlib.h>

#include "../ox_cpu.h"
#include "../ox_watch.h"
#include "../onnxc_threads.h"
#include "glue.h"
#include "workspaces.h"
#ifdef _WIN32
#include "glue_windows.h"
#else
#include "glue_posix.h"
#endif

typedef int (*ox_entry)(onnxc_context *, const onnxc_tensor *, onnxc_tensor *);

struct ox_model {
    ox_entry plan, run;
    onnxc_context context; /* each call starts from a copy */
    onnxc_threads threads;
    workspace_history history;
};

static void *library; /* this shared object, found on import while its file still exists */

static ox_model *new_model(const char *plan, const char *run) {
    ox_model *model = library ? calloc(1, sizeof *model) : NULL;
    if (!model) return NULL;
    model->plan = (ox_entry)function_in(library, plan);
    model->run = (ox_entry)function_in(library, run);
    if (model->plan && model->run) return model;
    free(model);
    return NULL;
}

ox_model *ox_open(const char *plan, const char *run, int weights_file, size_t weights_bytes,
                  int threads, double *profile) {
    ox_model *model = new_model(plan, run);
    if (!model) return NULL;
    model->context.weights = map_file(weights_file, weights_bytes);
    if (!model->context.weights) {
        free(model);
        return NULL;
    }
    onnxc_threads_init(&model->threads, threads);
    model->context.weights_bytes = weights_bytes;
    model->context.pool = threads > 1 ? &model->threads.pool : NULL;
    model->context.profile = profile;
    return model;
}

ox_model *ox_open_beside(ox_model *model, const char *plan, const char *run) {
    ox_model *other = new_model(plan, run);
    if (other) other->context = model->context;
    return other;
}

void ox_close_beside(ox_model *model) { free(model); }

void ox_expect(ox_model *model, size_t bytes) { model->history.guess = bytes; }

size_t ox_workspace_used(ox_model *model) { return most_used(&model->history); }

const char *ox_weights(ox_model *model) { return model->context.weights; }

void ox_close(ox_model *model) {
    onnxc_threads_stop(&model->threads);
    unmap_file(model->context.weights, model->context.weights_bytes);
    free(model);
}

/* The fields of a binding, which is the first argument of a call, and of each of its parts. */
enum { MODEL_ADDRESS, INPUT_PARTS, OUTPUT_PARTS, IDLE_WORKSPACES, ERROR_CLASS, STOP_FLAG };
enum { NAME, DTYPE, RANK, AS_STR }; /* older loaders lack the last, and expect bytes */

static PyObject *part_field(PyObject *parts, Py_ssize_t index, int field) {
    return PyTuple_GetItem(PyTuple_GetItem(parts, index), field);
}

static int part_rank(PyObject *parts, Py_ssize_t index) {
    return (int)PyLong_AsLong(part_field(parts, index, RANK));
}

static PyArray_Descr *part_dtype(PyObject *parts, Py_ssize_t index) {
    return (PyArray_Descr *)part_field(parts, index, DTYPE);
}

/* Py_RETURN_NONE counts no reference from Python 3.12 on, which 3.11 does not survive. */
static PyObject *none(void) { return Py_NewRef(Py_None); }

static int holds_strings(PyArray_Descr *dtype) { return dtype->type_num == NPY_OBJECT; }

typedef struct call {
    ox_watch watch;
    int64_t signal_time;   /* when to look for signals next, or 0 */
    PyThreadState *thread; /* while the GIL is released */
    PyObject *input_parts, *output_parts, *error;
    Py_ssize_t input_count, output_count;
    onnxc_tensor *inputs, *outputs;
    PyObject *arrays, *results; /* tuples, of the inputs and of the outputs that are made so far */
    PyObject *buffers;   /* None, or a tuple with the caller's array or None for each output */
    int has_placed;
    PyObject *scratch;   /* a list of the buffers that hold string elements, or null */
    workspace workspace;
} call;

/* Of a str or bytes, and valid while that lives. Null for anything else, or a str that is no UTF-8. */
static const char *bytes_of(PyObject *item, Py_ssize_t *length) {
    if (!item) return NULL;
    char *bytes = NULL;
    if (PyUnicode_CheckExact(item)) bytes = (char *)PyUnicode_AsUTF8AndSize(item, length);
    else PyBytes_AsStringAndSize(item, &bytes, length);
    if (!bytes) PyErr_Clear();
    return bytes;
}

static int is_text(PyArrayObject *array) {
    PyObject **items = PyArray_DATA(array);
    Py_ssize_t length, left = PyArray_SIZE(array);
    while (left > 0 && bytes_of(items[left - 1], &length)) left--;
    return left == 0;
}

static int is_ready(PyObject *value, PyArray_Descr *dtype, int rank) {
    PyArrayObject *array = (PyArrayObject *)value;
    return PyArray_CheckExact(value) && PyArray_NDIM(array) == rank && PyArray_ISCARRAY_RO(array) &&
           (PyArray_DESCR(array) == dtype || PyArray_EquivTypes(PyArray_DESCR(array), dtype)) &&
           (!holds_strings(dtype) || is_text(array));
}

/* Room for the elements of a string tensor, until the call ends. */
static onnxc_string *new_strings(call *c, npy_intp count) {
    npy_intp words = count * (npy_intp)(sizeof(onnxc_string) / sizeof(int64_t));
    if (!c->scratch && !(c->scratch = PyList_New(0))) return NULL;
    PyObject *buffer = PyArray_ZEROS(1, &words, NPY_INT64, 0);
    int failed = !buffer || PyList_Append(c->scratch, buffer) < 0;
    Py_XDECREF(buffer);
    return failed ? NULL : PyArray_DATA((PyArrayObject *)buffer);
}

static int read_input(call *c, PyArrayObject *array, onnxc_tensor *tensor) {
    for (int axis = 0; axis < PyArray_NDIM(array); axis++)
        tensor->shape[axis] = PyArray_DIM(array, axis);
    tensor->data = PyArray_DATA(array);
    if (!holds_strings(PyArray_DESCR(array))) return 0;

    npy_intp count = PyArray_SIZE(array);
    onnxc_string *strings = tensor->data = new_strings(c, count);
    if (!strings) return -1;
    /* A copy keeps the strings alive, whatever another thread does to the caller's array. */
    PyObject *copy = PyArray_NewCopy(array, NPY_CORDER);
    int failed = !copy || PyList_Append(c->scratch, copy) < 0;
    Py_XDECREF(copy);
    if (failed) return -1;
    PyObject **items = PyArray_DATA((PyArrayObject *)copy);
    for (npy_intp i = 0; i < count; i++) {
        Py_ssize_t length;
        if (!(strings[i].bytes = bytes_of(items[i], &length))) {
            PyErr_SetString(c->error, "an input was changed during the call");
            return -1;
        }
        strings[i].length = length;
    }
    return 0;
}

/* A vector that lies across two cache lines takes twice as long to store. A large array therefore
 * views a slightly larger one, from the start of a line. It steals the reference to `dtype`. */
static PyObject *new_array(PyArray_Descr *dtype, int rank, npy_intp *shape) {
    enum { LINE = 64, LARGE = 1 << 15 };
    double bytes = (double)PyDataType_ELSIZE(dtype);
    for (int axis = 0; axis < rank; axis++) bytes *= (double)shape[axis];
    if (bytes < LARGE || bytes > 0x1p50 || holds_strings(dtype))
        return PyArray_NewFromDescr(&PyArray_Type, dtype, rank, shape, NULL, NULL, 0, NULL);
    npy_intp room = (npy_intp)bytes + LINE;
    PyObject *owner = PyArray_SimpleNew(1, &room, NPY_UINT8);
    if (!owner) {
        Py_DECREF((PyObject *)dtype);
        return NULL;
    }
    char *data = PyArray_DATA((PyArrayObject *)owner);
    data += -(uintptr_t)data % LINE;
    PyObject *array =
        PyArray_NewFromDescr(&PyArray_Type, dtype, rank, shape, NULL, data, NPY_ARRAY_CARRAY, NULL);
    if (!array) Py_DECREF(owner);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, owner)) Py_CLEAR(array);
    return array;
}

static PyObject *list_of(const npy_intp *sizes, int rank) {
    PyObject *tuple = PyArray_IntTupleFromIntp(rank, sizes);
    PyObject *list = tuple ? PySequence_List(tuple) : NULL;
    Py_XDECREF(tuple);
    return list;
}

/* The caller's array for an output, or null. */
static PyArrayObject *buffer_of(call *c, Py_ssize_t index) {
    PyObject *buffer = c->buffers == Py_None ? Py_None : PyTuple_GetItem(c->buffers, index);
    return buffer == Py_None ? NULL : (PyArrayObject *)buffer;
}

/* Against the sizes that are known so far. */
static int check_buffer(call *c, Py_ssize_t index) {
    PyArrayObject *buffer = buffer_of(c, index);
    if (!buffer) return 0;
    npy_intp shape[ONNXC_MAX_RANK];
    PyArray_Descr *dtype = part_dtype(c->output_parts, index);
    int rank = part_rank(c->output_parts, index);
    int fits = PyArray_NDIM(buffer) == rank && PyArray_EquivTypes(PyArray_DESCR(buffer), dtype);
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = c->outputs[index].shape[axis];
        fits = fits && (shape[axis] < 0 || shape[axis] == PyArray_DIM(buffer, axis));
    }
    if (fits) return 0;
    PyObject *wanted = list_of(shape, rank);
    PyObject *found = wanted ? list_of(PyArray_DIMS(buffer), PyArray_NDIM(buffer)) : NULL;
    if (found)
        PyErr_Format(c->error, "output %R is %S%R, but its buffer is %S%R",
                     part_field(c->output_parts, index, NAME), dtype, wanted, PyArray_DESCR(buffer), found);
    Py_XDECREF(wanted);
    Py_XDECREF(found);
    return -1;
}

/* Whether `buffer` is dense, and shares no memory with any array of a tuple. */
static int is_apart(PyArrayObject *buffer, PyObject *arrays) {
    const char *start = PyArray_BYTES(buffer), *end = start + PyArray_NBYTES(buffer);
    for (Py_ssize_t i = PyTuple_Size(arrays); i--;) {
        PyArrayObject *other = (PyArrayObject *)PyTuple_GetItem(arrays, i);
        if (other && PyArray_BYTES(other) < end && start < PyArray_BYTES(other) + PyArray_NBYTES(other))
            return 0;
    }
    return PyArray_ISCARRAY(buffer);
}

/* Puts an array of the output's shape among the results: the caller's if it can, or a new one. */
static PyArrayObject *make_output(call *c, Py_ssize_t index) {
    npy_intp shape[ONNXC_MAX_RANK];
    int rank = part_rank(c->output_parts, index);
    PyArray_Descr *dtype = part_dtype(c->output_parts, index);
    PyArrayObject *array = buffer_of(c, index);
    if (check_buffer(c, index) < 0) return NULL;
    if (array && is_apart(array, c->arrays) && is_apart(array, c->results)) {
        Py_INCREF((PyObject *)array);
    } else {
        for (int axis = 0; axis < rank; axis++) shape[axis] = c->outputs[index].shape[axis];
        Py_INCREF((PyObject *)dtype);
        array = (PyArrayObject *)new_array(dtype, rank, shape);
    }
    if (array) PyTuple_SetItem(c->results, index, (PyObject *)array);
    else
        PyErr_Format(c->error, "there is not enough memory for the output %R",
                     part_field(c->output_parts, index, NAME));
    return array;
}

/* For an output whose size the run has just learnt. A small one is not worth a wait for the GIL. */
#define LARGE_OUTPUT 65536

static void *place_output(ox_watch *watch, int index, double bytes) {
    call *c = (call *)watch;
    if (bytes < LARGE_OUTPUT && !c->has_placed) return NULL; /* a run that starts again replaces each */
    PyEval_RestoreThread(c->thread);
    PyArrayObject *array = make_output(c, index);
    if (!array) OX_SET(watch->stopped, 1);
    c->thread = PyEval_SaveThread();
    c->has_placed = 1;
    return array ? PyArray_DATA(array) : NULL;
}

/* Makes the outputs whose sizes planning knew, for the run to write in place. */
static int prepare_outputs(call *c) {
    for (Py_ssize_t i = 0; i < c->output_count; i++) {
        onnxc_tensor *tensor = &c->outputs[i];
        int known = 1;
        for (int axis = part_rank(c->output_parts, i); axis--;) known &= tensor->shape[axis] >= 0;
        if (!known && check_buffer(c, i) < 0) return -1;
        if (!known) continue;
        PyArrayObject *array = make_output(c, i);
        if (!array) return -1;
        int strings = holds_strings(PyArray_DESCR(array));
        tensor->data = strings ? new_strings(c, PyArray_SIZE(array)) : PyArray_DATA(array);
        if (!tensor->data) return -1;
    }
    return 0;
}

/* Copies out what the run left in the workspace. */
static int finish_outputs(call *c) {
    for (Py_ssize_t i = 0; i < c->output_count; i++) {
        PyArrayObject *array = (PyArrayObject *)PyTuple_GetItem(c->results, i);
        if (!array && !(array = make_output(c, i))) return -1;
        if (holds_strings(PyArray_DESCR(array))) {
            const onnxc_string *strings = c->outputs[i].data;
            PyObject **items = PyArray_DATA(array);
            int as_str = PyTuple_Size(PyTuple_GetItem(c->output_parts, i)) > AS_STR;
            for (npy_intp k = PyArray_SIZE(array); k--;) {
                const onnxc_string text = strings[k];
                items[k] = as_str ? PyUnicode_DecodeUTF8(text.bytes, text.length, "surrogateescape")
                                  : PyBytes_FromStringAndSize(text.bytes, text.length);
                if (!items[k]) return -1;
            }
        } else if (PyArray_DATA(array) != c->outputs[i].data && PyArray_SIZE(array) > 0) {
            memcpy(PyArray_DATA(array), c->outputs[i].data, PyArray_NBYTES(array));
        }
    }
    return 0;
}

/* Taking the GIL can mean a wait of 5 ms, so it is done rarely, and only where handlers run. */
#define SIGNAL_NANOSECONDS 200000000

static unsigned long main_thread; /* 0 until it is known */

static int note_main_thread(void *unused) {
    (void)unused;
    __atomic_store_n(&main_thread, PyThread_get_thread_ident(), __ATOMIC_SEQ_CST);
    return 0;
}

static void note_fork(void) { note_main_thread(NULL); }

/* Runs Python's signal handlers. The run goes on unless one of them raises. */
static void handle_signals(ox_watch *watch) {
    call *c = (call *)watch;
    unsigned long main = OX_GET(main_thread);
    if (watch->stopped || (main && main != PyThread_get_thread_ident())) return;
    int64_t now = ox_nanoseconds();
    if (now < c->signal_time) return;
    if (c->signal_time) {
        PyEval_RestoreThread(c->thread);
        if (PyErr_CheckSignals() < 0) OX_SET(watch->stopped, 1);
        c->thread = PyEval_SaveThread();
    }
    c->signal_time = ox_nanoseconds() + SIGNAL_NANOSECONDS;
}

static int report(call *c, int status) {
    if (status == ONNXC_OK) return 0;
    if (status == OX_STOPPED) strcpy(c->watch.context.message, "the run was stopped on request");
    PyErr_Format(c->error, "%s", c->watch.context.message); /* replaces a character that was cut short */
    return -1;
}

static int lacks_memory(call *c) {
    PyErr_Format(c->error, "there is not enough memory for a workspace of %zu bytes",
                 c->watch.context.needed_bytes);
    return -1;
}

static int run_until_it_fits(call *c, ox_model *model) {
    for (;;) {
        c->thread = PyEval_SaveThread();
        int status = model->run(&c->watch.context, c->inputs, c->outputs);
        PyEval_RestoreThread(c->thread);
        if (c->watch.stopped) return -1; /* with what the handler raised */
        if (status != ONNXC_NO_ROOM || c->watch.context.needed_bytes <= c->watch.context.workspace_bytes)
            return report(c, status);
        if (grow_workspace(&c->workspace, 0) < 0) return lacks_memory(c);
    }
}

static int execute(call *c, ox_model *model) {
    for (Py_ssize_t i = 0; i < c->input_count; i++) {
        if (read_input(c, (PyArrayObject *)PyTuple_GetItem(c->arrays, i), &c->inputs[i]) < 0) return -1;
    }
    if (report(c, ox_check_stop(&c->watch.context)) < 0) return -1;
    if (report(c, model->plan(&c->watch.context, c->inputs, c->outputs)) < 0) return -1;
    if (prepare_outputs(c) < 0) return -1;
    if (take_workspace(&c->workspace) < 0) return lacks_memory(c);
    c->watch.context.calls = model->context.calls++;
    if (run_until_it_fits(c, model) < 0) return -1;
    return finish_outputs(c);
}

/* The GIL guards the idle workspaces and the counts of calls. */
static PyObject *call_model(PyObject *binding, PyObject *arrays, PyObject *buffers) {
    ox_model *model = PyLong_AsVoidPtr(PyTuple_GetItem(binding, MODEL_ADDRESS));
    call c = {
        .input_parts = PyTuple_GetItem(binding, INPUT_PARTS),
        .output_parts = PyTuple_GetItem(binding, OUTPUT_PARTS),
        .error = PyTuple_GetItem(binding, ERROR_CLASS),
        .arrays = arrays,
        .buffers = buffers,
        .workspace = {PyTuple_GetItem(binding, IDLE_WORKSPACES), &model->history, &c.watch.context},
        .watch = {.context = model->context, .request = &c.watch.stopped, .poll = handle_signals,
                  .place = place_output},
    };
    if (PyTuple_Size(binding) > STOP_FLAG)
        c.watch.request = PyArray_DATA((PyArrayObject *)PyTuple_GetItem(binding, STOP_FLAG));
    c.input_count = PyTuple_Size(c.input_parts);
    c.output_count = PyTuple_Size(c.output_parts);
    if (PyTuple_Size(arrays) != c.input_count) return none();
    for (Py_ssize_t i = 0; i < c.input_count; i++) {
        PyObject *value = PyTuple_GetItem(arrays, i);
        if (!is_ready(value, part_dtype(c.input_parts, i), part_rank(c.input_parts, i)))
            return none();
    }
    onnxc_tensor few[4]; /* for a small model, allocating would be much of the call */
    const size_t count = (size_t)(c.input_count + c.output_count);
    c.inputs = count <= 4 ? memset(few, 0, count * sizeof *few) : PyMem_Calloc(count, sizeof *few);
    if (!c.inputs) return PyErr_NoMemory();
    c.outputs = c.inputs + c.input_count;

    PyObject *results = c.results = PyTuple_New(c.output_count);
    if (results && execute(&c, model) < 0) Py_CLEAR(results);
    if (return_workspace(&c.workspace) < 0) Py_CLEAR(results);
    Py_XDECREF(c.scratch);
    if (c.inputs != few) PyMem_Free(c.inputs);
    return results;
}

/* in_order(binding, tuple of arrays[, buffers]) gives a tuple of arrays; by_name takes and gives a dict.
 * Both give None unless each input is exactly what C reads. A string is a str or bytes. */
static PyObject *in_order(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    return call_model(arguments[0], arguments[1], count > 2 ? arguments[2] : Py_None);
}

static PyObject *name_results(PyObject *parts, PyObject *results) {
    PyObject *named = PyDict_New();
    for (Py_ssize_t i = 0; named && i < PyTuple_Size(parts); i++) {
        if (PyDict_SetItem(named, part_field(parts, i, NAME), PyTuple_GetItem(results, i)) < 0)
            Py_CLEAR(named);
    }
    Py_DECREF(results);
    return named;
}

static PyObject *by_name(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    PyObject *binding = arguments[0], *feeds = arguments[1];
    PyObject *parts = PyTuple_GetItem(binding, INPUT_PARTS);
    (void)module;
    if (!PyDict_CheckExact(feeds) || PyDict_Size(feeds) != PyTuple_Size(parts)) return none();
    PyObject *arrays = PyTuple_New(PyTuple_Size(parts));
    if (!arrays) return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_Size(parts); i++) {
        PyObject *value = PyDict_GetItem(feeds, part_field(parts, i, NAME));
        PyTuple_SetItem(arrays, i, Py_NewRef(value ? value : Py_None));
    }
    PyObject *results = call_model(binding, arrays, count > 2 ? arguments[2] : Py_None);
    Py_DECREF(arrays);
    if (!results || results == Py_None) return results;
    return name_results(PyTuple_GetItem(binding, OUTPUT_PARTS), results);
}

PyMODINIT_FUNC PyInit__onnxc_call(void) {
    static PyMethodDef functions[] = {
        {"in_order", (PyCFunction)(void (*)(void))in_order, METH_FASTCALL, NULL},
        {"by_name", (PyCFunction)(void (*)(void))by_name, METH_FASTCALL, NULL},
        {NULL, NULL, 0, NULL},
    };
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_onnxc_call",
                                 .m_methods = functions};
    library = library_at(&library);
    import_array();
    Py_AddPendingCall(note_main_thread, NULL); /* which Python makes on its main thread */
    after_each_fork(note_fork);
    return PyModuleDef_Init(&module);
}
