"""Keeps the glue that was built for a torch. It is loaded only if whole, and the user's own."""

import fcntl
import grp
import hashlib
import os
import platform
import pwd
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import torch

from .compiler import MODULE_FILE, SYSTEM, compile_glue, find_compiler


def _key(package: Path, torch_root: Path, release: str) -> str:
    """It is the same for all environments with this gridwarp, torch and kind of system."""
    # The size tells apart builds that name no commit. Machines may share a home.
    size = SYSTEM.library(torch_root / "lib", "torch_cpu").stat().st_size
    digest = hashlib.sha256(str((size, platform.machine(), platform.libc_ver())).encode())
    for source in (package / "_loader/compiler.py", *sorted(package.glob("csrc/**/*.*"))):
        digest.update(source.read_bytes())
    return f"{release}-{digest.hexdigest()[:12]}"


def _is_own_group(group_id: int) -> bool:
    """Many systems give each user a group, and let that write to the user's files."""
    with suppress(KeyError):
        group, user = grp.getgrgid(group_id), pwd.getpwuid(os.getuid())
        return group.gr_name == user.pw_name and set(group.gr_mem) <= {user.pw_name}
    return False


def _is_private(path: Path) -> bool:
    """Whether no other user can replace it, or put something there if it does not exist yet."""
    for part in (part for part in (path, *path.parents) if part.exists()):
        status = part.stat()
        others_write = status.st_mode & stat.S_IWOTH or (
            status.st_mode & stat.S_IWGRP and not _is_own_group(status.st_gid)
        )
        # In a sticky folder, such as /tmp, others can add files but not replace ours.
        is_sticky = status.st_mode & stat.S_ISVTX and part in path.parent.parents
        if status.st_uid not in (0, os.getuid()) or (others_write and not is_sticky):
            return False
    return True


def _make_folders(folder: Path) -> None:
    for part in (*reversed(folder.parents), folder):
        if not part.is_dir():
            part.mkdir(0o755, exist_ok=True)


def _place_of(key: str) -> Path:
    if named := os.environ.get("TORCH_EXTENSIONS_DIR"):
        folder = Path(named, "gridwarp", key).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        return folder / MODULE_FILE
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    usual = Path(caches, "torch_extensions", "gridwarp")
    for root in (usual, Path(tempfile.gettempdir(), f"gridwarp-{os.getuid()}")):
        target = root.resolve() / key / MODULE_FILE
        if _is_private(target):
            _make_folders(target.parent)
        # Again, as another user may have been quicker to make a folder.
        if _is_private(target):
            return target
    raise PermissionError(0, "other users can write there", str(usual))


def _digest_file(target: Path) -> Path:
    return target.with_name(f"{target.name}.sha256")


def _is_whole(target: Path) -> bool:
    """Loading a truncated library would kill the process."""
    with suppress(FileNotFoundError):
        return hashlib.sha256(target.read_bytes()).digest() == _digest_file(target).read_bytes()
    return False


def _build(package: Path, torch_root: Path, target: Path) -> None:
    compiler = find_compiler()
    if compiler is None:
        ready = sorted(p.parent.name.split("-")[1] for p in package.glob(f"*/*/{MODULE_FILE}"))
        raise ImportError(
            f"gridwarp must build its glue for torch {torch.__version__} once, but found no C++ "
            "compiler: install g++ 12 or newer, or name one in CXX"
            + (f", or use pip's torch {' or '.join(ready)}, which needs none." if ready else ".")
        )
    with target.with_name("lock").open("w") as lock:
        # The lock ends with its process, however that ends. On a file system without locks,
        # processes only repeat each other's work.
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
            for killed_build in target.parent.glob("building-*"):
                shutil.rmtree(killed_build)
        if _is_whole(target):
            return
        print(
            f"gridwarp is building its glue for torch {torch.__version__}, once, which takes "
            "about a minute.",
            file=sys.stderr,
            flush=True,
        )
        compile_glue(compiler, package, torch_root, target)
        _digest_file(target).write_bytes(hashlib.sha256(target.read_bytes()).digest())


def cached_glue(package: Path, torch_root: Path, release: str) -> Path:
    key = _key(package, torch_root, release)
    try:
        target = _place_of(key)
        if not _is_whole(target):
            _build(package, torch_root, target)
    except OSError as error:
        raise ImportError(
            f"gridwarp cannot build its glue in {error.filename} ({error.strerror}): set "
            "TORCH_EXTENSIONS_DIR to a folder that you can write to."
        ) from error
    return target
