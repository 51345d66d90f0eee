"""How much host memory this process may still take."""

import sys
from collections.abc import Iterator
from pathlib import Path

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def free_host_memory() -> int:
    """Return the least of what the machine, the container and the process limits leave."""
    import psutil

    return max(0, min(psutil.virtual_memory().available, *_process_room(), *_container_room(), sys.maxsize))


def _process_room() -> Iterator[int]:
    import psutil

    if not hasattr(psutil, "RLIMIT_AS"):
        return
    process = psutil.Process()
    used = process.memory_info()
    for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        limit, _ = process.rlimit(kind)
        if limit != psutil.RLIM_INFINITY:
            yield limit - taken


def _container_room() -> Iterator[int]:
    """Yield the room under each control group that holds this process, in versions 1 and 2."""
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller == "memory":
            limit_file, used_key = "memory.limit_in_bytes", "total_rss"
        elif not controller:
            limit_file, used_key = "memory.max", "anon"
        else:
            continue
        innermost = Path(path.lstrip("/"))
        for group in (_CGROUP_ROOT / controller / level for level in (innermost, *innermost.parents)):
            limit, statistics = group / limit_file, group / "memory.stat"
            if limit.exists() and (text := limit.read_text().strip()) != "max":
                words = statistics.read_text().split() if statistics.exists() else []
                # File caches are reclaimable, so only anonymous memory counts as taken.
                yield int(text) - int(dict(zip(words[::2], words[1::2], strict=True)).get(used_key, 0))
