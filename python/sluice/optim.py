"""Optimizers and schedules, with PyTorch's update rules and defaults."""

from ._native.optim import *
