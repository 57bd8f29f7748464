#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN

#include <errno.h>
#include <windows.h>

#include "pages.h"

size_t hal_page_size(void) {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return system.dwPageSize;
}

void* hal_reserve_pages(size_t length) { return VirtualAlloc(NULL, length, MEM_RESERVE, PAGE_NOACCESS); }

void hal_release_pages(void* start, size_t length) {
  (void)length;
  VirtualFree(start, 0, MEM_RELEASE);
}

int hal_protect_pages(void* start, size_t length, hal_page_access access) {
  static const DWORD protections[] = {[HAL_PAGES_READ_ONLY] = PAGE_READONLY,
                                      [HAL_PAGES_WRITABLE] = PAGE_READWRITE,
                                      [HAL_PAGES_EXECUTABLE] = PAGE_EXECUTE_READ};
  if (length == 0) return 0;
  if (!VirtualAlloc(start, length, MEM_COMMIT, PAGE_READWRITE)) return ENOMEM;  // Committed pages keep their bytes.
  DWORD previous;
  if (!VirtualProtect(start, length, protections[access], &previous)) return EACCES;
  if (access == HAL_PAGES_EXECUTABLE) FlushInstructionCache(GetCurrentProcess(), start, length);
  return 0;
}

typedef struct {
  CONTEXT escape;
  void** address;
  volatile bool faulted;
} fault_trap;

static _Thread_local fault_trap* volatile active_trap;

// Kernels have no unwind tables, so nothing can unwind through them. The thread goes on from saved registers instead.
static LONG WINAPI on_fault(EXCEPTION_POINTERS* exception) {
  fault_trap* trap = active_trap;
  if (!trap || exception->ExceptionRecord->ExceptionCode != EXCEPTION_ACCESS_VIOLATION) return EXCEPTION_CONTINUE_SEARCH;
  *trap->address = (void*)exception->ExceptionRecord->ExceptionInformation[1];
  trap->faulted = true;
  *exception->ContextRecord = trap->escape;
  return EXCEPTION_CONTINUE_EXECUTION;
}

// Without this attribute, the compiler could reuse the stack slots that the second return still needs.
__attribute__((returns_twice)) NTSYSAPI VOID NTAPI RtlCaptureContext(PCONTEXT context);

bool hal_catch_fault(void (*function)(void*), void* argument, void** address) {
  fault_trap trap = {.address = address};
  void* handler = AddVectoredExceptionHandler(/*First=*/1, on_fault);
  active_trap = &trap;
  RtlCaptureContext(&trap.escape);
  if (!trap.faulted) function(argument);
  active_trap = NULL;
  RemoveVectoredExceptionHandler(handler);
  return trap.faulted;
}

#endif
