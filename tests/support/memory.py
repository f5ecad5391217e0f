"""How much memory a call takes."""

from torch.profiler import ProfilerActivity, profile


def scratch_bytes(call):
    """The most that a call has allocated at once beyond its results, from torch's profiler."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        results = call()
    held, peak = 0, 0
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    for event in sorted(events, key=lambda event: event.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    del results
    return peak - held
