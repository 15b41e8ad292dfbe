"""Build, check, test, lint or format the Solidity contracts."""

import argparse
import json
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import solcx
from filelock import FileLock
from solcx.exceptions import SolcError

from bgfl.protocol.errors import BgflError
from bgfl.services import tools

ROOT = Path(__file__).resolve().parent.parent
ARTIFACTS = ROOT / "bgfl" / "chain" / "artifacts"
SOURCES = sorted((ROOT / "contracts").glob("*.sol"))
CONTRACTS = ("Consortium", "TaskRelease", "GlobalAggregation")
RUNTIME_LIMIT = 24_576  # EIP-170
SLITHER_VERSION = "0.11.6"


def compiler_input() -> dict[str, Any]:
    profile = tomllib.loads((ROOT / "foundry.toml").read_text())["profile"]["default"]
    return {
        "language": "Solidity",
        "sources": {f"contracts/{path.name}": {"content": path.read_text(encoding="utf-8")} for path in SOURCES},
        "settings": {
            "optimizer": {"enabled": profile["optimizer"], "runs": profile["optimizer_runs"]},
            "viaIR": profile["via_ir"],
            "evmVersion": profile["evm_version"],
            "metadata": {"bytecodeHash": profile["bytecode_hash"], "appendCBOR": profile["cbor_metadata"]},
            "outputSelection": {"*": {"*": ["abi", "evm.bytecode.object", "evm.deployedBytecode.object"]}},
        },
    }


def compile_artifacts() -> dict[Path, str]:
    """The text that each artifact should hold."""
    try:
        output = solcx.compile_standard(compiler_input(), solc_binary=tools.find("solc"))
    except SolcError as error:
        raise BgflError(error.message) from error
    for warning in output.get("errors", []):
        print(warning["formattedMessage"], file=sys.stderr)
    compiled = {name: contract for source in output["contracts"].values() for name, contract in source.items()}
    if missing := [name for name in CONTRACTS if name not in compiled]:
        raise BgflError(f"contracts/ does not define {', '.join(missing)}")

    sizes = {name: len(compiled[name]["evm"]["deployedBytecode"]["object"]) // 2 for name in CONTRACTS}
    for name, size in sizes.items():
        print(f"{name:<20}{size:>7,} of {RUNTIME_LIMIT:,} bytes")
    if too_large := [name for name, size in sizes.items() if size > RUNTIME_LIMIT]:
        raise BgflError(f"too large to deploy: {', '.join(too_large)}")

    def text(contract: dict[str, Any]) -> str:
        artifact = {"abi": contract["abi"], "bytecode": "0x" + contract["evm"]["bytecode"]["object"]}
        return json.dumps(artifact, indent=1) + "\n"

    return {ARTIFACTS / f"{name}.json": text(compiled[name]) for name in CONTRACTS}


def build() -> None:
    ARTIFACTS.mkdir(exist_ok=True)
    for path, text in compile_artifacts().items():
        path.write_text(text)


def untested_errors() -> list[str]:
    def found(pattern: str, files: str) -> set[str]:
        return {name for path in ROOT.glob(files) for name in re.findall(pattern, path.read_text(encoding="utf-8"))}

    return sorted(
        found(r"(?m)^\s*error (\w+)", "contracts/*.sol") - found(r"(\w+)\.selector", "contracts/test/*.t.sol")
    )


def check() -> None:
    if untested := untested_errors():
        raise BgflError(f"no test in contracts/test/ expects these errors: {', '.join(untested)}")
    stale = [path.name for path, text in compile_artifacts().items() if not path.exists() or path.read_text() != text]
    if stale:
        raise BgflError(f"out of step with contracts/: {', '.join(stale)}; run `make contracts`")


def run(*command: str | Path, **variables: str) -> None:
    """Run Forge, or a program that calls it, with the pinned compiler."""
    environment = {
        **os.environ,
        **variables,
        "FOUNDRY_SOLC": str(tools.find("solc")),
        "PATH": f"{tools.find('forge').parent}{os.pathsep}{os.environ['PATH']}",
    }
    subprocess.run(command, cwd=ROOT, env=environment, check=True)


def slither() -> Path:
    """Slither, in an environment of its own because it needs an older web3 than the tests use."""
    folder = tools.cache_folder() / f"slither-{SLITHER_VERSION}-{sys.implementation.cache_tag}"
    installed = folder / ".installed"
    with FileLock(f"{folder}.lock"):
        if not installed.exists():
            print(f"Installing Slither {SLITHER_VERSION} into {folder} (first use only)", file=sys.stderr)
            run(sys.executable, "-m", "venv", "--clear", folder)
            run(folder / "bin" / "pip", "install", "-qq", f"slither-analyzer=={SLITHER_VERSION}")
            installed.touch()
    return folder / "bin" / "slither"


def lint() -> None:
    forge = tools.find("forge")
    run(forge, "fmt", "--check")
    run(forge, "lint", "--deny", "notes", *SOURCES)
    # Slither starts with `forge clean`, so it gets folders of its own and the tests keep their cache.
    out, cache = "build/slither/out", "build/slither/cache"
    run(slither(), ".", "--foundry-out-directory", out, FOUNDRY_OUT=out, FOUNDRY_CACHE_PATH=cache)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["build", "check", "test", "lint", "format"])
    parser.add_argument("forge_arguments", nargs=argparse.REMAINDER, help="passed on to `forge test`")
    arguments = parser.parse_args()
    commands: dict[str, Callable[[], None]] = {
        "build": build,
        "check": check,
        "test": lambda: run(tools.find("forge"), "test", *arguments.forge_arguments),
        "lint": lint,
        "format": lambda: run(tools.find("forge"), "fmt"),
    }
    try:
        commands[arguments.command]()
    except BgflError as error:
        sys.exit(str(error))
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)


if __name__ == "__main__":
    main()
