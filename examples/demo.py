"""savedflow from end to end, through its Prefect flows and without TensorFlow.

Run it with `make demo`, or with `make demo MODEL=path` to convert a model of your own.
"""

import os
import shlex
import shutil
import sys
import textwrap
from pathlib import Path

OUTPUT = Path(__file__).resolve().parents[1] / "demo-output"
PREFECT_HOME = OUTPUT / "prefect"

# Prefect needs these when it is imported.
PREFECT_HOME.mkdir(parents=True, exist_ok=True)
os.environ.update(PREFECT_HOME=str(PREFECT_HOME), DO_NOT_TRACK="1")
os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")

import numpy as np  # noqa: E402

import savedflow as sf  # noqa: E402
from savedflow import flows  # noqa: E402

CENTRES = np.array([[0, 3], [3, -2], [-3, -2]], "float32")
FAULTS = {30: ", which has diverged", 50: ", with two clouds mixed up"}


class Classifier(sf.Module):
    """Says which of three clouds a point belongs to."""

    def __init__(self):
        self.weights = sf.Variable(np.zeros((2, 3), "float32"))
        self.bias = sf.Variable(np.zeros(3, "float32"))

    @sf.function(input_signature=[sf.TensorSpec([None, 2], "float32")])
    def __call__(self, points):
        logits = points @ self.weights + self.bias
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return {"cloud": logits.argmax(axis=1), "chances": odds / odds.sum(axis=1, keepdims=True)}


def convert(source, folder):
    print(f"\n1. Converting {source} to a Zarr archive and back")
    archive = flows.convert_model(source, folder / "archive")
    back = flows.convert_model(archive.destination, folder / "back", layout="savedmodel")
    checked = sf.verify(archive.destination)
    print(f"   verified: {checked.tensors} tensors in {checked.files} files")
    difference = sf.diff(source, back.destination)
    if not difference.same:
        sys.exit(f"The copy differs from the original:\n{difference.to_json()}")
    print("   compared: graph, files and every tensor equal the original's")


def train(model, checkpoints):
    """Writes a checkpoint every 10 steps, with the model's answers for three points.

    The third is spoilt, as after a loss spike. The fifth holds the clouds in another order, which
    only the answers can show.
    """
    random = np.random.default_rng(0)
    checkpoints.mkdir()
    for step in range(1, 51):
        clouds = random.integers(3, size=64)
        points = (CENTRES[clouds] + random.normal(size=(64, 2))).astype("float32")
        errors = (np.eye(3)[clouds] - model(points)["chances"]) / len(points)
        model.weights.assign_add(0.1 * points.T @ errors)
        model.bias.assign_add(0.1 * errors.sum(axis=0))
        if step % 10 == 0:
            weights = model.weights.numpy() * np.float32(np.nan if step == 30 else 1)
            weights = weights[:, ::-1] if step == 50 else weights
            checkpoint = checkpoints / f"step-{step}.npz"
            sf.record_answers(checkpoint, CENTRES, model(CENTRES))
            np.savez(checkpoint, weights=weights, bias=model.bias.numpy())
            print(f"   wrote {checkpoint.name}{FAULTS.get(step, '')}")


def serve(folder):
    print("\n2. Saving a NumPy classifier once, as the template")
    model = Classifier()
    template = flows.save_model(model, folder / "template").destination

    print("\n3. Training")
    train(model, folder / "checkpoints")

    print("\n4. Watching the checkpoints, and publishing those that pass the gates")

    def tell(handled):
        name = Path(handled.checkpoint).name
        if handled.outcome == "published":
            print(f"   {name}: published as version {handled.version}")
        else:
            reason = handled.reason.replace(f"{folder}/", "")
            print(f"   {name}: {handled.outcome}", textwrap.indent(reason, " " * 6), sep="\n")

    base = folder / "serving"
    flows.watch_checkpoints(
        folder / "checkpoints", base, template=template, policy="all", settle=0, on_result=tell
    )

    live = sf.history(base).versions[0]
    print(f"\n5. Loading version {live.number}, whose answers have {live.answers}, and predicting")
    answer = flows.load_model(base).signatures["serving_default"](points=CENTRES)
    for point, cloud, chances in zip(CENTRES, answer["cloud"], answer["chances"], strict=True):
        print(f"   {point.tolist()} is in cloud {cloud}, with probability {chances[cloud]:.2f}")


def main():
    own = os.environ.get("MODEL")
    folder = OUTPUT / "models"
    if own and sf.Location(folder).contains(sf.Location(own)):
        sys.exit(f"The demo replaces {folder}, so copy {own} out of it first.")
    shutil.rmtree(folder, ignore_errors=True)
    server = os.environ.get("PREFECT_API_URL")
    print("Using your Prefect server." if server else "Starting a temporary Prefect server...")
    convert(own or os.path.relpath(Path(__file__).with_name("sentiment")), folder)
    if not own:
        serve(folder)
    print(f"\nThe models are in {os.path.relpath(folder)}.", end=" ")
    if server:
        print("The runs are in your Prefect server's UI.")
        return
    prefect = Path(sys.executable).with_name("prefect")
    home, program = (shlex.quote(os.path.relpath(path)) for path in (PREFECT_HOME, prefect))
    print("To see the runs at http://127.0.0.1:4200, run:\n")
    print(f"  PREFECT_HOME={home} PREFECT_SERVER_ANALYTICS_ENABLED=false {program} server start")


if __name__ == "__main__":
    try:
        main()
    except sf.SavedflowError as error:
        sys.exit(f"savedflow: {error}")
