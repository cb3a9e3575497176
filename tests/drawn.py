"""Reading back what a plot drew."""

import itertools

import numpy as np
from matplotlib.text import Text


def artists(drawing, gid):
    return drawing.findobj(lambda artist: artist.get_gid() == gid)


def one(drawing, gid):
    (artist,) = artists(drawing, gid)
    return artist


def slope(line):
    return np.polyfit(*line.get_data(), 1)[0]


def band_at(band, x):
    """The lower and upper edge of a filled band at one of its own x values."""
    vertices = band.get_paths()[0].vertices
    heights = vertices[np.isclose(vertices[:, 0], x), 1]
    return heights.min(), heights.max()


def words(drawing):
    return " ".join(" ".join(t.get_text() for t in drawing.figure.findobj(Text)).split())


def assert_legible(drawing):
    """No text leaves the figure or overlaps other text, and no legend covers a panel."""
    figure = drawing.figure
    figure.draw_without_rendering()
    texts, legends = list(figure.texts), list(figure.legends)
    for ax in figure.axes:
        texts += [*ax.texts, ax._left_title, ax.xaxis.label, ax.yaxis.label]
        legends += filter(None, [ax.get_legend()])
        for axis in (ax.xaxis, ax.yaxis):
            low, high = sorted(axis.get_view_interval())
            texts += [t.label1 for t in axis.get_major_ticks() if low <= t.get_loc() <= high]
    texts += [text for legend in legends for text in legend.get_texts()]
    boxes = [
        (t.get_text(), t.get_window_extent()) for t in texts if t.get_visible() and t.get_text()
    ]
    for text, box in boxes:
        assert figure.bbox.contains(*box.min), text
        assert figure.bbox.contains(*box.max), text
    for (first, a), (second, b) in itertools.combinations(boxes, 2):
        assert not a.padded(-0.5).overlaps(b), (first, second)
    for legend, ax in itertools.product(legends, figure.axes):
        assert not legend.get_window_extent().overlaps(ax.bbox)
