import shutil
import subprocess

import numpy as np
import pytest

from iree_core.compiler.backend.library import QUERY_SYMBOL, library_object, link_library
from iree_core.compiler.machine.relocations import LinkError
from iree_core.hal import native
from iree_core.hal.buffers import Buffer
from iree_core.hal.commands import CommandBuffer
from iree_core.hal.cpu import host_architecture
from iree_core.hal.device import Device
from iree_core.hal.executable import Executable
from tests.support.hal import CC, HOST_TRIPLE, compile_ir, one_dispatch, words
from tests.support.systems import needs_elf_tools

WORKGROUPS = 8
TABLE_LENGTH = 1500  # Pushes later constants beyond the first page.


def kernel(name, body, declarations=""):
    """A kernel that stores the i32 `%result`, which `body` computes from the workgroup id `%x`."""
    return f"""{declarations}
    define i32 @{name}(ptr %state, ptr %id) nounwind {{
      %x = load i32, ptr %id
      {body}
      %field = getelementptr i8, ptr %state, i64 48
      %bindings = load ptr, ptr %field
      %out = load ptr, ptr %bindings
      %place = getelementptr i32, ptr %out, i32 %x
      store i32 %result, ptr %place
      ret i32 0
    }}"""


def table_kernel(name, step):
    values = ", ".join(f"i32 {step * i}" for i in range(TABLE_LENGTH))
    body = "%at = getelementptr i32, ptr @table, i32 %x \n %result = load i32, ptr %at"
    return kernel(name, body, f"@table = private constant [{TABLE_LENGTH} x i32] [{values}]")


CONSTANT_POOL = """
    %one = insertelement <4 x i32> poison, i32 %x, i32 0
    %all = shufflevector <4 x i32> %one, <4 x i32> poison, <4 x i32> zeroinitializer
    %products = mul <4 x i32> %all, <i32 1000003, i32 -7, i32 19, i32 31>
    %result = call i32 @llvm.vector.reduce.add.v4i32(<4 x i32> %products)"""

JUMP_TABLE = "\n".join(
    [
        "switch i32 %x, label %case0 [" + " ".join(f"i32 {i}, label %case{i}" for i in range(1, WORKGROUPS)) + "]",
        *(f"case{i}: %r{i} = call i32 @plus(i32 %x, i32 {100 * i * i}) br label %join" for i in range(WORKGROUPS)),
        "join: %result = phi i32 " + ", ".join(f"[%r{i}, %case{i}]" for i in range(WORKGROUPS)),
    ]
)
PLUS = 'define internal i32 @plus(i32 %a, i32 %b) section ".text.plus" { %sum = add i32 %a, %b  ret i32 %sum }'

POINTER_TABLE = """
    %bit = and i32 %x, 1
    %at = getelementptr ptr, ptr @pointers, i32 %bit
    %pointer = load ptr, ptr %at
    %result = load i32, ptr %pointer"""
POINTERS = """
    @pair = private constant [2 x i32] [i32 11, i32 22]
    @pointers = private constant [2 x ptr] [ptr getelementptr (i32, ptr @pair, i32 1), ptr @pair]"""

KERNELS = {
    "threes": (table_kernel("threes", 3), lambda x: 3 * x),
    "fives": (table_kernel("fives", 5), lambda x: 5 * x),
    "pool": (
        kernel("pool", CONSTANT_POOL, "declare i32 @llvm.vector.reduce.add.v4i32(<4 x i32>)"),
        lambda x: 1000046 * x,
    ),
    "jumps": (kernel("jumps", JUMP_TABLE, PLUS), lambda x: x + 100 * x * x),
    "indirect": (kernel("indirect", POINTER_TABLE, POINTERS), lambda x: 11 if x % 2 else 22),
}
EXPECTED = [[function(x) for x in range(WORKGROUPS)] for _, function in KERNELS.values()]

CLIENT = r"""
#include <stdio.h>
#include "library.h"
const hal_library_header* QUERY(uint32_t);
int main(void) {
  const hal_library_v0* library = (const hal_library_v0*)QUERY(7);
  for (uint32_t entry = 0; entry < library->entry_point_count; ++entry) {
    int32_t out[WORKGROUPS];
    hal_dispatch_state_v0 state = {.binding_ptrs = (void*[]){out}};
    for (uint32_t x = 0; x < WORKGROUPS; ++x) {
      library->entry_points[entry](&state, (uint32_t[]){x, 0, 0});
      printf("%d ", out[x]);
    }
    puts("");
  }
}
"""


def compiled_kernels(triple=HOST_TRIPLE):
    return [(name, compile_ir(source, triple)) for name, (source, _) in KERNELS.items()]


def link(kernels, triple=HOST_TRIPLE, tags=None):
    return link_library("test", triple, [], kernels, tags, lambda module: compile_ir(module, triple))


