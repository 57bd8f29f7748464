#include "platform.h"

#include "pages.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

// Where memory that was once writable may never become executable, as under systemd's MemoryDenyWriteExecute, a new
// mapping of the same bytes still may.
static int remap_as_code(void* start, size_t length) {
  int file = memfd_create("kernels", MFD_CLOEXEC);
  if (file < 0) return errno;
  errno = ENOSPC;  // What a short write means.
  int mapped = write(file, start, length) == (ssize_t)length &&
               mmap(start, length, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, 0) != MAP_FAILED;
  int error = mapped ? 0 : errno;
  close(file);
  return error;
}

int hal_seal_pages(void* start, size_t length, int executable) {
  if (!executable) return mprotect(start, length, PROT_READ) == 0 ? 0 : errno;
  int error = mprotect(start, length, PROT_READ | PROT_EXEC) == 0 ? 0 : remap_as_code(start, length);
  if (!error) __builtin___clear_cache((char*)start, (char*)start + length);
  return error;
}
