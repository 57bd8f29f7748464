// The steady state of resize, set_tensor, invoke, get_tensor and views. Each `try_` method handles only the plain
// case, and otherwise changes nothing and leaves the work, and every error about arguments, to the Python subclass.
#include "lock.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>
#include <string.h>
#include <structmember.h>

#include "hal_calls.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

// From this size on, trading buffers and binding the other one costs less than a second copy.
#define LEAST_TRADED_BYTES (256 << 10)
// As many as every release of NumPy takes.
#define MOST_AXES 32

// Names of attributes, made once.
static PyObject *address_name, *length_name, *memory_name;

// The fields are described in _fast_path.pyi.
typedef struct {
  PyObject_HEAD
  PyObject* ref;
  PyObject* dtype;
  PyObject* shape;
  PyObject* array;
  PyObject* spare;
  PyObject* previous;
  long long saved_run;
  unsigned long long thread;
  long long stamp;
  char is_input;
  char keeps_previous;
  char outgrows_cache;
} Slot;

typedef struct {
  PyObject_HEAD
  PyObject* commands;
  hal_commands* address;  // Of `commands`, or NULL.
} Plan;

typedef struct {
  PyObject_HEAD
  Lock* lock;
  PyObject* slots;
  PyObject* lost;
  PyObject* token;  // Each view that is lent out holds a reference to this.
  PyObject* plan;
  PyObject* refs;
  long long newest_run;
  long long last_run;
  long long read_run;
  unsigned long long last_thread;
  char ready;
} Session;

static PyTypeObject *lock_type, *slot_type, *plan_type, *session_type;

// Takes over the reference to `value`. The old one is dropped last, since that can run any code.
static void set_field(PyObject** field, PyObject* value) {
  PyObject* old = *field;
  *field = value;
  Py_XDECREF(old);
}

static void slot_dealloc(Slot* self) {
  Py_XDECREF(self->ref);
  Py_XDECREF(self->dtype);
  Py_XDECREF(self->shape);
  Py_XDECREF(self->array);
  Py_XDECREF(self->spare);
  Py_XDECREF(self->previous);
  free_object(self);
}

static PyMemberDef slot_members[] = {
    {"ref", T_OBJECT, offsetof(Slot, ref), 0, NULL},
    {"dtype", T_OBJECT, offsetof(Slot, dtype), 0, NULL},
    {"shape", T_OBJECT, offsetof(Slot, shape), 0, NULL},
    {"array", T_OBJECT, offsetof(Slot, array), 0, NULL},
    {"spare", T_OBJECT, offsetof(Slot, spare), 0, NULL},
    {"previous", T_OBJECT, offsetof(Slot, previous), 0, NULL},
    {"saved_run", T_LONGLONG, offsetof(Slot, saved_run), 0, NULL},
    {"thread", T_ULONGLONG, offsetof(Slot, thread), 0, NULL},
    {"stamp", T_LONGLONG, offsetof(Slot, stamp), 0, NULL},
    {"is_input", T_BOOL, offsetof(Slot, is_input), 0, NULL},
    {"keeps_previous", T_BOOL, offsetof(Slot, keeps_previous), 0, NULL},
    {"outgrows_cache", T_BOOL, offsetof(Slot, outgrows_cache), 0, NULL},
    {NULL},
};

static PyType_Slot slot_parts[] = {
    {Py_tp_new, PyType_GenericNew},
    {Py_tp_dealloc, slot_dealloc},
    {Py_tp_members, slot_members},
    {0},
};

static PyType_Spec slot_spec = {
    .name = "tflite_shim.runtime._fast_path.FastSlot",
    .basicsize = sizeof(Slot),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = slot_parts,
};

static void plan_dealloc(Plan* self) {
  Py_XDECREF(self->commands);
  free_object(self);
}

static PyObject* plan_get_commands(Plan* self, void* Py_UNUSED(closure)) {
  return Py_NewRef(self->commands ? self->commands : Py_None);
}

