"""The functions that an object file calls but does not hold. llvmlite does not list them."""

import struct
from collections.abc import Iterator

ELF = b"\x7fELF"  # LLVM's format for loading on Linux and on Windows. On macOS it is Mach-O.


def _in_elf(code: bytes) -> Iterator[int]:
    (start,), (size, count) = (
        struct.unpack_from("<Q", code, 40),
        struct.unpack_from("<HH", code, 58),
    )
    sections = [struct.unpack_from("<4xI16xQQI", code, start + i * size) for i in range(count)]
    for kind, table, length, names in sections:
        if kind == 2:  # SHT_SYMTAB
            for name, section in struct.iter_unpack("<I2xH16x", code[table : table + length]):
                if name and not section:
                    yield sections[names][1] + name


def _in_mach_o(code: bytes) -> Iterator[int]:
    at = 32
    while (command := struct.unpack_from("<5I", code, at))[0] != 2:  # LC_SYMTAB
        at += command[1]
    *_, table, count, names = command
    for name, section in struct.iter_unpack("<IxB10x", code[table : table + 16 * count]):
        if not section:
            yield names + name + 1  # after the underscore that goes before a C name


def needed_by(code: bytes) -> set[str]:
    """The names, as C spells them."""
    places = _in_elf(code) if code.startswith(ELF) else _in_mach_o(code)
    return {code[at : code.index(0, at)].decode() for at in places}
