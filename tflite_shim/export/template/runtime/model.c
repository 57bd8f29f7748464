// Finds the compiled-in model for the content of a .tflite file.
#define _POSIX_C_SOURCE 200809L

#include "model.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cpu.h"
#include "digest.h"
#include "errors.h"

// Clients compare this with TensorFlow Lite's versions, so it starts with the one whose API this is.
const char* TfLiteVersion(void) { return "2.19.0-tflite-shim"; }

int TfLiteSchemaVersion(void) { return 3; }

static void append(char* list, size_t capacity, const char* item, size_t length) {
  size_t used = strlen(list);
  snprintf(list + used, capacity - used, "%s%.*s", used ? ", " : "", (int)length, item);
}

static const shim_model* find_model(const void* content, size_t size, const shim_reporter* reporter) {
  uint64_t digest = shim_digest(content, size);
  char names[512] = "";
  for (const shim_model* const* model = shim_models; *model; ++model) {
    if ((*model)->size == size && (*model)->digest == digest) return *model;
    append(names, sizeof names, (*model)->name, strlen((*model)->name));
  }
  shim_report(reporter, "This model (%zu bytes) was not compiled into the library, which holds only: %s. %s", size,
              names, "Add it to the files given to `tflite-shim export`.");
  return NULL;
}

// Steps through a list whose items are separated by commas.
static const char* next_feature(const char* list) {
  list += strcspn(list, ",");
  return *list ? list + 1 : list;
}

static bool cpu_has(const char* feature, size_t length) {
  for (const char* present = hal_cpu_features(); *present; present = next_feature(present)) {
    if (strcspn(present, ",") == length && memcmp(present, feature, length) == 0) return true;
  }
  return false;
}

static const hal_library_v0* load_kernels(const shim_model* model, const shim_reporter* reporter) {
  const hal_library_header* header = model->query_kernels(HAL_LIBRARY_VERSION);
  if (!header || header->version != HAL_LIBRARY_VERSION) {
    shim_report(reporter, "The kernels of %s do not offer ABI version %d.", model->name, HAL_LIBRARY_VERSION);
    return NULL;
  }
  char missing[256] = "";
  for (const char* feature = header->features; *feature; feature = next_feature(feature)) {
    size_t length = strcspn(feature, ",");
    if (!cpu_has(feature, length)) append(missing, sizeof missing, feature, length);
  }
  if (!missing[0]) return (const hal_library_v0*)header;
  shim_report(reporter, "%s was compiled for CPU features that this machine lacks: %s. %s", model->name, missing,
              "Export it with another --target.");
  return NULL;
}

static TfLiteModel* create_model(const void* content, size_t size, const shim_reporter* reporter) {
  const shim_model* description = find_model(content, content ? size : 0, reporter);
  const hal_library_v0* kernels = description ? load_kernels(description, reporter) : NULL;
  if (!kernels) return NULL;
  TfLiteModel* model = malloc(sizeof *model);
  if (model) {
    *model = (TfLiteModel){description, kernels};
  } else {
    shim_conclude(reporter, vm_out_of_memory());
  }
  return model;
}

static TfLiteModel* map_model(int file, const char* path, const shim_reporter* reporter) {
  struct stat status;
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) {
    shim_report(reporter, "Could not read '%s': it is empty or not a regular file.", path);
    return NULL;
  }
  size_t size = (size_t)status.st_size;
  void* content = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (content == MAP_FAILED) {
    shim_report(reporter, "Mmap of '%s' failed: %s.", path, strerror(errno));
    return NULL;
  }
  TfLiteModel* model = create_model(content, size, reporter);
  munmap(content, size);
  return model;
}

TfLiteModel* TfLiteModelCreateWithErrorReporter(const void* model_data, size_t model_size, TfLiteErrorReporter reporter,
                                                void* user_data) {
  return create_model(model_data, model_size, &(shim_reporter){reporter, user_data});
}

TfLiteModel* TfLiteModelCreate(const void* model_data, size_t model_size) {
  return TfLiteModelCreateWithErrorReporter(model_data, model_size, NULL, NULL);
}

TfLiteModel* TfLiteModelCreateFromFileWithErrorReporter(const char* model_path, TfLiteErrorReporter reporter,
                                                        void* user_data) {
  const shim_reporter errors = {reporter, user_data};
  const char* path = model_path ? model_path : "";
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) {
    shim_report(&errors, "Could not open '%s': %s.", path, strerror(errno));
    return NULL;
  }
  TfLiteModel* model = map_model(file, path, &errors);
  close(file);
  return model;
}

TfLiteModel* TfLiteModelCreateFromFile(const char* model_path) {
  return TfLiteModelCreateFromFileWithErrorReporter(model_path, NULL, NULL);
}

void TfLiteModelDelete(TfLiteModel* model) { free(model); }
