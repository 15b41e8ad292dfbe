"""Lint and type-check the dashboard's JavaScript, or format it. package.json pins the tools."""

import argparse
import filecmp
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from pydantic.json_schema import models_json_schema

from bgfl.api import run_facts, views
from bgfl.client import views as client_views
from bgfl.protocol.base import Record
from bgfl.protocol.errors import BgflError
from bgfl.services import tools

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "javascript"
PACKAGES = BUILD / "node_modules"
VENDOR = ROOT / "bgfl" / "api" / "static" / "vendor"
VENDORED = {
    "preact.mjs": "preact/dist/preact.mjs",
    "preact.LICENSE": "preact/LICENSE",
    "uPlot.iife.min.js": "uplot/dist/uPlot.iife.min.js",
    "uPlot.min.css": "uplot/dist/uPlot.min.css",
    "uPlot.LICENSE": "uplot/LICENSE",
}


def run(*command: str | Path) -> None:
    path = os.pathsep.join([str(tools.find("node").parent), str(PACKAGES / ".bin"), os.environ["PATH"]])
    subprocess.run(command, cwd=ROOT, env=os.environ | {"PATH": path}, check=True)


def install() -> None:
    wanted, installed = ROOT / "package.json", BUILD / "installed.json"
    if not installed.exists() or not filecmp.cmp(wanted, installed, shallow=False):
        BUILD.mkdir(parents=True, exist_ok=True)
        shutil.copy(wanted, BUILD)
        options = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        run("npm", "install", *options, "--include=dev", "--loglevel=error", "--prefix", BUILD)
        shutil.copy(wanted, installed)


def write_types() -> None:
    """From the API's own views, so that a field which is renamed in Python fails the check."""
    found = (each for module in (client_views, views, run_facts) for each in vars(module).values())
    records = dict.fromkeys(each for each in found if isinstance(each, type) and issubclass(each, Record))
    _, schema = models_json_schema([(record, "serialization") for record in records], title="Answers")
    for definition in schema["$defs"].values():
        definition["required"] = list(definition.get("properties", ()))  # an answer leaves no field out
        for field in definition.get("properties", {}).values():
            field.pop("title", None)  # it would become a type of its own
            if "prefixItems" in field:
                field["items"] = field.pop("prefixItems")  # the draft that json2ts reads
    (BUILD / "answers.json").write_text(json.dumps(schema))
    run("json2ts", BUILD / "answers.json", BUILD / "answers.d.ts", "--unreachableDefinitions")


def check() -> None:
    for name, source in VENDORED.items():
        if not filecmp.cmp(VENDOR / name, PACKAGES / source, shallow=False):
            raise BgflError(f"{VENDOR / name} is not the pinned release; copy {PACKAGES / source} over it")
    write_types()
    run("tsc")
    run("biome", "check", "--error-on-warnings")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["check", "format"])
    command = parser.parse_args().command
    try:
        install()
        if command == "check":
            check()
        else:
            run("biome", "check", "--write")
    except BgflError as error:
        sys.exit(str(error))
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)


if __name__ == "__main__":
    main()
