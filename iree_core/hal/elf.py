"""The parts of 64-bit little-endian ELF that the linker writes and the loader reads."""

from struct import Struct

IDENTITY = b"\x7fELF\x02\x01\x01"

FILE_HEADER = Struct("<16sHHIQQQIHHHHHH")
"""identity, type, machine, version, entry, segment table, section table, flags, header size, segment header size,
segment count, section header size, section count, index of the section names"""

SEGMENT_HEADER = Struct("<IIQQQQQQ")
"""type, flags, file offset, address, physical address, file size, memory size, alignment"""

DYNAMIC_ENTRY = Struct("<qQ")
"""tag, value"""

RELOCATION = Struct("<QIIq")
"""address, type, symbol, addend"""

ET_DYN = 3
EM_X86_64, EM_AARCH64 = 62, 183
PT_LOAD, PT_DYNAMIC, PT_GNU_STACK = 1, 2, 0x6474E551
PF_X, PF_W, PF_R = 1, 2, 4
DT_NULL, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ, DT_RELAENT, DT_STRSZ, DT_SYMENT = 0, *range(4, 12)

ARCHITECTURES = {EM_X86_64: "x86_64", EM_AARCH64: "aarch64"}
RELATIVE_RELOCATION = {EM_X86_64: 8, EM_AARCH64: 1027}
