#include "digest.h"

#include <string.h>

#define PRIME_1 UINT64_C(0x9E3779B185EBCA87)
#define PRIME_2 UINT64_C(0xC2B2AE3D27D4EB4F)
#define PRIME_3 UINT64_C(0x165667B19E3779F9)
#define PRIME_4 UINT64_C(0x85EBCA77C2B2AE63)
#define PRIME_5 UINT64_C(0x27D4EB2F165667C5)

enum { LANES = 4, WORD = 8, STRIPE = LANES * WORD };

static uint64_t rotate(uint64_t value, int bits) { return value << bits | value >> (64 - bits); }

static uint64_t mix(uint64_t total, uint64_t word) { return rotate(total + word * PRIME_2, 31) * PRIME_1; }

// Every target is little-endian.
static uint64_t load(const uint8_t* bytes, size_t width) {
  uint64_t word = 0;
  memcpy(&word, bytes, width);
  return word;
}

static uint64_t digest_stripes(const uint8_t* bytes, size_t count) {
  uint64_t lanes[LANES] = {PRIME_1 + PRIME_2, PRIME_2, 0, -PRIME_1};
  for (; count; --count) {
    for (int lane = 0; lane < LANES; ++lane, bytes += WORD) lanes[lane] = mix(lanes[lane], load(bytes, WORD));
  }
  uint64_t hash = rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18);
  for (int lane = 0; lane < LANES; ++lane) hash = (hash ^ mix(0, lanes[lane])) * PRIME_1 + PRIME_4;
  return hash;
}

uint64_t shim_digest(const void* content, size_t size) {
  const uint8_t* bytes = content;
  uint64_t hash = (size < STRIPE ? PRIME_5 : digest_stripes(bytes, size / STRIPE)) + size;
  size_t at = size - size % STRIPE;
  for (; at + WORD <= size; at += WORD) hash = rotate(hash ^ mix(0, load(bytes + at, WORD)), 27) * PRIME_1 + PRIME_4;
  for (; at + 4 <= size; at += 4) hash = rotate(hash ^ load(bytes + at, 4) * PRIME_1, 23) * PRIME_2 + PRIME_3;
  for (; at < size; ++at) hash = rotate(hash ^ bytes[at] * PRIME_5, 11) * PRIME_1;
  hash = (hash ^ hash >> 33) * PRIME_2;
  hash = (hash ^ hash >> 29) * PRIME_3;
  return hash ^ hash >> 32;
}
