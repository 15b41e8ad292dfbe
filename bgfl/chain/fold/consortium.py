"""Members and new tasks, and handing each task its own events."""

from bgfl.chain.fold import polls, seats, sites, submissions
from bgfl.chain.fold.event import Event, Handlers, model_of
from bgfl.chain.state import (
    CREDIT_RULES,
    Consortium,
    Member,
    Requirements,
    Role,
    Rules,
    Task,
    Version,
)
from bgfl.keys.identity import proven_encryption_key
from bgfl.keys.keyring import Rekeying
from bgfl.protocol.cid import cid_from_hash
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.task import Label

_UNREADABLE = Label(name="(unreadable label)", description="", dataset="", metric="accuracy", decimals=6)


def apply_event(consortium: Consortium, event: Event, handlers: Handlers | None = None) -> None:
    if "survey" in event.fields:
        sites.apply_survey(consortium, event)
    elif event.task is None:
        _apply_membership(consortium, event)
    elif event.name == "Published":
        task = consortium.tasks[event.task] = published_task(event)
        task.key_holders = {each for each in (task.publisher, *task.readers) if _is_member(consortium, each)}
    elif event.name == "Rekeyed":
        task = consortium.tasks[event.task]
        task.epochs[-1].append(Rekeying(event["bundle"], consortium.holders_of(task)))
    else:
        task = consortium.tasks[event.task]
        (handlers or HANDLERS)[event.name](task, event)
        if event.name == "Seated":
            consortium.members[task.seats[event["seat"]].account].tasks.append(task.number)


def _apply_membership(consortium: Consortium, event: Event) -> None:
    if event.name == "Carried":
        return
    address = event["account"]
    member = consortium.members.setdefault(address, Member(address, "", Role(0)))
    if event.name == "Admitted":
        member.name, member.roles = event["name"], Role(event["roles"])
        member.organisation = event.fields.get("organisation", "")
    elif event.name == "Revoked":
        member.roles = Role(0)
        for task in (task for task in consortium.tasks.values() if not task.is_over):
            seats.shut_out(task, address)
    else:
        member.endpoint = event["endpoint"]
    # The first stays, or a member could spoil every bundle of keys by changing its own.
    if not member.encryption_key and "encryptionKey" in event.fields:
        member.encryption_key = proven_encryption_key(address, event["encryptionKey"])
    if Role.NODE in member.roles:
        consortium.non_nodes.discard(address)
    else:
        consortium.non_nodes.add(address)


def _is_member(consortium: Consortium, address: str) -> bool:
    return address in consortium.members and bool(consortium.members[address].roles)


def published_task(event: Event) -> Task:
    assert event.task is not None
    offer, rules = event["offer"], event["rules"]
    try:
        label = Label.from_bytes(offer["label"].encode())
    except ProtocolError:
        label = _UNREADABLE
    initial, score = model_of(offer["initial"]), offer.get("initialScore")
    return Task(
        number=event.task,
        publisher=event["publisher"],
        label=label,
        specification=cid_from_hash(offer["specification"]),
        validation=cid_from_hash(offer["validation"]),
        requirements=Requirements._make(event["needs"].values()),
        rules=Rules(*(rules | {"creditRule": CREDIT_RULES[rules["creditRule"]]}).values()),
        published=event["time"],
        versions=[Version(0, initial, score, None, event.transaction, event.block, event["time"])],
        format=event.format,
        readers=tuple(offer.get("readers", ())),
    )


HANDLERS = seats.HANDLERS | submissions.HANDLERS | polls.HANDLERS | sites.HANDLERS
