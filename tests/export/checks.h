// Assertions for the C programs, which show the last error that the library reported.
#include <stdio.h>

#include "tensorflow/lite/c/c_api.h"

#define CHECK(condition)                                                              \
  do {                                                                                \
    if (!(condition)) {                                                               \
      fprintf(stderr, "line %d: %s (last error: %s)\n", __LINE__, #condition, error); \
      exit(1);                                                                        \
    }                                                                                 \
  } while (0)
#define OK(call) CHECK((call) == kTfLiteOk)
#define FAILS(call, cause) CHECK((call) == kTfLiteError && strstr(error, cause))

enum { MAX_TEXT = 1024 };

static char error[MAX_TEXT];

static inline void keep_error(void* text, const char* format, va_list args) { vsnprintf(text, MAX_TEXT, format, args); }
