"""The Prefect UI in a real browser.

With ``--basetemp /tmp/ui``, this leaves the picture for ``docs/ui.png`` in ``/tmp/ui/ml``.
"""

import base64
import shutil

import numpy as np
import prefect
import pytest
from playwright.sync_api import expect

import savedflow as sf
from savedflow import flows
from savedflow.releases.outcomes import RefusedError

AWKWARD = "<img src=x> | **bold** [link](x)"
SHAPES = {"users": (150_000, 64), "items": (100_000, 64), "head": (64, 1)}


class Scorer(sf.Module):
    def __init__(self):
        for name, shape in SHAPES.items():
            setattr(self, name, sf.Variable(np.zeros(shape, "float32"), name=name))

    @sf.function(input_signature=[sf.TensorSpec([None], "int64")] * 2)
    def __call__(self, user, item):
        return {"score": (self.users[user] * self.items[item]) @ self.head}


def open_report(page, title):
    page.get_by_role("link").filter(has_text=title).click()
    expect(page.get_by_role("table").first).to_be_visible()


def picture(page, height):
    """Without the side bar."""
    return page.screenshot(clip={"x": 256, "y": 0, "width": 1024, "height": height})


def stack(page, pictures, file):
    images = (f'<img src="data:image/png;base64,{base64.b64encode(p).decode()}">' for p in pictures)
    page.goto("about:blank")
    page.set_content(
        f'<div style="display: inline-grid; gap: 4px; background: gray">{"".join(images)}'
    )
    page.locator("div").screenshot(path=file)


def test_a_run_shows_its_tasks_and_its_report(tmp_path_factory, prefect_server, page):
    tag = "ranking"
    folder = tmp_path_factory.mktemp("ml", numbered=False)
    template, base = folder / "templates/scorer", folder / "serving/scorer"
    sf.save(Scorer(), template, durable=False)
    (folder / "runs/scorer").mkdir(parents=True)

    def publish(call, step, value, metrics):
        file = folder / f"runs/scorer/ckpt-{step}.npz"
        np.savez(file, **{name: np.full(shape, value, "float32") for name, shape in SHAPES.items()})
        with prefect.tags(tag):
            call(file, base, template=template, metrics=metrics, durable=False)

    publish(sf.publish, 1000, 1, {"auc": 0.871})
    publish(flows.publish_model, 2000, 2, {"auc": 0.894})
    with pytest.raises(RefusedError):
        publish(flows.publish_model, 3000, np.nan, {AWKWARD: 0})
    prefect_server.task_runs(tag)
    runs = {run["state_name"]: run["id"] for run in prefect_server.flow_runs(tag)}

    def open_run(state):
        page.goto(f"{prefect_server.url}/v2/runs/flow-run/{runs[state]}?tab=Artifacts")
        expect(page.get_by_text(state, exact=True).first).to_be_visible()

    open_run("Published")
    expect(page.get_by_text("publish scorer/ckpt-2000.npz to serving/scorer").first).to_be_visible()
    page.get_by_role("tab", name="Task Runs").click()
    for task in ("open source: scorer/ckpt-2000.npz", "write variables: batch 1 of", "promote: "):
        expect(page.get_by_role("tabpanel").get_by_text(task)).to_be_visible()
    page.get_by_role("tab", name="Artifacts").click()
    for card in ("64.0 MB of 64.0 MB", "UTC: version 2"):
        expect(page.get_by_text(card)).to_be_visible()
    pictures = [picture(page, 830)]
    open_report(page, "Published version 2")
    for cell in ("3 of 3 tensors changed", "auc 0.894", "MB/s", "finite", "serving_default"):
        expect(page.get_by_role("cell", name=cell).first).to_be_visible()
    pictures.append(picture(page, 1100))

    open_run("Published")
    open_report(page, "UTC: version 2")
    table, panel = page.get_by_role("table").first, page.get_by_text("Key", exact=True)
    assert table.evaluate("e => e.getBoundingClientRect().right") <= panel.bounding_box()["x"]

    open_run("Refused")
    open_report(page, "Refused: nothing was published")
    expect(page.get_by_role("row", name="finite failed")).to_contain_text("NaN")
    expect(page.get_by_role("cell", name="bold")).to_have_text(f"{AWKWARD} 0")
    assert page.locator("table img, table a, table strong").count() == 0
    stack(page, pictures, folder / "ui.png")
    for made in ("templates", "runs", "serving"):
        shutil.rmtree(folder / made)
