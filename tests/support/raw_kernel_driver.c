/* Runs one AArch64 kernel with no C library, so that a call of one fails to link.
 * Standard input: the numbers of push constants and of arrays, the constants, the arrays' sizes, the arrays.
 * Standard output: the arrays afterwards. The exit status is the kernel's.
 * Each array ends at an inaccessible page. */

enum { READ = 63, WRITE = 64, EXIT = 93, PROTECT = 226, MOST = 64, PAGE = 4096 };

int kernel(const void* state, const unsigned* workgroup);

static _Alignas(PAGE) char memory[1 << 24];

static long system_call(long number, long first, long second, long third) {
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = first;
  register long x1 __asm__("x1") = second, x2 __asm__("x2") = third;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
  return x0;
}

static void transfer(long direction, void* data, long size) {
  for (long done = 0; done < size;) {
    long count = system_call(direction, direction == WRITE, (long)data + done, size - done);
    if (count <= 0) __builtin_trap();
    done += count;
  }
}

void _start(void) {
  static int counts[2], constants[MOST], sizes[MOST];
  static void* arrays[MOST];
  static const unsigned workgroup[3];
  static const void* state[9] = {[4] = constants, [6] = arrays};
  transfer(READ, counts, sizeof counts);
  transfer(READ, constants, counts[0] * sizeof(int));
  transfer(READ, sizes, counts[1] * sizeof(int));
  char* next = memory;
  for (int i = 0; i < counts[1]; i++, next += PAGE) {
    next += (sizes[i] / PAGE + 1) * PAGE;
    if (system_call(PROTECT, (long)next, PAGE, 0)) __builtin_trap();
    transfer(READ, arrays[i] = next - sizes[i], sizes[i]);
  }
  int status = kernel(state, workgroup);
  for (int i = 0; i < counts[1]; i++) transfer(WRITE, arrays[i], sizes[i]);
  system_call(EXIT, status, 0, 0);
}