static int plan_set_commands(Plan* self, PyObject* commands, void* Py_UNUSED(closure)) {
  void* address = NULL;
  if (commands && commands != Py_None) {
    PyObject* number = PyObject_GetAttr(commands, address_name);
    address = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    if (PyErr_Occurred()) return -1;
  }
  self->address = address;
  set_field(&self->commands, Py_XNewRef(commands));
  return 0;
}

static PyGetSetDef plan_properties[] = {
    {"commands", (getter)plan_get_commands, (setter)plan_set_commands, NULL, NULL},
    {NULL},
};

static bool replay(Plan* plan) {
  PyObject* owner = Py_NewRef(plan->commands);
  bool has_run = replay_commands(owner, plan->address);
  Py_DECREF(owner);
  return has_run;
}

// Python may overlook a signal that comes just as it takes the GIL, and then handle it in some later call.
static PyObject* after_replay(bool has_run) { return has_run && PyErr_CheckSignals() == 0 ? Py_NewRef(Py_True) : NULL; }

static PyObject* plan_try_replay(Plan* self, PyObject* Py_UNUSED(arguments)) {
  return self->address ? after_replay(replay(self)) : Py_NewRef(Py_False);
}

static PyMethodDef plan_methods[] = {{"try_replay", (PyCFunction)plan_try_replay, METH_NOARGS, NULL}, {NULL}};

static PyType_Slot plan_parts[] = {
    {Py_tp_new, PyType_GenericNew},
    {Py_tp_dealloc, plan_dealloc},
    {Py_tp_getset, plan_properties},
    {Py_tp_methods, plan_methods},
    {0},
};

static PyType_Spec plan_spec = {
    .name = "tflite_shim.runtime._fast_path.FastPlan",
    .basicsize = sizeof(Plan),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = plan_parts,
};

// `object` if it is a row-major array of numbers, or else NULL.
static PyArrayObject* plain_array(PyObject* object) {
  if (!object || !PyArray_CheckExact(object)) return NULL;
  PyArrayObject* array = (PyArrayObject*)object;
  return PyArray_IS_C_CONTIGUOUS(array) && (PyArray_ISNUMBER(array) || PyArray_ISUSERDEF(array)) ? array : NULL;
}

static bool alike(PyArrayObject* a, PyArrayObject* b) {
  if (!a || !b || !PyArray_SAMESHAPE(a, b)) return false;
  return PyArray_DESCR(a) == PyArray_DESCR(b) || PyArray_EquivTypes(PyArray_DESCR(a), PyArray_DESCR(b));
}

static size_t byte_count(PyArrayObject* array) { return (size_t)PyArray_NBYTES(array); }

static Slot* find_slot(Session* self, PyObject* index) {
  PyObject* found = PyLong_CheckExact(index) ? PyDict_GetItem(self->slots, index) : NULL;
  return found && PyObject_TypeCheck(found, slot_type) ? (Slot*)found : NULL;
}

static bool has_lost_a_request(Session* self) {
  if (!PyDict_Size(self->lost)) return false;
  PyObject* thread = PyLong_FromUnsignedLongLong(current_thread());
  int found = thread ? PyDict_Contains(self->lost, thread) : -1;
  Py_XDECREF(thread);
  if (found < 0) PyErr_Clear();
  return found != 0;
}

static bool begin(Session* self) {
  return self->lock && !has_lost_a_request(self) && lock_try_acquire(self->lock);
}

static bool has_views(Session* self) { return self->token && Py_REFCNT(self->token) > 1; }

// Notes that this thread has written an input, or that some thread has read a result.
static void stamp(Session* self, Slot* slot) {
  if (!slot->is_input) {
    self->read_run = self->newest_run;
    return;
  }
  slot->thread = current_thread();
  slot->stamp = self->newest_run;
}

static bool is_another_threads(Slot* slot) { return slot->thread && slot->thread != current_thread(); }

static bool is_unsaved(Session* self, Slot* slot) {
  return slot->keeps_previous && self->last_run && slot->saved_run != self->last_run;
}

