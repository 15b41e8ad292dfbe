"""A group's synchronous step, and the committee's check of it."""
