"""A consortium that keeps running: on one machine for `bgfl up`, or a part to each container."""
