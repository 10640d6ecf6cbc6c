"""The `[[limit]]` and `[safety]` sections of a bench file."""

from dataclasses import dataclass, field

from daq.safety.rules import Limit, Safety
from daq.tables import Table


@dataclass(frozen=True, kw_only=True)
class SafetySections(Table):
    limit: tuple[Limit, ...] = ()
    safety: Safety = field(default_factory=Safety)
