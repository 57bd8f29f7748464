// What command buffers need from a device: a pool of threads that run ranges of workgroups.
#ifndef HAL_DEVICE_H
#define HAL_DEVICE_H

#include "executor.h"

// Two real lines on most CPUs, because they prefetch lines in pairs.
enum { HAL_CACHE_LINE = 128 };
// Independent tasks in one job. Their counters fill one real cache line per worker.
enum { HAL_MAX_TASKS = 8 };

// Runs the items [begin, end) of one task. The caller of `hal_device_run` is worker 0.
typedef void (*hal_job_function)(void* context, uint32_t worker, uint32_t task, uint32_t begin, uint32_t end);

// Runs every item of every task once, in any order, and returns when all are done. Any thread may call it.
void hal_device_run(hal_device* device, hal_job_function function, void* context, const uint32_t* item_counts,
                    uint32_t task_count);

// Says that a run has ended, so that its workers need not wait up for another job.
void hal_device_rest(hal_device* device);

uint32_t hal_device_thread_count(const hal_device* device);

#endif