def run_client(folder, compiler, query, inputs, launcher=()):
    (folder / "client.c").write_text(CLIENT)
    flags = [f"-I{native.DIRECTORY}", f"-DQUERY={query}", f"-DWORKGROUPS={WORKGROUPS}"]
    subprocess.run([*compiler, *flags, "client.c", *inputs, "-o", "client"], cwd=folder, check=True)
    output = subprocess.check_output([*launcher, "./client"], cwd=folder, text=True)
    return [[int(word) for word in line.split()] for line in output.splitlines()]


def test_linked_kernels_find_their_constants_and_helpers():
    executable, results = Executable(link(compiled_kernels())), []
    for entry in range(len(KERNELS)):
        out = Buffer(4 * WORKGROUPS)
        recording = one_dispatch(entry, (WORKGROUPS, 1, 1), [], [words(0, WORKGROUPS)]).finish()
        CommandBuffer(Device(), executable, recording).execute([], [out])
        results.append(out.array(np.int32, (WORKGROUPS,)).tolist())
    assert results == EXPECTED


@pytest.mark.parametrize("architecture", sorted({host_architecture(), "aarch64"}))
@needs_elf_tools
def test_the_system_loader_accepts_the_shared_object(tmp_path, architecture):
    compiler, launcher = CC, []
    if architecture != host_architecture():
        compiler, launcher = ["aarch64-linux-gnu-gcc"], ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
        if not (shutil.which(compiler[0]) and shutil.which(launcher[0])):
            pytest.skip("needs AArch64 tools")
    triple = f"{architecture}-unknown-linux-gnu"
    (tmp_path / "kernels.so").write_bytes(link(compiled_kernels(triple), triple))
    (tmp_path / "open.c").write_text(f"""
        #include <dlfcn.h>
        void* open_and_query(unsigned version) {{
          void* (*query)(unsigned) = dlsym(dlopen("./kernels.so", RTLD_NOW), "{QUERY_SYMBOL}");
          return query(version);
        }}""")
    assert run_client(tmp_path, compiler, "open_and_query", ["open.c", "-ldl"], launcher) == EXPECTED


@pytest.mark.parametrize("last_words", [0, 1])
def test_no_page_address_lies_where_a_cortex_a53_gets_it_wrong(last_words):
    """The kernels are 64 bytes long, so one of 64 would start in the last line of a page."""
    triple, fillers = "aarch64-unknown-linux-gnu", 15 - last_words
    prefix = f"prefix [{fillers} x i32] zeroinitializer"
    code = """@word = private constant i32 1
        define ptr @{name}() {prefix} {{ ret ptr @word }}"""
    names = [f"kernel{number}" for number in range(130)]
    objects = [(name, compile_ir(code.format(name=name, prefix=prefix), triple)) for name in names]
    image = np.frombuffer(link(objects, triple), np.uint8)
    instructions = image[: len(image) // 4 * 4].view("<u4")
    places = 4 * np.flatnonzero(instructions & 0x9F000000 == 0x90000000)
    assert np.count_nonzero(places % 64 == 4 * fillers) >= len(names)
    assert (places % 4096).max() < 0xFF8


@needs_elf_tools
def test_the_system_linker_accepts_the_objects(tmp_path):
    tables = library_object("test", HOST_TRIPLE, [], list(KERNELS), None, compile_ir, query_symbol="model_query")
    objects = {f"{name}.o": content for name, content in [*compiled_kernels(), ("tables", tables)]}
    for name, content in objects.items():
        (tmp_path / name).write_bytes(content)
    assert run_client(tmp_path, CC, "model_query", objects) == EXPECTED


def test_a_repeated_kernel_is_stored_once_and_tags_stay_data():
    first = compiled_kernels()[0]
    tags = ['"; \\00 é', "second"]
    twice = link([first, first], tags=tags)
    assert len(twice) < len(link([first])) + len(first[1]) // 2
    assert Executable(twice).entry_point_tags == tags


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
@pytest.mark.parametrize(
    "body, declarations, message",
    [
        ("%result = call i32 @abs(i32 %x)", "declare i32 @abs(i32)", "cannot link bad: it refers to 'abs'"),
        ("%result = load i32, ptr @n", "@n = internal global i32 0", "cannot link bad: it has variables"),
        ("%result = load i32, ptr @n", "@n = constant i32 1", "cannot link bad: relocation type .* must be private"),
    ],
)
def test_kernels_that_need_more_than_themselves_are_named(architecture, body, declarations, message):
    triple = f"{architecture}-unknown-linux-gnu"
    with pytest.raises(LinkError, match=message):
        link([("bad", compile_ir(kernel("bad", body, declarations), triple))], triple)


def test_mismatched_objects_are_refused():
    (name, first), (_, second), *_ = compiled_kernels("x86_64-unknown-linux-gnu")
    for kernels, triple, message in [
        ([(name, first), (name, second)], "x86_64", "two different kernels"),
        ([(name, second)], "x86_64", "does not define it"),
        ([(name, first)], "aarch64", "must all be for"),
    ]:
        with pytest.raises(LinkError, match=message):
            link(kernels, f"{triple}-unknown-linux-gnu")
