"""Times each stage and each interface, on drawn fields: `python -m benchmarks.pipeline`."""

import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import typer

from benchmarks.timing import milliseconds, print_table
from smearscope import Analyzer, Field
from smearscope.cli.options import Backend
from smearscope.service.client import Client
from smearscope.service.server import Addresses, serving
from smearscope_device.simulator.optics import complex_field, simulate_frames
from smearscope_device.simulator.smear import Slide, draw_smear

PIXEL_SIZE_UM = 0.1


def standard_slide(side_px: int) -> Slide:
    """At 2048 pixels it has about 450 red cells and 3 white."""
    labels = ["segmented_neutrophil", "lymphocyte", "monocyte"][: 3 if side_px > 1024 else 1]
    rng = np.random.default_rng(11)
    return draw_smear(side_px, side_px, PIXEL_SIZE_UM, labels, rng, red_cover=0.5)


def stage_times(analyzer: Analyzer, field: Field, repeats: int) -> dict[str, Sequence[float]]:
    stages = defaultdict(list)

    def analyze() -> None:
        for stage, seconds in analyzer.analyze_field(field).stage_seconds.items():
            stages[stage].append(1000 * seconds)

    whole = milliseconds(analyze, repeats)
    return {**{stage: times_ms[1:] for stage, times_ms in stages.items()}, "all": whole}


def interface_times(
    analyzer: Analyzer, slide: Slide, folder: Path, repeats: int
) -> dict[str, Sequence[float]]:
    path = folder / "field.png"
    cv2.imwrite(path, slide.rgb[..., ::-1])
    command = ["smearscope", "analyze", str(path), "--out", str(folder / "out")]
    command += ["--pixel-size", str(PIXEL_SIZE_UM), "--backend", analyzer.backend.name]

    def tallied() -> None:
        tally = analyzer.new_tally()
        tally.add(analyzer.analyze(slide.rgb, PIXEL_SIZE_UM))
        tally.result()

    free_ports = Addresses("127.0.0.1:0", "127.0.0.1:0")
    with serving(analyzer, free_ports, folder) as bound, Client(bound.grpc) as client:
        calls = {
            "Python, `analyze`": lambda: analyzer.analyze(slide.rgb, PIXEL_SIZE_UM),
            "Python, with no pixel size": lambda: analyzer.analyze(slide.rgb),
            "Python, to a specimen result": tallied,
            "gRPC, raw pixels, stored": lambda: client.analyze(
                slide.rgb, pixel_size_um=PIXEL_SIZE_UM
            ),
        }
        times = {name: milliseconds(call, repeats) for name, call in calls.items()}
    times["Command, from process start to the report"] = milliseconds(
        lambda: subprocess.run(command, check=True, capture_output=True), max(repeats // 6, 1)
    )
    return dict(times)


def main(repeats: int = 30, backend: Backend = "auto") -> None:
    analyzer = Analyzer(backend)
    stages, interfaces = {}, {}
    for side_px in (512, 2048):
        slide = standard_slide(side_px)
        light = complex_field(slide.rgb / np.float32(255), slide.phase_rad)
        frames = simulate_frames(light, np.random.default_rng(0))
        for name, field in {
            "image": Field({"rgb": slide.rgb}, PIXEL_SIZE_UM),
            "frames": Field({"frames": frames}, PIXEL_SIZE_UM),
        }.items():
            stages[f"{side_px}² {name}"] = stage_times(analyzer, field, repeats)
        with tempfile.TemporaryDirectory() as folder:
            interfaces[f"{side_px}²"] = interface_times(analyzer, slide, Path(folder), repeats)
    print(f"Backend {analyzer.backend.name}, model {analyzer.bundle.version}")
    print_table("Stage", stages)
    print_table("Interface", interfaces)


if __name__ == "__main__":
    typer.run(main)
