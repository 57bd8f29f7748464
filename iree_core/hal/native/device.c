// The thread pool. The caller opens a gate, works, closes the gate and waits only for the workers that came through,
// so a worker that is asleep, descheduled or could not be started costs nothing but its help.
#include "device.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "processor.h"
#include "system.h"

// Waking a thread takes tens of microseconds, so workers stay up across the serial stretches of a run.
#define SLEEP_WITHIN_RUN_AFTER_NS 1000000
// Between runs they stay up this long, and only if the last pause was no longer: a server is idle most of the time.
#define SLEEP_BETWEEN_RUNS_AFTER_NS 200000
// A long wait may mean that the thread we wait for needs our core. The caller is slow to offer it: if another
// process takes it instead, the whole run stalls for a time slice.
#define WORKER_YIELDS_AFTER_NS 30000
#define CALLER_YIELDS_AFTER_NS 300000
#define PAUSES_PER_CLOCK_READ 32
// A claim takes this fraction of what is left of a share: few atomic operations at first, fine balance at the end.
#define CLAIM_DIVISOR 8

// The gate is one word: the job's number, whether workers may join, and how many are inside.
#define GATE_JOB_ONE (UINT64_C(1) << 32)
#define GATE_OPEN (UINT64_C(1) << 31)
#define GATE_INSIDE (GATE_OPEN - 1)
#define GATE_JOB (~(GATE_JOB_ONE - 1))

typedef struct {
  // Per task, the unclaimed items of this worker's share, as `begin << 32 | end`.
  _Alignas(HAL_CACHE_LINE) _Atomic uint64_t shares[HAL_MAX_TASKS];
  hal_device* device;
  hal_thread thread;
} worker_state;

struct hal_device {
  // One cache line tells a worker everything about a job.
  _Alignas(HAL_CACHE_LINE) _Atomic uint64_t gate;
  hal_job_function function;
  void* context;
  uint32_t task_count;
  uint32_t worker_count;  // The caller and the threads that did start.
  atomic_bool stopping;
  _Atomic int64_t resting_since;  // When the last run ended, or 0 during a run.
  atomic_bool runs_follow_closely;

  _Alignas(HAL_CACHE_LINE) _Atomic uint32_t caller;  // The process generation of the thread that runs a job, or 0.
  uint32_t started_in;                               // The process generation that has the threads, or 0.
  uint32_t thread_count;
  atomic_bool has_sleepers;
  hal_monitor sleepers;

  worker_state workers[];
};

typedef struct {
  uint32_t pauses;
  int64_t since;
} spinner;

// Waits a moment. Returns how long the wait has lasted, or 0 if it has not looked at the clock.
static int64_t spin(spinner* state, int64_t yield_after_ns) {
  hal_pause();
  if (++state->pauses % PAUSES_PER_CLOCK_READ) return 0;
  int64_t now = hal_now_ns();
  if (!state->since) state->since = now;
  if (now - state->since > yield_after_ns) hal_yield();
  return now - state->since;
}

static int64_t patience_ns(hal_device* device) {
  if (!atomic_load_explicit(&device->resting_since, memory_order_relaxed)) return SLEEP_WITHIN_RUN_AFTER_NS;
  return atomic_load_explicit(&device->runs_follow_closely, memory_order_relaxed) ? SLEEP_BETWEEN_RUNS_AFTER_NS : 0;
}

// Runs what is left of one share: its owner from the front, a thief from the back.
static void drain_share(hal_device* device, uint32_t worker, uint32_t owner, uint32_t task) {
  _Atomic uint64_t* share = &device->workers[owner].shares[task];
  for (;;) {
    uint64_t left = atomic_load_explicit(share, memory_order_relaxed);
    uint32_t begin = (uint32_t)(left >> 32), end = (uint32_t)left;
    if (begin == end) return;
    uint32_t size = (end - begin - 1) / CLAIM_DIVISOR + 1;
    uint32_t first = worker == owner ? begin : end - size;
    uint64_t rest = worker == owner ? left + ((uint64_t)size << 32) : left - size;
    if (atomic_compare_exchange_weak_explicit(share, &left, rest, memory_order_relaxed, memory_order_relaxed)) {
      device->function(device->context, worker, task, first, first + size);
    }
  }
}

static void work(hal_device* device, uint32_t worker) {
  uint32_t worker_count = device->worker_count, task_count = device->task_count;
  uint32_t owner = worker;
  do {
    for (uint32_t task = 0; task < task_count; ++task) drain_share(device, worker, owner, task);
    owner = owner + 1 == worker_count ? 0 : owner + 1;
  } while (owner != worker);
}

static void sleep_until_woken(hal_device* device, uint64_t last_job) {
  hal_monitor_enter(&device->sleepers);
  // The caller opens the gate and then reads this flag; we do the reverse, so one of us sees the other.
  atomic_store(&device->has_sleepers, true);
  if ((atomic_load(&device->gate) & GATE_JOB) == last_job) hal_monitor_wait(&device->sleepers);
  hal_monitor_leave(&device->sleepers);
}

static void announce_job(hal_device* device, uint64_t flags) {
  atomic_fetch_add(&device->gate, GATE_JOB_ONE | flags);
  if (!atomic_load(&device->has_sleepers)) return;
  hal_monitor_enter(&device->sleepers);
  atomic_store(&device->has_sleepers, false);
  hal_monitor_leave(&device->sleepers);
  hal_monitor_wake_all(&device->sleepers);
}