// Keeps the value that the last run saw. Returns false if there is no place for it.
static bool save_slot(Session* self, Slot* slot, PyArrayObject* array) {
  if (!is_unsaved(self, slot)) return true;
  PyArrayObject* previous = plain_array(slot->previous);
  if (!alike(array, previous)) return false;
  memcpy(PyArray_DATA(previous), PyArray_DATA(array), byte_count(array));
  slot->saved_run = self->last_run;
  return true;
}

static void exchange(PyObject** a, PyObject** b) {
  PyObject* held = *a;
  *a = *b;
  *b = held;
}

// Keeps that value where it is, and leaves the slot with the spare buffer. No signal handler can run in between.
static void trade_buffers(Session* self, Slot* slot) {
  exchange(&slot->ref, &slot->spare);
  exchange(&slot->array, &slot->previous);
  slot->saved_run = self->last_run;
  Py_CLEAR(self->refs);
  Py_CLEAR(self->plan);
}

// For a target that is in no cache, and whose lines need then not be read first. The two may overlap.
static void copy_past_cache(char* target, const char* source, size_t length) {
  size_t done = 0;
#ifdef __x86_64__
  enum { LINE = 64, PART = sizeof(__m128i) };
  uintptr_t to = (uintptr_t)target, from = (uintptr_t)source;
  if (to % LINE == 0 && (to + length <= from || from + length <= to)) {
    for (; done + LINE <= length; done += LINE) {
      for (size_t at = done; at < done + LINE; at += PART) {
        _mm_stream_si128((__m128i*)(target + at), _mm_loadu_si128((const __m128i*)(source + at)));
      }
    }
    _mm_sfence();
  }
#endif
  memmove(target + done, source + done, length - done);
}

static bool write_slot(Session* self, Slot* slot, PyArrayObject* value) {
  PyArrayObject* target = slot ? plain_array(slot->array) : NULL;
  if (!alike(target, value) || is_another_threads(slot)) return false;
  bool may_trade = byte_count(target) >= LEAST_TRADED_BYTES && !has_views(self);
  bool trades = may_trade && is_unsaved(self, slot) && alike(target, plain_array(slot->previous));
  if (trades) {
    trade_buffers(self, slot);
    target = (PyArrayObject*)slot->array;
  }
  if (!save_slot(self, slot, target)) return false;
  if (trades && slot->outgrows_cache) {
    copy_past_cache(PyArray_DATA(target), PyArray_DATA(value), byte_count(target));
  } else {
    memmove(PyArray_DATA(target), PyArray_DATA(value), byte_count(target));
  }
  if (slot->is_input) stamp(self, slot);
  return true;
}

static PyObject* session_try_write(Session* self, PyObject* const* arguments, Py_ssize_t count) {
  if (count != 2) return PyErr_Format(PyExc_TypeError, "expected an index and a value");
  if (!begin(self)) Py_RETURN_FALSE;
  bool written = write_slot(self, find_slot(self, arguments[0]), plain_array(arguments[1]));
  lock_release(self->lock);
  return PyBool_FromLong(written);
}

static PyObject* read_slot(Slot* slot) {
  PyArrayObject* source = slot ? plain_array(slot->array) : NULL;
  if (!source || !PyArray_NDIM(source)) Py_RETURN_NONE;
  Py_INCREF(source);
  Py_INCREF(PyArray_DESCR(source));
  PyObject* copy = PyArray_SimpleNewFromDescr(PyArray_NDIM(source), PyArray_DIMS(source), PyArray_DESCR(source));
  if (copy) memcpy(PyArray_DATA((PyArrayObject*)copy), PyArray_DATA(source), byte_count(source));
  Py_DECREF(source);
  return copy;
}

static PyObject* session_try_read(Session* self, PyObject* index) {
  if (!begin(self)) Py_RETURN_NONE;
  Slot* slot = find_slot(self, index);
  PyObject* copy = read_slot(slot);
  if (slot && !slot->is_input) stamp(self, slot);
  lock_release(self->lock);
  return copy;
}

