"""Founding and running a consortium of real sites."""

import json
import logging
import operator
import re
import shlex
from decimal import Decimal
from enum import StrEnum
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from bgfl.cli.daemons import until_stopped
from bgfl.cli.options import ConsortiumFile, client_for
from bgfl.cli.output import AsJson, counted, note, one_line, say, say_table
from bgfl.cli.unlocking import new_password, unlock
from bgfl.protocol.errors import InputError

if TYPE_CHECKING:
    from bgfl.chain.client import Chain

log = logging.getLogger(__name__)
app = typer.Typer(name="consortium", help="Found a consortium, admit members, run its servers.", no_args_is_help=True)

_HERE, _ADMIN = Path("consortium.json"), Path("admin.json")
File = Annotated[Path, Option("--consortium", envvar="BGFL_CONSORTIUM", metavar="FILE", help="The connection file.")]
AdminKey = Annotated[Path, Option("--key", envvar="BGFL_KEY", metavar="FILE", help="The administrator's key file.")]
Certificate = Annotated[
    Path | None, Option(metavar="FILE", help="PEM to trust for the chain, if no public authority signed its own.")
]


class RoleName(StrEnum):
    NODE = "node"
    PUBLISHER = "publisher"
    AUDITOR = "auditor"


@app.command()
def host(
    name: Annotated[
        str, Argument(metavar="HOST", help="The name or address at which every site reaches this machine.")
    ],
    key: Annotated[Path, Option(metavar="FILE", help="For the first start. It is made if there is none.")] = _ADMIN,
    restore: Annotated[Path | None, Option(metavar="DIR", help="Start from the copy that a site keeps.")] = None,
    listen: Annotated[str | None, Option(metavar="ADDRESS", help="By default all, unless HOST is loopback.")] = None,
    port: Annotated[int, Option(min=1, max=65_535, metavar="N", help="The chain's port.")] = 8545,
    relay_port: Annotated[int, Option(min=1, max=65_535, metavar="N", help="The relay's port.")] = 4001,
) -> None:
    """Run the chain and a relay for sites with no open port, and print the invitation. Its first start founds them."""
    from bgfl.keys.identity import Identity
    from bgfl.keys.keystore import save_identity
    from bgfl.net.routes import is_loopback
    from bgfl.services.host import Host
    from bgfl.services.invitations import invitation_to
    from bgfl.services.supervising import Supervisor

    here = Host(Path(), name, listen or (name if is_loopback(name) else "0.0.0.0"), port, relay_port)
    if restore:
        if not key.exists():
            raise InputError(f"there is no {key}; give --key with the administrator's key, or else any member's")
        note(f"Restored the chain up to block {here.restore(restore, identity := unlock(key))}.")
        here.set_up(identity)
    elif here.is_new and not key.exists():
        save_identity(key, identity := Identity(), new_password(key))
        note(f"Wrote {key}, the administrator's key. Keep a copy of it and of its password on another machine.")
        here.set_up(identity)
    else:
        here.check_has_chain()
        if here.needs_key:
            here.set_up(unlock(key))
    with until_stopped(), Supervisor() as supervisor:
        invitation = invitation_to(here.start(supervisor))
        log.info(
            "the host is ready on ports %d and %d. Send each site this invitation, for `bgfl join`:", port, relay_port
        )
        print(invitation, flush=True)
        supervisor.keep_alive()


