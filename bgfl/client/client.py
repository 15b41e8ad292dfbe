"""The Python API. The command line and the REST API call it too."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from bgfl.audit.report import Notes, unsaid
from bgfl.chain import moving
from bgfl.chain.client import Chain
from bgfl.chain.connection import Connection
from bgfl.chain.state import Consortium, Member, Outcome, State, Submission, Task, Version
from bgfl.client import awaiting, viewing, views
from bgfl.client.lookup import NoAccessError, find_connection, find_submission, find_version
from bgfl.client.specifications import Specifications
from bgfl.data.toml_files import read_task_file
from bgfl.ipfs.kubo import KuboClient
from bgfl.ipfs.store import TaskStore, fetch_specification
from bgfl.keys.identity import Identity
from bgfl.keys.keyring import KeyRing
from bgfl.protocol.errors import BgflError, InputError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.ledger import LedgerRecord
from bgfl.protocol.settings import BY_SITES, TaskSettings
from bgfl.protocol.statistics import Question
from bgfl.protocol.trust import CodeTrust, UnapprovedCodeError
from bgfl.publisher.pruning import Prunable, prunable
from bgfl.publisher.seating import is_ready_to_group, select_and_group

if TYPE_CHECKING:
    from bgfl.data.sources import Data
    from bgfl.publisher.drafting import Draft
    from bgfl.publisher.surveying import SurveyResult

log = logging.getLogger(__name__)

_STORES_KEPT = 8

type TaskInput = TaskSettings | dict[str, Any] | Path | str


class Client:
    """One participant's way in to a consortium. Reading needs neither a key nor IPFS.

    `consortium` is a connection file, found as the command line finds it. `key` and `ipfs` default to BGFL_KEY and
    BGFL_IPFS, and then to what that file names. `password` defaults to BGFL_PASSWORD.
    """

    def __init__(
        self,
        consortium: Connection | Path | str | None = None,
        *,
        key: Identity | Path | str | None = None,
        password: str | None = None,
        ipfs: str | None = None,
    ) -> None:
        self.connection = consortium if isinstance(consortium, Connection) else find_connection(consortium)
        self.chain = Chain(self.connection)
        self.reader = self.chain.reader
        self._key = key or os.environ.get("BGFL_KEY") or self.connection.key
        self._password = os.environ.get("BGFL_PASSWORD", "") if password is None else password
        self.kubo = KuboClient(ipfs or os.environ.get("BGFL_IPFS") or self.connection.ipfs, self.connection.ipfs_peers)
        self.specifications = Specifications(self.kubo)
        self._stores: LRUCache[tuple[int, bytes | None], TaskStore] = LRUCache(_STORES_KEPT)

    def tasks(self) -> list[views.TaskSummary]:
        with self._reading() as consortium:
            return [viewing.task_summary(consortium, task) for task in consortium.tasks.values()]

    def status(self, task: int, *, ask_leaders: bool = False) -> views.TaskStatus:
        """Its `settings` are None while IPFS does not supply them.

        The chain does not know whose updates a step waits for. `ask_leaders` adds that, within a few seconds.
        """
        found = self.reader.refresh().task(task)
        specification = self.specifications.of(found)
        with self.reader.changed:
            status = viewing.task_status(self.reader.state, found, time.time(), specification)
        return awaiting.with_members(status, self.chain, self.kubo) if ask_leaders else status

    def credits(self, task: int) -> list[views.Credit]:
        with self._reading() as consortium:
            found = consortium.task(task)
            return viewing.credits(consortium, found, found.seats.values())

    def credit_history(self, task: int) -> list[views.CreditMove]:
        with self._reading() as consortium:
            found = consortium.task(task)
            return [viewing.credit_move(found, change) for change in found.credit_history]

    def models(self, task: int) -> list[views.VersionView]:
        """Every version, from 0, the initial weights."""
        with self._reading() as consortium:
            found = consortium.task(task)
            return viewing.version_views(found, found.versions)

    def nodes(self) -> list[views.NodeView]:
        with self._reading() as consortium:
            members = viewing.nodes_of(consortium)
        return self.describe_nodes(members)

    def describe_nodes(self, members: Sequence[Member]) -> list[views.NodeView]:
        with self.reader.changed:
            return [viewing.node_view(self.reader.state, member) for member in members]

    def submission(self, task: int, number: int) -> views.SubmissionDetail:
        """Its votes and verdicts; with the task's key, also each ruling's reason and weight."""
        with self._reading() as consortium:
            found = consortium.task(task)
        return self.describe_submission(found, find_submission(found, number))

    def describe_submission(self, task: Task, submission: Submission) -> views.SubmissionDetail:
        record: LedgerRecord | str
        try:
            record = self.store(task).record(submission.record)
        except BgflError as error:
            record = str(error)
        with self.reader.changed:
            return viewing.submission_detail(self.reader.state, task, submission, record)

    def stats(
        self, dataset: str, data: DataSettings | None = None, participants: Sequence[str] = (), seconds: float = 120
    ) -> SurveyResult:
        """The pooled statistics of the sites that list this publisher. It waits so many seconds at most."""
        from bgfl.publisher.asking import Asker
        from bgfl.publisher.surveying import survey

        question = Question.from_user({"dataset": dataset, "data": data or DataSettings()}, "the question")
        return survey(Asker(self.signer, self.kubo, seconds), question, participants)

    def scores(self, task: int, version: int | None = None) -> views.SiteScores:
        """What each site reported for a version, by default the result, on its own rows."""
        found = self._settled(task)
        with self.reader.changed:
            return viewing.site_scores(self.reader.state, found, find_version(found, version))

    def publish(self, task: TaskInput, validation: Data | None = None) -> int:
        """Publishes a task file or settings, and returns the task's number once `start` has."""
        number = self.open(self.draft(task, validation))
        self.start(number)
        return number

    def draft(
        self,
        task: TaskInput,
        validation: Data | None = None,
        note: Notes = unsaid,
        *,
        working: AbstractContextManager[object] | None = None,
    ) -> Draft:
        """Finds what is wrong with a task, and publishes nothing. `note` hears what was chosen for the user.

        It asks the sites for their categories, and with no rows to go by for all their statistics.
        `working` is held while it reads rows or builds the model, and not while it waits for them.
        """
        from bgfl.publisher.planning import Planner
        from bgfl.publisher.reach import check_reach

        if isinstance(task, dict):
            task = TaskSettings.from_user(task, "the task")
        settings = task if isinstance(task, TaskSettings) else read_task_file(Path(task))
        check_reach(self.chain, self.kubo, settings.selection.participants)
        planner = Planner(lambda: self.signer, self.kubo, note, working or nullcontext())
        rows = settings.validation or BY_SITES if validation is None else validation
        if isinstance(rows, Path | str) and str(rows) == BY_SITES:
            draft = planner.without_rows(settings)
        else:
            draft = planner.with_rows(settings, rows, "shared")
        for text in draft.start.notes:
            note(text)
        return draft

    def open(self, draft: Draft) -> int:
        """Puts the task on the chain, for nodes to join. Unless `start` follows, it fails."""
        from bgfl.publisher.publishing import publish

        return publish(self.signer, self.kubo, draft)

    def group(self, task: int, note: Notes = unsaid) -> None:
        """Waits for nodes to join an open task, and groups them. If it is interrupted, call it again."""
        found = self.reader.refresh().task(task)
        if found.state == State.OPEN:
            self._check_own(found, "group")
            store = self.store(found)
            note(f"Waiting up to {max(0, found.join_by - time.time()):.0f} s for nodes to join.")
            if not is_ready_to_group(self.reader.state, found):
                self.reader.follow_until(lambda: is_ready_to_group(self.reader.state, found))
            settings = store.specification.settings
            if others := [node for node in list(found.claims) if node not in settings.selection.participants]:
                names = ", ".join(map(self.reader.state.name_of, others))
                note(
                    f"Not invited, by selection.participants or your connection file: {names}. `bgfl enrol` seats one."
                )
            select_and_group(self.signer, found, settings, store.keys.current)

    def start(self, task: int, note: Notes = unsaid) -> views.TaskStatus:
        """Groups the task, and stays until its nodes hold its files, so that this site can then go offline."""
        self.group(task, note)
        found = self.reader.state.task(task)
        if found.state == State.RUNNING and not _has_spread(found):
            note("Waiting for the first vote, which shows that nodes hold the task's files.")
            give_up = time.monotonic() + found.rules.turn_seconds + 2 * found.rules.vote_seconds
            self.reader.follow_until(lambda: _has_spread(found) or time.monotonic() > give_up)
            if not _has_spread(found):
                note("No submission has been accepted yet, so keep this site's IPFS running.")
        return self.status(task)

    def wait(self, task: int, progress: Callable[[Task], None] = lambda task: None) -> views.TaskStatus:
        """Returns once the task has finished, failed or been cancelled."""
        found = self.reader.refresh().task(task)

        def is_over() -> bool:
            if found.started:
                progress(found)
            return found.is_settled(time.time())

        self.reader.follow_until(is_over)
        return self.status(task)

    def cancel(self, task: int) -> views.TaskStatus:
        self._check_own(self.reader.refresh().task(task), "cancel")
        self.signer.cancel(task)
        return self.status(task)

    def export(
        self,
        task: int,
        folder: Path | str,
        version: int | None = None,
        *,
        approve: Sequence[str] = (),
        updates: bool = True,
        note: Notes = unsaid,
    ) -> views.VersionView:
        """Saves a version, by default the best, as a folder for `bgfl predict`, once `verify` has passed it."""
        from bgfl.publisher.exporting import check_free, export_version

        found = self._settled(task)
        chosen = find_version(found, version)
        check_free(Path(folder), self.connection.scope(task))
        verified = self._verify(found, chosen, version is None, approve, updates, note)
        export_version(self.chain, found, self.store(found), chosen, Path(folder), verified)
        return viewing.version_view(found, chosen)

    def verify(
        self,
        task: int,
        version: int | None = None,
        *,
        approve: Sequence[str] = (),
        updates: bool = True,
        note: Notes = unsaid,
    ) -> str:
        """Makes a version again from all that it was built on, and says what was checked. It trusts no voter.

        That runs the task's model file, if it has one, so another publisher's needs its SHA-256 in `approve`.
        """
        found = self._settled(task)
        return self._verify(found, find_version(found, version), version is None, approve, updates, note)

    def dispute(self, task: int, version: int, reason: str = "") -> views.DisputeView:
        """Puts a version of a running task to all its organisations, as one of its nodes, and waits for the outcome."""
        found = self.reader.refresh().task(task)
        made_in, seat = find_version(found, version).submission, moving.own_seat(self.signer, found)
        if made_in is None:
            raise InputError("version 0 is the publisher's, and cannot be disputed")
        submission, earlier = found.submissions[made_in - 1], len(found.disputes)
        self.signer.dispute(found, submission, seat.number, Outcome.REFUSED, reason)
        self.reader.refresh()
        own = next(each for each in found.disputes[earlier:] if each.seat == seat.number)
        self.reader.follow_until(lambda: own.outcome is not None or found.is_over)
        with self.reader.changed:
            return viewing.dispute_view(self.reader.state, found, own)

    def prunable(self, task: int) -> Prunable:
        """The members' updates that nothing needs any more but a full audit."""
        return prunable(self.reader, self.reader.refresh().task(task), self.store)

    def prune(self, prunable: Prunable, *, approve: Sequence[str] = (), note: Notes = unsaid) -> None:
        """Unpins them at this site, and has its IPFS drop whatever is not pinned.

        It first checks the task, and remembers that it did, so that this user can still export it.
        """
        from bgfl.audit.ancestry import WrongVersionError

        try:
            self.verify(
                prunable.task, self.reader.refresh().task(prunable.task).head.number, approve=approve, note=note
            )
        except UnapprovedCodeError:
            log.warning("The task's code is not approved, so it goes unchecked, and `export` will need --no-updates.")
        except WrongVersionError as error:
            if not error.is_missing_a_file:  # the updates are the evidence
                raise
        for cid in prunable.updates:
            self.kubo.unpin(cid)
        self.kubo.collect_garbage()

    def store(self, task: Task) -> TaskStore:
        """The task's files, opened with the key that is sealed to its publisher, auditors and seated nodes."""
        identity = self.identity
        with self.reader.changed:
            if known := self._stores.get(name := (task.number, task.sealed_keys.get(identity.address))):
                return known
        from bgfl.chain.authorship import check_signed

        check_signed(self.chain, task)
        specification = fetch_specification(self.kubo, task.specification)
        try:
            sealed = name[1] or bytes.fromhex(specification.keys[identity.address])
        except KeyError, ValueError:
            raise NoAccessError(
                f"{identity.address} is not task {task.number}'s publisher, auditor or node, so it lacks the task's key"
            ) from None
        store = TaskStore(self.kubo, KeyRing.from_bytes(identity.open(sealed), task.epochs, identity), specification)
        with self.reader.changed:
            return self._stores.setdefault(name, store)

    @cached_property
    def identity(self) -> Identity:
        if self._key is None:
            raise NoAccessError("this needs a key file: give --key, or set BGFL_KEY")
        if isinstance(self._key, Identity):
            return self._key
        from bgfl.keys.keystore import load_identity, needs_password

        path = Path(self._key)
        return load_identity(path, self._password if needs_password(path) else "")

    @cached_property
    def signer(self) -> Chain:
        chain = Chain(self.connection, self.identity)
        chain.reader = self.reader
        return chain

    def _settled(self, number: int) -> Task:
        """The task, once the sites' last reports are in if it has ended."""
        task = self.reader.refresh().task(number)
        if task.is_over and not task.is_settled(time.time()):
            self.reader.follow_until(lambda: task.is_settled(time.time()))
        return task

    def _verify(
        self, task: Task, version: Version, as_best: bool, approve: Sequence[str], updates: bool, note: Notes
    ) -> str:
        from bgfl.audit.ancestry import check_version
        from bgfl.verify.context import TaskContext

        store = self.store(task)
        CodeTrust(code=tuple(approve), publishers=(self.identity.address,)).check(store.specification, task.publisher)
        context = TaskContext(task, self.connection.scope(task.number), store)
        return check_version(context, version, note, as_best=as_best, updates=updates)

    def _check_own(self, task: Task, action: str) -> None:
        if task.publisher != self.identity.address:
            raise NoAccessError(f"only its publisher, {task.publisher}, can {action} task {task.number}")

    @contextmanager
    def _reading(self) -> Iterator[Consortium]:
        consortium = self.reader.refresh()
        with self.reader.changed:
            yield consortium


def _has_spread(task: Task) -> bool:
    """To accept a submission, a majority of a committee has fetched the task's files, and each node pins them."""
    return task.is_over or bool(task.recent_records)
