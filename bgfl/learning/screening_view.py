"""What screening is shown of a model that gives one loss for many rows, and no outputs.

Screening asks for each row's outputs and loss. Here a row has the loss of its class, in units of the loss of a model
that knows nothing. All rows have the same outputs, which say only which classes the model fits best. So no update
shows any skill or lesson, and it is judged by the loss alone; yet a site with few classes is still known for one.
"""

from collections.abc import Callable

import numpy as np

from bgfl.data.rows import Rows
from bgfl.protocol.schema import Schema
from bgfl.protocol.tensors import Array


def outputs_and_losses(loss_of: Callable[[Rows], float], rows: Rows, schema: Schema) -> tuple[Array, Array]:
    has_classes = rows.y.dtype.kind != "f"
    groups = rows.y if has_classes else np.zeros(len(rows), np.int64)
    present, losses = np.unique(groups), np.full(groups.max() + 1, np.inf)
    unit = schema.scale_of("loss")
    if schema.own.scores_one_class and len(present) > 1:
        losses[present] = [loss_of(rows.take(np.flatnonzero(groups == group))) / unit for group in present]
    else:
        # Such a site cannot be told from a poisoner here, so only a far greater loss may count as ruinous.
        loss = loss_of(rows) / unit
        losses[present] = loss**0.5 if loss > 1 else loss
    losses[np.isnan(losses)] = np.inf
    return np.tile(-losses if has_classes else [0.0], (len(rows), 1)), losses[groups]
