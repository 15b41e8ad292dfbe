"""The programs that the testbed runs, installed at pinned versions into the user's cache on first use."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from bgfl.protocol.errors import InputError, UnavailableError

FOUNDRY_VERSION = "1.7.1"
_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
_INSTALLED_MARK = ".installed"


@dataclass(frozen=True)
class _Tool:
    title: str
    registry: str
    package: str
    version: str
    program: str
    script: str | None = None  # for a JavaScript tool: the file that `program` hands to Node.js


def _foundry(name: str) -> _Tool:
    # The native package, because the launcher in @foundry-rs/<name> loses the exit code.
    package = f"@foundry-rs/{name}-{sys.platform}-{_ARCHITECTURE}"
    return _Tool(f"Foundry's {name}", "npm", package, FOUNDRY_VERSION, f"node_modules/{package}/bin/{name}")


_TOOLS = {
    "ipfs": _Tool("Kubo", "conda-forge", "kubo", "0.40.1", "bin/ipfs"),
    "node": _Tool("Node.js", "conda-forge", "nodejs", "26.10.0", "bin/node"),
    "anvil": _foundry("anvil"),
    "forge": _foundry("forge"),
    "solc": _Tool("the Solidity compiler", "npm", "solc", "0.8.39", "solc", script="solc.js"),
    "ganache": _Tool("Ganache", "npm", "ganache", "7.9.2", "ganache", script="node_modules/ganache/dist/node/cli.js"),
}


def cache_folder() -> Path:
    """Where installed programs are kept."""
    return Path(os.environ.get("BGFL_CACHE_DIR") or platformdirs.user_cache_dir("bgfl")).expanduser().absolute()


def find(tool: str) -> Path:
    """The program that BGFL_<TOOL>_PROGRAM names, or else the pinned one, installed if need be."""
    pinned = _TOOLS[tool]
    variable = f"BGFL_{tool.upper()}_PROGRAM"
    if own := os.environ.get(variable):
        if not (found := shutil.which(Path(own).expanduser())):
            raise InputError(f"{variable} is {own!r}, which is not a program; point it at {pinned.title}, or unset it")
        return Path(found).absolute()

    folder = cache_folder() / f"{tool}-{pinned.version}"
    if not _is_installed(pinned, folder):
        try:
            _install(pinned, folder)
        except Exception as error:  # rattler's errors share no base class
            raise UnavailableError(
                f"could not install {pinned.title} {pinned.version} ({pinned.package} from {pinned.registry}) "
                f"into {folder}: {_cause(error)}; "
                f"check the network and try again, or install {pinned.title} yourself and set {variable} to its path"
            ) from error
    return folder / pinned.program


def _is_installed(tool: _Tool, folder: Path) -> bool:
    return (folder / _INSTALLED_MARK).exists() and (folder / tool.program).exists()


def _install(tool: _Tool, folder: Path) -> None:
    """Install in place, since conda packages record their prefix; the mark, written last, makes it all or nothing."""
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f"{folder.name}.lock")):
        if _is_installed(tool, folder):
            return
        print(f"Installing {tool.title} {tool.version} into {folder} (first use only)", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        if tool.registry == "npm":
            _install_from_npm(tool, folder)
        else:
            _install_from_conda_forge(tool, folder)
        subprocess.run([folder / tool.program, "--version"], check=True, capture_output=True, text=True)
        (folder / _INSTALLED_MARK).touch()


def _install_from_conda_forge(tool: _Tool, folder: Path) -> None:
    # In a process of its own: rattler starts threads that never end, and the caller may be about to fork.
    command = [sys.executable, "-P", "-m", "bgfl.services.conda", f"{tool.package}=={tool.version}"]
    subprocess.run([*command, folder, cache_folder() / "downloads"], check=True, capture_output=True, text=True)


def _install_from_npm(tool: _Tool, folder: Path) -> None:
    node = find("node")
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
    subprocess.run(
        ["npm", "install", *options, "--fetch-retries=1", "--prefix", folder, f"{tool.package}@{tool.version}"],
        env={**os.environ, "PATH": f"{node.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"},
        cwd=folder,
        check=True,
        capture_output=True,
        text=True,
    )
    if tool.script:
        if (shipped := Path(__file__).parent / tool.script).exists():
            shutil.copy(shipped, folder)
        launcher = folder / tool.program
        launcher.write_text(f'#!/bin/sh\nexec {shlex.join([str(node), str(folder / tool.script)])} "$@"\n')
        launcher.chmod(0o755)


def _cause(error: BaseException) -> str:
    if isinstance(error, UnavailableError) and error.__cause__:
        return f"it needs Node.js, which failed to install: {_cause(error.__cause__)}"
    if isinstance(error, subprocess.CalledProcessError) and error.stderr.strip():
        return " ".join(error.stderr.split())[:300]
    return str(error)
