/* Prints the features of an x86 or Arm CPU, as the flags of gcc and clang name them. */
#include <stdio.h>

#ifdef __x86_64__
#include <cpuid.h>

enum { EBX = 1, ECX = 2 };

static const struct {
  const char *name;
  unsigned leaf, word, bit;
} features[] = {
    {"sse3", 1, ECX, 0},           {"pclmul", 1, ECX, 1},
    {"ssse3", 1, ECX, 9},          {"fma", 1, ECX, 12},
    {"cx16", 1, ECX, 13},          {"sse4.1", 1, ECX, 19},
    {"sse4.2", 1, ECX, 20},        {"movbe", 1, ECX, 22},
    {"popcnt", 1, ECX, 23},        {"aes", 1, ECX, 25},
    {"xsave", 1, ECX, 26},         {"avx", 1, ECX, 28},
    {"f16c", 1, ECX, 29},          {"rdrnd", 1, ECX, 30},
    {"bmi", 7, EBX, 3},            {"avx2", 7, EBX, 5},
    {"bmi2", 7, EBX, 8},           {"avx512f", 7, EBX, 16},
    {"rdseed", 7, EBX, 18},        {"adx", 7, EBX, 19},
    {"sha", 7, EBX, 29},           {"sahf", 0x80000001, ECX, 0},
    {"lzcnt", 0x80000001, ECX, 5}, {"sse4a", 0x80000001, ECX, 6},
};
#else
#include <sys/auxv.h>

/* Each with the bits of Linux's hardware capabilities that it needs. */
static const struct {
  const char *name;
  unsigned long word, bits;
} features[] = {
    {"crypto", AT_HWCAP, 1 << 3 | 1 << 6}, {"crc", AT_HWCAP, 1 << 7},
    {"lse", AT_HWCAP, 1 << 8},             {"fp16", AT_HWCAP, 1 << 9 | 1 << 10},
    {"rcpc", AT_HWCAP, 1 << 15},           {"dotprod", AT_HWCAP, 1 << 20},
    {"sve", AT_HWCAP, 1 << 22},            {"sve2", AT_HWCAP2, 1 << 1},
    {"i8mm", AT_HWCAP2, 1 << 13},          {"bf16", AT_HWCAP2, 1 << 14},
};
#endif

int main(void) {
  for (unsigned i = 0; i < sizeof features / sizeof *features; i++) {
#ifdef __x86_64__
    unsigned words[4];
    int known = __get_cpuid_count(features[i].leaf, 0, words, words + 1, words + 2, words + 3);
    if (known && words[features[i].word] >> features[i].bit & 1) puts(features[i].name);
#else
    if ((getauxval(features[i].word) & features[i].bits) == features[i].bits) puts(features[i].name);
#endif
  }
  return 0;
}