static PyObject* session_has_views(Session* self, void* Py_UNUSED(closure)) { return PyBool_FromLong(has_views(self)); }

// Slices keep an array alive if its base is no array, and through that base the memory and the token.
static PyObject* session_lend(Session* self, PyObject* object) {
  PyArrayObject* array = plain_array(object);
  if (!array || !self->token) return PyErr_Format(PyExc_TypeError, "expected a row-major array of numbers");
  PyObject* base = PyTuple_Pack(2, object, self->token);
  if (!base) return NULL;
  Py_INCREF(PyArray_DESCR(array));
  PyObject* view = PyArray_NewFromDescr(&PyArray_Type, PyArray_DESCR(array), PyArray_NDIM(array), PyArray_DIMS(array),
                                        NULL, PyArray_DATA(array), PyArray_FLAGS(array) & NPY_ARRAY_CARRAY, NULL);
  if (view && PyArray_SetBaseObject((PyArrayObject*)view, Py_NewRef(base)) < 0) Py_CLEAR(view);
  Py_DECREF(base);
  return view ? PyArray_Return((PyArrayObject*)view) : NULL;  // Rank 0 becomes a scalar.
}

static PyObject* session_try_view(Session* self, PyObject* index) {
  if (!begin(self)) Py_RETURN_NONE;
  Slot* slot = find_slot(self, index);
  PyArrayObject* array = slot ? plain_array(slot->array) : NULL;
  bool is_plain = array && !is_another_threads(slot) && save_slot(self, slot, array);
  if (is_plain) stamp(self, slot);
  PyObject* view = is_plain ? session_lend(self, slot->array) : Py_NewRef(Py_None);
  lock_release(self->lock);
  return view;
}

static void count_run(Session* self) {
  self->last_run = self->newest_run = ++self->lock->runs;
  self->last_thread = current_thread();
}

static PyObject* session_count_run(Session* self, PyObject* Py_UNUSED(arguments)) {
  if (self->lock) count_run(self);
  Py_RETURN_NONE;
}

static PyObject* session_try_invoke(Session* self, PyObject* Py_UNUSED(arguments)) {
  Plan* plan = self->plan && PyObject_TypeCheck(self->plan, plan_type) ? (Plan*)self->plan : NULL;
  if (!plan || !plan->address || has_views(self) || !begin(self)) Py_RETURN_FALSE;
  self->last_run = 0;
  bool has_run = replay(plan);
  if (has_run) count_run(self);
  lock_release(self->lock);
  return after_replay(has_run);
}

// `size` as a tuple, if it is a tuple, list or array of ints that is plainly a valid shape. Otherwise NULL.
static PyObject* plain_shape(PyObject* size) {
  bool is_vector = PyArray_CheckExact(size) && PyArray_NDIM((PyArrayObject*)size) == 1;
  if (!is_vector && !PyTuple_CheckExact(size) && !PyList_CheckExact(size)) return NULL;
  PyObject* items = is_vector ? PyArray_ToList((PyArrayObject*)size) : Py_NewRef(size);
  PyObject* shape = items ? PySequence_Tuple(items) : NULL;
  Py_XDECREF(items);
  if (!shape) PyErr_Clear();
  long long count = 1;
  for (Py_ssize_t axis = 0; shape && axis < PyTuple_Size(shape); ++axis) {
    PyObject* item = PyTuple_GetItem(shape, axis);
    int overflow;
    long long extent = PyLong_CheckExact(item) ? PyLong_AsLongLongAndOverflow(item, &overflow) : -1;
    if (extent < 0 || extent > INT32_MAX || (count *= extent) > INT32_MAX) Py_CLEAR(shape);
  }
  return shape;
}

