"""The teaching notebook runs, and what its text says of its results is true."""

from pathlib import Path

import nbclient
import nbformat
import pytest

pytestmark = pytest.mark.slow

NOTEBOOK = Path(__file__).parent.parent / "notebooks" / "policy_gradients.ipynb"
CLAIMS = """
for report in whole, to_go, with_baseline, true_critic, own:
    assert (abs(report.bias) <= 4 * report.standard_error).all(), report
assert abs(blind_critic.bias) > 20 * blind_critic.standard_error
assert whole.total_variance > to_go.total_variance > with_baseline.total_variance
assert own.total_variance < to_go.total_variance
assert (abs(estimates.mean(axis=0) - [4, -2]) < 4 * error).all()
assert pg.exact.expected_return(agent, CORRIDOR) > -12
assert swung.mean > -220
assert swinger.value([1, 0, 0]) > swinger.value([-1, 0, 0]) + 100
"""


def test_it_is_kept_without_outputs():
    cells = nbformat.read(NOTEBOOK, as_version=4).cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


def test_it_runs_and_its_claims_hold(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")  # So that plots go to the cells, as they do for a reader.
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS))
    nbclient.NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    outputs = [one for cell in notebook.cells for one in cell.get("outputs", [])]
    assert sum("image/png" in one.get("data", {}) for one in outputs) == 6
