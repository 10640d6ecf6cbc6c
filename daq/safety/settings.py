"""The `[[limit]]` and `[safety]` sections of a bench file."""

from daq.bench.toml_file import Section
from daq.safety.rules import Limit, Safety


class SafetySections(Section):
    limit: tuple[Limit, ...] = ()
    safety: Safety = Safety()
