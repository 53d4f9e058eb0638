"""What holds a folder: this machine's own disk, its memory, or the network."""

from pathlib import Path

import psutil

_NETWORK_FILESYSTEMS = (
    *("nfs", "lustre", "ceph", "cifs", "smb", "gpfs", "beegfs", "wekafs", "panfs"),
    *("fuse", "virtiofs"),
)


def on_network_filesystem(path: str) -> bool:
    kind = _filesystem_of(path)
    # These two are FUSE over a local disk.
    return kind.startswith(_NETWORK_FILESYSTEMS) and kind not in ("fuseblk", "fuse.fuse-overlayfs")


def in_memory(path: str | Path) -> bool:
    return _filesystem_of(path) in ("tmpfs", "ramfs", "rootfs")


def _filesystem_of(path: str | Path) -> str:
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    real = Path(path).resolve()
    return next((kinds[folder] for folder in (real, *real.parents) if folder in kinds), "")
