// Python's C interface, as far as its stable ABI goes, so that one build serves every version. setup.py selects that.
#ifndef SHIM_STABLE_ABI_H
#define SHIM_STABLE_ABI_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

// The headers of Python 3.12 and 3.13 count no reference here, which older Pythons need.
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#define Py_RETURN_NONE return Py_NewRef(Py_None)
#define Py_RETURN_TRUE return Py_NewRef(Py_True)
#define Py_RETURN_FALSE return Py_NewRef(Py_False)

// The last step of a destructor. An object holds a reference to a type that was made from a PyType_Spec.
static inline void free_object(void* object) {
  PyTypeObject* type = Py_TYPE((PyObject*)object);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
  Py_DECREF((PyObject*)type);
}

#endif
