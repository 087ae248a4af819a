"""An evaluation as one self-contained HTML page."""

from igre.evaluation.report.page import write_report

__all__ = ["write_report"]
