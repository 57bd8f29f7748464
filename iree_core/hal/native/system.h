// What the executor needs from an operating system. Each system_*.c compiles to nothing on the other systems.
#ifndef HAL_SYSTEM_H
#define HAL_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
// Each of these is one pointer, which starts as NULL. Spelling that out keeps <windows.h> from every other file.
typedef void *hal_thread_handle, *hal_mutex, *hal_condition, *hal_once;
#define HAL_ONCE_INIT NULL
#else
#include <pthread.h>
typedef pthread_t hal_thread_handle;
typedef pthread_mutex_t hal_mutex;
typedef pthread_cond_t hal_condition;
typedef pthread_once_t hal_once;
#define HAL_ONCE_INIT PTHREAD_ONCE_INIT
#endif

// Threads

typedef struct {
  hal_thread_handle handle;
  void (*main)(void*);
  void* argument;
} hal_thread;

// The new thread leaves the program's signals to the program's own threads. `thread` must stay where it is.
bool hal_thread_start(hal_thread* thread, void (*main)(void*), void* argument);
void hal_thread_join(hal_thread* thread);
void hal_yield(void);
void hal_call_once(hal_once* once, void (*function)(void));

typedef struct {
  hal_mutex mutex;
  hal_condition condition;
} hal_monitor;

void hal_monitor_init(hal_monitor* monitor);
void hal_monitor_destroy(hal_monitor* monitor);
void hal_monitor_enter(hal_monitor* monitor);
void hal_monitor_leave(hal_monitor* monitor);
// Leaves, sleeps and enters again. It may wake for no reason.
void hal_monitor_wait(hal_monitor* monitor);
void hal_monitor_wake_all(hal_monitor* monitor);

// Forks

// Differs between a process and its forked children, which inherit the locks of threads but not the threads. Never 0.
extern uint32_t hal_process_generation;
// Forks count from the first call on.
void hal_watch_forks(void);

// Clocks

int64_t hal_now_ns(void);
// Another clock, right to some milliseconds, and cheap enough to read on every turn of a loop.
int64_t hal_rough_now_ns(void);

// Memory

// `size` is a multiple of `alignment`.
void* hal_allocate_aligned(size_t alignment, size_t size);
void hal_free_aligned(void* memory);

// The CPU

// How many threads of this process can run at full speed at once, or less than 1 if the system does not tell.
int64_t hal_usable_cpu_count(void);
// One core's data cache of this level, or 0 if the system does not tell.
int64_t hal_data_cache_bytes(int level);

#ifdef __x86_64__
// A process may use the matrix unit only once it has asked.
bool hal_request_matrix_unit(void);
#else
typedef enum { HAL_ARM_FP16, HAL_ARM_DOTPROD, HAL_ARM_I8MM, HAL_ARM_BF16, HAL_ARM_FEATURE_COUNT } hal_arm_feature;
bool hal_has_arm_feature(hal_arm_feature feature);
#endif

#ifdef __linux__
// The tightest quota of the control groups in CPUs, rounded up, or 0 if there is none. `membership` is a file like
// /proc/self/cgroup, and `root` the folder where the groups are mounted.
int64_t hal_cpu_quota(const char* membership, const char* root);
#endif

#endif
