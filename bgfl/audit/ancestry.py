"""The last defence: a version is handed over only once all that it was built on has been made again here."""

import hashlib
from contextlib import suppress
from pathlib import Path

import platformdirs

from bgfl.audit.replay import MISSING, Replay, standing
from bgfl.audit.report import Finding, Notes
from bgfl.chain.state import Submission, Task, Version
from bgfl.protocol.errors import InputError, ProtocolError
from bgfl.verify.context import TaskContext


class WrongVersionError(ProtocolError):
    """`best` is the best version that does check out."""

    def __init__(self, task: Task, version: Version, finding: Finding) -> None:
        self.finding, self.best = finding, _best_before(task, finding.submission)
        self.is_missing_a_file = finding.fault.startswith(MISSING)
        signers = ", ".join(f"{address} ({part})" for address, part in finding.signers.items())
        pruned = " If its updates were pruned, --no-updates checks the rest." * self.is_missing_a_file
        super().__init__(
            f"version {version.number} of task {task.number} does not check out. At {finding.where}: {finding.fault}. "
            f"Signed by {signers}.{pruned} {_offer(task, self.best)}"
        )


def check_version(context: TaskContext, version: Version, note: Notes, *, as_best: bool, updates: bool) -> str:
    """What was checked, as a sentence. That a version is the best rests on the later ones' scores too."""
    task = context.task
    made_in = version.submission or 0
    wanted = [each for each in standing(task) if as_best or each.number <= made_in]
    marks = _marks(task, wanted)
    known = next((at for at in range(len(marks), 0, -1) if marks[at - 1].exists()), 0)
    replay = Replay(context, note, updates=updates)
    finding = replay.first_fault(wanted[known:])
    if finding and finding.submission <= made_in:
        raise WrongVersionError(task, version, finding)
    if (sealed := replay.first_sealed) and sealed.number <= made_in:
        raise InputError(
            f"version {version.number} was made after this member left the task, so it lacks the key. "
            + _offer(task, _best_before(task, sealed.number))
        )
    if marks and updates and not finding and not sealed:
        with suppress(OSError):  # it only saves time
            marks[-1].parent.mkdir(parents=True, exist_ok=True)
            marks[-1].touch()
    depth = "from the members' updates" if updates or known == len(marks) else "without the members' updates"
    later = f" A later step fails the audit, at {finding.where}: {finding.fault}." if finding else ""
    return f"This version and all that it was built on were made again at export, {depth}.{later}"


def _marks(task: Task, submissions: list[Submission]) -> list[Path]:
    """For each, the file that says that this user has checked the task that far, as before pruning its updates."""
    folder, digest, marks = platformdirs.user_state_path("bgfl") / "checked", hashlib.sha256(), []
    digest.update(repr((task.specification, task.validation, task.versions[0])).encode())
    for each in submissions:
        version = None if each.version is None else task.versions[each.version]
        digest.update(
            repr((each.record, each.change, each.weight, each.head, each.alpha, each.outcome, version)).encode()
        )
        marks.append(folder / digest.hexdigest())
    return marks


def _best_before(task: Task, submission: int) -> Version | None:
    return task.best_among([each for each in task.versions if (each.submission or 0) < submission])


def _offer(task: Task, best: Version | None) -> str:
    if best is None:
        return "No version checks out."
    score = "" if (value := task.score_of(best)) is None else f", with {task.label.metric} {value:.4g}"
    return f"The best that checks out is version {best.number}{score}: export it with --version {best.number}."
