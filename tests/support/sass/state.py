"""The registers and memory of all threads of a launch. Arrays have one element per thread."""

import re
from collections import defaultdict

import numpy as np

WARP = 32
ZEROS = ("RZ", "URZ", "SRZ")
# Where the driver puts a launch's shape and arguments in constant bank 0.
SHAPE_OFFSET, STACK_OFFSET, ARGUMENT_OFFSET = 0, 0x28, 0x210
STACK_BYTES, SHARED_BYTES = 256, 8192


class Memory:
    """Blocks of bytes, by their addresses."""

    def __init__(self, blocks: dict[int, np.ndarray]) -> None:
        self.blocks = blocks

    def add(self, data: np.ndarray) -> int:
        address = (len(self.blocks) + 1) << 36
        self.blocks[address] = data
        return address

    def elements(self, addresses: np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray]:
        """The one block that the addresses lie in, as `dtype`, and their indices in it."""
        start = max(start for start in self.blocks if start <= addresses.min())
        size, block = np.dtype(dtype).itemsize, self.blocks[start]
        return block[: len(block) // size * size].view(dtype), (addresses - start) // size


def register_after(name: str, steps: int) -> str:
    if name in ZEROS or steps == 0:
        return name
    return re.sub(r"\d+", lambda number: str(int(number[0]) + steps), name)


class Threads:
    def __init__(self, grid: tuple[int, int], block: int, argument: bytes, table: bytes) -> None:
        self.count = grid[0] * grid[1] * block
        self.number = np.arange(self.count)
        self.block = self.number // block
        self.registers = defaultdict(lambda: np.zeros(self.count, np.uint32))
        self.registers |= {
            "SR_TID.X": np.uint32(self.number % block),
            "SR_LANEID": np.uint32(self.number % WARP),
            "SR_CTAID.X": np.uint32(self.block % grid[0]),
            "SR_CTAID.Y": np.uint32(self.block // grid[0]),
        }
        bank = np.zeros(ARGUMENT_OFFSET, np.uint8)
        bank[SHAPE_OFFSET:].view(np.uint32)[:6] = [block, 1, 1, *grid, 1]
        bank[STACK_OFFSET:].view(np.uint32)[0] = STACK_BYTES
        self.banks = {"0x0": bank.tobytes() + argument + bytes(8), "0x2": table}
        self.local = Memory({0: np.zeros(self.count * STACK_BYTES, np.uint8)})
        self.shared = Memory({0: np.zeros(grid[0] * grid[1] * SHARED_BYTES, np.uint8)})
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
