"""A small client for `smearscope serve`. A failed call raises `grpc.RpcError`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import grpc

from smearscope.service.messages import ImageContent, analyze_request
from smearscope_proto.v1 import service_pb2 as pb
from smearscope_proto.v1.result_pb2 import SpecimenResult
from smearscope_proto.v1.service_pb2_grpc import SmearscopeStub


class Client:
    """`stub` has every call of the service, for those that have no method here."""

    def __init__(self, address: str = "127.0.0.1:50051") -> None:
        # A proxy from the environment would be handed patients' images.
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        self._channel = grpc.insecure_channel(address, options)
        self.stub = SmearscopeStub(self._channel)  # type: ignore[no-untyped-call]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()

    def analyze(self, *images: ImageContent, **fields: Any) -> SpecimenResult:
        """Each image is an array or the bytes of a file. `fields` are those of AnalyzeRequest."""
        result: SpecimenResult = self.stub.Analyze(analyze_request(images, **fields))
        return result

    def analyze_specimen(
        self,
        requests: Iterable[pb.AnalyzeRequest],
        on_field: Callable[[pb.AnalyzeProgress], None] = lambda progress: None,
    ) -> SpecimenResult:
        for progress in self.stub.AnalyzeStream(iter(requests)):
            if progress.HasField("field"):
                on_field(progress)
        result: SpecimenResult = progress.result
        return result

    def results(self) -> Iterator[SpecimenResult]:
        """Every stored result without its fields, newest first."""
        request = pb.ListResultsRequest()
        while True:
            page = self.stub.ListResults(request)
            yield from page.results
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token
