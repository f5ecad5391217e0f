"""Runs a launch, and counts the instructions that its warps issue."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tests.mock_gpu.sass.instructions import HANDLERS, access_memory, word_count
from tests.mock_gpu.sass.listing import INSTRUCTION_BYTES, Instruction, Kernel
from tests.mock_gpu.sass.state import WARP, Memory, Threads, register_after

ATOMICS = {"RED", "REDG", "ATOM"}
MEMORY_INSTRUCTIONS = {"LDG", "STG", "LDL", "STL", "LDS", "STS", *ATOMICS}
SECTOR_BYTES = 32
FINISHED = np.iinfo(np.int64).max


class Counts(NamedTuple):
    issued: int  # by all warps together; a warp issues both sides of a branch that splits it
    round_trips: int  # the longest chain of waits for global memory in any thread
    atomic_sectors: int  # those that each atomic instruction of a warp touches, added up


class Machine:
    """All threads at the earliest instruction run it together, unless they must wait for others."""

    def __init__(self, kernel: Kernel, threads: Threads, memory: Memory) -> None:
        self.code, self.threads, self.memory = kernel.code, threads, memory
        self.next = np.zeros(threads.count, np.int64)
        # The threads that have agreed to meet again at each of the barriers B0, B1 and so on.
        self.members = defaultdict(lambda: np.zeros(threads.count, bool))
        self.trips = np.zeros(threads.count, np.int64)
        self.arrives_on_trip: dict[str, np.ndarray] = {}
        self.atomic_sectors = 0

    def run(self) -> Counts:
        issued = 0
        with np.errstate(all="ignore"):
            while (self.next != FINISHED).any():
                place, active = self.choose_threads()
                issued += active.reshape(-1, WARP).any(1).sum()
                self.next[active] += 1
                self.threads.running = active & self.threads.predicate(self.code[place].guard)
                if self.threads.running.any():
                    self.wait_for_loads(self.code[place])
                    try:
                        self.execute(self.code[place], place)
                    except Exception as error:
                        raise NotImplementedError(f"cannot run {self.code[place]}") from error
        return Counts(int(issued), int(self.trips.max()), self.atomic_sectors)

    def choose_threads(self) -> tuple[int, np.ndarray]:
        place = self.next.min()
        while place != FINISHED:
            here, instruction = self.next == place, self.code[place]
            elsewhere = ~here & (self.next != FINISHED)
            if instruction.name == "BSYNC":
                late = (elsewhere & self.members[instruction.operands[0]]).reshape(-1, WARP).any(1)
                here &= ~late.repeat(WARP)
            elif instruction.name in ("BAR", "WARPSYNC"):
                group = (
                    self.threads.block if instruction.name == "BAR" else self.threads.number // WARP
                )
                here &= ~np.isin(group, group[elsewhere])
            if here.any():
                return place, here
            place = self.next[self.next > place].min(initial=FINISHED)
        raise RuntimeError("all threads wait for each other")

    def wait_for_loads(self, instruction: Instruction) -> None:
        """Threads run in order, so one stalls at the first mention of a value that it asked for."""
        running, operands = self.threads.running, instruction.operands
        for name in re.findall(r"(?<!U)[RP]\d+", " ".join([instruction.guard, *operands])):
            if name in self.arrives_on_trip:
                self.trips = np.maximum(self.trips, self.arrives_on_trip[name] * running)
        if instruction.name in ("LDG", "ATOM"):
            for i in range(word_count(instruction.modifiers)):
                name = register_after(operands[0], i)
                before = self.arrives_on_trip.get(name, 0)
                self.arrives_on_trip[name] = np.where(running, self.trips + 1, before)

    def execute(self, instruction: Instruction, place: int) -> None:
        t, name, operands = self.threads, instruction.name, instruction.operands
        if name == "EXIT":
            self.next[t.running & t.predicate(operands[0] if operands else "PT")] = FINISHED
        elif name in ("BRA", "CALL"):
            # BRA.DIV jumps if the warp is split, which it is not where our kernels shuffle.
            if "DIV" not in instruction.modifiers:
                taken = t.running & t.predicate(operands[0] if len(operands) > 1 else "PT")
                self.next[taken] = int(operands[-1], 16) // INSTRUCTION_BYTES
        elif name in ("BRX", "RET"):
            target = (t.pair(operands[0]) + int(operands[1], 16)) // INSTRUCTION_BYTES
            self.next[t.running] = target[t.running] + (place + 1 if name == "BRX" else 0)
        elif name == "BSSY":
            self.members[operands[0]] |= t.running
        elif name in ("BSYNC", "BREAK"):
            left = t.running & t.predicate(operands[0] if len(operands) > 1 else "PT")
            self.members[operands[-1]] &= ~left
        elif name in MEMORY_INSTRUCTIONS:
            if name in ATOMICS:
                sectors = t.address(operands[-2]) // SECTOR_BYTES
                touched = np.stack([t.number // WARP, sectors], 1)[t.running]
                self.atomic_sectors += len(np.unique(touched, axis=0))
            access_memory(t, self.memory, name, instruction.modifiers, operands)
        elif name not in ("NOP", "YIELD", "BAR", "WARPSYNC"):
            HANDLERS[name.removeprefix("U")](t, instruction.modifiers, operands)
