#include "lock.h"

#include <structmember.h>

#include <stdint.h>

// The executor's `hal_process_generation`.
static const uint32_t* generation;

int lock_watch_forks(void) {
  PyObject* device = PyImport_ImportModule("iree_core.hal.device");
  PyObject* address = device ? PyObject_CallMethod(device, "process_generation_address", NULL) : NULL;
  generation = address ? PyLong_AsVoidPtr(address) : NULL;
  Py_XDECREF(address);
  Py_XDECREF(device);
  return generation ? 0 : -1;
}

// Other threads do not exist in a forked child. One may have been inside the old mutex, so that is left alone.
static bool recover_from_fork(Lock* lock, unsigned long long thread) {
  PyThread_type_lock fresh = PyThread_allocate_lock();
  if (!fresh) return false;
  if (lock->owner != thread) lock->depth = 0;
  if (lock->depth) PyThread_acquire_lock(fresh, NOWAIT_LOCK);
  lock->mutex = fresh;
  lock->generation = *generation;
  return true;
}

bool lock_try_acquire(Lock* lock) {
  unsigned long long thread = current_thread();
  if (lock->generation != *generation && !recover_from_fork(lock, thread)) return false;
  bool held = lock->depth && lock->owner == thread;
  if (!held && !PyThread_acquire_lock(lock->mutex, NOWAIT_LOCK)) return false;
  if (!held) lock->waited_for = 0;
  lock->owner = thread;
  ++lock->depth;
  return true;
}

void lock_release(Lock* lock) {
  if (--lock->depth == 0) PyThread_release_lock(lock->mutex);
}

static PyObject* lock_enter(Lock* self, PyObject* Py_UNUSED(arguments)) {
  if (lock_try_acquire(self)) Py_RETURN_NONE;
  unsigned long long holder = self->owner;
  long long runs = self->runs;
  PyLockStatus status;
  do {
    Py_BEGIN_ALLOW_THREADS
    status = PyThread_acquire_lock_timed(self->mutex, -1, /*interruptible=*/1);
    Py_END_ALLOW_THREADS
    if (status != PY_LOCK_ACQUIRED && PyErr_CheckSignals() < 0) return NULL;
  } while (status != PY_LOCK_ACQUIRED);
  self->owner = current_thread();
  self->waited_for = holder;
  self->runs_before_wait = runs;
  self->depth = 1;
  Py_RETURN_NONE;
}

static PyObject* lock_exit(Lock* self, PyObject* const* Py_UNUSED(arguments), Py_ssize_t Py_UNUSED(count)) {
  if (!self->depth || self->owner != current_thread()) {
    return PyErr_Format(PyExc_RuntimeError, "this thread does not hold the lock");
  }
  lock_release(self);
  Py_RETURN_NONE;
}

static PyObject* lock_new(PyTypeObject* type, PyObject* Py_UNUSED(arguments), PyObject* Py_UNUSED(keywords)) {
  Lock* self = (Lock*)PyType_GenericAlloc(type, 0);
  if (!self) return NULL;
  self->generation = *generation;
  self->mutex = PyThread_allocate_lock();
  if (self->mutex) return (PyObject*)self;
  Py_DECREF(self);
  return PyErr_NoMemory();
}

static void lock_dealloc(Lock* self) {
  if (self->mutex && self->generation == *generation) PyThread_free_lock(self->mutex);
  free_object(self);
}

static PyMethodDef lock_methods[] = {
    {"__enter__", (PyCFunction)lock_enter, METH_NOARGS, NULL},
    {"__exit__", (PyCFunction)(void (*)(void))lock_exit, METH_FASTCALL, NULL},
    {NULL},
};

static PyMemberDef lock_members[] = {
    {"waited_for", T_ULONGLONG, offsetof(Lock, waited_for), READONLY, NULL},
    {"runs_before_wait", T_LONGLONG, offsetof(Lock, runs_before_wait), READONLY, NULL},
    {NULL},
};

static PyType_Slot lock_parts[] = {
    {Py_tp_new, lock_new},
    {Py_tp_dealloc, lock_dealloc},
    {Py_tp_methods, lock_methods},
    {Py_tp_members, lock_members},
    {0},
};

PyType_Spec lock_spec = {
    .name = "tflite_shim.runtime._fast_path.Lock",
    .basicsize = sizeof(Lock),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = lock_parts,
};
