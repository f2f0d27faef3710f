"""A scan in the background, which callers can watch and cancel."""

import logging
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

from smearscope.analysis.field import FieldResult
from smearscope.analysis.tally import Tally
from smearscope_device.protocols import DeviceError
from smearscope_proto.v1.service_pb2 import ScanStatus

_log = logging.getLogger(__name__)
_WATCHER_CHECK_S = 1.0


class RunningScan:
    """Plays `fields`, then calls `save` however the scan ended. Its status ends after that."""

    def __init__(
        self,
        fields: Generator[FieldResult],
        tally: Tally,
        unvalidated: str,
        save: Callable[[Tally], object],
    ) -> None:
        self._tally, self._unvalidated = tally, unvalidated
        self._changed = threading.Condition()
        self._cancelled = threading.Event()
        self._fields_done = 0
        self._publish("running")
        self._thread = threading.Thread(target=self._run, args=(fields, save), name="scan")
        self._thread.start()

    def cancel(self) -> ScanStatus:
        self._cancelled.set()
        self._thread.join()
        return self.status

    def watch(self, is_wanted: Callable[[], bool]) -> Iterator[ScanStatus]:
        sent = None
        while is_wanted() and (sent is None or sent.state == "running"):
            with self._changed:
                if self.status is sent:
                    self._changed.wait(_WATCHER_CHECK_S)
            if self.status is not sent:
                yield (sent := self.status)

    def _run(self, fields: Generator[FieldResult], save: Callable[[Tally], object]) -> None:
        state, reason = "done", ""
        try:
            try:
                with closing(fields):
                    for _ in fields:
                        self._fields_done += 1
                        self._publish("running")
                        if self._cancelled.is_set():
                            state = "cancelled"
                            self._tally.stopped_early("it was cancelled")
                            break
            finally:
                save(self._tally)
        except Exception as error:  # A watcher must always see the scan end.
            _log.error("The scan failed: %s", error, exc_info=not isinstance(error, DeviceError))
            state, reason = "failed", str(error)
        self._publish(state, reason)

    def _publish(self, state: str, reason: str = "") -> None:
        with self._changed:
            self.status = ScanStatus(
                id=self._tally.id,
                state=state,
                reason=reason,
                fields_done=self._fields_done,
                white_cells=self._tally.white_cells,
                counts=self._tally.counts,
                unvalidated=self._unvalidated,
            )
            self._changed.notify_all()
