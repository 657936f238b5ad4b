"""Fitted classifiers and models of format 1, which held their internal parts as they were."""

from typing import Any


def upgrade(class_name: str, state: dict[str, Any]) -> dict[str, Any]:
    return state
