"""A synthetic broadcast, played into the real daemon."""

from monitor.demo.scenario import run_demo

__all__ = ["run_demo"]
