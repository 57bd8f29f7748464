// Page protection for the executable loader.
#ifndef HAL_PAGES_H
#define HAL_PAGES_H

#include <stddef.h>

// Makes whole pages read-only and, if asked, executable. Returns 0 or an errno value.
int hal_seal_pages(void* start, size_t length, int executable);

#endif
