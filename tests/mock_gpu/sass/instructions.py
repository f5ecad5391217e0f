"""What each instruction does, other than those that steer threads.

A handler takes the threads, the modifiers and the operands, of which the results come first. An
instruction of the uniform datapath, such as UIADD3, is run as its ordinary twin.
"""

import operator
import re
from collections.abc import Callable
from functools import reduce

import numpy as np

from tests.mock_gpu.sass.state import (
    SHARED_BYTES,
    STACK_BYTES,
    WARP,
    Memory,
    Threads,
    register_after,
)

Words = list[str]
HANDLERS: dict[str, Callable[[Threads, Words, Words], None]] = {}
ROUNDINGS = {"FLOOR": np.floor, "CEIL": np.ceil, "TRUNC": np.trunc}
COMPARISONS = {
    name.upper(): getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")
}
LOGIC = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}
ELEMENTS = {"U8": np.uint8, "S8": np.int8, "U16": np.uint16, "S16": np.int16}


def handles(*names: str) -> Callable[[Callable], Callable]:
    def register(handler: Callable) -> Callable:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


def choose(table: dict, modifiers: Words, default: object = None) -> object:
    return next((table[name] for name in modifiers if name in table), default)


def word_count(modifiers: Words) -> int:
    return choose({"64": 2, "128": 4, "F32x4": 4}, modifiers, 1)


def without_predicates(operands: Words) -> tuple[Words, Words, Words]:
    """The other operands, the predicates that are set before them, and those read after them."""
    is_predicate = [re.match(r"!?U?P[T\d]", operand) is not None for operand in operands]
    end = len(operands) - is_predicate[::-1].index(False)
    pairs = list(zip(operands[:end], is_predicate, strict=False))
    return [o for o, p in pairs if not p], [o for o, p in pairs if p], operands[end:]


def integer(t: Threads, modifiers: Words, operand: str) -> np.ndarray:
    return t.word(operand).astype(np.int64) if "U32" in modifiers else t.signed(operand)


def add_with_carries(t: Threads, operands: Words, terms: list[np.ndarray]) -> None:
    (result, *_), carries_out, carries_in = without_predicates(operands)
    total = sum(term.astype(np.int64) for term in [*terms, *map(t.predicate, carries_in)])
    t.write(result, total)
    for i, carry in enumerate(carries_out):
        t.write(carry, total >> 32 > i)


def summand(t: Threads, operand: str) -> np.ndarray:
    """A negated register is inverted and one is added, which carries even for zero."""
    if re.match("-U?R", operand):
        return (~t.word(operand[1:])).astype(np.int64) + 1
    return t.word(operand)


def truth_table(table: int, *inputs: np.ndarray) -> np.ndarray:
    rows = (
        reduce(operator.and_, (x if row >> (2 - i) & 1 else ~x for i, x in enumerate(inputs)))
        for row in range(8)
        if table >> row & 1
    )
    return reduce(operator.or_, rows, np.zeros_like(inputs[0]))


# Integers and bits


@handles("MOV", "R2UR", "S2R", "S2UR")
def move(t: Threads, modifiers: Words, operands: Words) -> None:
    t.write(operands[0], t.word(operands[1]))


@handles("CS2R")
def clear_pair(t: Threads, modifiers: Words, operands: Words) -> None:
    t.write(operands[0], t.pair(operands[1]), 2)


@handles("IADD3", "VIADD")
def add(t: Threads, modifiers: Words, operands: Words) -> None:
    add_with_carries(t, operands, [summand(t, o) for o in without_predicates(operands)[0][1:]])


@handles("IMAD")
def multiply_add(t: Threads, modifiers: Words, operands: Words) -> None:
    (result, a, b, c), carries_out, carries_in = without_predicates(operands)
    product = integer(t, modifiers, a) * integer(t, modifiers, b) + sum(
        map(t.predicate, carries_in)
    )
    if "WIDE" not in modifiers and "HI" not in modifiers:
        return t.write(result, product + t.signed(c))
    total = product + t.pair(c)
    t.write(result, *((total, 2) if "WIDE" in modifiers else (total >> 32, 1)))
    for carry in carries_out:
        t.write(carry, total.view(np.uint64) < product.view(np.uint64))


