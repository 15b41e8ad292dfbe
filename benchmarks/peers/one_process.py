"""The floor: federated averaging in one process, on one core, with nothing sent or checked."""

import numpy as np
from work import JOB, Scorer, train

if __name__ == "__main__":
    scorer = Scorer()
    weights = scorer.initial
    for round_number in range(JOB.rounds):
        sums, total = {name: np.zeros_like(array) for name, array in weights.items()}, 0
        for node in range(JOB.nodes):
            trained, rows = train(node, round_number, weights)
            for name, array in trained.items():
                sums[name] += rows * array
            total += rows
            scorer.updates += 1
        weights = {name: array / total for name, array in sums.items()}
        scorer.end_round(weights)
