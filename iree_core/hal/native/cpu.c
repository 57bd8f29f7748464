#include "cpu.h"

#include <stdint.h>
#include <string.h>

#include "system.h"

static char feature_list[512];

static void add_feature(const char* name) {
  if (feature_list[0]) strcat(feature_list, ",");
  strcat(feature_list, name);
}

#if defined(__x86_64__)

#include <cpuid.h>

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

static int may_use_matrix_unit(unsigned leaf7_edx, unsigned saved_state) {
  enum { AMX_TILE = 1 << 24, AMX_INT8 = 1 << 25, TILES = 3 << 17 };
  if ((~leaf7_edx & (AMX_TILE | AMX_INT8)) || (~saved_state & TILES)) return 0;
  return hal_request_matrix_unit();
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

static const char* const optional_features[HAL_ARM_FEATURE_COUNT] = {
    [HAL_ARM_FP16] = "fullfp16", [HAL_ARM_DOTPROD] = "dotprod", [HAL_ARM_I8MM] = "i8mm", [HAL_ARM_BF16] = "bf16"};

static void detect_features(void) {
  add_feature("fp-armv8");
  add_feature("neon");
  for (hal_arm_feature feature = 0; feature < HAL_ARM_FEATURE_COUNT; ++feature) {
    if (hal_has_arm_feature(feature)) add_feature(optional_features[feature]);
  }
}

#endif

const char* hal_cpu_features(void) {
  static hal_once once = HAL_ONCE_INIT;
  hal_call_once(&once, detect_features);
  return feature_list;
}
