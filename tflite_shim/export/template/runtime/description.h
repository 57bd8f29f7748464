// What the exporter writes down about each model. All of it is constant.
#ifndef SHIM_DESCRIPTION_H
#define SHIM_DESCRIPTION_H

#include "common.h"
#include "library.h"
#include "vm.h"

typedef struct {
  int size;
  const int* data;
} shim_ints;

typedef struct {
  int index;  // In the file.
  const char* name;
  TfLiteType type;
  size_t element_size;
  shim_ints shape, shape_signature;
  const float* scales;  // As many as there are zero points.
  shim_ints zero_points;
  int quantized_dimension;
  int state_slot;  // A variable's place in the interpreter's state, or -1.
  int is_variable;  // A variable that is also an input has no such place: it lives in the input's buffer.
  int first_value;  // Of each byte of a variable.
} shim_tensor_info;

// The module's exports for one subgraph and one family of shapes.
typedef struct {
  vm_status_t (*invoke)(void* module, vm_ref_t* inputs, vm_ref_t* outputs, vm_ref_t* state, vm_ref_t** results);
  vm_status_t (*allocate)(void* module, vm_ref_t* inputs, vm_ref_t* outputs, vm_ref_t* state);
  vm_status_t (*resize_input_shape)(void* module, int32_t position, vm_ref_t* shape);
  vm_status_t (*query_output_shape)(void* module, int32_t position, vm_ref_t* shape);
  vm_status_t (*reset_variables)(void* module, vm_ref_t* state);
  shim_ints state_slots;     // Which of the interpreter's buffers make up its state list.
  shim_ints data_dependent;  // The positions of the outputs whose shapes only an invoke reveals.
} shim_variant;

// A subgraph that can be invoked.
typedef struct {
  int tensor_count;
  const shim_tensor_info* tensors;       // Each input, variable and output once.
  shim_ints inputs, variables, outputs;  // Indices in the file.
  int variant_count;
  const shim_variant* variants;
} shim_entry;

typedef struct {
  const char* const* names;
  shim_ints indices;
} shim_named_tensors;

typedef struct {
  const char* key;
  int entry;
  shim_named_tensors inputs, outputs;
} shim_signature;

typedef struct {
  const char* name;
  uint64_t size, digest;  // Of the .tflite file; the digest is XXH64.
  const vm_module_t* module;
  hal_library_query query_kernels;
  int state_size;
  int entry_count;
  const shim_entry* entries;  // The main subgraph is first.
  int signature_count;
  const shim_signature* signatures;
  const shim_signature* default_signature;  // What a NULL key selects, if anything.
} shim_model;

// Ends with NULL.
extern const shim_model* const shim_models[];

#endif
