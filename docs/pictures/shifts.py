"""Draw shifts.png, the picture of label shift and covariate shift."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit
from scipy.stats import norm

logits = np.linspace(-7, 6, 400)
negative, positive = norm.pdf(logits, -2.4, 1.4), norm.pdf(logits, 0.6, 1.4)
rows = 0.85 * negative + 0.15 * positive
chance, moved = 0.15 * positive / rows, norm.pdf(logits, -0.8, 1.25)
panels = {
    "Validation": (0.85 * negative, 0.15 * positive),
    "Label shift: the mix changes": (0.55 * negative, 0.45 * positive),
    "Covariate shift: the inputs move": (moved * (1 - chance), moved * chance),
}
figure = Figure(figsize=(10, 2.9), layout="constrained")
for axes, (title, (no, yes)) in zip(
    figure.subplots(1, 3, sharey=True), panels.items(), strict=True
):
    for shares, first, colour, name in (
        (no, negative, "#667085", "negatives"),
        (yes, positive, "#d6333f", "positives"),
    ):
        axes.fill_between(logits, shares, color=colour, alpha=0.4, linewidth=0, label=name)
        axes.axvline(logits[first.argmax()], color=colour, linestyle=":", linewidth=1)
    ticks = np.array([-4.6, -2.2, 0, 2.2, 4.6])
    axes.set_xticks(ticks, [f"{score:.2g}" for score in expit(ticks)])
    axes.set(title=title, xlabel="score", yticks=[], ylim=(0, 0.28))
    axes.spines[["top", "right", "left"]].set_visible(False)
figure.axes[0].legend(frameon=False)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
