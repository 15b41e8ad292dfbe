"""The probes, and the rule that reads them, on models that are really trained."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_friedman1

from bgfl.data.preprocessing import encode, fit_schema
from bgfl.data.rows import Rows
from bgfl.data.sources import source_from_arrays
from bgfl.learning.learner import Learner
from bgfl.protocol.learning_settings import DataSettings
from bgfl.protocol.merging import ONE, Changes, apply_change, change_between
from bgfl.protocol.schema import Blueprint
from bgfl.protocol.screening.readings import Blend, Solo, SoloReading
from bgfl.protocol.screening.rule import Findings, screen
from bgfl.protocol.verdicts import Verdict
from bgfl.verify.probes import MAX_ROW_LOSS, Prober, Sample, ValidationScorer, agrees


class Group:
    """A model that has had one step of training, and rows that it has not seen."""

    def __init__(self, x, y, validation_rows=300):
        order = np.random.default_rng(0).permutation(len(y))
        source = source_from_arrays(x[order], y[order])
        schema = fit_schema(source, DataSettings())
        rows, self.learner = encode(source, schema), Learner(Blueprint(data_schema=schema))
        self.validation, self.rows = rows.take(range(validation_rows)), rows.take(range(600, len(rows)))
        self.scorer = ValidationScorer(self.validation, self.learner.evaluate)
        self.base = self.learner.train(self.learner.initial()[0], rows.take(range(300, 600)), 0)

    def train(self, rows):
        return change_between(self.learner.manifest, self.base, self.learner.train(self.base, rows, 1))

    def prober(self, changes, others_weight=0, scorer=None):
        load = changes.__getitem__
        return Prober(scorer or self.scorer, self.base, self.base, Changes(self.learner.manifest, load), others_weight)

    def screen(self, changes):
        rulings = screen(
            dict.fromkeys(range(len(changes)), 1000), self.prober(changes, 3000 * len(changes)).measure, {}
        )
        return [rulings[seat] for seat in range(len(changes))]


@pytest.fixture(scope="module")
def digits():
    return Group(*load_digits(return_X_y=True))


@pytest.fixture(scope="module")
def quantity():
    return Group(*make_friedman1(1800, noise=1, random_state=0))


@pytest.fixture(params=["digits", "quantity"])
def group(request):
    return request.getfixturevalue(request.param)


def altered(change, alter):
    return {name: np.float32(alter(tensor)) for name, tensor in change.items()}


def attacks(group, rows):
    honest, random = group.train(rows), np.random.default_rng(0)
    return [
        altered(honest, lambda tensor: tensor + random.normal(size=tensor.shape)),
        altered(honest, lambda tensor: -5 * tensor),
        group.train(Rows(rows.x, -rows.y if rows.y.dtype.kind == "f" else 9 - rows.y)),
    ]


def test_three_attackers_are_told_from_one_honest_node(group):
    honest = group.train(group.rows.take(range(600)))
    rulings = group.screen([honest, *attacks(group, group.rows.take(range(600, 1190)))])
    assert [ruling.verdict for ruling in rulings] == [Verdict.HELPFUL] + [Verdict.HARMFUL] * 3


def test_a_flipped_sign_is_harmful_among_many_classes_and_is_damped_for_a_quantity(digits, quantity):
    rulings = [group.screen([altered(group.train(group.rows), np.negative)])[0] for group in (digits, quantity)]
    assert [(ruling.verdict, ruling.weight) for ruling in rulings] == [(Verdict.HARMFUL, 0), (Verdict.NEUTRAL, 112)]


@pytest.mark.parametrize("validation_rows", [50, 300])
@pytest.mark.parametrize("held", [1, 2, 4, 9])
def test_honest_nodes_with_few_classes_are_not_harmful_even_alone(held, validation_rows):
    group = Group(*load_digits(return_X_y=True), validation_rows)
    for first in range(10):
        rows = group.rows.take(np.flatnonzero((group.rows.y - first) % 10 < held))
        assert group.screen([group.train(rows)])[0].verdict != Verdict.HARMFUL


def test_honest_nodes_with_a_narrow_range_of_a_quantity_are_not_harmful(quantity):
    changes = [quantity.train(quantity.rows.take(part)) for part in np.array_split(quantity.rows.y.argsort(), 5)]
    assert Verdict.HARMFUL not in [ruling.verdict for ruling in quantity.screen(changes)]


def test_false_labels_show_on_a_node_with_two_classes(digits):
    rows = digits.rows.take(np.flatnonzero(digits.rows.y < 2))
    prober = digits.prober([digits.train(rows), digits.train(Rows(rows.x, 9 - rows.y))])
    honest, flipped = (SoloReading(*prober.measure(Solo(seat))) for seat in (0, 1))
    assert honest.loss > honest.base_loss < flipped.loss
    assert (Findings(honest).is_suspect, Findings(flipped).is_suspect) == (False, True)


def test_a_bias_towards_a_class_changes_no_skill(digits):
    change = altered(digits.base, np.zeros_like)
    next(tensor for tensor in change.values() if tensor.shape == (10,))[3] = 4
    solo = SoloReading(*digits.prober([change]).measure(Solo(0)))
    assert solo.loss > solo.base_loss
    assert (solo.skill, solo.lesson) == (solo.base_skill, 0)


def test_a_faint_change_earns_nothing(group):
    faint = altered(group.train(group.rows), lambda tensor: tensor * 1e-5)
    assert group.screen([faint])[0].verdict == Verdict.NEUTRAL


def test_a_blend_is_the_head_with_the_groups_share_of_the_average(group):
    change = group.train(group.rows)
    prober = group.prober([change], others_weight=30)
    for weights, alpha in [((), 0), (((0, 10),), ONE // 4)]:
        model = apply_change(group.learner.manifest, group.base, change, alpha)
        loss = group.learner.metrics(model, group.validation)["loss"]
        assert prober.measure(Blend(weights)) == (pytest.approx(loss * ONE, abs=1),)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [1e10, 3e38])
def test_an_update_that_overflows_the_model_gives_bounded_readings(group, size):
    change = altered(group.base, lambda tensor: np.sign(tensor) * size)
    assert 0 < group.prober([change]).measure(Blend(((0, 1),)))[0] <= MAX_ROW_LOSS * ONE
    assert group.screen([change])[0].verdict == Verdict.HARMFUL


def test_another_machines_rounding_stays_within_the_tolerance(group):
    random = np.random.default_rng(0)

    def elsewhere(model, rows):
        rounded = altered(model, lambda tensor: tensor * (1 + 3e-7 * random.normal(size=tensor.shape)))
        return group.learner.evaluate(rounded, rows)

    honest = group.train(group.rows)
    faint = [altered(honest, lambda tensor, size=size: tensor * size) for size in (1e-7, 1e-5, 1e-3)]
    changes = [honest, *faint, *attacks(group, group.rows)]
    here, there = group.prober(changes), group.prober(changes, scorer=ValidationScorer(group.validation, elsewhere))
    for seat in range(len(changes)):
        for probe in Solo(seat), Blend(((seat, 1),)):
            assert agrees(here.measure(probe), there.measure(probe))


def test_readings_that_differ_by_more_than_rounding_disagree():
    assert agrees((1_000_100, -7), (1_000_000, -5))
    assert not agrees((1_000_200, -5), (1_000_000, -5))
    assert not agrees((1_000_000, -8), (1_000_000, -5))
    assert not agrees((1_000_000,), (1_000_000, -5))


def numbered(y):
    return Rows(np.arange(len(y), dtype=np.float32)[:, None], y)


def test_a_sample_keeps_a_rare_class_and_weighs_it_as_the_whole_set_does():
    sample = Sample.of(numbered(np.repeat([0, 2, 3], [90_000, 9990, 10])), 250)
    y = sample.rows.y
    assert 240 < len(np.unique(sample.rows.x)) == len(y) <= 250
    assert (y == 3).sum() == 10
    assert np.bincount(y, sample.shares) == pytest.approx([0.9, 0, 0.0999, 0.0001])
    assert np.bincount(y, sample.even_shares) == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3])


def test_a_sample_has_every_class_even_beyond_its_limit():
    assert Sample.of(numbered(np.arange(2000) % 400), 250).rows.y.tolist() == list(range(400))


@pytest.mark.parametrize("count", [1, 7, 250, 5000])
def test_a_sample_of_a_quantity_spans_its_range(count):
    y = np.random.default_rng(0).normal(size=count).astype(np.float32)
    sample = Sample.of(numbered(y), 250)
    assert len(sample.rows) == min(count, 250)
    assert sample.shares @ sample.rows.y == pytest.approx(y.mean(), abs=0.01)
