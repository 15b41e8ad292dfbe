"""Reading a site's rows for a task that someone else has set.

The publisher chooses the target, the markers for missing values, the classes and every mean. It must not learn of
one row from how many rows the site claims, or from its refusal. So the claim counts all rows, no single cell stops a
site, and the shares at which it declines are drawn in secret for each task.
"""

import logging
import random
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bgfl.data.misfits import misfits
from bgfl.data.preprocessing import encode
from bgfl.data.raw import Source, noting_faults
from bgfl.data.rows import Rows
from bgfl.data.sources import read_source
from bgfl.data.splitting import held_out_count, hold_out, hold_out_by_chance
from bgfl.protocol.errors import DataError
from bgfl.protocol.schema import Schema

log = logging.getLogger(__name__)

MISFITTING_SHARE = 0.25, 0.75
"""A site declines if a larger share of one column does not fit than a draw from this range."""
LABELLED_SHARE = 0.0, 0.1
"""It also declines if no larger share of its rows has a target than a draw from this one."""


class UnfitError(DataError):
    """The rows can be read, but not for this task."""


class HoldOut(NamedTuple):
    """The seed is the site's secret and the same in every task, so that no task trains on another's held-out rows."""

    seed: int
    least: int
    is_private: bool = False


def read_site_rows(
    path: Path, schema: Schema, code: bytes | None, secret: str | None = None, hold: HoldOut | None = None
) -> Rows:
    """The same `secret` gives the same decision, so that a node which restarts stays in its task."""
    draws = random.Random(secret)
    tolerated, least = draws.uniform(*MISFITTING_SHARE), draws.uniform(*LABELLED_SHARE)
    with noting_faults() as faults:
        source = read_source(path, schema.data, code)
        try:
            rows, unlike = encode(source, schema), misfits(source, schema)
        except DataError as error:
            raise UnfitError(str(error)) from None
    problems = {f"{text} {share:.1%} of the rows are like it.": share for text, share in faults.items()}
    problems |= {f"{source.origin}, {misfit}.": misfit.far for misfit in unlike}
    if grave := [text for text, share in problems.items() if share > tolerated]:
        raise UnfitError(" ".join(grave))
    if len(source) - rows.skipped <= least * len(source):
        raise UnfitError(f"{source.origin}: only {len(source) - rows.skipped} of {len(source)} rows have a target")
    for text in problems:
        log.warning("%s The rows are used all the same, with what cannot be read as missing.", text)
    if hold:
        rows = _with_held_out(source, schema, hold) or rows
    return replace(rows, claim=-(-len(source) // schema.data.stride))


def _with_held_out(source: Source, schema: Schema, hold: HoldOut) -> Rows | None:
    with suppress(DataError), noting_faults():
        split = hold_out_by_chance if hold.is_private else hold_out
        rest, held = split(source, schema.data, held_out_count(len(source)) / len(source), hold.seed)
        held_out = encode(held, schema)
        # How many rows have a target depends on their values, so under privacy it must decide nothing.
        if (held_out_count(len(source)) if hold.is_private else len(held_out)) >= hold.least:
            return replace(encode(rest, schema), held_out=held_out)
    log.warning("%s has too few rows to hold any out, so this site trains on all, and scores nothing.", source.origin)
    return None
