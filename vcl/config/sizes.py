"""Whole numbers with a limit far above real use, so that a slip such as `1e9` fails at planning."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from vcl.config.section import OnlyTakesTime

Size = Annotated[PositiveInt, Field(le=10_000)]
"""A width, a length, or a number of classes, videos or machines."""
SizeOrZero = Annotated[NonNegativeInt, Field(le=10_000)]
BatchSize = Annotated[PositiveInt, Field(le=100_000)]
Epochs = Annotated[PositiveInt, Field(le=100_000), OnlyTakesTime()]
Episodes = Annotated[PositiveInt, Field(le=10_000_000), OnlyTakesTime()]
Updates = Annotated[NonNegativeInt, Field(le=10_000_000), OnlyTakesTime()]
StoredPerClass = Annotated[NonNegativeInt, Field(le=1_000_000), OnlyTakesTime()]
