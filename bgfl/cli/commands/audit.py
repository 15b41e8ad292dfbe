"""Checking how every version of a task's model came about, and objecting to one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bgfl.cli.options import Approve, ConsortiumFile, IpfsUrl, KeyFile, TaskNumber, Updates, client_with_key
from bgfl.cli.output import AsJson, counted, note, occasional_notes, say, say_json
from bgfl.protocol.errors import BgflError, ProtocolError

if TYPE_CHECKING:
    from bgfl.audit.report import AuditReport
    from bgfl.client.client import Client
    from bgfl.ipfs.store import TaskStore
    from bgfl.protocol.trust import CodeTrust

app = typer.Typer()


@app.command()
def audit(
    target: Annotated[
        str, typer.Argument(metavar="N | DIR", help="A task's number, or a folder that `run` or `export` left.")
    ],
    approve: Approve = None,
    updates: Updates = True,
    consortium: ConsortiumFile = None,
    key: KeyFile = None,
    ipfs: IpfsUrl = None,
    as_json: AsJson = False,
) -> None:
    """Replay a task from the chain and IPFS, and name the first step that is wrong."""
    from bgfl.audit.run_folder import RunFolder
    from bgfl.protocol.trust import CodeTrust

    trust, folder = CodeTrust(code=tuple(approve or ())), RunFolder(Path(target))
    if target.isdecimal():
        report = _audit_live(client_with_key(consortium, key, ipfs), int(target), trust, updates, None)
    elif folder.is_export:
        from bgfl.learning.export import load_export

        number = load_export(folder.path).provenance.task
        report = _audit_live(client_with_key(consortium, key, ipfs), number, trust, updates, folder.path)
    else:
        report = folder.audit(trust, updates=updates, note=occasional_notes())
    say_json(report) if as_json else _show(report)
    if report.finding:
        raise ProtocolError(f"the audit failed at {report.finding.where}: {report.finding.fault}")


@app.command()
def dispute(
    task: TaskNumber,
    version: Annotated[int, typer.Argument(metavar="VERSION", help="As `bgfl audit` or `bgfl export` names it.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Shown to every member.")] = "",
    consortium: ConsortiumFile = None,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Have all organisations check a version of a running task. If it is sound, your nodes lose credit."""
    result = client_with_key(consortium, key).dispute(task, version, reason)
    if as_json:
        say_json(result)
    if result.outcome == "upheld":
        raise BgflError(f"a majority found version {version} sound, so it stands, and your nodes have lost credit")
    if result.outcome != "undone":
        raise BgflError(f"no majority voted in time, so version {version} stands")
    if not as_json:
        say(f"Version {version} is undone: {counted(result.versions_undone, 'version')} in all. The task goes on.")


def _audit_live(client: Client, number: int, trust: CodeTrust, updates: bool, model: Path | None) -> AuditReport:
    """The files are opened first, so that this site's IPFS being down is not taken for the publisher's fault."""
    from bgfl.audit.auditing import audit
    from bgfl.chain.authorship import ForgedTaskError
    from bgfl.client.lookup import NoAccessError

    store = None
    try:
        store = client.store(client.reader.refresh().task(number))
        trust = trust.model_copy(update={"publishers": (client.identity.address,)})
    except NoAccessError as error:
        note(f"Auditing from the chain alone. The rest is sealed: {error}.")
    except ForgedTaskError:
        pass  # the audit says so

    def open_store(task: object) -> TaskStore | None:
        client.reader.refresh()  # a running task may have a new key by now
        return store

    return audit(client.connection, number, open_store, trust, updates=updates, model=model, note=occasional_notes())


def _show(report: AuditReport) -> None:
    say(f"Task {report.task} {'passes' if report.passed else 'FAILS'} the audit. Checked:")
    for kind, count in report.checked.items():
        say(f"{count:>8,} {kind}")
    for what in report.unchecked:
        say(f"Not checked: {what}.")
    for doubt in report.doubts:
        say(f"In doubt: {doubt}.")
    if report.finding:
        say(f"First fault: {report.finding.where}: {report.finding.fault}.")
        for address, part in report.finding.signers.items():
            say(f"  signed by {address} ({part})")
