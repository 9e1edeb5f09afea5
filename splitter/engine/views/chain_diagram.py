"""Lays a chain out for an SVG, from left to right."""

from collections.abc import Mapping, Sequence
from typing import Any

from splitter.engine.rules import chain_graph

WIDTH, HEIGHT, GAP_X, GAP_Y, MARGIN = 170, 54, 96, 30, 34
TONES = {"success": "good", "error": "bad", "always": "idle"}


def draw(nodes: Sequence[chain_graph.Node], looks: Mapping[str, dict[str, str]]) -> dict[str, Any]:
    """Lays out a chain as a picture. `looks` gives each process its `tone`, `caption` and `url`."""
    corners = {
        node.name: (2 + column * (WIDTH + GAP_X), MARGIN + row * (HEIGHT + GAP_Y))
        for column, stack in enumerate(chain_graph.columns(nodes))
        for row, node in enumerate(stack)
    }
    boxes, arrows = [], []
    for node in nodes:
        x, y = corners[node.name]
        waits = f"waits for {node.wait_for}" if len(node.links) > 1 else ""
        boxes.append({"name": node.name, "x": x, "y": y, "waits": waits, **looks[node.name]})
        arrows += [_arrow(corners[name], (x, y), on) for name, on in node.links]
    return {
        "boxes": boxes,
        "arrows": arrows,
        "width": max((x for x, _ in corners.values()), default=0) + WIDTH + 2,
        "height": max((y for _, y in corners.values()), default=0) + HEIGHT + MARGIN,
    }


def _arrow(source: tuple[int, int], target: tuple[int, int], on: str) -> dict[str, Any]:
    x1, y1, x2, y2 = source[0] + WIDTH, source[1] + HEIGHT // 2, target[0], target[1] + HEIGHT // 2
    half = GAP_X // 2
    if x2 - x1 == GAP_X:
        middle, path = (y1 + y2) // 2, f"M{x1},{y1} C{x1 + half},{y1} {x2 - half},{y2} {x2},{y2}"
    else:
        # Past other columns it runs in the gap between two rows, so that it crosses no box.
        middle = target[1] - GAP_Y // 2
        path = (
            f"M{x1},{y1} C{x1 + half},{y1} {x1 + half},{middle} {x1 + GAP_X},{middle} "
            f"H{x2 - GAP_X} C{x2 - half},{middle} {x2 - half},{y2} {x2},{y2}"
        )
    label = on if on == "always" else f"on {on}"
    return {"path": path, "x": (x1 + x2) // 2, "y": middle - 4, "label": label, "tone": TONES[on]}
