#ifndef SHIM_DIGEST_H
#define SHIM_DIGEST_H

#include <stddef.h>
#include <stdint.h>

// XXH64 with a seed of 0. It tells models apart, and is no defence against forgery.
uint64_t shim_digest(const void* content, size_t size);

#endif
