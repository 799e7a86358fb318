"""What the viewer, the bars and the results leave in the cells of a real kernel."""

import base64
import io
import re
from xml.etree import ElementTree

import imageio_ffmpeg
import nbclient
import nbformat
import pytest
from PIL import Image

NAME = "<script>alert(1)</script> & $x$"
CELLS = {
    "setup": """
import os, sys
os.environ.pop("SDL_VIDEODRIVER", None), os.environ.pop("DISPLAY", None)
import pg_agents as pg
ENV = "pg_agents/TwoAction-v0"
agent = pg.REINFORCE(env=ENV, seed=0).learn(100)
played = pg.evaluate(agent, ENV, 2, seed=1)
print(played.returns.tolist(), played.lengths.sum() + 2, played.mean, sep=";")
""",
    "watch": "pg.watch(agent, n_episodes=2, seed=1)",
    "live": "agent.learn(300, callback=pg.LiveView(max_steps_per_second=1000));",
    "widget": "agent.learn(100, progress_bar=True);",
    "plain bar": "sys.modules['ipywidgets'] = None\nagent.learn(100, progress_bar=True);",
    "evaluate": "played",
    "compare": f"pg.compare({{{NAME!r}: lambda env, seed: agent.missing}}, ENV, 10, 1, 1)",
}


@pytest.fixture(scope="module")
def outputs():
    """Each cell's outputs, and under "updates" the cell of every update in place."""
    updates = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, cell, index):
            if message["msg_type"] == "update_display_data":
                updates.append([*CELLS][index])
            return super().process_message(message, cell, index)

    cells = [nbformat.v4.new_code_cell(source) for source in CELLS.values()]
    Client(nbformat.v4.new_notebook(cells=cells), timeout=600).execute()
    found = {name: cell.outputs for name, cell in zip(CELLS, cells, strict=True)}
    printed = next(one.text for one in found["setup"] if one.get("name") == "stdout")
    return found | {"updates": updates, "played": printed.strip().split(";")}


def shown(outputs):
    return [one.data for one in outputs if "data" in one]


@pytest.mark.slow
def test_watch_leaves_a_film_of_the_episodes(outputs, tmp_path):
    (film, result), (returns, frames, _) = shown(outputs["watch"]), outputs["played"]
    assert result["text/plain"] == returns
    data = re.fullmatch(r'<video .*base64,(.*)"></video>', film["text/html"])[1]
    (path := tmp_path / "film.mp4").write_bytes(base64.b64decode(data))
    assert imageio_ffmpeg.count_frames_and_secs(path)[0] == int(frames)


@pytest.mark.slow
def test_a_live_view_is_one_picture_that_is_replaced(outputs):
    (view,) = shown(outputs["live"])
    assert Image.open(io.BytesIO(base64.b64decode(view["image/png"]))).width == 924
    assert outputs["updates"].count("live") >= 2


@pytest.mark.slow
def test_the_bar_is_the_notebooks_with_or_without_ipywidgets(outputs):
    (widget,), (plain,) = outputs["widget"], outputs["plain bar"]
    assert "application/vnd.jupyter.widget-view+json" in widget.data
    assert plain.data["text/html"].startswith('<progress value="100" max="100">')


@pytest.mark.slow
def test_results_are_tables_in_which_names_stay_text(outputs):
    evaluation, comparison = (
        ElementTree.fromstring(shown(outputs[name])[0]["text/html"])
        for name in ("evaluate", "compare")
    )
    cells = {th.text: td.text for th, td in zip(*map(evaluation.iter, ("th", "td")), strict=True)}
    assert cells["episodes"] == "2"
    assert float(cells["mean return"]) == pytest.approx(float(outputs["played"][2]), rel=1e-3)
    assert comparison.find(".//td").text == NAME and comparison.find(".//script") is None
    assert comparison.findall(".//li")[-1].text.startswith(f"{NAME} failed")
