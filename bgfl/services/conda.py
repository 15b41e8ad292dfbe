"""A program that installs one conda-forge package: `conda.py SPEC PREFIX DOWNLOADS`. Users need no conda."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(spec: str, prefix: Path, downloads: Path) -> None:
    gateway = rattler.Gateway(cache_dir=downloads / "index")
    records = await rattler.solve(
        ["conda-forge"], [spec], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
    except Exception as error:
        sys.exit(str(error))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
