# Builds libtensorflowlite_c.so, libtensorflowlite_c.a and the example with GCC or Clang.
# Run `make clean` before changing CC or CFLAGS.

include models/models.mk

ifeq ($(origin CC),default)
ifneq ($(shell uname -m),$(ARCHITECTURE))
CC = $(ARCHITECTURE)-linux-gnu-gcc
endif
endif
ifeq ($(origin AR),default)
AR = $(shell $(CC) -print-prog-name=ar)
endif

CFLAGS ?= -O2
REQUIRED_CFLAGS = -std=gnu11 -pthread -fPIC -fvisibility=hidden -Iinclude -Iinclude/tensorflow/lite/c -Iruntime -Imodels
LIBRARY = libtensorflowlite_c
OBJECTS = $(SOURCES:%.c=build/%.o) $(KERNELS)
# TensorFlow Lite's delegates can be libraries of their own, so go-tflite's packages link with these too.
OTHER_NAMES = libtensorflowlite-delegate_xnnpack.a libtensorflowlite-delegate_external.a libXNNPACK.a

.PHONY: all clean
all: $(LIBRARY).so $(LIBRARY).a $(OTHER_NAMES) example

# -Bsymbolic keeps calls inside this library when a process has loaded another with the same API.
$(LIBRARY).so: $(OBJECTS) runtime/symbols.map
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$@ -Wl,--version-script,runtime/symbols.map -Wl,-z,noexecstack \
	  -Wl,-Bsymbolic -o $@ $(OBJECTS) -pthread -lm

$(LIBRARY).a: $(OBJECTS)
	rm -f $@
	$(AR) rcs $@ $(OBJECTS)

# Linker scripts. A link of the form lib*.so could also be found at run time, by a program that needs the real one.
$(OTHER_NAMES):
	echo 'INPUT(-ltensorflowlite_c)' > $@

example: example.c $(LIBRARY).so
	$(CC) $(CFLAGS) $(LDFLAGS) -Iinclude -o $@ $< -L. -ltensorflowlite_c -Wl,-rpath,'$$ORIGIN'

# Each export rewrites models.mk, and with it any header or weights.
build/%.o: %.c models/models.mk
	@mkdir -p $(@D)
	$(CC) $(REQUIRED_CFLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

clean:
	rm -rf build $(LIBRARY).so $(LIBRARY).a $(OTHER_NAMES) example
