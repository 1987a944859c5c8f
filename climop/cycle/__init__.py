"""One scheduled forecast, from fetching its state to publishing it."""

from climop.cycle.runner import run_pipeline

__all__ = ["run_pipeline"]
