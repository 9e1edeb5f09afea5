from splitter.planning.models.characteristics import Characteristic, Value
from splitter.planning.models.functions import Function
from splitter.planning.models.locks import Lock, Release
from splitter.planning.models.providers import AggregationLevel, Cube, Multiprovider, Part
from splitter.planning.models.sequences import Sequence, SequenceStep, Variant

__all__ = [
    "AggregationLevel",
    "Characteristic",
    "Cube",
    "Function",
    "Lock",
    "Multiprovider",
    "Part",
    "Release",
    "Sequence",
    "SequenceStep",
    "Value",
    "Variant",
]
