"""A site's devices, which need neither the chain nor IPFS."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bgfl.cli.output import note, say

app = typer.Typer()
device = typer.Typer(no_args_is_help=True, help="Enrol and run the devices of a site whose node is their edge server.")
app.add_typer(device, name="device")

_DEVICE_FILE = """\
edge = "{edge}"
key = "{name}.pem"
# listen = "0.0.0.0:7101"   # help neighbours with their layers
# share_labels = true       # let the edge server hold this device's labels

[datasets]
# default = "readings.csv"
"""


@device.command()
def enrol(
    names: Annotated[list[str], Argument(metavar="NAME...", help="Lower-case letters, digits and hyphens.")],
    edge: Annotated[str, Option(metavar="HOST:PORT", help="Where devices reach the site's node.")],
    keys: Annotated[Path, Option(metavar="DIR", help="The site's keys; made on first use.")] = Path("site-keys"),
) -> None:
    """Make a key and a configuration for each device. Nothing that exists is replaced."""
    import tomlkit

    from bgfl.split.certificates import EDGE, key_file
    from bgfl.split.config import EdgeConfig

    given = {"listen": edge, "key": keys.absolute() / f"{EDGE}.pem", "names": names}
    config = EdgeConfig.from_user(given, "the command line")
    key_file(keys, EDGE)
    for name in config.names:
        key, file = key_file(keys, name), keys / f"{name}.toml"
        if not file.exists():
            file.write_text(_DEVICE_FILE.format(edge=config.listen, name=name))
        note(f"Move {key} and {file} to {name}, name its data there, and start `bgfl device run {file.name}`.")
    note("The node's site file needs this section, with any devices that it already lists:")
    enrolled = {"listen": config.listen, "key": str(config.key), "names": list(config.names)}
    say(tomlkit.dumps({"devices": enrolled}).rstrip())


@device.command()
def run(file: Annotated[Path, Argument(metavar="DEVICE.toml", help="As `bgfl device enrol` writes.")]) -> None:
    """Train on this device's rows, and help its neighbours, until stopped."""
    from bgfl.split.config import DeviceConfig

    config = DeviceConfig.read(file)
    from bgfl.split.device import Device

    logging.getLogger("bgfl").setLevel(logging.INFO)
    Device(config).run()