@handles("LEA")
def shift_add(t: Threads, modifiers: Words, operands: Words) -> None:
    _, low, base, *high, shift = without_predicates(operands)[0]
    value = t.word(low) | t.signed(high[0]) << 32 if high else t.signed(low)
    shifted = value << int(shift, 16) >> (32 if "HI" in modifiers else 0)
    add_with_carries(t, operands, [shifted.astype(np.uint32), summand(t, base)])


@handles("SHF")
def funnel_shift(t: Threads, modifiers: Words, operands: Words) -> None:
    result, low, shift, high = operands
    dtype = np.int64 if "S32" in modifiers or "S64" in modifiers else np.uint64
    value = (t.word(low) | t.signed(high) << 32).view(dtype)
    distance = np.minimum(t.word(shift), 32 if modifiers[1].endswith("32") else 63).astype(dtype)
    value = (value << distance if "L" in modifiers else value >> distance).view(np.int64)
    t.write(result, value >> 32 if "HI" in modifiers else value)


@handles("IABS")
def absolute(t: Threads, modifiers: Words, operands: Words) -> None:
    t.write(operands[0], np.abs(t.signed(operands[1])))


@handles("VIMNMX", "VIADDMNMX")
def integer_extreme(t: Threads, modifiers: Words, operands: Words) -> None:
    result, *terms, other, least = operands
    a, b = sum(integer(t, modifiers, term) for term in terms), integer(t, modifiers, other)
    a = a.astype(np.uint32 if "U32" in modifiers else np.int32)
    t.write(result, np.where(t.predicate(least), np.minimum(a, b), np.maximum(a, b)))


@handles("LOP3")
def bit_logic(t: Threads, modifiers: Words, operands: Words) -> None:
    (result, *inputs, table), is_nonzero, _ = without_predicates(operands)
    value = truth_table(int(table, 16), *map(t.word, inputs))
    t.write(result, value)
    for predicate in is_nonzero:
        t.write(predicate, value != 0)


@handles("PLOP3")
def predicate_logic(t: Threads, modifiers: Words, operands: Words) -> None:
    inputs = [t.predicate(operand) for operand in operands[2:5]]
    for result, table in zip(operands[:2], operands[5:], strict=True):
        t.write(result, truth_table(int(table, 16), *inputs))


@handles("P2R")
def pack_predicates(t: Threads, modifiers: Words, operands: Words) -> None:
    packed, mask = sum(t.predicate(f"P{i}") << i for i in range(7)), t.word(operands[3])
    t.write(operands[0], packed & mask | t.word(operands[2]) & ~mask)


@handles("R2P")
def unpack_predicates(t: Threads, modifiers: Words, operands: Words) -> None:
    for i in range(7):
        if int(operands[2], 16) >> i & 1:
            t.write(f"P{i}", t.word(operands[1]) >> i & 1)


@handles("PRMT")
def permute_bytes(t: Threads, modifiers: Words, operands: Words) -> None:
    result, low, selector, high = operands
    source, value = t.word(low) | t.signed(high) << 32, 0
    for i in range(4):
        digit = t.signed(selector) >> 4 * i
        byte = source >> 8 * (digit & 7) & 0xFF
        value |= np.where(digit & 8, (byte >> 7) * 0xFF, byte) << 8 * i
    t.write(result, value)


@handles("SEL")
def select(t: Threads, modifiers: Words, operands: Words) -> None:
    t.write(operands[0], np.where(t.predicate(operands[3]), *map(t.word, operands[1:3])))


@handles("SHFL")
def shuffle(t: Threads, modifiers: Words, operands: Words) -> None:
    exists_result, result, value, distance, _ = operands
    lane, step = t.number % WARP, t.signed(distance)
    source = {"UP": lane - step, "DOWN": lane + step, "BFLY": lane ^ step, "IDX": step % WARP}[
        modifiers[0]
    ]
    exists = (source >= 0) & (source < WARP)
    t.write(result, t.word(value)[np.where(exists, t.number - lane + source, t.number)])
    t.write(exists_result, exists)


@handles("VOTE")
def vote(t: Threads, modifiers: Words, operands: Words) -> None:
    agrees = (t.predicate(operands[-1]) | ~t.running).reshape(-1, WARP)
    t.write(operands[-2], {"ALL": np.all}[modifiers[0]](agrees, 1).repeat(WARP))


