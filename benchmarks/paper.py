"""Times the cSLIM paper's pipeline beside ours, from phase: `python -m benchmarks.paper`."""

from collections.abc import Sequence

import numpy as np
import torch
import typer
from torch.nn import functional

from benchmarks.paper_networks import EfficientDetD0, Pix2pix, UNet
from benchmarks.pipeline import PIXEL_SIZE_UM, standard_slide
from benchmarks.timing import milliseconds, print_table
from smearscope import Analyzer, Field
from smearscope.analysis.maps import class_map
from smearscope_device.simulator.tissue import tissue_of, unstained_phase_rad


@torch.inference_mode()
def compare(analyzer: Analyzer, side_px: int, repeats: int) -> dict[str, Sequence[float]]:
    tissue = tissue_of(standard_slide(side_px))
    phase_rad = tissue.soft(unstained_phase_rad(tissue, np.random.default_rng(0)), 0.2)
    device = analyzer.backend.name
    painter, detector, segmenter = (
        network().to(device).eval() for network in (Pix2pix, EfficientDetD0, UNet)
    )

    def theirs() -> None:
        """The networks alone: decoding boxes and merging the maps would add to it."""
        phase = torch.from_numpy(phase_rad).to(device)[None, None]
        view = painter(functional.interpolate(phase, (512, 512), mode="area"))
        detector(view)[-1].cpu()
        segmenter(view).cpu()

    def ours() -> None:
        result = analyzer.analyze_field(Field({"phase": phase_rad}, PIXEL_SIZE_UM))
        assert result.cells, result.reason
        class_map(result.cells, phase_rad.shape)

    return {
        "The paper's three networks at 512²": milliseconds(theirs, repeats),
        "Smearscope, phase to class map": milliseconds(ours, repeats),
    }


def main(repeats: int = 15) -> None:
    analyzer = Analyzer()
    print_table("Pipeline", {f"{side}²": compare(analyzer, side, repeats) for side in (512, 2048)})


if __name__ == "__main__":
    typer.run(main)