// Returns the gate once it shows another job than `last_job`.
static uint64_t await_job(hal_device* device, uint64_t last_job) {
  spinner waiting = {0};
  for (;;) {
    uint64_t gate = atomic_load_explicit(&device->gate, memory_order_acquire);
    if ((gate & GATE_JOB) != last_job) return gate;
    if (spin(&waiting, WORKER_YIELDS_AFTER_NS) > patience_ns(device)) {
      sleep_until_woken(device, last_job);
      waiting = (spinner){0};
    }
  }
}

static void worker_main(void* argument) {
  worker_state* self = argument;
  hal_device* device = self->device;
  hal_set_float_mode(HAL_KERNEL_FLOAT_MODE);
  uint64_t gate = 0;
  while (!atomic_load(&device->stopping)) {
    gate = await_job(device, gate & GATE_JOB);
    while (gate & GATE_OPEN) {
      if (!atomic_compare_exchange_weak(&device->gate, &gate, gate + 1)) continue;
      work(device, (uint32_t)(self - device->workers));
      atomic_fetch_sub_explicit(&device->gate, 1, memory_order_release);
      break;
    }
  }
}

// Also runs in a forked child, where whatever the parent's threads left behind means nothing.
static void start_workers(hal_device* device) {
  atomic_store(&device->gate, 0);
  atomic_store(&device->has_sleepers, false);
  hal_monitor_init(&device->sleepers);
  device->started_in = hal_process_generation;
  for (device->worker_count = 1; device->worker_count < device->thread_count; ++device->worker_count) {
    worker_state* worker = &device->workers[device->worker_count];
    worker->device = device;
    if (!hal_thread_start(&worker->thread, worker_main, worker)) break;
  }
}

// Equal item counts give equal shares, so a worker tends to read what it wrote in the dispatch before.
static void deal_shares(hal_device* device, const uint32_t* item_counts, uint32_t task_count) {
  uint32_t worker_count = device->worker_count;
  for (uint32_t task = 0; task < task_count; ++task) {
    uint64_t begin = 0;
    for (uint32_t worker = 0; worker < worker_count; ++worker) {
      uint64_t end = ((uint64_t)item_counts[task] * (worker + 1) + worker_count - 1) / worker_count;
      atomic_store_explicit(&device->workers[worker].shares[task], begin << 32 | end, memory_order_relaxed);
      begin = end;
    }
  }
}

static void end_rest(hal_device* device) {
  int64_t since = atomic_load_explicit(&device->resting_since, memory_order_relaxed);
  if (!since) return;
  bool was_short = hal_now_ns() - since < SLEEP_BETWEEN_RUNS_AFTER_NS;
  atomic_store_explicit(&device->runs_follow_closely, was_short, memory_order_relaxed);
  atomic_store_explicit(&device->resting_since, 0, memory_order_relaxed);
}

void hal_device_rest(hal_device* device) {
  if (device->thread_count == 1 || atomic_load_explicit(&device->resting_since, memory_order_relaxed)) return;
  atomic_store_explicit(&device->resting_since, hal_now_ns(), memory_order_relaxed);
}

void hal_device_run(hal_device* device, hal_job_function function, void* context, const uint32_t* item_counts,
                    uint32_t task_count) {
  if (atomic_exchange_explicit(&device->caller, hal_process_generation, memory_order_acquire) ==
      hal_process_generation) {
    // The workers serve another caller.
    for (uint32_t task = 0; task < task_count; ++task) {
      if (item_counts[task]) function(context, 0, task, 0, item_counts[task]);
    }
    return;
  }
  if (device->started_in != hal_process_generation) start_workers(device);
  end_rest(device);
  deal_shares(device, item_counts, task_count);
  device->function = function;
  device->context = context;
  device->task_count = task_count;
  announce_job(device, GATE_OPEN);

  work(device, 0);

  uint64_t gate = atomic_fetch_sub(&device->gate, GATE_OPEN);
  for (spinner waiting = {0}; gate & GATE_INSIDE; gate = atomic_load_explicit(&device->gate, memory_order_acquire)) {
    spin(&waiting, CALLER_YIELDS_AFTER_NS);
  }
  atomic_store_explicit(&device->caller, 0, memory_order_release);
}

uint32_t hal_useful_thread_count(int64_t requested) {
  if (requested <= 1) return 1;
  int64_t cpus = hal_usable_cpu_count();
  if (cpus < 1) cpus = 1;
  return (uint32_t)(requested < cpus ? requested : cpus);
}

hal_device* hal_device_create(uint32_t thread_count) {
  hal_watch_forks();
  if (thread_count == 0) thread_count = 1;
  size_t size = sizeof(hal_device) + thread_count * sizeof(worker_state);
  hal_device* device = hal_allocate_aligned(HAL_CACHE_LINE, size);
  if (!device) return NULL;
  memset(device, 0, size);
  device->thread_count = thread_count;
  return device;
}

void hal_device_destroy(hal_device* device) {
  if (!device) return;
  if (device->started_in == hal_process_generation) {
    atomic_store(&device->stopping, true);
    announce_job(device, 0);
    for (uint32_t worker = 1; worker < device->worker_count; ++worker) hal_thread_join(&device->workers[worker].thread);
    hal_monitor_destroy(&device->sleepers);
  }
  hal_free_aligned(device);
}

uint32_t hal_device_thread_count(const hal_device* device) { return device->thread_count; }
