#!/bin/bash
# Runs an AArch64 Python on this checkout under qemu-user: tools/aarch64_python.sh -m pytest tests/operators
#
# Needs Debian 12 with qemu-user and gcc-aarch64-linux-gnu. The first run unpacks Debian's arm64 Python and the
# dependencies' wheels into $AARCH64_ROOT, and installs nothing. QEMU_CPU=cortex-a53 is a CPU without dot products.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
root=${AARCH64_ROOT:-$project/.venv-aarch64}
version=3.11
python=$root/usr/bin/python

unpack_python() {
  mkdir -p "$root"/apt/{lists,archives}/partial
  touch "$root/apt/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o "Dir::Cache=$root/apt"
    -o "Dir::State::lists=$root/apt/lists" -o "Dir::State::status=$root/apt/status")
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends "python$version" "libpython$version-dev" libstdc++6
  for package in "$root"/apt/archives/*.deb; do dpkg -x "$package" "$root"; done
  # Without this, the emulated loader would fall back on the host's files.
  touch "$root/etc/ld.so.cache"
}

unpack_wheels() {
  "${PYTHON:-$project/.venv/bin/python}" -m pip install -q --target "$root/usr/lib/python3/dist-packages" --python-version "$version" \
    --only-binary=:all: --platform manylinux2014_aarch64 --platform manylinux_2_27_aarch64 \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_34_aarch64 \
    numpy cffi 'llvmlite>=0.50,<0.51' rich xxhash ai-edge-litert==2.4.1 flatbuffers hypothesis pillow setuptools \
    google-crc32c google-re2 pytest pytest-timeout
}

# LiteRT crashes if it finds the host's processors described here. What it picks for a Cortex-A53 runs anywhere.
describe_processors() {
  mkdir -p "$root/proc"
  for ((number = 0; number < $(nproc --all); number++)); do
    printf 'processor : %d\nCPU implementer : 0x41\nCPU architecture: 8\n' "$number"
    printf 'CPU variant : 0x0\nCPU part : 0xd03\nCPU revision : 4\n\n'
  done > "$root/proc/cpuinfo"
}

# It poses as sys.executable, so that child processes are emulated too.
write_launcher() {
  printf '#!/bin/sh\nexec qemu-aarch64 -L "%s" -0 "$0" "%s" "$@"\n' "$root" "$python$version" > "$python"
  chmod +x "$python"
}

# They are built aside and get the architecture in their names, so that the host's own stay in place.
build_extensions() {
  local sources=(setup.py iree_core/hal/native/*.[ch] tflite_shim/runtime/native/*.[ch])
  local suffix=cpython-${version/./}-aarch64-linux-gnu.so
  local executor=iree_core/hal/_native.$suffix
  if [ ! -e "$executor" ] || [ -n "$(find "${sources[@]}" -newer "$executor")" ]; then
    CPATH=$root/usr/include "$python" setup.py -q build_ext --force --build-lib "$root/built" --build-temp "$root/objects"
    cp "$root/built/tflite_shim/runtime/_fast_path.$suffix" tflite_shim/runtime/
    cp "$root"/built/iree_core/hal/_native.*.so "$executor"
  fi
}

if [ ! -x "$python" ]; then
  unpack_python
  unpack_wheels
  describe_processors
  write_launcher
fi
export CC=aarch64-linux-gnu-gcc QEMU_CPU=${QEMU_CPU:-neoverse-n1} PYTHONPATH=$project OPENBLAS_NUM_THREADS=1
export PYTEST_TIMEOUT=1800 # Emulation is many times slower.
(cd "$project" && build_extensions)
exec "$python" "$@"
