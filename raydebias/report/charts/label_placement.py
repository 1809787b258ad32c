"""Finds a place for each of a plot's labels, where it covers no mark and no other label."""

import itertools
from dataclasses import dataclass

import numpy as np

from raydebias.report.charts.description import Plot

# Lengths are in ems, the size of the labels' type.
_LETTER_WIDTH = 0.68
_LINE_HEIGHT = 1.2
_CLEARANCE = 0.6  # from a label to the middle of a mark
_DISTANCES = (0.9, 1.6, 2.6, 4.0, 6.0, 9.0)
_DIRECTIONS = 16
# What a place costs for each thing that it does. Each em of distance costs 1.
_COST_OF_LEAVING_THE_PLOT = 10_000
_COST_OF_COVERING_A_LABEL = 1_000
_COST_OF_COVERING_A_MARK = 100
_COST_OF_CROSSING_A_LINE = 3


@dataclass(frozen=True)
class Label:
    text: str
    target: tuple[float, float]  # what it points to
    centre: tuple[float, float]
    colour: str | None  # a line's. A mark's label is bold, in the colour of all text


def _strokes(plot: Plot) -> list[np.ndarray]:
    """Returns the corners of every line and error bar."""
    strokes = [line.places for line in plot.lines]
    for mark in plot.marks:
        if mark.x_interval:
            strokes.append(np.array([(x, mark.y) for x in mark.x_interval]))
        if mark.y_interval:
            strokes.append(np.array([(mark.x, y) for y in mark.y_interval]))
    return strokes


def _places_along(stroke: np.ndarray) -> np.ndarray:
    """Returns places about half an em apart."""
    travelled = np.cumsum(np.linalg.norm(np.diff(stroke, axis=0, prepend=stroke[:1]), axis=1))
    stops = np.linspace(0, travelled[-1], min(2_000, 2 + int(2 * travelled[-1])))
    return np.column_stack([np.interp(stops, travelled, coordinate) for coordinate in stroke.T])


def _count_near(centres: np.ndarray, reach: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Counts, for each centre, the places that are within reach of it on both axes."""
    return (np.abs(centres[:, None] - places) < reach).all(axis=2).sum(axis=1)


def place_labels(plot: Plot, width: float, height: float) -> list[Label]:
    """Places the labels in turn, each as near to its target as it can be. The plot's size is in ems."""
    wanted: list[tuple[str, tuple[float, float], str | None]]
    wanted = [(mark.label, (mark.x, mark.y), None) for mark in plot.marks if mark.label]
    wanted += [(line.label, tuple(line.places[-1].tolist()), line.colour) for line in plot.lines if line.label]
    if not wanted:
        return []
    size = np.array([width, height])
    corner, far_corner = np.array([plot.x.limits, plot.y.limits]).T
    ems_a_unit = size / (far_corner - corner)

    def in_ems(places: object) -> np.ndarray:
        return (np.array(places) - corner) * ems_a_unit

    path_marks = [place for line in plot.lines if line.label for place in line.places.tolist()]
    marks = in_ems([*([mark.x, mark.y] for mark in plot.marks), *path_marks])
    strokes = [_places_along(in_ems(stroke)) for stroke in _strokes(plot) if len(stroke)]
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)
    distances, angles = np.array(list(itertools.product(_DISTANCES, angles))).T
    directions = np.column_stack([np.cos(angles), np.sin(angles)])

    labels = []
    boxes: list[tuple[np.ndarray, np.ndarray]] = []  # each placed label's centre and half size
    for text, target, colour in wanted:
        half_size = np.array([_LETTER_WIDTH * len(text), _LINE_HEIGHT]) / 2
        centres = in_ems(target) + directions * (distances[:, None] + half_size)
        is_outside = ((centres < half_size) | (centres > size - half_size)).any(axis=1)
        costs = distances + _COST_OF_LEAVING_THE_PLOT * is_outside
        costs += _COST_OF_COVERING_A_MARK * _count_near(centres, half_size + _CLEARANCE, marks)
        for stroke in strokes:
            costs += _COST_OF_CROSSING_A_LINE * (_count_near(centres, half_size, stroke) > 0)
        for other_centre, other_half_size in boxes:
            costs += _COST_OF_COVERING_A_LABEL * _count_near(centres, half_size + other_half_size, other_centre[None])
        best = centres[costs.argmin()]
        boxes.append((best, half_size))
        labels.append(Label(text, target, tuple((corner + best / ems_a_unit).tolist()), colour))
    return labels