# Comparisons


def set_predicates(t: Threads, modifiers: Words, operands: Words, holds: np.ndarray) -> None:
    combine, other = choose(LOGIC, modifiers), t.predicate(operands[4])
    t.write(operands[0], combine(holds, other))
    t.write(operands[1], combine(~holds, other))


def compare_reals(name: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A name such as LTU, or NAN, also holds where either is NaN."""
    ordered = COMPARISONS[name[:2]](a, b) if name[:2] in COMPARISONS else name == "NUM"
    return np.where(np.isnan(a) | np.isnan(b), name.endswith(("U", "NAN")), ordered)


@handles("ISETP")
def compare_integers(t: Threads, modifiers: Words, operands: Words) -> None:
    a, b = (integer(t, modifiers, operand) for operand in operands[2:4])
    holds = COMPARISONS[modifiers[0]](a, b)
    if "EX" in modifiers:  # the high words; the last operand is the verdict on the low ones
        holds = np.where(a == b, t.predicate(operands[5]), holds)
    set_predicates(t, modifiers, operands, holds)


@handles("FSET")
def compare_to_real(t: Threads, modifiers: Words, operands: Words) -> None:
    holds = compare_reals(modifiers[1], *map(t.real, operands[1:3]))
    t.write_real(operands[0], choose(LOGIC, modifiers)(holds, t.predicate(operands[3])))


# Floats. Results are computed in float64 and rounded to nearest, whatever the instruction asks.


def define_real_instructions(prefix: str, double: bool) -> None:
    def arithmetic(function: Callable[..., np.ndarray]) -> Callable:
        def handler(t: Threads, modifiers: Words, operands: Words) -> None:
            value = function(*(t.real(operand, double) for operand in operands[1:]))
            t.write_real(operands[0], value * choose({"D2": 0.5, "M2": 2}, modifiers, 1), double)

        return handler

    def compare(t: Threads, modifiers: Words, operands: Words) -> None:
        a, b = (t.real(operand, double) for operand in operands[2:4])
        set_predicates(t, modifiers, operands, compare_reals(modifiers[0], a, b))

    HANDLERS[prefix + "ADD"] = arithmetic(operator.add)
    HANDLERS[prefix + "MUL"] = arithmetic(operator.mul)
    HANDLERS[prefix + "FMA"] = arithmetic(lambda a, b, c: a * b + c)
    HANDLERS[prefix + "SETP"] = compare


define_real_instructions("F", double=False)
define_real_instructions("D", double=True)


@handles("FSEL")
def select_real(t: Threads, modifiers: Words, operands: Words) -> None:
    # A plain register may hold half of a double, whose bits must not change.
    a, b = (
        t.word(o) if o[0] in "RU" else t.real(o).astype(np.float32).view(np.uint32)
        for o in operands[1:3]
    )
    t.write(operands[0], np.where(t.predicate(operands[3]), a, b))


@handles("FMNMX")
def real_extreme(t: Threads, modifiers: Words, operands: Words) -> None:
    a, b = map(t.real, operands[1:3])
    t.write_real(operands[0], np.where(t.predicate(operands[3]), np.fmin(a, b), np.fmax(a, b)))


@handles("MUFU")
def reciprocal(t: Threads, modifiers: Words, operands: Words) -> None:
    t.write_real(operands[0], {"RCP": np.reciprocal}[modifiers[0]](t.real(operands[1])))


@handles("FCHK")
def needs_slow_division(t: Threads, modifiers: Words, operands: Words) -> None:
    """Ordinary numbers never do."""
    t.write(operands[0], np.zeros(t.count))


@handles("FRND")
def round_real(t: Threads, modifiers: Words, operands: Words) -> None:
    rounded, double = choose(ROUNDINGS, modifiers, np.rint), "F64" in modifiers
    t.write_real(operands[0], rounded(t.real(operands[1], double)), double)


@handles("F2I")
def real_to_integer(t: Threads, modifiers: Words, operands: Words) -> None:
    dtype = choose({"U32": np.uint32, "S64": np.int64, "U64": np.int64}, modifiers, np.int32)
    value = t.real(operands[1], "F64" in modifiers)
    whole = np.nan_to_num(choose(ROUNDINGS, modifiers, np.rint)(value))
    t.write(
        operands[0], whole.clip(np.iinfo(dtype).min, np.iinfo(dtype).max), dtype().itemsize // 4
    )


@handles("I2F", "I2FP")
def integer_to_real(t: Threads, modifiers: Words, operands: Words) -> None:
    wide = "S64" in modifiers or "U64" in modifiers
    value = t.pair(operands[1]) if wide else integer(t, modifiers, operands[1])
    t.write_real(operands[0], value.astype(np.float64), "F64" in modifiers)


@handles("F2F")
def convert_real(t: Threads, modifiers: Words, operands: Words) -> None:
    value = t.real(operands[1], modifiers[1] == "F64")
    if modifiers[0] == "F16":
        return t.write(operands[0], pack_halves(value, np.zeros_like(value)))
    t.write_real(operands[0], value, modifiers[0] == "F64")


# Pairs of float16


def pack_halves(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.stack([low, high], 1).astype(np.float16).view(np.uint32)[:, 0]


def half_operands(t: Threads, operands: Words) -> list[np.ndarray]:
    """Each as its low and high half. A literal is written as two operands, the high half first."""
    if not operands:
        return []
    if not (found := re.fullmatch(r"(-?)(\|?)(U?R\w+)\|?(?:\.H(\d)_H(\d))?", operands[0])):
        return [
            np.stack([t.real(operands[1]), t.real(operands[0])]),
            *half_operands(t, operands[2:]),
        ]
    negated, magnitude, register, high, low = found.groups()
    halves = t.word(register).view(np.float16).reshape(-1, 2).T.astype(np.float64)
    halves = halves[[int(low or 0), int(high or 1)]]
    halves = np.abs(halves) if magnitude else halves
    return [-halves if negated else halves, *half_operands(t, operands[1:])]


@handles("HADD2", "HFMA2")
def half_arithmetic(t: Threads, modifiers: Words, operands: Words) -> None:
    *factors, term = half_operands(t, operands[1:])
    low, high = reduce(operator.mul, factors) + term
    if "F32" in modifiers:
        return t.write_real(operands[0], low)
    t.write(operands[0], pack_halves(low, high))


@handles("F2FP")
def pack_reals(t: Threads, modifiers: Words, operands: Words) -> None:
    pack = {"F16": pack_halves, "PACK_AB": pack_halves}[modifiers[0]]  # sm_80 names no type
    t.write(operands[0], pack(t.real(operands[2]), t.real(operands[1])))


# Memory


@handles("LDC")
def load_constant(t: Threads, modifiers: Words, operands: Words) -> None:
    dtype = choose(ELEMENTS, modifiers, np.uint32)
    words = [t.constant(operands[1], dtype, 4 * i) for i in range(word_count(modifiers))]
    for i, word in enumerate(words):
        t.write(register_after(operands[0], i), word)


def access_memory(t: Threads, memory: Memory, name: str, modifiers: Words, operands: Words) -> None:
    """Loads, stores and atomic additions."""
    place = next(i for i, operand in enumerate(operands) if "[" in operand)
    address = t.address(operands[place])
    if name[-1] == "L":
        memory, address = t.local, address + t.number * STACK_BYTES
    elif name[-1] == "S":
        memory, address = t.shared, address + t.block * SHARED_BYTES
    for i in range(word_count(modifiers)):
        dtype = choose(ELEMENTS, modifiers, np.uint32)
        places, size = address[t.running] + 4 * i, dtype().itemsize
        data = memory(int(places.min()), int(places.max()) + size).view(dtype)
        index = (places - places.min()) // size
        if name.startswith("LD"):
            loaded = np.zeros(t.count, np.int64)
            loaded[t.running] = data[index]
            t.write(register_after(operands[0], i), loaded)
            continue
        value = t.word(register_after(operands[place + 1], i))[t.running]
        if name.startswith("ST"):
            data[index] = value
            continue
        real = {"F32": np.float32, "F32x4": np.float32, "F16x2": np.float16}[modifiers[2]]
        np.add.at(data[:, None].view(real), index, value[:, None].view(real))
    if name == "ATOM":  # it tells whether the address was global
        t.write(operands[0], t.running)
