// The ABI between generated kernels and whatever runs them. `codegen/library.py` emits these tables.
#ifndef HAL_LIBRARY_H
#define HAL_LIBRARY_H

#include <stddef.h>
#include <stdint.h>

// Generated code has the calling convention of Linux on every system, so that one library serves them all.
#ifdef _WIN64
#define HAL_KERNEL_ABI __attribute__((sysv_abi))
#else
#define HAL_KERNEL_ABI
#endif

enum { HAL_LIBRARY_VERSION = 0 };
enum { HAL_SCRATCH_ALIGNMENT = 64 };

typedef struct {
  uint32_t workgroup_count[3];
  uint32_t workgroup_size[3];
  size_t push_constant_count;
  const uint32_t* push_constants;
  size_t binding_count;
  void* const* binding_ptrs;
  const size_t* binding_lengths;
  void* scratch;  // Private to the worker, aligned, with arbitrary contents.
} hal_dispatch_state_v0;

// Runs one workgroup. Returns 0 on success.
typedef int (HAL_KERNEL_ABI *hal_entry_point_v0)(const hal_dispatch_state_v0* state, const uint32_t* workgroup_id);

// The same in every version, and the first member of every library.
typedef struct {
  uint32_t version;
  uint32_t sanitizer;  // 0: the code is not instrumented.
  const char* name;
  const char* features;  // The CPU features that the code needs: LLVM's names, separated by commas.
} hal_library_header;

typedef struct {
  hal_library_header header;
  uint32_t import_count;
  uint32_t entry_point_count;
  const char* const* import_names;
  const hal_entry_point_v0* entry_points;
  const char* const* entry_point_names;
  const char* const* entry_point_tags;
} hal_library_v0;

// Returns the newest form of the library that is no newer than `max_version`, or NULL.
typedef const hal_library_header* (HAL_KERNEL_ABI *hal_library_query)(uint32_t max_version);

#endif
