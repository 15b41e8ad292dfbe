"""A group's synchronous step, and a committee member's vote."""
