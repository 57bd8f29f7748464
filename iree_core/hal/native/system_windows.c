// Threads, clocks, memory and the CPU on Windows.
#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN

#include <malloc.h>
#include <process.h>
#include <stdlib.h>
#include <windows.h>

#include "system.h"

_Static_assert(sizeof(SRWLOCK) == sizeof(hal_mutex) && sizeof(CONDITION_VARIABLE) == sizeof(hal_condition) &&
                   sizeof(INIT_ONCE) == sizeof(hal_once),
               "system.h takes these for pointers");

static unsigned __stdcall run_thread(void* argument) {
  hal_thread* thread = argument;
  thread->main(thread->argument);
  return 0;
}

bool hal_thread_start(hal_thread* thread, void (*main)(void*), void* argument) {
  thread->main = main;
  thread->argument = argument;
  thread->handle = (HANDLE)_beginthreadex(NULL, 0, run_thread, thread, 0, NULL);
  return thread->handle != NULL;
}

void hal_thread_join(hal_thread* thread) {
  WaitForSingleObject(thread->handle, INFINITE);
  CloseHandle(thread->handle);
}

void hal_yield(void) { SwitchToThread(); }

void hal_call_once(hal_once* once, void (*function)(void)) {
  BOOL is_first;
  if (!InitOnceBeginInitialize((INIT_ONCE*)once, 0, &is_first, NULL) || !is_first) return;
  function();
  InitOnceComplete((INIT_ONCE*)once, 0, NULL);
}

void hal_monitor_init(hal_monitor* monitor) { *monitor = (hal_monitor){NULL, NULL}; }
void hal_monitor_destroy(hal_monitor* monitor) { (void)monitor; }
void hal_monitor_enter(hal_monitor* monitor) { AcquireSRWLockExclusive((SRWLOCK*)&monitor->mutex); }
void hal_monitor_leave(hal_monitor* monitor) { ReleaseSRWLockExclusive((SRWLOCK*)&monitor->mutex); }
void hal_monitor_wake_all(hal_monitor* monitor) { WakeAllConditionVariable((CONDITION_VARIABLE*)&monitor->condition); }

void hal_monitor_wait(hal_monitor* monitor) {
  SleepConditionVariableSRW((CONDITION_VARIABLE*)&monitor->condition, (SRWLOCK*)&monitor->mutex, INFINITE, 0);
}

// Windows has no forks.
uint32_t hal_process_generation = 1;
void hal_watch_forks(void) {}

int64_t hal_now_ns(void) {
  LARGE_INTEGER now, frequency;
  QueryPerformanceCounter(&now);
  QueryPerformanceFrequency(&frequency);
  int64_t ticks = now.QuadPart, per_second = frequency.QuadPart;
  return ticks / per_second * 1000000000 + ticks % per_second * 1000000000 / per_second;
}

int64_t hal_rough_now_ns(void) { return (int64_t)GetTickCount64() * 1000000; }

void* hal_allocate_aligned(size_t alignment, size_t size) { return _aligned_malloc(size, alignment); }
void hal_free_aligned(void* memory) { _aligned_free(memory); }

int64_t hal_usable_cpu_count(void) {
  DWORD_PTR allowed, present;
  // The mask is empty once the process has threads in several groups of 64 processors.
  bool has_mask = GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present) && allowed;
  return has_mask ? __builtin_popcountll(allowed) : (int64_t)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

int64_t hal_data_cache_bytes(int level) {
  DWORD size = 0;
  GetLogicalProcessorInformation(NULL, &size);
  SYSTEM_LOGICAL_PROCESSOR_INFORMATION* parts = malloc(size);
  size_t count = parts && GetLogicalProcessorInformation(parts, &size) ? size / sizeof *parts : 0;
  int64_t bytes = 0;
  for (size_t i = 0; i < count && !bytes; ++i) {
    const CACHE_DESCRIPTOR* cache = &parts[i].Cache;
    bool holds_data = parts[i].Relationship == RelationCache && (cache->Type == CacheData || cache->Type == CacheUnified);
    if (holds_data && cache->Level == level) bytes = cache->Size;
  }
  free(parts);
  return bytes;
}

// Windows 10 lacks the function, and with it the unit.
bool hal_request_matrix_unit(void) {
  const DWORD64 tile_data = 1 << 18;
  FARPROC enable = GetProcAddress(GetModuleHandleW(L"kernel32.dll"), "EnableProcessOptionalXStateFeatures");
  return enable && ((BOOL(WINAPI*)(DWORD64))(void (*)(void))enable)(tile_data);
}

#endif
