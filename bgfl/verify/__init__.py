"""The one computation that a leader, the voters and an auditor share."""
