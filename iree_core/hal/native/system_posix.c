// Threads, forks, clocks and memory on Linux and macOS.
#ifndef _WIN32
#define _GNU_SOURCE 1

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "system.h"

static void* run_thread(void* argument) {
  hal_thread* thread = argument;
  thread->main(thread->argument);
  return NULL;
}

bool hal_thread_start(hal_thread* thread, void (*main)(void*), void* argument) {
  thread->main = main;
  thread->argument = argument;
  sigset_t blocked, previous;  // The thread inherits this mask.
  sigfillset(&blocked);
  static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
  for (size_t i = 0; i < sizeof faults / sizeof *faults; ++i) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  bool started = pthread_create(&thread->handle, NULL, run_thread, thread) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  return started;
}

void hal_thread_join(hal_thread* thread) { pthread_join(thread->handle, NULL); }
void hal_yield(void) { sched_yield(); }
void hal_call_once(hal_once* once, void (*function)(void)) { pthread_once(once, function); }

void hal_monitor_init(hal_monitor* monitor) {
  pthread_mutex_init(&monitor->mutex, NULL);
  pthread_cond_init(&monitor->condition, NULL);
}

void hal_monitor_destroy(hal_monitor* monitor) {
  pthread_cond_destroy(&monitor->condition);
  pthread_mutex_destroy(&monitor->mutex);
}

void hal_monitor_enter(hal_monitor* monitor) { pthread_mutex_lock(&monitor->mutex); }
void hal_monitor_leave(hal_monitor* monitor) { pthread_mutex_unlock(&monitor->mutex); }
void hal_monitor_wait(hal_monitor* monitor) { pthread_cond_wait(&monitor->condition, &monitor->mutex); }
void hal_monitor_wake_all(hal_monitor* monitor) { pthread_cond_broadcast(&monitor->condition); }

uint32_t hal_process_generation = 1;

static void count_fork(void) { ++hal_process_generation; }
static void register_fork_handler(void) { pthread_atfork(NULL, NULL, count_fork); }

void hal_watch_forks(void) {
  static hal_once once = HAL_ONCE_INIT;
  hal_call_once(&once, register_fork_handler);
}

#ifdef __APPLE__
#define FINE_CLOCK CLOCK_UPTIME_RAW  // Its CLOCK_MONOTONIC counts whole microseconds.
#define ROUGH_CLOCK CLOCK_UPTIME_RAW
#else
#define FINE_CLOCK CLOCK_MONOTONIC
#define ROUGH_CLOCK CLOCK_MONOTONIC_COARSE
#endif

static int64_t read_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

int64_t hal_now_ns(void) { return read_clock(FINE_CLOCK); }
int64_t hal_rough_now_ns(void) { return read_clock(ROUGH_CLOCK); }

void* hal_allocate_aligned(size_t alignment, size_t size) { return aligned_alloc(alignment, size); }
void hal_free_aligned(void* memory) { free(memory); }

#endif
