"""Which of a device's requests may yet be answered.

An RTU reply does not say which request it answers, and can come at any time after a timeout. All
that is certain is that a device answers in order. So a reply is put down to the earliest request
that could have drawn it, and that settles every request before. A read is sent only when no reply
of its form can still come; until then a probe of another form goes out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from daq.sources.modbus.requests import Request


@dataclass(slots=True)
class _Sendings:
    """The numbers of the first and last sendings of one request that are not settled."""

    first: int
    last: int
    last_s: float


class Unanswered:
    def __init__(self) -> None:
        self._sent = 0
        self._requests: dict[Request, _Sendings] = {}

    def __bool__(self) -> bool:
        return bool(self._requests)

    def add(self, request: Request, now_s: float) -> None:
        self._sent += 1
        earlier = self._requests.get(request)
        first = earlier.first if earlier else self._sent
        self._requests[request] = _Sendings(first, self._sent, now_s)

    def forget(self, before_s: float) -> None:
        self._requests = {
            request: sent for request, sent in self._requests.items() if sent.last_s >= before_s
        }

    def settle(self, reply: bytes) -> list[Request]:
        """Take a reply, and return the requests that could have drawn it."""
        causes = [request for request in self._requests if request.may_draw(reply)]
        if causes:
            settled = min([self._requests[request].first for request in causes])
            for request, sent in list(self._requests.items()):
                if sent.last <= settled:
                    del self._requests[request]
                else:
                    sent.first = max(sent.first, settled + 1)
        return causes

    def blocks(self, request: Request) -> int:
        """The number of the last sending whose reply could pass for this request's, or 0."""
        return max((sent.last for sent in self._alike(request)), default=0)

    def contradicts(self, write: Request) -> bool:
        """Whether another value for the same address may be what the device took last."""
        return any(
            other != write and other.is_write and other.message[2:4] == write.message[2:4]
            for other in self._requests
        )

    def choose_probe(self, blocked: Request, candidates: Sequence[Request]) -> Request:
        """The first candidate whose reply would settle all that blocks a request.

        Keeping to one probe while a device is silent leaves the others fresh for later.
        """
        barrier = self.blocks(blocked)

        def settles(probe: Request) -> int:
            return min([barrier + 1, *(sent.first for sent in self._alike(probe))])

        return max(candidates, key=settles)

    def _alike(self, request: Request) -> list[_Sendings]:
        head = request.reply_head
        return [sent for other, sent in self._requests.items() if other.reply_head == head]
