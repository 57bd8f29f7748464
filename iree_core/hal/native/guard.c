// A debugging aid that catches kernels which touch memory outside their bindings.
//
// Each dispatch runs twice, on the calling thread and on copies: first with every binding starting at a page
// boundary, then with every binding ending at one. Only the second run's results are kept. Bindings that overlap a
// written one share its copy, so in-place kernels behave as usual.
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "instruments.h"
#include "pages.h"

// Wide enough to catch an access that is off by whole rows, and a multiple of any page size.
#define GUARD_BYTES ((size_t)4 << 20)
// As floats these bytes are NaNs, so a kernel that trusts its scratch shows it.
#define POISON 0xff

// The copy of one or more overlapping bindings, or the scratch.
typedef struct {
  size_t leader;  // The binding whose island holds this one; itself, for an island in use.
  uintptr_t begin, end;
  bool writes;
  char* mapping;
  size_t mapping_length;
  char* copy;
} island;

typedef struct {
  hal_commands* commands;
  const hal_step* step;
  hal_status status;
} trapped_run;

static void run_trapped(void* argument) {
  trapped_run* run = argument;
  run->status = hal_run_step(run->commands, run->step);
}

static bool must_share(const island* a, const island* b) {
  return (a->writes || b->writes) && a->begin < b->end && b->begin < a->end;
}

static void absorb(island* islands, size_t count, size_t kept, size_t absorbed) {
  if (islands[absorbed].begin < islands[kept].begin) islands[kept].begin = islands[absorbed].begin;
  if (islands[absorbed].end > islands[kept].end) islands[kept].end = islands[absorbed].end;
  islands[kept].writes = true;
  for (size_t i = 0; i < count; ++i) {
    if (islands[i].leader == absorbed) islands[i].leader = kept;
  }
}

// Fills in one island per binding, and a last one for the scratch.
static void plan_islands(const hal_step* step, island* islands) {
  size_t count = step->state.binding_count;
  for (size_t i = 0; i < count; ++i) {
    uintptr_t begin = (uintptr_t)step->state.binding_ptrs[i];
    uintptr_t end = begin + step->state.binding_lengths[i];
    islands[i] = (island){.leader = i, .begin = begin, .end = end, .writes = step->bindings[i].writes};
  }
  for (bool merged = true; merged;) {
    merged = false;
    for (size_t i = 0; i < count; ++i) {
      for (size_t j = i + 1; j < count; ++j) {
        if (islands[i].leader != i || islands[j].leader != j || !must_share(&islands[i], &islands[j])) continue;
        absorb(islands, count, i, j);
        merged = true;
      }
    }
  }
  size_t lines = ((size_t)step->scratch + HAL_SCRATCH_ALIGNMENT - 1) / HAL_SCRATCH_ALIGNMENT;
  islands[count] = (island){.leader = count, .end = lines * HAL_SCRATCH_ALIGNMENT, .writes = true};
}

static bool map_island(island* self, bool flush_right) {
  size_t page = hal_page_size();
  size_t length = self->end - self->begin;
  size_t accessible = (length + page - 1) / page * page;
  self->mapping_length = accessible + 2 * GUARD_BYTES;
  char* mapping = hal_reserve_pages(self->mapping_length);
  if (!mapping) return false;
  self->mapping = mapping;
  char* pages = mapping + GUARD_BYTES;
  self->copy = flush_right ? pages + accessible - length : pages;
  if (length == 0) return true;
  if (hal_protect_pages(pages, accessible, HAL_PAGES_WRITABLE) != 0) return false;
  memset(pages, POISON, accessible);
  if (self->begin) memcpy(self->copy, (const void*)self->begin, length);
  return self->writes || hal_protect_pages(pages, accessible, HAL_PAGES_READ_ONLY) == 0;
}

static hal_status report_fault(hal_commands* commands, const hal_step* step, const island* islands, char* address) {
  size_t count = step->state.binding_count;
  for (size_t i = 0; i <= count; ++i) {
    const island* hit = &islands[i];
    if (!hit->mapping || (uintptr_t)address - (uintptr_t)hit->mapping >= hit->mapping_length) continue;
    if (i == count) {
      return hal_fail(commands, step, HAL_KERNEL_FAULTED, "the kernel touched byte %td of its %zu bytes of scratch",
                      address - hit->copy, (size_t)step->scratch);
    }
    ptrdiff_t offset = address - (char*)step->state.binding_ptrs[i];
    size_t length = step->state.binding_lengths[i];
    const char* verb = (size_t)offset < length && !hit->writes ? "wrote to read-only" : "touched";
    return hal_fail(commands, step, HAL_KERNEL_FAULTED, "the kernel %s byte %td of binding %zu, which has %zu bytes",
                    verb, offset, i, length);
  }
  return hal_fail(commands, step, HAL_KERNEL_FAULTED, "the kernel faulted at %p, far from its bindings",
                  (void*)address);
}

static hal_status run_on_islands(hal_commands* commands, const hal_step* step, island* islands, void** pointers,
                                 bool flush_right) {
  size_t count = step->state.binding_count;
  for (size_t i = 0; i <= count; ++i) {
    if (islands[i].leader == i && !map_island(&islands[i], flush_right)) {
      return hal_fail(commands, step, HAL_OUT_OF_MEMORY, "cannot map guard pages");
    }
  }
  for (size_t i = 0; i < count; ++i) {
    const island* home = &islands[islands[i].leader];
    pointers[i] = home->copy + ((uintptr_t)step->state.binding_ptrs[i] - home->begin);
  }
  hal_step guarded = *step;
  guarded.state.binding_ptrs = pointers;
  guarded.state.scratch = islands[count].copy;
  guarded.shared_steps = 0;
  trapped_run run = {commands, &guarded, HAL_OK};
  void* address;
  if (hal_catch_fault(run_trapped, &run, &address)) return report_fault(commands, &guarded, islands, address);

  for (size_t i = 0; flush_right && i < count; ++i) {
    size_t length = step->state.binding_lengths[i];
    if (step->bindings[i].writes && length) memcpy(step->state.binding_ptrs[i], pointers[i], length);
  }
  return run.status;
}

static hal_status run_guarded(void* context, hal_commands* commands, size_t index, const hal_step* step) {
  (void)context;
  (void)index;
  if (!step->entry_point) return hal_run_step(commands, step);
  size_t island_count = step->state.binding_count + 1;
  island* islands = calloc(island_count, sizeof *islands);
  void** pointers = calloc(island_count, sizeof *pointers);
  hal_status status = islands && pointers ? HAL_OK : hal_fail(commands, step, HAL_OUT_OF_MEMORY, "out of memory");
  for (int flush_right = 0; flush_right < 2 && (status == HAL_OK || status == HAL_KERNEL_FAILED); ++flush_right) {
    plan_islands(step, islands);
    status = run_on_islands(commands, step, islands, pointers, flush_right);
    for (size_t i = 0; i < island_count; ++i) {
      if (islands[i].mapping) hal_release_pages(islands[i].mapping, islands[i].mapping_length);
    }
  }
  free(pointers);
  free(islands);
  return status;
}

void hal_commands_use_guard_pages(hal_commands* commands) { commands->instrument = run_guarded; }
