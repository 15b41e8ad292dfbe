"""Checking how every version of a task's model came about."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bgfl.cli.options import ConsortiumFile, IpfsUrl, KeyFile, client_with_key
from bgfl.cli.output import AsJson, note, say, say_json
from bgfl.protocol.errors import ProtocolError

if TYPE_CHECKING:
    from bgfl.audit.report import AuditReport
    from bgfl.client.client import Client
    from bgfl.protocol.trust import CodeTrust

app = typer.Typer()


@app.command()
def audit(
    target: Annotated[str, typer.Argument(metavar="N | DIR", help="A task's number, or the folder that `run` left.")],
    approve: Annotated[
        list[str] | None, typer.Option(metavar="SHA256", help="Run the task's model file if it has this digest.")
    ] = None,
    updates: Annotated[bool, typer.Option(help="Fetch members' updates and judge them again.")] = True,
    consortium: ConsortiumFile = None,
    key: KeyFile = None,
    ipfs: IpfsUrl = None,
    as_json: AsJson = False,
) -> None:
    """Replay a task from the chain and IPFS, and name the first step that is wrong."""
    from bgfl.protocol.trust import CodeTrust

    trust = CodeTrust(code=tuple(approve or ()))
    if target.isdecimal():
        report = _audit_live(client_with_key(consortium, key, ipfs), int(target), trust, updates)
    else:
        from bgfl.audit.run_folder import RunFolder

        report = RunFolder(Path(target)).audit(trust, updates=updates)
    say_json(report) if as_json else _show(report)
    if report.finding:
        raise ProtocolError(f"the audit failed at {report.finding.where}: {report.finding.fault}")


def _audit_live(client: Client, number: int, trust: CodeTrust, updates: bool) -> AuditReport:
    """The files are opened first, so that this site's IPFS being down is not taken for the publisher's fault."""
    from bgfl.audit.auditing import audit
    from bgfl.client.lookup import NoAccessError

    try:
        store = client.store(client.reader.refresh().task(number))
        trust = trust.model_copy(update={"publishers": (client.identity.address,)})
    except NoAccessError as error:
        store = None
        note(f"Auditing from the chain alone. The rest is sealed: {error}.")
    return audit(client.connection, number, lambda task: store, trust, updates=updates)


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
