#include "tensor.h"

#include <limits.h>
#include <string.h>

#include "c_api.h"
#include "hal_module.h"

enum { MAX_RANK = 64 };

// A TfLiteIntArray or a TfLiteFloatArray: a count, then 32-bit items.
static void* copy_array(int size, const void* items) {
  TfLiteIntArray* array = malloc(sizeof *array + (size_t)size * sizeof(int));
  if (!array) return NULL;
  array->size = size;
  if (size) memcpy(array->data, items, (size_t)size * sizeof(int));
  return array;
}

static vm_status_t init_quantization(shim_tensor* tensor) {
  const shim_tensor_info* info = tensor->info;
  int count = info->zero_points.size;
  if (count == 0) return NULL;
  if (count == 1) tensor->fields.params = (TfLiteQuantizationParams){info->scales[0], info->zero_points.data[0]};
  tensor->affine.scale = copy_array(count, info->scales);
  tensor->affine.zero_point = copy_array(count, info->zero_points.data);
  tensor->affine.quantized_dimension = info->quantized_dimension;
  tensor->fields.quantization = (TfLiteQuantization){kTfLiteAffineQuantization, &tensor->affine};
  return tensor->affine.scale && tensor->affine.zero_point ? NULL : vm_out_of_memory();
}

vm_status_t shim_tensor_init(shim_tensor* tensor, const shim_tensor_info* info) {
  bool is_variable = info->is_variable;
  tensor->info = info;
  tensor->fields = (TfLiteTensor){
      .type = info->type,
      .allocation_type = is_variable ? kTfLiteArenaRwPersistent : kTfLiteArenaRw,
      .name = info->name,
      .buffer_handle = kTfLiteNullBufferHandle,
      .is_variable = is_variable,
      .dims_signature = copy_array(info->shape_signature.size, info->shape_signature.data),
  };
  if (!tensor->fields.dims_signature) return vm_out_of_memory();
  vm_status_t status = init_quantization(tensor);
  return status ? status : shim_tensor_set_shape(tensor, info->shape);
}

void shim_tensor_release(shim_tensor* tensor) {
  free(tensor->fields.dims);
  free((void*)tensor->fields.dims_signature);
  free(tensor->affine.scale);
  free(tensor->affine.zero_point);
}

bool shim_tensor_has_shape(const shim_tensor* tensor, shim_ints shape) {
  const TfLiteIntArray* dims = tensor->fields.dims;
  if (!dims || dims->size != shape.size) return false;
  return shape.size == 0 || memcmp(dims->data, shape.data, (size_t)shape.size * sizeof(int)) == 0;
}

vm_status_t shim_tensor_set_shape(shim_tensor* tensor, shim_ints shape) {
  size_t bytes = tensor->info->element_size;
  for (int axis = 0; axis < shape.size; ++axis) {
    int64_t extent = shape.data[axis];
    if (extent < 0) return vm_fail(VM_INVALID_ARGUMENT, "A tensor cannot have a dimension of {}.", &extent);
    if (__builtin_mul_overflow(bytes, (size_t)extent, &bytes)) {
      return vm_status_make(VM_RESOURCE_EXHAUSTED, "BytesRequired number of elements overflowed.");
    }
  }
  if (!shim_tensor_has_shape(tensor, shape)) {
    TfLiteIntArray* dims = copy_array(shape.size, shape.data);
    if (!dims) return vm_out_of_memory();
    free(tensor->fields.dims);
    tensor->fields.dims = dims;
  }
  tensor->fields.bytes = bytes;
  tensor->fields.data.data = NULL;
  return NULL;
}

vm_status_t shim_tensor_shape_to_list(const shim_tensor* tensor, vm_ref_t* list) {
  const TfLiteIntArray* dims = tensor->fields.dims;
  vm_status_t status = vm_list_resize(list, dims->size);
  for (int axis = 0; !status && axis < dims->size; ++axis) status = vm_list_set_i64(list, axis, dims->data[axis]);
  return status;
}

vm_status_t shim_tensor_shape_from_list(shim_tensor* tensor, vm_ref_t* list) {
  const int64_t* found = ((vm_list_t*)list)->items;
  int64_t rank = (int64_t)((vm_list_t*)list)->size;
  if (rank > MAX_RANK) return vm_fail(VM_OUT_OF_RANGE, "A tensor cannot have {} dimensions.", &rank);
  int extents[MAX_RANK];
  for (int axis = 0; axis < rank; ++axis) {
    if (found[axis] > INT_MAX) return vm_fail(VM_OUT_OF_RANGE, "A tensor cannot have a dimension of {}.", found + axis);
    extents[axis] = (int)found[axis];
  }
  return shim_tensor_set_shape(tensor, (shim_ints){(int)rank, extents});
}

void shim_tensor_bind(shim_tensor* tensor) { tensor->fields.data.data = ((hal_buffer*)tensor->buffer)->region.data; }

TfLiteType TfLiteTensorType(const TfLiteTensor* tensor) { return tensor->type; }
int32_t TfLiteTensorNumDims(const TfLiteTensor* tensor) { return tensor->dims ? tensor->dims->size : -1; }
size_t TfLiteTensorByteSize(const TfLiteTensor* tensor) { return tensor->bytes; }
void* TfLiteTensorData(const TfLiteTensor* tensor) { return tensor->data.data; }
const char* TfLiteTensorName(const TfLiteTensor* tensor) { return tensor->name; }
TfLiteQuantizationParams TfLiteTensorQuantizationParams(const TfLiteTensor* tensor) { return tensor->params; }

int32_t TfLiteTensorDim(const TfLiteTensor* tensor, int32_t dim_index) {
  return dim_index >= 0 && dim_index < TfLiteTensorNumDims(tensor) ? tensor->dims->data[dim_index] : -1;
}

static TfLiteStatus copy_bytes(const TfLiteTensor* tensor, void* target, const void* source, size_t size) {
  if (size != tensor->bytes) return kTfLiteError;
  if (size == 0) return kTfLiteOk;
  if (!target || !source) return kTfLiteError;
  memmove(target, source, size);
  return kTfLiteOk;
}

TfLiteStatus TfLiteTensorCopyFromBuffer(TfLiteTensor* tensor, const void* input_data, size_t input_data_size) {
  return tensor ? copy_bytes(tensor, tensor->data.data, input_data, input_data_size) : kTfLiteError;
}

TfLiteStatus TfLiteTensorCopyToBuffer(const TfLiteTensor* tensor, void* output_data, size_t output_data_size) {
  return tensor ? copy_bytes(tensor, output_data, tensor->data.data, output_data_size) : kTfLiteError;
}

const char* TfLiteTypeGetName(TfLiteType type) {
  static const char* const names[] = {
      "NOTYPE",  "FLOAT32", "INT32",      "UINT8",  "INT64",    "STRING",  "BOOL",   "INT16",  "COMPLEX64", "INT8",
      "FLOAT16", "FLOAT64", "COMPLEX128", "UINT64", "RESOURCE", "VARIANT", "UINT32", "UINT16", "INT4",      "BFLOAT16",
  };
  return (size_t)type < sizeof names / sizeof *names ? names[type] : "Unknown type";
}
