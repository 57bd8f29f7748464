// Pages and faults, for the loader and the guard pages. Each system_*_pages.c provides them.
#ifndef HAL_PAGES_H
#define HAL_PAGES_H

#include <stdbool.h>
#include <stddef.h>

typedef enum { HAL_PAGES_READ_ONLY, HAL_PAGES_WRITABLE, HAL_PAGES_EXECUTABLE } hal_page_access;

size_t hal_page_size(void);

// Zeroed pages that cannot be touched yet, or NULL.
void* hal_reserve_pages(size_t length);
void hal_release_pages(void* start, size_t length);

// `start` is that of a page. Returns 0 or an errno value.
int hal_protect_pages(void* start, size_t length, hal_page_access access);

// Calls `function`. If that touches memory which it may not, abandons it, stores the address and returns true.
bool hal_catch_fault(void (*function)(void*), void* argument, void** address);

#endif
