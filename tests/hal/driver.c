// Exercises the executor without Python, for the sanitizers. Usage: driver RECORDING, as test_sanitizers.py makes it.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "executor.h"
#include "kernels.c"

enum { WORDS = 64, TURNS = 10, SLOTS = 4, ENTRY_POINTS = 6 };

static char recording[4096];
static size_t recording_length;

static const hal_entry_point_v0 kernels[ENTRY_POINTS] = {mark,    reverse_increment, describe,
                                                         fail_at, use_scratch,       count_down};
static const hal_library_v0 library = {.entry_point_count = ENTRY_POINTS, .entry_points = kernels};

// The program is linked with --wrap=pthread_create, so that threads can be made to run out.
static atomic_int threads_left = 1000;
int __real_pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*), void* argument) {
  return threads_left-- > 0 ? __real_pthread_create(thread, attributes, start, argument) : EAGAIN;
}

// Separate allocations, so that AddressSanitizer sees their ends.
static void allocate_regions(hal_region* regions) {
  for (int slot = 0; slot < SLOTS; ++slot) regions[slot] = (hal_region){calloc(WORDS, 4), 4 * WORDS, 1};
}

static void free_regions(hal_region* regions) {
  for (int slot = 0; slot < SLOTS; ++slot) free(regions[slot].data);
}

static void* run_and_check(void* device) {
  hal_commands* commands;
  assert(hal_commands_create(device, &library, recording, recording_length, &commands) == HAL_OK);
  hal_region regions[SLOTS];
  allocate_regions(regions);
  uint32_t *values = regions[0].data, *marks = regions[2].data, *counter = regions[3].data;
  for (int round = 0; round < 12; ++round) {
    int fails = round % 4 == 3;
    int64_t parameters[] = {fails ? WORDS / 2 : WORDS, 16 * round + 16, 64 * round + 64};
    for (uint32_t i = 0; i < WORDS; ++i) values[i] = i;
    *counter = TURNS;
    hal_status status = hal_commands_execute(commands, parameters, 3, regions, SLOTS);
    while (status == HAL_SUSPENDED) status = hal_commands_resume(commands);
    assert(status == (fails ? HAL_KERNEL_FAILED : HAL_OK));
    assert(!fails || strcmp(hal_commands_error(commands, status), "failed as asked") == 0);
    for (uint32_t i = 0; i < WORDS; ++i) assert(values[i] == i + 2 * TURNS && marks[i] == (i + 1) * TURNS);
    if (round % 4 == 1) usleep(3000);  // Lets the workers fall asleep.
  }
  free_regions(regions);
  hal_commands_destroy(commands);
  return NULL;
}

static void check_pool(uint32_t thread_count, int startable_threads) {
  threads_left = startable_threads;
  hal_device* device = hal_device_create(thread_count);
  run_and_check(device);
  hal_device_destroy(device);
}

static void check_callers_sharing_a_device(void) {
  hal_device* device = hal_device_create(3);
  pthread_t other;
  assert(pthread_create(&other, NULL, run_and_check, device) == 0);
  run_and_check(device);
  pthread_join(other, NULL);
  hal_device_destroy(device);
}

// Reads both ends of every binding, then fails, which ends any dispatch or loop at once.
static KERNEL(probe) {
  for (size_t i = 0; i < state->binding_count; ++i) {
    volatile char* bytes = state->binding_ptrs[i];
    if (state->binding_lengths[i]) (void)(bytes[0] + bytes[state->binding_lengths[i] - 1]);
  }
  return 1;
}

// Whatever byte of a recording is wrong, it is refused or stays inside its buffers.
static void check_damaged_recordings(void) {
  const hal_entry_point_v0 probes[ENTRY_POINTS] = {probe, probe, probe, probe, probe, probe};
  const hal_library_v0 probing = {.entry_point_count = ENTRY_POINTS, .entry_points = probes};
  const int64_t parameters[] = {WORDS, 1, 4};
  hal_device* device = hal_device_create(1);
  hal_region regions[SLOTS];
  allocate_regions(regions);
  size_t refused = 0;
  for (size_t bit = 0; bit < 8 * recording_length; ++bit) {
    recording[bit / 8] ^= 1 << bit % 8;
    hal_commands* commands;
    hal_status status = hal_commands_create(device, &probing, recording, recording_length, &commands);
    if (status == HAL_OK) status = hal_commands_execute(commands, parameters, 3, regions, SLOTS);
    refused += status == HAL_MALFORMED || status == HAL_OUT_OF_RANGE;
    hal_commands_destroy(commands);
    recording[bit / 8] ^= 1 << bit % 8;
  }
  assert(refused > 0);
  free_regions(regions);
  hal_device_destroy(device);
}

int main(int count, char** arguments) {
  assert(count == 2);
  FILE* file = fopen(arguments[1], "rb");
  recording_length = fread(recording, 1, sizeof recording, file);
  fclose(file);

  check_callers_sharing_a_device();
  check_pool(1, 0);
  check_pool(2, 1);
  check_pool(16, 15);
  check_pool(4, 1);
  check_pool(4, 0);
  check_damaged_recordings();
  puts("done");
  return 0;
}