@app.command()
def chain(
    key: Annotated[Path | None, Option(metavar="FILE", help="The administrator's key, for the first start.")] = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen. Beyond loopback it uses TLS.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65_535, metavar="N", help="The port to listen on.")] = 8545,
    name: Annotated[str | None, Option(metavar="HOST", help="The name or address that members reach it at.")] = None,
    tls: Annotated[Path | None, Option(metavar="FILE", help="PEM key and certificate; else self-signed.")] = None,
    folder: Annotated[Path, Option(metavar="DIR", help="Where the chain is kept.")] = Path("chain"),
    file: File = _HERE,
) -> None:
    """Run the bundled chain. Its first start deploys the contracts and writes the connection file."""
    from bgfl.chain.deploy import deploy
    from bgfl.services import hosts
    from bgfl.services.gateway import LocalChain
    from bgfl.services.supervising import Supervisor

    admin = None
    if not file.exists():
        if key is None:
            raise InputError(f"there is no {file} yet; give the administrator's --key to found the consortium")
        if name is None and hosts.resolve(host).is_unspecified:
            raise InputError("say with --name at which host name or address the members reach this machine")
        admin = unlock(key)
    name = name or hosts.local_name(host)
    local = LocalChain(folder, admin.address if admin else None, host, port, tls_file=tls, names=[name])
    with until_stopped(), Supervisor() as supervisor:
        supervisor.start("the chain", local)
        if admin:
            url = f"{local.url.partition(':')[0]}://{name}:{port}"
            deployed = deploy(url if tls else local.url, admin, _pem(local.certificate), founding=True)
            deployed.model_copy(update={"rpc": url}).save(file)
            log.info("deployed the contracts, and wrote %s", file)
        log.info("chain %d is ready on %s:%d", local.chain_id, host, port)
        supervisor.keep_alive()


@app.command()
def backup(
    copy: Annotated[Path, Argument(metavar="COPY", help="The file to make, or to bring up to date.")],
    follow: Annotated[bool, Option("--follow", help="Stay, and add each new block.")] = False,
    file: ConsortiumFile = None,
) -> None:
    """Keep a checked copy of the bundled chain's journal, which is the whole chain. Any member can."""
    from bgfl.client.lookup import find_connection
    from bgfl.services.journal_copies import open_copy

    with open_copy(copy, find_connection(file)) as kept:
        kept.extend()
        say(f"{copy} holds the chain up to block {kept.block}.")
        if follow:
            with until_stopped():
                kept.follow()


@app.command()
def restore(
    copy: Annotated[Path, Argument(metavar="COPY", help="From `bgfl consortium backup`.")],
    folder: Annotated[Path, Option(metavar="DIR", help="Where the chain is to be kept.")] = Path("chain"),
) -> None:
    """Make a chain's folder from a copy of its journal. It never replaces a chain."""
    from bgfl.services import journal_copies

    say(f"Restored the chain in {folder}, up to block {journal_copies.restore(copy, folder)}.")
    say("Start it as you did before. If its address or its self-signed certificate is new, the members need a file")
    say("from `bgfl consortium connection NEW.json --rpc URL --certificate FILE`.")


@app.command()
def deploy(
    rpc: Annotated[str, Option(metavar="URL", help="The JSON-RPC endpoint of your own EVM network.")],
    key: AdminKey,
    certificate: Certificate = None,
    file: File = _HERE,
) -> None:
    """Deploy the contracts on a network of your own, and write the connection file."""
    from bgfl.chain import deploy

    _refuse_to_replace(file)
    deploy.deploy(_url(rpc), unlock(key), _pem(certificate)).save(file)
    say(f"Deployed the contracts, and wrote {file}.")


