// A debugging aid that catches kernels which touch memory outside their bindings.
//
// Each dispatch runs twice, on the calling thread and on copies: first with every binding starting at a page
// boundary, then with every binding ending at one. Only the second run's results are kept. Bindings that overlap a
// written one share its copy, so in-place kernels behave as usual.
#include "platform.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "commands.h"
#include "instruments.h"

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
  sigjmp_buf escape;
  char* volatile address;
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
    active_trap->address = info->si_addr;
    siglongjmp(active_trap->escape, 1);
  }
  restore_handlers();  // Another thread's fault: it happens again on return, and goes where it belongs.
}

static hal_status run_trapped(hal_commands* commands, const hal_step* step, fault_trap* trap) {
  struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
  pthread_mutex_lock(&handler_mutex);
  sigaction(SIGSEGV, &action, &previous_segv);
  sigaction(SIGBUS, &action, &previous_bus);
  active_trap = trap;
  volatile hal_status status = HAL_KERNEL_FAULTED;
  if (sigsetjmp(trap->escape, 1) == 0) status = hal_run_step(commands, step);
  active_trap = NULL;
  restore_handlers();
  pthread_mutex_unlock(&handler_mutex);
  return status;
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
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  size_t length = self->end - self->begin;
  size_t accessible = (length + page - 1) / page * page;
  self->mapping_length = accessible + 2 * GUARD_BYTES;
  char* mapping = mmap(NULL, self->mapping_length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return false;
  self->mapping = mapping;
  char* pages = mapping + GUARD_BYTES;
  self->copy = flush_right ? pages + accessible - length : pages;
  if (length == 0) return true;
  if (mprotect(pages, accessible, PROT_READ | PROT_WRITE) != 0) return false;
  memset(pages, POISON, accessible);
  if (self->begin) memcpy(self->copy, (const void*)self->begin, length);
  return self->writes || mprotect(pages, accessible, PROT_READ) == 0;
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
  fault_trap trap;
  hal_status status = run_trapped(commands, &guarded, &trap);
  if (status == HAL_KERNEL_FAULTED) return report_fault(commands, &guarded, islands, trap.address);

  for (size_t i = 0; flush_right && i < count; ++i) {
    size_t length = step->state.binding_lengths[i];
    if (step->bindings[i].writes && length) memcpy(step->state.binding_ptrs[i], pointers[i], length);
  }
  return status;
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
      if (islands[i].mapping) munmap(islands[i].mapping, islands[i].mapping_length);
    }
  }
  free(pointers);
  free(islands);
  return status;
}

void hal_commands_use_guard_pages(hal_commands* commands) { commands->instrument = run_guarded; }
