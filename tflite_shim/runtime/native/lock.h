// A reentrant lock that C can take for a few nanoseconds, and that a fork never leaves held.
#ifndef SHIM_LOCK_H
#define SHIM_LOCK_H

#include <stdbool.h>

#include "stable_abi.h"

// The GIL guards the fields.
typedef struct {
  PyObject_HEAD
  PyThread_type_lock mutex;
  unsigned long long owner;
  unsigned long long waited_for;  // The thread that held it when its owner asked for it, or 0.
  long long runs;                 // How many have ended under it.
  long long runs_before_wait;
  unsigned long depth;
  unsigned long generation;  // That of the process that last used it.
} Lock;

extern PyType_Spec lock_spec;

// Unlike the system's number for a thread, this one is never given to another.
static inline unsigned long long current_thread(void) { return PyThreadState_GetID(PyThreadState_Get()); }

// Returns -1 with an exception set on failure.
int lock_watch_forks(void);
bool lock_try_acquire(Lock* lock);
void lock_release(Lock* lock);

#endif
