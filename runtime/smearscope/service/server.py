"""Starts and stops the gRPC and metrics servers."""

import ipaddress
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import prometheus_client
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from smearscope.analysis.analyzer import Analyzer
from smearscope.errors import InputError
from smearscope.records.store import ResultStore
from smearscope.scanning.demo import self_test
from smearscope.scanning.rig import Rig
from smearscope.service.messages import MAX_REQUEST_BYTES
from smearscope.service.servicer import Servicer
from smearscope_device.microscope import Microscope
from smearscope_proto.v1 import service_pb2, service_pb2_grpc

SERVICE_NAME = service_pb2.DESCRIPTOR.services_by_name["Smearscope"].full_name

# Well above the queue's capacity, so that health checks and watchers get through a full queue.
_MAX_CALLS = 64
_STOP_GRACE_S = 30


@dataclass(frozen=True)
class Addresses:
    grpc: str
    http: str


@contextmanager
def serving(
    analyzer: Analyzer,
    wanted: Addresses,
    data_dir: Path,
    microscope: Rig | Microscope | None = None,
) -> Iterator[Addresses]:
    """Gives the bound addresses once the self-test has passed. Port 0 takes a free one."""
    grpc_host, grpc_port = _loopback(wanted.grpc)
    http_host, http_port = _loopback(wanted.http)
    servicer = Servicer(analyzer, ResultStore(data_dir), microscope)
    checks = health.HealthServicer()

    def report_health(status: int) -> None:
        for name in ("", SERVICE_NAME):
            checks.set(name, status)

    report_health(health_pb2.HealthCheckResponse.NOT_SERVING)
    server = grpc.server(
        ThreadPoolExecutor(_MAX_CALLS),
        maximum_concurrent_rpcs=_MAX_CALLS,
        # With gRPC's default, a second server would share the port in silence.
        options=[("grpc.max_receive_message_length", MAX_REQUEST_BYTES), ("grpc.so_reuseport", 0)],
    )
    service_pb2_grpc.add_SmearscopeServicer_to_server(servicer, server)  # type: ignore[no-untyped-call]
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    names = (SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME)
    reflection.enable_server_reflection(names, server)

    with ExitStack() as cleanup:
        try:
            http, _ = prometheus_client.start_http_server(
                http_port, http_host.strip("[]"), servicer.metrics.registry
            )
            cleanup.callback(http.server_close)
            cleanup.callback(http.shutdown)
            grpc_port = server.add_insecure_port(f"{grpc_host}:{grpc_port}")
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"cannot listen on {wanted.grpc} and {wanted.http}: {error}"
            ) from error
        server.start()
        cleanup.callback(lambda: server.stop(_STOP_GRACE_S).wait())
        cleanup.callback(servicer.stop)
        cleanup.callback(checks.enter_graceful_shutdown)
        self_test(analyzer)
        servicer.is_ready = True
        report_health(health_pb2.HealthCheckResponse.SERVING)
        yield Addresses(f"{grpc_host}:{grpc_port}", f"{http_host}:{http.server_port}")


def _loopback(address: str) -> tuple[str, int]:
    """The service has no TLS and no logins, so results must not leave the machine through it."""
    try:
        parts = urlsplit(f"//{address}")
        name, port = parts.hostname or "", parts.port
        host = ipaddress.ip_address("127.0.0.1" if name == "localhost" else name)
        if port is not None and host.is_loopback:
            return (f"[{host}]" if host.version == 6 else str(host)), port
    except ValueError:
        pass
    raise InputError(
        f"{address!r} is not a loopback HOST:PORT, such as 127.0.0.1:50051. The service has no "
        "TLS or logins, so reach it from another machine through an SSH tunnel."
    )
