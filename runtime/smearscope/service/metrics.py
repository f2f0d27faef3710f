"""Prometheus metrics. Every label value comes from a fixed list, so none can name a specimen."""

from collections import Counter as Counts
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from smearscope.analysis.field import FieldResult, Status
from smearscope.labels import LABELS
from smearscope_device.acquisition import FAULTS
from smearscope_proto.v1.result_pb2 import Provenance

_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self, provenance: Provenance) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(namespace="smearscope", registry=registry)
        build = ("software_version", "model_version", "backend", "device")
        Info("smearscope_build", "What is running", registry=registry).info(
            {name: getattr(provenance, name) for name in build}
        )
        self.queue_depth = Gauge(
            "smearscope_queue_depth", "Calls waiting or being analysed", registry=registry
        )
        self._stage_seconds = Histogram(
            "smearscope_stage_seconds",
            "Time that a field spent in a stage",
            ["stage"],
            buckets=_BUCKETS_S,
            registry=registry,
        )

        def counter(name: str, meaning: str, label: str, values: tuple[str, ...]) -> Counter:
            made = Counter(f"smearscope_{name}", meaning, [label], registry=registry)
            for value in values:
                made.labels(value)
            return made

        self._fields = counter("fields", "Fields analysed", "status", get_args(Status))
        self._cells = counter("cells", "Cells counted in stored results", "label", LABELS)
        self._dropped_frames = counter(
            "dropped_frames", "Faulty frames, each of which cost its set", "fault", FAULTS
        )

    def record_field(self, field: FieldResult) -> None:
        self._fields.labels(field.status).inc()
        for stage, seconds in field.stage_seconds.items():
            self._stage_seconds.labels(stage).observe(seconds)

    def record_counts(self, counts: Counts[str]) -> None:
        for label, count in counts.items():
            self._cells.labels(label).inc(count)

    def record_fault(self, fault: str) -> None:
        self._dropped_frames.labels(fault).inc()
