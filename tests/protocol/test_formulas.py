"""The vectors are those that `contracts/test/Formulas.t.sol` holds the contracts to."""

import json
from pathlib import Path

import pytest

from bgfl.protocol import formulas
from bgfl.protocol.verdicts import Verdict

VECTORS = json.loads((Path(__file__).parents[2] / "contracts" / "test" / "formulas.json").read_text(encoding="utf-8"))
RULES = ("verdicts", "sigmoid", "none")
FORMULAS = {
    "firstCredit": lambda: formulas.FIRST_CREDIT,
    "mixingWeight": formulas.mixing_weight,
    "memberWeight": lambda rule, rows, credit: formulas.member_weight(RULES[rule], rows, credit),
    "nextCredit": lambda rule, credit, verdict, mark: formulas.next_credit(RULES[rule], credit, Verdict(verdict), mark),
    "penalised": formulas.penalised,
    "areClose": formulas.are_close,
}


@pytest.mark.parametrize(("name", "case"), [(name, case) for name in VECTORS for case in VECTORS[name]["cases"]])
def test_a_formula_gives_what_the_contracts_do(name, case):
    *arguments, expected = map(int, case)
    assert FORMULAS[name](*arguments) == expected
