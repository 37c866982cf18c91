"""The Lightning callback."""

from .lightning import ScalingAdvisor

__all__ = ["ScalingAdvisor"]