@app.command()
def admit(
    cards: Annotated[
        list[str], Argument(metavar="WHO...", help="The address that `bgfl join` printed, or a card from `bgfl keys`.")
    ],
    role: Annotated[
        list[RoleName],
        Option(metavar="node|publisher|auditor", help="Repeat it for several. They replace a member's earlier roles."),
    ],
    key: AdminKey = _ADMIN,
    funds: Annotated[
        float | None, Option(min=0, max=1e9, metavar="COINS", help="For each member's gas, on a chain that charges.")
    ] = None,
    organisation: Annotated[
        str | None,
        Option(metavar="NAME", help="Members of one organisation share one vote. By default each has its own."),
    ] = None,
    file: File = _HERE,
) -> None:
    """Admit members, and add them to the connection file."""
    from bgfl.chain import membership
    from bgfl.chain.state import Role
    from bgfl.keys.cards import Card
    from bgfl.services.front_desk import LeftCards

    left, roles = LeftCards(file), reduce(operator.or_, (Role[each.name] for each in role))
    read = [left.find(who) if re.fullmatch("0x[0-9a-fA-F]{40}", who) else Card.load(Path(who)) for who in cards]
    wei = None if funds is None else int(Decimal(str(funds)) * 10**18)
    admitted = membership.admit(_chain(file, key), read, roles, wei, organisation)
    admitted.save(file)
    for card in read:
        left.keep(card)
        say(f"Admitted {one_line(card.name)} ({card.address}) as {' and '.join(role)}.")
    if admitted.relay:
        say("Their sites start by themselves. An earlier publisher's tasks invite them once it runs `bgfl join` again.")
    else:
        say(f"Send the new {file} to the members.")
    if admitted.holds_password:
        say("A URL in it has a password. Unless that is for them too, take it out of their copy.")


@app.command()
def revoke(
    who: Annotated[str, Argument(metavar="MEMBER", help="A name or an address.")],
    key: AdminKey = _ADMIN,
    file: File = _HERE,
) -> None:
    """Take every role from a member, which can then write nothing."""
    from bgfl.chain import membership

    admin = _chain(file, key)
    member = membership.find_member(admin.reader.refresh(), who)
    membership.revoke(admin, member).save(file)
    say(f"Revoked {member.name} ({member.address}). It keeps what it has read, and its running tasks get new keys.")


@app.command()
def upgrade(key: AdminKey = _ADMIN, file: File = _HERE) -> None:
    """Deploy this release's contracts on the same chain. Members, reputation and every task are kept."""
    from bgfl.chain import upgrading
    from bgfl.chain.client import Chain
    from bgfl.chain.connection import Connection
    from bgfl.chain.state import Ending

    upgraded = upgrading.upgrade(Connection.load(file), unlock(key), lambda connection: connection.save(file))
    state = Chain(upgraded).reader.refresh()
    say(f"Upgraded, with {counted(len(state.tasks), 'task')} kept. Send the new {file} to the members.")
    say("Each member is an organisation of its own. To give several one vote, `admit` them with --organisation.")
    for task in (task for task in state.tasks.values() if task.ending == Ending.UPGRADED):
        say(f"Task {task.number} has ended with {counted(task.head.number, 'version')}, because {task.reason}.")


@app.command()
def members(file: ConsortiumFile = None, as_json: AsJson = False) -> None:
    """List the members, with their roles and their nodes' endpoints. On the host, also those who wait."""
    from bgfl.services.front_desk import LeftCards

    listed = [
        (each.name, each.address, [str(role.name).lower() for role in each.roles], each.endpoint, each.organisation)
        for each in client_for(file).reader.refresh().members.values()
    ]
    header = ("Name", "Address", "Roles", "Endpoint", "Organisation")
    if as_json:
        print(json.dumps([dict(zip(map(str.lower, header), row, strict=True)) for row in listed], indent=2))
    else:
        say_table(header, [(name, at, ", ".join(roles) or "revoked", *rest) for name, at, roles, *rest in listed])
        for card in LeftCards(file or _HERE).waiting():
            say(f"Waiting to be admitted: {card.address}, which calls itself {one_line(card.name)}")


