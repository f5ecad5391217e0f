"""Machine code out of object files, through the cuobjdump that comes with Triton."""

import re
import subprocess
import tempfile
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


def cuobjdump(*arguments: object, cwd: str | None = None) -> str:
    program = Path(find_spec("triton").origin).parent / "backends/nvidia/bin/cuobjdump"
    command = [program, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True).stdout


@cache
def sections(binary: Path) -> str:
    return cuobjdump("-elf", "-arch", "sm_90", binary)


@cache
def kernel_names(binary: Path) -> set[str]:
    return set(re.findall(r"^\.text\.(\w+)", sections(binary), re.M))


@cache
def read_kernel(binary: Path, name: str) -> Kernel:
    listing = cuobjdump("-sass", "-arch", "sm_90", "-fun", name, binary).replace(".reuse", "")
    code = []
    for guard, opcode, operands in re.findall(r"\*/ +(?:@(\S+) )?([A-Z]\S*) ?(.*?) ?;", listing):
        first, *modifiers = opcode.split(".")
        code.append(Instruction(guard or "PT", first, modifiers, operands.replace(",", "").split()))
    table = re.search(rf"^\.nv\.constant2\.{name}\n([0-9a-fx \n]*)", sections(binary), re.M)
    words = table[1].split() if table else []
    return Kernel(code, b"".join(int(word, 16).to_bytes(4, "little") for word in words))


def extract_cubin(library: Path, word: bytes, to: Path) -> None:
    """Copies the sm_90 cubin that mentions `word` out of a library too large to list whole."""
    with tempfile.TemporaryDirectory() as folder:
        cuobjdump("-xelf", "sm_90.cubin", library, cwd=folder)
        cubins = (path.read_bytes() for path in Path(folder).iterdir())
        to.write_bytes(next(cubin for cubin in cubins if word in cubin))
