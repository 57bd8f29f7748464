#include "pages.h"

#include <errno.h>
#include <sys/mman.h>

int hal_seal_pages(void* start, size_t length, int executable) {
  if (executable) __builtin___clear_cache((char*)start, (char*)start + length);
  return mprotect(start, length, executable ? PROT_READ | PROT_EXEC : PROT_READ) == 0 ? 0 : errno;
}
