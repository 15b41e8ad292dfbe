import pytest

from tests.harness import bgfl_json, public_data


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_quick_form_gives_every_table(tmp_path):
    public_data("cmapss")
    results = bgfl_json("reproduce", "splitpred", "--quick", "--out", tmp_path)
    tables = {table["title"]: table["rows"] for table in results["tables"]}
    assert len(tables) == 7
    *federated, _central = (row["Test RMSE"] for row in tables["Convergence"])
    assert max(federated) - min(federated) < 0.1
    local = {row["Training"]: row["Local kB a round"] for row in tables["Traffic"]}
    assert 0 == local["Plain FL"] < local["SplitPred1"] < local["SplitPred2"] < local["SplitPred3"]
    assert all(row["Device"] > 0 for row in tables["Table 5: memory"][:3])
