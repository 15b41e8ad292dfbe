"""Checking how every version of a task's model came about."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bgfl.cli.output import AsJson, say, say_json
from bgfl.protocol.errors import ProtocolError

if TYPE_CHECKING:
    from bgfl.audit.report import AuditReport

app = typer.Typer()


@app.command()
def audit(
    target: Annotated[str, typer.Argument(metavar="DIR", help="The folder that `run` left.")],
    approve: Annotated[
        list[str] | None, typer.Option(metavar="SHA256", help="Run the task's model file if it has this digest.")
    ] = None,
    updates: Annotated[bool, typer.Option(help="Fetch members' updates and judge them again.")] = True,
    as_json: AsJson = False,
) -> None:
    """Replay a task from the chain and IPFS, and name the first step that is wrong."""
    from bgfl.protocol.trust import CodeTrust
    from bgfl.testbed.run_folder import RunFolder

    report = RunFolder(Path(target)).audit(CodeTrust(code=tuple(approve or ())), updates=updates)
    say_json(report) if as_json else _show(report)
    if report.finding:
        raise ProtocolError(f"the audit failed at {report.finding.where}: {report.finding.fault}")


def _show(report: "AuditReport") -> None:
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
