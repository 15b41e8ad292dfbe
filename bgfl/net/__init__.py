"""HTTP/1.1 on blocking sockets, parsed by httptools.

A round of a small model is some fifty requests for each group. General clients and servers spent more on them than
all of training and screening took, and they copy a large model several times.
"""
