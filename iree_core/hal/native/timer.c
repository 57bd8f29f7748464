#include "commands.h"
#include "instruments.h"
#include "system.h"

static hal_status run_timed(void* context, hal_commands* commands, size_t index, const hal_step* step) {
  hal_timings* timings = context;
  int64_t start = hal_now_ns();
  hal_status status = hal_run_step(commands, step);
  int64_t elapsed = hal_now_ns() - start;
  timings->totals[index].calls += 1;
  timings->totals[index].nanoseconds += elapsed;
  if (timings->span_count < timings->span_capacity) {
    timings->spans[timings->span_count++] = (hal_span){(int64_t)index, start, elapsed};
  }
  return status;
}

void hal_commands_use_timer(hal_commands* commands, hal_timings* timings) {
  commands->instrument = run_timed;
  commands->instrument_context = timings;
}

void hal_commands_use_no_instrument(hal_commands* commands) { commands->instrument = NULL; }
