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
REQUIRED_CFLAGS = -std=gnu11 -pthread -fPIC -fvisibility=hidden -Iinclude/tensorflow/lite/c -Iruntime -Imodels
LIBRARY = libtensorflowlite_c
OBJECTS = $(SOURCES:%.c=build/%.o) $(KERNELS)

.PHONY: all clean
all: $(LIBRARY).so $(LIBRARY).a example

# -Bsymbolic keeps calls inside this library when a process has loaded another with the same API.
$(LIBRARY).so: $(OBJECTS) runtime/symbols.map
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$@ -Wl,--version-script,runtime/symbols.map -Wl,-z,noexecstack \
	  -Wl,-Bsymbolic -o $@ $(OBJECTS) -pthread -lm

$(LIBRARY).a: $(OBJECTS)
	rm -f $@
	$(AR) rcs $@ $(OBJECTS)

example: example.c $(LIBRARY).so
	$(CC) $(CFLAGS) $(LDFLAGS) -Iinclude -o $@ $< -L. -ltensorflowlite_c -Wl,-rpath,'$$ORIGIN'

# Each export rewrites models.mk, and with it any header or weights.
build/%.o: %.c models/models.mk
	@mkdir -p $(@D)
	$(CC) $(REQUIRED_CFLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

clean:
	rm -rf build $(LIBRARY).so $(LIBRARY).a example
