"""Print a directory that holds the programs of these conda-forge packages, installing them on first use.

Usage: python3 install_tools.py 'kubernetes-server=1.34' etcd

Needs only Python. The cache is $XDG_CACHE_HOME/operator-probe, by default under ~/.cache.
"""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

RATTLER = "py-rattler==0.30.*"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "operator-probe"
INSTALLER = CACHE / "installer"
# Written last, so that an interrupted install is done again.
COMPLETE = ".complete"


def prefix_for(specs: list[str]) -> Path:
    return CACHE / "tools" / re.sub(r"[^\w.+-]", lambda odd: f"_{ord(odd[0]):x}_", "+".join(sorted(specs)))


def installer_python() -> Path:
    python = INSTALLER / "bin" / "python"
    if not (python.exists() and (INSTALLER / COMPLETE).exists()):
        venv.create(INSTALLER, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", RATTLER], check=True, stdout=sys.stderr)
        (INSTALLER / COMPLETE).touch()
    return python


async def install(specs: list[str]) -> None:
    import rattler  # Only the installer's own environment has it.

    gateway = rattler.Gateway(cache_dir=CACHE / "index")
    records = await rattler.solve(
        ["conda-forge"], specs, gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix_for(specs), cache_dir=CACHE / "packages", show_progress=False)


def bin_dir(specs: list[str]) -> Path:
    prefix = prefix_for(specs)
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        if not (prefix / COMPLETE).exists():
            fcntl.flock(lock, fcntl.LOCK_EX)
        # Another caller may have installed it while we waited for the lock.
        if not (prefix / COMPLETE).exists():
            print(f"Installing {', '.join(specs)} from conda-forge into {CACHE} (once)", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            subprocess.run([installer_python(), __file__, "--install", *specs], check=True, stdout=sys.stderr)
            (prefix / COMPLETE).touch()
    return prefix / "bin"


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    elif sys.argv[1] == "--install":
        asyncio.run(install(sys.argv[2:]))
    else:
        print(bin_dir(sys.argv[1:]))
