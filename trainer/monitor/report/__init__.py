"""One self-contained page about some runs: inline SVG and CSS, with no script."""

from trainer.monitor.report.page import render

__all__ = ["render"]
