"""One self-contained HTML file for one model or several."""

from credibly.reporting.page import Known, report, write_report

__all__ = ["Known", "report", "write_report"]
