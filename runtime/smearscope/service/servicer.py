"""The calls of the `smearscope.v1.Smearscope` service."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import grpc

from smearscope.analysis.analyzer import Analyzer
from smearscope.analysis.differential import FULL_COUNT
from smearscope.analysis.field import Field, FieldResult
from smearscope.analysis.tally import Tally
from smearscope.errors import BackendError, InputError
from smearscope.records.store import ResultStore
from smearscope.scanning.count import Controls
from smearscope.scanning.rig import Rig
from smearscope.scanning.scan import check_resumable, scan
from smearscope.service.messages import checked_text, field_of, progress_message
from smearscope.service.metrics import Metrics
from smearscope.service.scans import RunningScan
from smearscope_device.microscope import Microscope
from smearscope_device.protocols import DeviceError
from smearscope_proto.v1 import service_pb2 as pb
from smearscope_proto.v1.result_pb2 import SpecimenResult
from smearscope_proto.v1.service_pb2_grpc import SmearscopeServicer

QUEUE_CAPACITY = 8
_USUAL_PAGE, _LARGEST_PAGE = 100, 1000
_MAX_STREAM_FIELDS = 20_000

type Context = grpc.ServicerContext


class Servicer(SmearscopeServicer):
    def __init__(
        self, analyzer: Analyzer, store: ResultStore, microscope: Rig | Microscope | None
    ) -> None:
        self.metrics = Metrics(analyzer.provenance())
        self.metrics.queue_depth.set_function(lambda: self._queue_depth)
        self.is_ready = False
        self._analyzer, self._store, self._microscope = analyzer, store, microscope
        self._lock, self._starting = threading.Lock(), threading.Lock()
        self._queue_depth = 0
        self._scans: dict[str, RunningScan] = {}

    def Analyze(self, request: pb.AnalyzeRequest, context: Context) -> SpecimenResult:
        with _statuses(context), self._queue_place(context):
            tally = self._new_tally(request.specimen_id, context)
            try:
                tally.add(self._analyze(field_of(request)))
            except InputError:
                self.metrics.record_field(FieldResult("", "error"))
                raise
            return self._save(tally)

    def AnalyzeStream(
        self, request_iterator: Iterator[pb.AnalyzeRequest], context: Context
    ) -> Iterator[pb.AnalyzeProgress]:
        tally = None
        # A stream keeps its place, so that a full queue cannot end a specimen half way.
        with _statuses(context), self._queue_place(context):
            for number, request in enumerate(request_iterator, 1):
                if number > _MAX_STREAM_FIELDS:
                    raise InputError(f"a specimen has {_MAX_STREAM_FIELDS:,} fields at most")
                tally = tally or self._new_tally(request.specimen_id, context)
                source = checked_text(request.source, "source")
                try:
                    result = self._analyze(field_of(request))
                except InputError as error:
                    result = FieldResult(source, "error", str(error))
                    self.metrics.record_field(result)
                yield progress_message(result, tally.add(result), request.want_pictures)
            if tally is None:
                raise InputError("the stream had no field")
            if context.is_active():
                yield pb.AnalyzeProgress(result=self._save(tally))

    def StartScan(self, request: pb.StartScanRequest, context: Context) -> pb.ScanStatus:
        # Homing a stage takes a while, and other calls must not wait for it.
        with _statuses(context), self._starting, ExitStack() as opened:
            if (microscope := self._microscope) is None:
                context.abort(
                    grpc.StatusCode.FAILED_PRECONDITION,
                    "there is no camera: start `smearscope serve` with --config",
                )
            if any(each.status.state == "running" for each in self._scans.values()):
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, "a scan is already running")
            saved = self._stored(request.resume_id, context, True) if request.resume_id else None
            tally = self._new_tally(saved.specimen_id if saved else request.specimen_id, context)
            if isinstance(microscope, Rig):
                objective = checked_text(request.objective, "objective")
                microscope = opened.enter_context(microscope.microscope(objective))
            if saved:
                version = self._analyzer.bundle.version
                check_resumable(saved, request.specimen_id, microscope, version)
            target = request.target_cells if request.HasField("target_cells") else FULL_COUNT
            running = RunningScan(
                partial(scan, microscope, self._analyze, tally, target),
                Controls(request.max_fields, saved, on_fault=self.metrics.record_fault),
                tally,
                microscope.devices.unvalidated,
                self._save,
                opened.pop_all(),
            )
            self._scans = {tally.id: running}
            return running.status

    def WatchScan(self, request: pb.ResultId, context: Context) -> Iterator[pb.ScanStatus]:
        return self._scan(request.id, context).watch(context.is_active)

    def CancelScan(self, request: pb.ResultId, context: Context) -> pb.ScanStatus:
        return self._scan(request.id, context).cancel()

    def GetResult(self, request: pb.ResultId, context: Context) -> SpecimenResult:
        return self._stored(request.id, context, with_fields=True)

    def GetCounts(self, request: pb.ResultId, context: Context) -> SpecimenResult:
        return self._stored(request.id, context, with_fields=False)

    def ListResults(
        self, request: pb.ListResultsRequest, context: Context
    ) -> pb.ListResultsResponse:
        with _statuses(context):
            token = request.page_token
            if token and not (token.isdecimal() and len(token) < 19):
                raise InputError("page_token is not one that this service gave")
            size = min(request.page_size or _USUAL_PAGE, _LARGEST_PAGE)
            results, before = self._store.page(size, int(token) if token else None)
        return pb.ListResultsResponse(results=results, next_page_token=str(before or ""))

    def GetStatus(self, request: pb.GetStatusRequest, context: Context) -> pb.Status:
        return pb.Status(
            provenance=self._analyzer.provenance(),
            backend_reason=self._analyzer.backend_reason,
            queue_depth=self._queue_depth,
            queue_capacity=QUEUE_CAPACITY,
            has_microscope=self._microscope is not None,
            scan=next((each.status for each in self._scans.values()), None),
        )

    def stop(self) -> None:
        """Refuses new work, and saves a running scan."""
        with self._starting:
            self.is_ready = False
        for running in self._scans.values():
            running.cancel()

    @contextmanager
    def _queue_place(self, context: Context) -> Iterator[None]:
        with self._lock:
            if self._queue_depth >= QUEUE_CAPACITY:
                context.abort(
                    grpc.StatusCode.RESOURCE_EXHAUSTED,
                    f"the queue is full, with {QUEUE_CAPACITY} calls: try again shortly",
                )
            self._queue_depth += 1
        try:
            yield
        finally:
            with self._lock:
                self._queue_depth -= 1

    def _new_tally(self, specimen_id: str, context: Context) -> Tally:
        if not self.is_ready:
            context.abort(grpc.StatusCode.UNAVAILABLE, "the service is starting or stopping")
        return self._analyzer.new_tally(checked_text(specimen_id, "specimen_id"))

    def _analyze(self, field: Field) -> FieldResult:
        result = self._analyzer.analyze_field(field)
        self.metrics.record_field(result)
        return result

    def _save(self, tally: Tally) -> SpecimenResult:
        result = tally.result()
        self._store.save(result)
        self.metrics.record_counts(tally.counts)
        return result

    def _scan(self, scan_id: str, context: Context) -> RunningScan:
        if (running := self._scans.get(scan_id)) is None:
            context.abort(grpc.StatusCode.NOT_FOUND, "that is not the latest scan's id")
        return running

    def _stored(self, result_id: str, context: Context, with_fields: bool) -> SpecimenResult:
        with _statuses(context):
            if (result := self._store.get(result_id, with_fields)) is None:
                context.abort(grpc.StatusCode.NOT_FOUND, "no stored result has that id")
        return result


@contextmanager
def _statuses(context: Context) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
    except DeviceError as error:
        context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
    except BackendError as error:
        context.abort(grpc.StatusCode.INTERNAL, str(error))
    except sqlite3.Error as error:
        context.abort(grpc.StatusCode.INTERNAL, f"the result store failed: {error}")
