"""What every page is given."""

from dataclasses import dataclass
from pathlib import Path

from daq.dashboard.feed import Feed
from daq.store.store import Store


@dataclass(frozen=True)
class Site:
    feed: Feed
    named_store: Path | None
    profiles: Path

    @property
    def store(self) -> Store:
        status = self.feed.status
        return Store(self.named_store or (status["store"] if status else "runs"))
