#include "hal_calls.h"

// The executor lives in another extension, which hands over these addresses.
static struct {
  hal_status (*execute)(hal_commands*, const void*, size_t, const void*, size_t);
  hal_status (*replay)(hal_commands*);
  hal_status (*resume)(hal_commands*);
  void (*abandon)(hal_commands*);
} executor;

// Names of attributes, made once.
enum { ACTIVE_PROFILE, ADDRESS, ARGUMENTS, DEVICE, I64_VIEW, ITEMS, JOIN, REGION, REGIONS, TOBYTES, NAME_COUNT };
static const char* const spellings[NAME_COUNT] = {"active_profile", "address", "arguments", "device",  "i64_view",
                                                  "items",          "join",    "region",    "regions", "tobytes"};
static PyObject *names[NAME_COUNT], *no_bytes;

PyObject* use_executor(PyObject* Py_UNUSED(module), PyObject* arguments) {
  unsigned long long execute, replay, resume, abandon;
  if (!PyArg_ParseTuple(arguments, "KKKK", &execute, &replay, &resume, &abandon)) return NULL;
  for (int i = 0; i < NAME_COUNT; ++i) {
    if (!(names[i] = PyUnicode_InternFromString(spellings[i]))) return NULL;
  }
  if (!(no_bytes = PyBytes_FromString(""))) return NULL;
  executor.execute = (hal_status(*)(hal_commands*, const void*, size_t, const void*, size_t))(uintptr_t)execute;
  executor.replay = (hal_status(*)(hal_commands*))(uintptr_t)replay;
  executor.resume = (hal_status(*)(hal_commands*))(uintptr_t)resume;
  executor.abandon = (void (*)(hal_commands*))(uintptr_t)abandon;
  Py_RETURN_NONE;
}

// Takes a run that has returned `status` to its end.
static bool finish(PyObject* owner, hal_commands* commands, hal_status status) {
  while (status == HAL_SUSPENDED) {
    if (PyErr_CheckSignals() < 0) {
      executor.abandon(commands);
      return false;
    }
    Py_BEGIN_ALLOW_THREADS
    status = executor.resume(commands);
    Py_END_ALLOW_THREADS
  }
  if (status != HAL_OK) Py_XDECREF(PyObject_CallMethod(owner, "fail", "i", (int)status));
  return status == HAL_OK;
}

bool replay_commands(PyObject* owner, hal_commands* commands) {
  hal_status status;
  Py_BEGIN_ALLOW_THREADS
  status = executor.replay(commands);
  Py_END_ALLOW_THREADS
  return finish(owner, commands, status);
}

// A field that the object keeps alive, or NULL.
static PyObject* field(PyObject* object, int name) {
  PyObject* value = object ? PyObject_GetAttr(object, names[name]) : NULL;
  if (!value) PyErr_Clear();
  bool is_kept = value && Py_REFCNT(value) > 1;
  Py_XDECREF(value);
  return is_kept ? value : NULL;
}

// The command buffer's list of regions, if the buffers still have those very ones. Otherwise NULL.
static PyObject* same_regions(PyObject* owner, PyObject* buffers) {
  PyObject *regions = field(owner, REGIONS), *items = field(buffers, ITEMS);
  if (!regions || !items || !PyList_CheckExact(regions) || !PyList_CheckExact(items)) return NULL;
  if (PyList_Size(regions) != PyList_Size(items)) return NULL;
  for (Py_ssize_t i = 0; i < PyList_Size(items); ++i) {
    if (field(PyList_GetItem(items, i), REGION) != PyList_GetItem(regions, i)) return NULL;
  }
  return regions;
}

// `CommandBuffer.arguments` for this call, or NULL if it is not plain.
static PyObject* plain_arguments(PyObject* owner, PyObject* parameters, PyObject* buffers) {
  if (field(field(owner, DEVICE), ACTIVE_PROFILE) != Py_None) return NULL;
  PyObject *numbers = field(parameters, I64_VIEW), *regions = same_regions(owner, buffers);
  PyObject* first = numbers && regions ? PyObject_CallMethodObjArgs(numbers, names[TOBYTES], NULL) : NULL;
  PyObject* second = first ? PyObject_CallMethodObjArgs(no_bytes, names[JOIN], regions, NULL) : NULL;
  PyObject* arguments = second && PyBytes_CheckExact(first) ? PyTuple_Pack(2, first, second) : NULL;
  Py_XDECREF(first);
  Py_XDECREF(second);
  if (!arguments) PyErr_Clear();
  return arguments;
}

static PyObject* execute(PyObject* general, PyObject* const* given, Py_ssize_t count) {
  if (count != 3) return PyErr_Format(PyExc_TypeError, "expected a command buffer and two lists");
  PyObject *owner = given[0], *address = field(owner, ADDRESS);
  hal_commands* commands = address && PyLong_CheckExact(address) ? PyLong_AsVoidPtr(address) : NULL;
  PyObject* arguments = commands ? plain_arguments(owner, given[1], given[2]) : NULL;
  if (!arguments) return PyObject_CallFunctionObjArgs(general, given[0], given[1], given[2], NULL);

  PyObject *first = PyTuple_GetItem(arguments, 0), *second = PyTuple_GetItem(arguments, 1);
  const char *parameters = PyBytes_AsString(first), *regions = PyBytes_AsString(second);
  size_t parameter_count = (size_t)PyBytes_Size(first) / sizeof(int64_t);
  size_t region_count = (size_t)PyBytes_Size(second) / sizeof(hal_region);
  bool has_run = PyObject_SetAttr(owner, names[ARGUMENTS], arguments) == 0;
  if (has_run) {
    hal_status status;
    Py_BEGIN_ALLOW_THREADS
    status = executor.execute(commands, parameters, parameter_count, regions, region_count);
    Py_END_ALLOW_THREADS
    has_run = finish(owner, commands, status);
  }
  Py_DECREF(arguments);
  return has_run && PyErr_CheckSignals() == 0 ? Py_NewRef(Py_None) : NULL;
}

PyObject* quick_execute(PyObject* Py_UNUSED(module), PyObject* general) {
  static PyMethodDef definition = {"execute", (PyCFunction)(void (*)(void))execute, METH_FASTCALL, NULL};
  return PyCFunction_New(&definition, general);
}
