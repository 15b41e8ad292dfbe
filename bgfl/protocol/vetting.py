"""How far the organisations' votes vouch for a version."""

from typing import Literal

from pydantic import Field

from bgfl.protocol.base import Record


class Vetting(Record):
    """It is read from the chain, so it rests on an honest majority. An export and an audit do not."""

    state: Literal["verified", "disputed", "initial"] = Field(
        description="Disputed, while a dispute of it or of what it was built on is undecided. Version 0 is initial."
    )
    summary: str = Field(description="The same and the task's disputes, in whole sentences.")
    accepted_by: tuple[str, ...] = Field((), description="Organisations, by name. A poll closes at a majority.")
    opposed_by: tuple[str, ...] = Field((), description="Those that voted for anything else.")
