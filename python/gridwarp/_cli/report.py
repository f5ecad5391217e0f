"""Sums up what the processes of `check` found, and estimates the gain of `run`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

from . import format_table
from .ledger import Entry

_LEAST_GAIN = 1.05
# Up to this share of a result may differ at ties, or at the other cases in docs/patch.md.
_FEW = 1e-3
_EARLY = "too little work yet to pay for loading torch"


def _groups(entries: Iterable[Entry], field: str) -> list[list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[getattr(entry, field)].append(entry)
    return list(groups.values())


def _share_taken(entry: Entry) -> float:
    return len(entry.taken) / (len(entry.taken) + len(entry.left)) if entry.taken else 0


def _saved(entry: Entry) -> float:
    """The calls that were tried stand for all of their kind."""
    if not entry.taken:
        return 0
    # The first has costs that only come once.
    original, ours = map(sum, zip(*(entry.taken[1:] or entry.taken), strict=True))
    return (entry.seconds - entry.early_seconds) * _share_taken(entry) * (1 - ours / original)


def _on_the_wall_clock(entries: list[Entry], seconds_of: Callable[[Entry], float]) -> float:
    """What the seconds of all threads come to. Of threads that work at once, the mean counts.

    A thread's seconds are taken to be spread evenly from its first call to its last.
    """
    spans = [
        (min(e.start for e in own), max(e.end for e in own), sum(map(seconds_of, own)))
        for own in _groups(entries, "thread")
    ]
    changes = sorted(
        (time, sign, sign * seconds / (end - start))
        for start, end, seconds in spans
        if end > start
        for time, sign in ((start, 1), (end, -1))
    )
    total, threads, rate = 0.0, 0, 0.0
    for (time, more_threads, more_rate), (later, _, _) in pairwise(changes):
        threads, rate = threads + more_threads, rate + more_rate
        total += (later - time) * rate / threads if threads else 0
    return total


def _row(entries: list[Entry]) -> dict[str, Any]:
    left: Counter[str] = Counter()
    for entry in entries:
        left[_EARLY] += entry.early_calls
        for reason, trials in Counter(entry.left).items():
            left[reason] += round(entry.calls * trials / (len(entry.taken) + len(entry.left)))
    seconds = sum(entry.seconds for entry in entries)
    return {
        "function": entries[0].function,
        "calls": sum(entry.calls for entry in entries),
        "compared": sum(len(entry.taken) for entry in entries),
        "original_seconds": seconds,
        "gridwarp_seconds": seconds - sum(map(_saved, entries)),
        "largest_difference": max(entry.difference[0] for entry in entries),
        "share_beyond_rounding": max(entry.difference[1] for entry in entries),
        "left": dict((+left).most_common()),
    }


def summarise(entries: list[Entry], seconds: float) -> dict[str, Any]:
    """`seconds` is how long the command took under the check."""
    rows = [_row(own) for own in _groups((e for e in entries if e.calls), "function")]
    before = seconds - _on_the_wall_clock(entries, lambda entry: entry.overhead)
    after = before - _on_the_wall_clock(entries, lambda entry: _saved(entry) - entry.loading)
    return {
        "functions": sorted(rows, key=lambda row: -row["original_seconds"]),
        "different": [row["function"] for row in rows if row["share_beyond_rounding"] > _FEW],
        "original_seconds": before,
        "gridwarp_seconds": after,
        "gain": before / after,
    }


def _cells(row: dict[str, Any]) -> list[str]:
    largest, share = row["largest_difference"], row["share_beyond_rounding"]
    found = f"{largest:.2g}" + (f" (1 in {round(1 / share)})" if share else "")
    return [
        row["function"],
        str(row["calls"]),
        f"{row['original_seconds']:.3f} s",
        f"{row['gridwarp_seconds']:.3f} s",
        found if row["compared"] or share else "",
        "; ".join(f"{calls}: {reason}" for reason, calls in row["left"].items()),
    ]


def _verdict(report: dict[str, Any]) -> str:
    compared = sum(row["compared"] for row in report["functions"])
    if report["different"]:
        names = ", ".join(report["different"])
        return f"DIFFERENT results: {names}. Leave a target out with --skip, and please report it."
    if any(row["share_beyond_rounding"] for row in report["functions"]):
        return f"The {compared} compared calls agree to rounding, but for a few values."
    return f"The {compared} compared calls agree to rounding." if compared else "No call was taken."


def as_text(report: dict[str, Any]) -> str:
    if not report["functions"]:
        return "gridwarp: nothing to gain, as the command called no function that it takes."
    head = ["function", "calls", "original", "gridwarp", "difference", "left to the original"]
    table = format_table([head, *map(_cells, report["functions"])], "<>>>><")
    before, after, gain = (report[key] for key in ("original_seconds", "gridwarp_seconds", "gain"))
    estimate = f"about {after:.1f} s in place of {before:.1f} s"
    ending = f"{gain:.1f}x as fast" if gain >= _LEAST_GAIN else "nothing to gain"
    return f"{table}\n\n{_verdict(report)}\n`gridwarp run` would take {estimate}: {ending}."
