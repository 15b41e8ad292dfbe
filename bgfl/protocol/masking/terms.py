"""What each party is told that it can do when a task cannot be masked."""

from bgfl.protocol.masking.pads import LEAST_ORGANISATIONS

CONSENT = "set open_updates = true for the dataset, which lets all members read its updates"
TOO_FEW = (
    f"masked updates take nodes of {LEAST_ORGANISATIONS} organisations or more, since each of two could work out the "
    f"other's. The publisher can invite another; or leave aggregation at 'auto', and each site can {CONSENT}"
)
