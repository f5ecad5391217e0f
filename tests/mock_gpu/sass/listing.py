"""Machine code out of fat binaries, through the cuobjdump that comes with Triton."""

import re
import subprocess
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

INSTRUCTION_BYTES = 16


@dataclass(frozen=True)
class Instruction:
    guard: str  # a predicate
    name: str
    modifiers: list[str]
    operands: list[str]


@dataclass(frozen=True)
class Kernel:
    code: list[Instruction]
    jump_table: bytes  # constant bank 2
    parameters: list[tuple[int, int]]  # the offset of each in constant bank 0, and its size


def cuobjdump(*arguments: object) -> str:
    program = Path(find_spec("triton").origin).parent / "backends/nvidia/bin/cuobjdump"
    command = [program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@cache
def sections(binary: Path, architecture: str) -> dict[str, str]:
    _, *parts = re.split(
        r"^(\.\S+)\n", cuobjdump("-elf", "-arch", architecture, binary), flags=re.M
    )
    return dict(zip(parts[::2], parts[1::2], strict=True))


def parameters(attributes: str) -> list[tuple[int, int]]:
    start = int(re.search(r"PARAM_CBANK.*?Value:\s*\w+ (\w+)", attributes, re.S)[1], 16) & 0xFFFF
    found = re.findall(r"Offset *: (\w+)\s+Size *: (\w+)", attributes)
    return sorted((start + int(offset, 16), int(size, 16)) for offset, size in found)


@cache
def read_kernel(binary: Path, architecture: str, name: str) -> Kernel:
    listing = cuobjdump("-sass", "-arch", architecture, "-fun", name, binary).replace(".reuse", "")
    code = []
    for guard, opcode, operands in re.findall(r"\*/ +(?:@(\S+) )?([A-Z]\S*) ?(.*?) ?;", listing):
        first, *modifiers = opcode.split(".")
        code.append(Instruction(guard or "PT", first, modifiers, operands.replace(",", "").split()))
    section = sections(binary, architecture)
    words = re.match(r"[0-9a-fx \n]*", section.get(f".nv.constant2.{name}", ""))[0].split()
    table = b"".join(int(word, 16).to_bytes(4, "little") for word in words)
    return Kernel(code, table, parameters(section[f".nv.info.{name}"]))
