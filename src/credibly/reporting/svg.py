"""A figure as SVG, laid out and drawn in one pass each, where `savefig` would take four."""

import io
from functools import lru_cache
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox

from credibly.plot.style import PADS, layout

_POINTS_PER_INCH = 72
_RASTER_DPI = 160
# A heading that juts out further than this, in points, juts out less once the panel is widened.
_MOST_OVERHANG = 16


@lru_cache(maxsize=4096)
def _size_of(text: str, font: FontProperties, is_math: Any) -> tuple[float, float, float]:
    return text_to_path.get_text_width_height_descent(text, font, is_math)


class _Renderer(RendererSVG):
    """Figures share most of their words and numbers, so each is measured once."""

    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: Any
    ) -> tuple[float, float, float]:
        return _size_of(s, prop.copy(), ismath)


class Canvas(FigureCanvasSVG):
    """An SVG canvas, whose `figure` is drawn on and then `finished` once."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(Figure((width, height), _POINTS_PER_INCH, facecolor="white"))
        self.figure.set_layout_engine("none")
        self._text = io.StringIO()
        width_points, height_points = self.figure.bbox.size
        vector = _Renderer(  # type: ignore[no-untyped-call]
            width_points, height_points, self._text, image_dpi=_RASTER_DPI, metadata={"Date": None}
        )
        self._renderer: Any = MixedModeRenderer(self.figure, width, height, _RASTER_DPI, vector)

    def get_renderer(self) -> Any:
        return self._renderer

    def finished(self) -> bytes:
        figure, (ax, *others) = self.figure, self.figure.axes
        if others or figure.texts or figure.legends or ax.get_aspect() != "auto":
            layout().execute(figure)
        elif self._fill(ax) > _MOST_OVERHANG:
            self._fill(ax)
        figure.draw(self._renderer)
        self._renderer.finalize()
        return self._text.getvalue().encode()

    def _fill(self, ax: Axes) -> float:
        """Give a lone panel all the room that its labels leave. Returns their overhang at right."""
        inner, page = ax.bbox.frozen(), self.figure.bbox
        outer = ax.get_tightbbox(self._renderer, for_layout_only=True)
        assert outer is not None
        room = page.padded(*(-_POINTS_PER_INCH * pad for pad in PADS))
        box = Bbox(room.get_points() + inner.get_points() - outer.get_points())
        if min(box.size) > 0:
            ax.set_position(box.transformed(self.figure.transFigure.inverted()))
        return float(outer.x1 - inner.x1)
