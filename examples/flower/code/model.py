"""All that BGFL needs beside the Flower client."""

from client import DigitsClient, read, with_parameters


def make_client(path):
    return DigitsClient(path)


def predict(parameters, path):
    """Only for `bgfl predict`."""
    return with_parameters(parameters).predict(read(path)[0])
