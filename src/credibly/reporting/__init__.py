"""One self-contained HTML file for one model or several."""

from credibly.reporting.page import report, write_report

__all__ = ["report", "write_report"]
