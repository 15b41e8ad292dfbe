"""An ordinary Flower client, which knows nothing of BGFL: `python client.py SERVER FILE`."""

import sys
import warnings

import numpy as np
import pandas as pd
from flwr.client import NumPyClient, start_client
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

DIGITS = np.arange(10)


def read(path):
    table = pd.read_csv(path)
    return table.filter(like="pixel").to_numpy() / 16, table.get("digit")


def with_parameters(parameters):
    model = LogisticRegression(max_iter=10, warm_start=True)
    model.classes_ = DIGITS
    model.coef_, model.intercept_ = parameters
    return model


class DigitsClient(NumPyClient):
    def __init__(self, path):
        self.x, self.y = read(path)

    def get_parameters(self, config):
        return [np.zeros((len(DIGITS), self.x.shape[1])), np.zeros(len(DIGITS))]

    def fit(self, parameters, config):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = with_parameters(parameters).fit(self.x, self.y)
        return [model.coef_, model.intercept_], len(self.x), {}

    def evaluate(self, parameters, config):
        model = with_parameters(parameters)
        loss = log_loss(self.y, model.predict_proba(self.x), labels=DIGITS)
        return loss, len(self.x), {"accuracy": model.score(self.x, self.y)}


if __name__ == "__main__":
    start_client(server_address=sys.argv[1], client=DigitsClient(sys.argv[2]).to_client(), insecure=True)
