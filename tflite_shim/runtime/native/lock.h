// A reentrant lock that C can take for a few nanoseconds, and that a fork never leaves held.
#ifndef SHIM_LOCK_H
#define SHIM_LOCK_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>

// The GIL guards the fields.
typedef struct {
  PyObject_HEAD
  PyThread_type_lock mutex;
  unsigned long owner;
  unsigned long depth;
  unsigned long generation;  // That of the process that last used it.
} Lock;

extern PyTypeObject lock_type;

// Returns -1 with an exception set on failure.
int lock_watch_forks(void);
bool lock_try_acquire(Lock* lock);
void lock_release(Lock* lock);

#endif
