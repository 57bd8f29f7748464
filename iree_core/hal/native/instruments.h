// Optional ways to run a command buffer, one command at a time. Change them only while it is idle.
#ifndef HAL_INSTRUMENTS_H
#define HAL_INSTRUMENTS_H

#include "executor.h"

typedef struct {
  int64_t calls, nanoseconds;
} hal_total;

typedef struct {
  int64_t command, start, nanoseconds;  // `start` is on the clock of `hal_now_ns`.
} hal_span;

typedef struct {
  hal_total* totals;  // One per command.
  hal_span* spans;    // One per call, until they are used up.
  size_t span_capacity, span_count;
} hal_timings;

// Times every dispatch, copy and fill.
void hal_commands_use_timer(hal_commands* commands, hal_timings* timings);

// Runs every dispatch on copies of its bindings between inaccessible pages, and reports stray accesses.
void hal_commands_use_guard_pages(hal_commands* commands);

void hal_commands_use_no_instrument(hal_commands* commands);

#endif