static bool resize_slot(Session* self, Slot* slot, PyObject* shape) {
  if (!slot || !slot->shape || has_views(self)) return false;
  if (PyObject_RichCompareBool(shape, slot->shape, Py_EQ) == 1) return true;
  if (is_another_threads(slot)) return false;
  self->ready = false;
  Py_CLEAR(self->plan);
  Py_CLEAR(slot->array);
  Py_DECREF(slot->shape);
  slot->shape = Py_NewRef(shape);
  return true;
}

static PyObject* session_try_resize(Session* self, PyObject* const* arguments, Py_ssize_t count) {
  if (count != 2) return PyErr_Format(PyExc_TypeError, "expected an index and a shape");
  PyObject* shape = plain_shape(arguments[1]);
  bool is_done = shape && begin(self);
  if (is_done) {
    is_done = resize_slot(self, find_slot(self, arguments[0]), shape);
    lock_release(self->lock);
  }
  Py_XDECREF(shape);
  return PyBool_FromLong(is_done);
}

static int session_init(Session* self, PyObject* arguments, PyObject* Py_UNUSED(keywords)) {
  PyObject *lock, *slots, *lost;
  if (!PyArg_ParseTuple(arguments, "O!O!O!", lock_type, &lock, &PyDict_Type, &slots, &PyDict_Type, &lost)) return -1;
  set_field(&self->token, PyList_New(0));
  if (!self->token) return -1;
  set_field(&self->slots, Py_NewRef(slots));
  set_field(&self->lost, Py_NewRef(lost));
  set_field((PyObject**)&self->lock, Py_NewRef(lock));
  return 0;
}

static void session_dealloc(Session* self) {
  Py_XDECREF(self->lock);
  Py_XDECREF(self->slots);
  Py_XDECREF(self->token);
  Py_XDECREF(self->lost);
  Py_XDECREF(self->plan);
  Py_XDECREF(self->refs);
  free_object(self);
}

static PyMemberDef session_members[] = {
    {"slots", T_OBJECT, offsetof(Session, slots), READONLY, NULL},
    {"plan", T_OBJECT, offsetof(Session, plan), 0, NULL},
    {"refs", T_OBJECT, offsetof(Session, refs), 0, NULL},
    {"newest_run", T_LONGLONG, offsetof(Session, newest_run), READONLY, NULL},
    {"last_run", T_LONGLONG, offsetof(Session, last_run), 0, NULL},
    {"read_run", T_LONGLONG, offsetof(Session, read_run), 0, NULL},
    {"last_thread", T_ULONGLONG, offsetof(Session, last_thread), READONLY, NULL},
    {"ready", T_BOOL, offsetof(Session, ready), 0, NULL},
    {NULL},
};

static PyGetSetDef session_properties[] = {{"has_views", (getter)session_has_views, NULL, NULL, NULL}, {NULL}};

static PyMethodDef session_methods[] = {
    {"try_write", (PyCFunction)(void (*)(void))session_try_write, METH_FASTCALL, NULL},
    {"try_resize", (PyCFunction)(void (*)(void))session_try_resize, METH_FASTCALL, NULL},
    {"count_run", (PyCFunction)session_count_run, METH_NOARGS, NULL},
    {"try_read", (PyCFunction)session_try_read, METH_O, NULL},
    {"try_view", (PyCFunction)session_try_view, METH_O, NULL},
    {"lend", (PyCFunction)session_lend, METH_O, NULL},
    {"try_invoke", (PyCFunction)session_try_invoke, METH_NOARGS, NULL},
    {NULL},
};

static PyType_Slot session_parts[] = {
    {Py_tp_new, PyType_GenericNew},
    {Py_tp_init, session_init},
    {Py_tp_dealloc, session_dealloc},
    {Py_tp_members, session_members},
    {Py_tp_getset, session_properties},
    {Py_tp_methods, session_methods},
    {0},
};

static PyType_Spec session_spec = {
    .name = "tflite_shim.runtime._fast_path.FastSession",
    .basicsize = sizeof(Session),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = session_parts,
};

