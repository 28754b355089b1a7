"""The plot of a training run."""

from pathlib import Path

from foveate.io.plots import figure_file


def plot_curves(history: list[dict[str, float]], path: Path) -> None:
    epochs = range(1, len(history) + 1)
    with figure_file(path, columns=2) as (left, right):
        for name in history[0]:
            axes = left if name == "loss" else right
            axes.plot(epochs, [epoch[name] for epoch in history], marker=".", label=name)
        for axes, title in [(left, "Training"), (right, "Validation")]:
            axes.set(title=title, xlabel="epoch")
            axes.legend()
