#ifndef _WIN32
#define _GNU_SOURCE 1

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pages.h"

size_t hal_page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

void* hal_reserve_pages(size_t length) {
  void* start = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? NULL : start;
}

void hal_release_pages(void* start, size_t length) { munmap(start, length); }

#ifdef __APPLE__
#include <libkern/OSCacheControl.h>
#else
// Where memory that was once writable may never become executable, as under systemd's MemoryDenyWriteExecute, a new
// mapping of the same bytes still may.
static int remap_as_code(void* start, size_t length) {
  int file = memfd_create("kernels", MFD_CLOEXEC);
  if (file < 0) return errno;
  errno = ENOSPC;  // What a short write means.
  int mapped = write(file, start, length) == (ssize_t)length &&
               mmap(start, length, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, 0) != MAP_FAILED;
  int error = mapped ? 0 : errno;
  close(file);
  return error;
}
#endif

int hal_protect_pages(void* start, size_t length, hal_page_access access) {
  static const int protections[] = {[HAL_PAGES_READ_ONLY] = PROT_READ,
                                    [HAL_PAGES_WRITABLE] = PROT_READ | PROT_WRITE,
                                    [HAL_PAGES_EXECUTABLE] = PROT_READ | PROT_EXEC};
  int error = mprotect(start, length, protections[access]) == 0 ? 0 : errno;
  if (access != HAL_PAGES_EXECUTABLE) return error;
#ifdef __APPLE__
  if (!error) sys_icache_invalidate(start, length);
#else
  if (error) error = remap_as_code(start, length);
  if (!error) __builtin___clear_cache((char*)start, (char*)start + length);
#endif
  return error;
}

typedef struct {
  sigjmp_buf escape;
  void** address;
} fault_trap;

static pthread_mutex_t handler_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct sigaction previous_segv, previous_bus;
static _Thread_local fault_trap* volatile active_trap;

static void restore_handlers(void) {
  sigaction(SIGSEGV, &previous_segv, NULL);
  sigaction(SIGBUS, &previous_bus, NULL);
}

static void on_fault(int signal, siginfo_t* info, void* context) {
  (void)signal;
  (void)context;
  if (active_trap) {
    *active_trap->address = info->si_addr;
    siglongjmp(active_trap->escape, 1);
  }
  restore_handlers();  // Another thread's fault: it happens again on return, and goes where it belongs.
}

bool hal_catch_fault(void (*function)(void*), void* argument, void** address) {
  fault_trap trap = {.address = address};
  struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
  pthread_mutex_lock(&handler_mutex);
  sigaction(SIGSEGV, &action, &previous_segv);
  sigaction(SIGBUS, &action, &previous_bus);
  active_trap = &trap;
  volatile bool faulted = true;
  if (sigsetjmp(trap.escape, 1) == 0) {
    function(argument);
    faulted = false;
  }
  active_trap = NULL;
  restore_handlers();
  pthread_mutex_unlock(&handler_mutex);
  return faulted;
}

#endif