// Has the slot view the memory of its buffer, whose length may still be another plan's. That matters only if it is 0:
// the module would then give an input its initial contents.
static bool view_buffer(Slot* slot, PyObject* shape) {
  npy_intp extents[MOST_AXES];
  Py_ssize_t rank = PyTuple_CheckExact(shape) ? PyTuple_Size(shape) : -1;
  if (rank < 0 || rank > MOST_AXES || !slot->ref || !slot->dtype || !PyArray_DescrCheck(slot->dtype)) return false;
  for (Py_ssize_t axis = 0; axis < rank; ++axis) extents[axis] = PyLong_AsSsize_t(PyTuple_GetItem(shape, axis));
  PyObject* length = PyErr_Occurred() ? NULL : PyObject_GetAttr(slot->ref, length_name);
  PyObject* memory = length && PyObject_IsTrue(length) == 1 ? PyObject_GetAttr(slot->ref, memory_name) : NULL;
  PyArrayObject *bytes = plain_array(memory), *view = NULL;
  if (bytes) {
    view = (PyArrayObject*)PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr*)Py_NewRef(slot->dtype), (int)rank,
                                                extents, NULL, PyArray_DATA(bytes), NPY_ARRAY_CARRAY, NULL);
  }
  bool fits = view && byte_count(view) <= byte_count(bytes) && PyArray_SetBaseObject(view, Py_NewRef(memory)) == 0;
  if (fits) {
    set_field(&slot->shape, Py_NewRef(shape));
    set_field(&slot->array, Py_NewRef((PyObject*)view));
  }
  Py_XDECREF((PyObject*)view);
  Py_XDECREF(memory);
  Py_XDECREF(length);
  if (!fits) PyErr_Clear();
  return fits;
}

static PyObject* try_bind(PyObject* Py_UNUSED(module), PyObject* const* arguments, Py_ssize_t count) {
  if (count != 2 || !PyList_CheckExact(arguments[0]) || !PyTuple_CheckExact(arguments[1]) ||
      PyList_Size(arguments[0]) != PyTuple_Size(arguments[1])) {
    return PyErr_Format(PyExc_TypeError, "expected a list of slots and a tuple of as many shapes");
  }
  for (Py_ssize_t i = 0; i < PyList_Size(arguments[0]); ++i) {
    PyObject* slot = PyList_GetItem(arguments[0], i);
    if (!PyObject_TypeCheck(slot, slot_type) || !view_buffer((Slot*)slot, PyTuple_GetItem(arguments[1], i))) {
      Py_RETURN_FALSE;
    }
  }
  Py_RETURN_TRUE;
}

static PyObject* thread_id(PyObject* Py_UNUSED(module), PyObject* Py_UNUSED(arguments)) {
  return PyLong_FromUnsignedLongLong(current_thread());
}

static PyMethodDef functions[] = {
    {"thread_id", thread_id, METH_NOARGS, NULL},
    {"try_bind", (PyCFunction)(void (*)(void))try_bind, METH_FASTCALL, NULL},
    {"quick_execute", quick_execute, METH_O, NULL},
    {"use_executor", use_executor, METH_VARARGS, NULL},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_fast_path", .m_size = -1, .m_methods = functions};

PyMODINIT_FUNC PyInit__fast_path(void) {
  import_array();
  if (lock_watch_forks() < 0) return NULL;
  address_name = PyUnicode_InternFromString("address");
  length_name = PyUnicode_InternFromString("length");
  memory_name = PyUnicode_InternFromString("memory");
  if (!address_name || !length_name || !memory_name) return NULL;
  PyObject* module = PyModule_Create(&definition);
  PyType_Spec* specs[] = {&lock_spec, &slot_spec, &plan_spec, &session_spec};
  PyTypeObject** types[] = {&lock_type, &slot_type, &plan_type, &session_type};
  for (size_t i = 0; module && i < sizeof types / sizeof *types; ++i) {
    *types[i] = (PyTypeObject*)PyType_FromSpec(specs[i]);
    if (!*types[i] || PyModule_AddType(module, *types[i]) < 0) Py_CLEAR(module);
  }
  return module;
}
