"""Dealing one data file out to the nodes of a local run."""

import re

import numpy as np

from bgfl.data.cells import labels
from bgfl.data.raw import Source
from bgfl.data.series import timeline, units
from bgfl.data.splitting import bundles, is_one_series, strata
from bgfl.protocol.errors import InputError
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.tensors import Array

SCHEMES = "iid, classes:1-4, dirichlet:0.3 or by:COLUMN"


def partition(source: Source, data: DataSettings, scheme: str, nodes: int, seed: int) -> list[Source]:
    """Every row goes to one node, in its order, and every node gets a row with a target.

    A unit's rows stay together, and a single series is cut into stretches. For a quantity, the 'classes' are up to
    ten ranges of the target.
    """
    labelled = strata(source, data) >= 0
    if not 1 <= nodes <= labelled.sum():
        raise InputError(f"{source.origin} leaves {labelled.sum()} rows to train on, too few for {nodes} nodes")
    if scheme.startswith("by:"):
        owners = _by_column(source, data, scheme.removeprefix("by:"), labelled, nodes)
    elif is_one_series(source, data):
        if scheme != "iid":
            raise InputError(f"partition '{scheme}' would tear a single series apart; use iid, or set data.unit")
        owners = timeline(source, data).own * nodes // len(source)
    else:
        bundle, classes = bundles(source, data)
        if (count := (classes >= 0).sum()) < nodes:
            raise InputError(f"{source.origin} leaves {count} units to train on, too few for {nodes} nodes")
        dealt = np.arange(len(classes)) % nodes
        dealt[classes >= 0] = _deal(classes[classes >= 0], scheme, nodes, np.random.default_rng(seed))
        owners = dealt[bundle]
    if empty := nodes - len(np.unique(owners[labelled])):
        raise InputError(f"partition '{scheme}' leaves {empty} of {nodes} nodes with no rows; use fewer nodes")
    return [source.take(np.flatnonzero(owners == node)) for node in range(nodes)]


def _deal(classes: Array, scheme: str, nodes: int, random: np.random.Generator) -> Array:
    if scheme == "iid":
        return random.permutation(len(classes)) % nodes
    count = int(classes.max()) + 1
    if match := re.fullmatch(r"classes:(\d{1,6})(?:-(\d{1,6}))?", scheme):
        holders = _holders(count, int(match[1]), int(match[2] or match[1]), nodes, random)
        return _share_out(classes, holders / holders.sum(axis=1, keepdims=True), random)
    if (match := re.fullmatch(r"dirichlet:(\d*\.?\d+(?:e-?\d{1,2})?)", scheme)) and float(match[1]) > 0:
        owners = _share_out(classes, random.dirichlet(np.full(nodes, float(match[1])), count), random)
        for node in np.setdiff1d(np.arange(nodes), owners):
            owners[random.choice(np.flatnonzero(owners == np.bincount(owners).argmax()))] = node
        return owners
    raise InputError(f"unknown partition '{scheme}'; use {SCHEMES}")


def _holders(classes: int, least: int, most: int, nodes: int, random: np.random.Generator) -> Array:
    """Which nodes hold each class."""
    if not 1 <= least <= min(most, classes):
        raise InputError(f"a node cannot hold {least} to {most} of the data's {classes} classes")
    most = min(most, classes)
    if nodes * most < classes:
        raise InputError(f"{nodes} nodes with at most {most} classes each cannot cover {classes} classes")
    wanted = random.integers(least, most + 1, nodes)
    while wanted.sum() < classes:
        wanted[random.choice(np.flatnonzero(wanted < most))] += 1
    holders = np.zeros((classes, nodes), bool)
    for node in random.permutation(nodes):
        uncovered_first = np.argsort(holders.any(axis=1) + random.random(classes))
        holders[uncovered_first[: wanted[node]], node] = True
    return holders


def _share_out(classes: Array, shares: Array, random: np.random.Generator) -> Array:
    owners = np.empty(len(classes), np.int64)
    for label, share in enumerate(shares):
        rows = random.permutation(np.flatnonzero(classes == label))
        owners[rows] = np.searchsorted(share.cumsum(), (np.arange(len(rows)) + 0.5) / len(rows))
    return owners


def _by_column(source: Source, data: DataSettings, name: str, labelled: Array, nodes: int) -> Array:
    """Rows with the same value stay together. The largest value goes first, each to the node that has least."""
    values = np.unique(labels(source.column(name), data)[0], return_inverse=True)[1]
    if data.unit and len(np.unique((unit := units(source, data)) * len(source) + values)) > unit.max() + 1:
        raise InputError(f"column '{name}' changes within a unit, whose rows must stay together")
    sizes = np.bincount(values, labelled)
    if (distinct := np.count_nonzero(sizes)) < nodes:
        raise InputError(f"column '{name}' has {distinct} values, too few for {nodes} nodes; use --nodes {distinct}")
    owners, loads = np.empty(len(sizes), np.int64), np.zeros(nodes)
    for value in np.argsort(-sizes, kind="stable"):
        owners[value] = loads.argmin()
        loads[owners[value]] += sizes[value]
    return owners[values]
