"""Machine code for kernels: targets, the kernel builder, LLVM and the linker."""
