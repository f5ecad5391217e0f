"""The registers and memory of all threads of a launch. Arrays have one element per thread."""

import math
import re
import struct
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from tests.mock_gpu.sass.listing import Kernel

WARP = 32
ZEROS = ("RZ", "URZ", "SRZ")
# Where the driver puts a launch's shape and the stack's size in constant bank 0.
SHAPE_OFFSET, STACK_OFFSET = 0, 0x28
STACK_BYTES, SHARED_BYTES = 256, 8192

# Gives the bytes from one address up to another.
Memory = Callable[[int, int], np.ndarray]


def zeroed_memory(size: int) -> Memory:
    data = np.zeros(size, np.uint8)
    return lambda start, end: data[start:end]


def register_after(name: str, steps: int) -> str:
    if name in ZEROS or steps == 0:
        return name
    return re.sub(r"\d+", lambda number: str(int(number[0]) + steps), name)


class Threads:
    def __init__(self, kernel: Kernel, shape: list[int], arguments: list[bytes]) -> None:
        """`shape` is the grid's three lengths, and then the block's."""
        grid, block = shape[:3], shape[3:]
        self.count = math.prod(shape)
        self.number = np.arange(self.count)
        self.block = self.number // math.prod(block)
        self.registers = defaultdict(lambda: np.zeros(self.count, np.uint32))
        self.registers["SR_LANEID"] = np.uint32(self.number % WARP)
        names = [f"SR_{kind}.{axis}" for kind in ("TID", "CTAID") for axis in "XYZ"]
        indices = np.unravel_index(self.number, block + grid, order="F")
        self.registers |= zip(names, map(np.uint32, indices), strict=True)
        bank = bytearray(sum(kernel.parameters[-1]) + 8)
        struct.pack_into("6I", bank, SHAPE_OFFSET, *block, *grid)
        struct.pack_into("I", bank, STACK_OFFSET, STACK_BYTES)
        for (offset, size), argument in zip(kernel.parameters, arguments, strict=True):
            bank[offset : offset + size] = argument
        self.banks = {"0x0": bank, "0x2": kernel.jump_table}
        self.local = zeroed_memory(self.count * STACK_BYTES)
        self.shared = zeroed_memory(math.prod(grid) * SHARED_BYTES)
        self.running = np.ones(self.count, bool)  # those that the present instruction affects

    def constant(self, operand: str, dtype: type = np.uint32, skip: int = 0) -> np.ndarray:
        bank, offset = re.fullmatch(r"c\[(.*)\]\[(.*)\]", operand).groups()
        data = np.frombuffer(self.banks[bank], dtype, len(self.banks[bank]) // dtype().itemsize)
        return data[(self.address(offset) * self.running + skip) // dtype().itemsize]

    def address(self, operand: str) -> np.ndarray:
        terms = operand.rsplit("[", 1)[-1].rstrip("]").split("+")
        parts = (self.pair(t[:-3]) if t.endswith(".64") else self.signed(t) for t in terms)
        return sum(part.astype(np.int64) for part in parts)

    def word(self, operand: str) -> np.ndarray:
        if operand[0] in "-~":
            return -self.word(operand[1:]) if operand[0] == "-" else ~self.word(operand[1:])
        if operand.startswith("0x"):
            return np.full(self.count, int(operand, 16), np.uint32)
        return self.constant(operand) if operand[0] == "c" else self.registers[operand]

    def signed(self, operand: str) -> np.ndarray:
        return self.word(operand).view(np.int32).astype(np.int64)

    def pair(self, operand: str) -> np.ndarray:
        """Two consecutive registers, as one number."""
        if operand[0] == "c":
            return self.constant(operand, np.int64)
        if "0x" in operand:
            return self.signed(operand)
        return self.word(operand) | self.signed(register_after(operand, 1)) << 32

    def real(self, operand: str, double: bool = False) -> np.ndarray:
        """A float32 operand, or a float64 one, as float64."""
        if operand[0] in "+-":
            return self.real(operand[1:], double) * (-1 if operand[0] == "-" else 1)
        if operand[0] == "|":
            return np.abs(self.real(operand[1:-1], double))
        if operand[0].isdigit() or operand in ("INF", "QNAN"):
            return np.full(self.count, float(operand.removeprefix("Q")))
        if double:
            return self.pair(operand).view(np.float64)
        return self.word(operand).view(np.float32).astype(np.float64)

    def predicate(self, operand: str) -> np.ndarray:
        if operand[0] == "!":
            return ~self.predicate(operand[1:])
        return (self.registers[operand] != 0) | (operand in ("PT", "UPT"))

    def write(self, name: str, value: np.ndarray, words: int = 1) -> None:
        """Sets `words` registers to the low bits of integers."""
        for i in range(0 if name in ZEROS else words):
            register = register_after(name, i)
            part = (value.astype(np.int64) >> 32 * i).astype(np.uint32)
            self.registers[register] = np.where(self.running, part, self.registers[register])

    def write_real(self, name: str, value: np.ndarray, double: bool = False) -> None:
        bits = value.view(np.int64) if double else value.astype(np.float32).view(np.uint32)
        self.write(name, bits, 1 + double)
