/* A model's workspaces, for glue.c. Each call takes one, so that several threads can run at once.
 * They are NumPy arrays of bytes, and the GIL guards them. */

#define CALLS_PER_REVIEW 32
#define SMALL_WORKSPACE (1 << 20)

/* What a model's calls have needed. */
typedef struct workspace_history {
    int recent_calls;    /* since idle workspaces were last reviewed */
    size_t recent_bytes; /* the most workspace that one of them used */
    size_t former_bytes; /* the same, of the calls before that review */
    size_t guess;        /* of what no plan can know; 0 if no size depends on the data */
} workspace_history;

/* That of one call. */
typedef struct workspace {
    PyObject *idle; /* the model's list of those that no call has */
    workspace_history *history;
    onnxc_context *context; /* says how much is needed, and is told where it is */
    PyObject *array;        /* or null */
} workspace;

static size_t most_used(const workspace_history *history) {
    return history->recent_bytes > history->former_bytes ? history->recent_bytes : history->former_bytes;
}

static void use_workspace(workspace *w, PyObject *array) {
    w->array = array;
    w->context->workspace_bytes = 0;
    if (!array) return;
    char *start = PyArray_DATA((PyArrayObject *)array);
    w->context->workspace = start + -(uintptr_t)start % ONNXC_ALIGNMENT;
    w->context->workspace_bytes = PyArray_DIM((PyArrayObject *)array, 0) - ONNXC_ALIGNMENT;
}

static PyObject *new_workspace(size_t bytes) {
    if (bytes > NPY_MAX_INTP / 2) return NULL;
    npy_intp size = (npy_intp)bytes + ONNXC_ALIGNMENT;
    PyObject *array = PyArray_SimpleNew(1, &size, NPY_UINT8);
    if (!array) PyErr_Clear();
    return array;
}

/* A run that outgrows its workspace starts again, so this is generous. */
static size_t room_for_data(const workspace *w) {
    size_t learnt = most_used(w->history), needed = w->context->needed_bytes;
    return w->history->guess ? w->history->guess + 2 * (learnt > needed ? learnt : needed) : 0;
}

/* `spare` bytes more than needed make the next growth rare. They cost nothing until touched.
 * Gives -1, and sets no exception, if there is not enough memory. */
static int grow_workspace(workspace *w, size_t spare) {
    size_t needed = w->context->needed_bytes, wanted = needed + spare + room_for_data(w);
    Py_CLEAR(w->array);
    use_workspace(w, wanted > needed ? new_workspace(wanted) : NULL);
    if (!w->array) use_workspace(w, new_workspace(needed));
    return w->array ? 0 : -1;
}

/* Fails as grow_workspace does. */
static int take_workspace(workspace *w) {
    Py_ssize_t idle = PyList_Size(w->idle);
    if (idle == 0) return grow_workspace(w, 0);
    use_workspace(w, Py_NewRef(PyList_GetItem(w->idle, idle - 1)));
    PyList_SetSlice(w->idle, idle - 1, idle, NULL);
    if (w->context->workspace_bytes >= w->context->needed_bytes) return 0;
    return grow_workspace(w, w->context->workspace_bytes);
}

/* Frees the workspaces that are far larger than recent calls used. */
static void review_workspaces(PyObject *idle, workspace_history *history) {
    for (Py_ssize_t i = PyList_Size(idle); i--;) {
        size_t bytes = PyArray_DIM((PyArrayObject *)PyList_GetItem(idle, i), 0);
        if (bytes > SMALL_WORKSPACE + history->guess && (bytes - history->guess) / 4 > history->recent_bytes)
            PyList_SetSlice(idle, i, i + 1, NULL);
    }
    history->former_bytes = history->recent_bytes;
    history->recent_calls = 0, history->recent_bytes = 0;
}

/* Keeps the workspace for later calls, if one was taken. */
static int return_workspace(workspace *w) {
    workspace_history *history = w->history;
    if (!w->array) return 0;
    if (w->context->needed_bytes > history->recent_bytes) history->recent_bytes = w->context->needed_bytes;
    int status = PyList_Append(w->idle, w->array);
    Py_CLEAR(w->array);
    if (++history->recent_calls >= CALLS_PER_REVIEW) review_workspaces(w->idle, history);
    return status;
}
