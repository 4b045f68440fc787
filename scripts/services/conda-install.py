"""Installs conda-forge packages for x86_64 Linux into a prefix. install.ts runs it in a Python that has py-rattler."""

import argparse
import asyncio
import os
from pathlib import Path

from rattler import BuildString, Client, Gateway, GenericVirtualPackage, PackageName, Subdir, Version, install, solve
from rattler.package_streaming import download_and_extract

CHANNELS = ["conda-forge"]
PLATFORM = Subdir("linux-64")
PLATFORMS = [PLATFORM, Subdir("noarch")]
# The system is stated, not detected, so that an Arm machine gets the same packages, to run under qemu.
SYSTEM = {"__unix": "0", "__linux": "5.10", "__glibc": "2.36"}


async def install_with_dependencies(gateway, args):
    system = [
        GenericVirtualPackage(PackageName(name), Version(version), BuildString("0")) for name, version in SYSTEM.items()
    ]
    packages = await solve(
        CHANNELS, args.specs, gateway, PLATFORMS, virtual_packages=system, channel_relations="disabled"
    )
    await install(packages, args.prefix, cache_dir=args.cache / "packages", platform=PLATFORM, show_progress=False)


async def unpack_alone(gateway, args):
    """For Java programs. `install` would refuse a Python package, such as pyspark, in a prefix that has no Python."""
    for spec in args.specs:
        by_platform = await gateway.query(CHANNELS, PLATFORMS, [spec], recursive=False, channel_relations="disabled")
        builds = [build for builds in by_platform for build in builds]
        if not builds:
            raise SystemExit(f"conda-forge has no {spec}")
        newest = max(builds, key=lambda build: (build.version, build.build_number))
        await download_and_extract(Client.default_client(), newest.url, args.prefix, newest.sha256)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--prefix", type=Path, required=True)
parser.add_argument("--cache", type=Path, required=True)
parser.add_argument("--no-deps", action="store_true")
parser.add_argument("specs", nargs="+")
args = parser.parse_args()
action = unpack_alone if args.no_deps else install_with_dependencies
asyncio.run(action(Gateway(cache_dir=args.cache / "repodata"), args))
# rattler's threads may still call into Python while it shuts down, which aborts the process after a good install.
os._exit(0)
