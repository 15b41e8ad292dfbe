import pytest

from bgfl.reproduce.appfl_men_data import Deal
from tests.harness import bgfl_json, public_data


def test_mnist_is_dealt_as_in_the_paper():
    public_data("mnist")
    division = Deal(0).division({})
    classes = [set(share.y.tolist()) for share in division.shares]
    assert len(classes) == 8 and all(1 <= len(held) <= 4 for held in classes) and len(set().union(*classes)) == 10
    assert all(152 <= len(share) <= 951 for share in division.shares)
    held = {image.tobytes() for share in division.shares for image in share.x}
    assert not held & {image.tobytes() for image in division.validation.x}


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_quick_reproduction_writes_every_table_and_plot(tmp_path):
    public_data("mnist")
    results = bgfl_json("reproduce", "appfl-men", "--quick", "--out", tmp_path)
    assert (len(results["tables"]), len(list(tmp_path.glob("*.png")))) == (6, 4)
    assert results["tables"][1]["rows"][-1]["Times fewer bytes"] > 20
