"""What someone who is asked to approve a version gets to see."""

from savedflow.flows.presenting.markdown import page, table, text
from savedflow.releases.log import View
from savedflow.releases.rollouts.stages import Rollout, StageStep


def question(rollout: Rollout, step: StageStep, view: View) -> tuple[str, str]:
    """The title, and a page with the candidate's metrics beside those of the label's version."""
    title = f"Move {step.label} of {rollout.name} to version {step.version}?"
    current = view.state.label(step.label).version
    columns = {f"Version {step.version} (candidate)": view.state.find(step.version)}
    if current is not None:
        columns[f"Version {current} (current)"] = view.state.find(current)
    metrics = [kept.metrics if kept else {} for kept in columns.values()]
    rows = [
        (name, *(f"{own[name]:.6g}" if name in own else "" for own in metrics))
        for name in sorted({name for own in metrics for name in own})
    ]
    labels = f"Labels: {text(view.state.describe_labels() or 'none')}."
    shown = table(("Metric", *columns), rows) or "No metrics were recorded."
    advice = "A rejection returns the labels that are on the candidate to where they were."
    return title, page(title, {"": "\n\n".join([shown, f"{labels} {advice}"])})
