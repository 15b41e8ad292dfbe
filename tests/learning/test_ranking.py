import numpy as np
import pytest
from sklearn import metrics

from bgfl.learning.scores import average_precision, roc_auc


@pytest.mark.parametrize("levels", [1, 2, 7, 10_000])
def test_ranking_scores_are_scikit_learns_with_any_number_of_ties(levels):
    random = np.random.default_rng(levels)
    ranks = random.integers(levels, size=300) / levels
    actual = random.random(300) < 0.1 + 0.5 * ranks
    assert roc_auc(actual, ranks) == pytest.approx(metrics.roc_auc_score(actual, ranks))
    assert average_precision(actual, ranks) == pytest.approx(metrics.average_precision_score(actual, ranks))
