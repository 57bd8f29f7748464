#include "platform.h"

#include "cpu.h"

#include <pthread.h>
#include <stdint.h>
#include <string.h>

static char feature_list[512];

static void add_feature(const char* name) {
  if (feature_list[0]) strcat(feature_list, ",");
  strcat(feature_list, name);
}

#if defined(__x86_64__)

#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

// The registers that describe features, named by CPUID leaf.
enum { BASIC_ECX, BASIC_EDX, LEAF7_EBX, LEAF7_ECX, LEAF7_EDX, LEAF7_1_EAX, EXTENDED_ECX, REGISTER_COUNT };
// The register files that the system must save, as bits of XCR0.
enum { YMM = 0x06, ZMM = 0xe6 };

static const struct {
  const char* name;
  uint8_t word, bit, saved_state;
} known_features[] = {
    {"sse2", BASIC_EDX, 26, 0},         {"sse3", BASIC_ECX, 0, 0},           {"ssse3", BASIC_ECX, 9, 0},
    {"sse4.1", BASIC_ECX, 19, 0},       {"sse4.2", BASIC_ECX, 20, 0},        {"popcnt", BASIC_ECX, 23, 0},
    {"cx16", BASIC_ECX, 13, 0},         {"movbe", BASIC_ECX, 22, 0},         {"lzcnt", EXTENDED_ECX, 5, 0},
    {"bmi", LEAF7_EBX, 3, 0},           {"bmi2", LEAF7_EBX, 8, 0},           {"gfni", LEAF7_ECX, 8, 0},
    {"avx", BASIC_ECX, 28, YMM},        {"avx2", LEAF7_EBX, 5, YMM},         {"fma", BASIC_ECX, 12, YMM},
    {"f16c", BASIC_ECX, 29, YMM},       {"avxvnni", LEAF7_1_EAX, 4, YMM},    {"avx512f", LEAF7_EBX, 16, ZMM},
    {"avx512dq", LEAF7_EBX, 17, ZMM},   {"avx512cd", LEAF7_EBX, 28, ZMM},    {"avx512bw", LEAF7_EBX, 30, ZMM},
    {"avx512vl", LEAF7_EBX, 31, ZMM},   {"avx512vbmi", LEAF7_ECX, 1, ZMM},   {"avx512vbmi2", LEAF7_ECX, 6, ZMM},
    {"avx512vnni", LEAF7_ECX, 11, ZMM}, {"avx512bf16", LEAF7_1_EAX, 5, ZMM}, {"avx512fp16", LEAF7_EDX, 23, ZMM},
};

const char* hal_cpu_architecture(void) { return "x86_64"; }

// Linux lets a process use the matrix unit only once it has asked, which fails if a signal stack is too small for it.
static int may_use_matrix_unit(unsigned leaf7_edx, unsigned saved_state) {
  enum { AMX_TILE = 1 << 24, AMX_INT8 = 1 << 25, TILES = 3 << 17, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
  if ((~leaf7_edx & (AMX_TILE | AMX_INT8)) || (~saved_state & TILES)) return 0;
  return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

static void detect_features(void) {
  unsigned words[REGISTER_COUNT] = {0}, last_subleaf = 0, unused;
  __get_cpuid(1, &unused, &unused, &words[BASIC_ECX], &words[BASIC_EDX]);
  __get_cpuid(0x80000001, &unused, &unused, &words[EXTENDED_ECX], &unused);
  __get_cpuid_count(7, 0, &last_subleaf, &words[LEAF7_EBX], &words[LEAF7_ECX], &words[LEAF7_EDX]);
  if (last_subleaf >= 1) __get_cpuid_count(7, 1, &words[LEAF7_1_EAX], &unused, &unused, &unused);

  unsigned saved_state = 0;
  if (words[BASIC_ECX] & bit_OSXSAVE) __asm__ volatile("xgetbv" : "=a"(saved_state), "=d"(unused) : "c"(0));

  for (size_t i = 0; i < sizeof known_features / sizeof *known_features; ++i) {
    unsigned present = words[known_features[i].word] >> known_features[i].bit & 1;
    if (present && !(known_features[i].saved_state & ~saved_state)) add_feature(known_features[i].name);
  }
  if (may_use_matrix_unit(words[LEAF7_EDX], saved_state)) add_feature("amx-int8");
}

#elif defined(__aarch64__)

const char* hal_cpu_architecture(void) { return "aarch64"; }

#ifdef __linux__
#include <sys/auxv.h>

// The bit numbers are the kernel's; old C libraries lack names for the newer ones.
static const struct {
  const char* name;
  uint8_t word, bit;
} optional_features[] = {
    {"fullfp16", AT_HWCAP, 10},
    {"dotprod", AT_HWCAP, 20},
    {"i8mm", AT_HWCAP2, 13},
    {"bf16", AT_HWCAP2, 14},
};
#endif

static void detect_features(void) {
  add_feature("fp-armv8");
  add_feature("neon");
#ifdef __linux__
  for (size_t i = 0; i < sizeof optional_features / sizeof *optional_features; ++i) {
    if (getauxval(optional_features[i].word) >> optional_features[i].bit & 1) add_feature(optional_features[i].name);
  }
#endif
}

#endif

const char* hal_cpu_features(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, detect_features);
  return feature_list;
}