@app.command()
def connection(
    out: Annotated[Path, Argument(metavar="OUT.json", help="The copy to write.")],
    rpc: Annotated[str | None, Option(metavar="URL", help="Another endpoint of the same chain.")] = None,
    certificate: Certificate = None,
    ipfs: Annotated[str | None, Option(metavar="URL", help="The RPC port of this site's Kubo.")] = None,
    key: Annotated[Path | None, Option(metavar="FILE", help="The key that commands use unless told.")] = None,
    file: File = _HERE,
) -> None:
    """Write a copy of the connection file that suits one site, after checking that the chain answers there."""
    from bgfl.chain.client import Chain
    from bgfl.chain.connection import Connection

    _refuse_to_replace(out)
    given = {"rpc": rpc and _url(rpc), "certificate": _pem(certificate), "ipfs": ipfs and _url(ipfs)}
    changes = {name: value for name, value in (given | {"key": key and key.absolute()}).items() if value}
    copy = Connection.load(file).model_copy(update=changes)
    Chain(copy).reader.refresh()
    copy.save(out)
    say(f"Wrote {out}.")


@app.command()
def ipfs(
    key: Annotated[Path, Option(envvar="BGFL_KEY", metavar="FILE", help="The key whose card names this Kubo.")],
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen for other sites.")] = "127.0.0.1",
    swarm_port: Annotated[int, Option(min=1, max=65_535, metavar="N", help="The port for other sites.")] = 4001,
    api_port: Annotated[int, Option(min=1, max=65_535, metavar="N", help="The RPC port, on loopback alone.")] = 5001,
    folder: Annotated[Path, Option(metavar="DIR", help="Where the files are kept.")] = Path("ipfs"),
    file: File = _HERE,
) -> None:
    """Run this site's Kubo, in the consortium's private swarm. It notices a new connection file by itself."""
    from bgfl.chain.connection import Connection
    from bgfl.services.site_kubo import SiteKubo
    from bgfl.services.supervising import Supervisor

    addresses = {"swarm_host": host, "swarm_port": swarm_port, "api_port": api_port}
    kubo = SiteKubo(folder, unlock(key), lambda: Connection.load(file), **addresses)
    with until_stopped(), Supervisor() as supervisor:
        supervisor.start("IPFS", kubo)
        log.info("IPFS is ready at %s, and listens for other sites on %s:%d", kubo.url, host, swarm_port)
        supervisor.keep_alive()


@app.command()
def swarm_key(
    out: Annotated[Path, Argument(metavar="FILE", help="Where to write it: swarm.key in your Kubo's folder.")],
    key: Annotated[Path, Option(envvar="BGFL_KEY", metavar="FILE", help="The key of an admitted member.")],
    file: File = _HERE,
) -> None:
    """Write the private swarm's key for a Kubo that you run yourself, and print the settings that it needs."""
    from bgfl.chain import membership
    from bgfl.chain.connection import Connection
    from bgfl.services.kubo import PRIVATE_SETTINGS, write_swarm_key

    if out.exists():
        raise InputError(f"{out} exists, and may be another swarm's key; name another file")
    write_swarm_key(out, membership.swarm_key(Connection.load(file), unlock(key)))
    say(f"Wrote {out}. Run these commands, and then restart Kubo:")
    for name, value in PRIVATE_SETTINGS.items():
        print(shlex.join(["ipfs", "config", "--json", name, json.dumps(value)]))


def _chain(file: Path, key: Path) -> Chain:
    from bgfl.chain.client import Chain
    from bgfl.chain.connection import Connection

    return Chain(Connection.load(file), unlock(key))


def _refuse_to_replace(file: Path) -> None:
    if file.exists():
        raise InputError(f"{file} exists, and may be all that finds its consortium; name another file")


def _url(text: str) -> str:
    from pydantic import HttpUrl

    try:
        HttpUrl(text)
    except ValueError:
        raise InputError(f"'{text.rpartition('@')[2]}' is not an http or https URL") from None
    return text


def _pem(file: Path | None) -> str | None:
    """The certificates alone, since they go into the connection file, and a PEM file may also hold a private key."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding

    if file is None:
        return None
    try:
        certificates = x509.load_pem_x509_certificates(file.read_bytes())
    except ValueError:
        raise InputError(f"{file} holds no PEM certificate") from None
    return "".join(each.public_bytes(Encoding.PEM).decode() for each in certificates)
