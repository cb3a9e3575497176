"""The manual's picture of time against rows."""

from matplotlib.figure import Figure

COLOURS = ["#0072B2", "#D55E00", "#E69F00", "#009E73"]


def main(seconds, path):
    """`seconds` maps each contender to pairs of rows and seconds."""
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    ax = figure.subplots()
    for (name, points), colour in zip(seconds.items(), COLOURS, strict=False):
        ax.loglog(*zip(*points, strict=True), "o-", color=colour, label=name)
    ax.set(xlabel="Rows", ylabel="Seconds", title="Gaussian, 10 columns: fit and leave-one-out")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
    ax.grid(color="0.92")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, loc="upper right")
    figure.savefig(path, dpi=130)
