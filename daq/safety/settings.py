"""The `[[limit]]` and `[safety]` sections of a bench file."""

from daq.safety.rules import Limit, Safety
from daq.toml_file import Section


class SafetySections(Section):
    limit: tuple[Limit, ...] = ()
    safety: Safety = Safety()
