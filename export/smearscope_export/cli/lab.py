"""What a lab does with its own crops: `adapt`, `train lymphocytes` and `validate`."""

from collections import Counter
from typing import Annotated, Literal

import typer

from smearscope.analysis.analyzer import Analyzer
from smearscope.cli import options as shared
from smearscope.cli.terminal import FAILED, fail, plain_errors, printable, progress_bar
from smearscope.cli.terminal import out as terminal
from smearscope.errors import InputError
from smearscope_export.cli import options
from smearscope_export.tuning import adapt as adapting
from smearscope_export.tuning.approval import approved
from smearscope_export.tuning.folders import analyze_crop, answer_of, embed_crops, list_crops
from smearscope_export.tuning.lymphocytes import train_stage


@plain_errors()
def adapt(
    crops: options.Crops,
    out: options.NewBundle,
    pixel_size: shared.PixelSize = None,
    model: shared.Model = None,
) -> None:
    """Refit the classifier's head on a lab's corrected cells; keep it only if it is better."""
    options.check_unused(out)
    listed, analyzer = list_crops(crops, need_patients=False), Analyzer(model=model)
    adapting.check_labels(listed)
    adaptation = adapting.adapt(analyzer.bundle, embed_crops(analyzer, listed, pixel_size))
    terminal.print(f"On cells held apart ({adaptation.held_apart} of the lab's, and known blasts):")
    for name, before in vars(adaptation.before).items():
        after = getattr(adaptation.after, name)
        terminal.print(f"  {name.replace('_', ' ')}: {before:.1%} before, {after:.1%} after")
    if not adaptation.is_better:
        raise fail("the new head is no better, or is worse on blasts: nothing was written", FAILED)
    adaptation.bundle.save(out)
    terminal.print(f"Wrote {out}")


@plain_errors()
def lymphocytes(
    crops: options.Crops,
    out: options.NewBundle,
    pixel_size: shared.PixelSize = None,
    model: shared.Model = None,
) -> None:
    """Add a stage that sorts lymphocytes into the classes of the folders."""
    from smearscope_export.evaluation.pictures import draw_confusions

    options.check_unused(out)
    listed, analyzer = list_crops(crops, need_patients=True), Analyzer(model=model)
    stage = train_stage(analyzer.bundle, embed_crops(analyzer, listed, pixel_size))
    stage.bundle.save(out)
    draw_confusions({"Patients held apart": stage.pairs}, out / "confusion.png")
    terminal.print(f"Balanced accuracy on patients held apart: {stage.balanced_accuracy}")
    for (truth, answer), count in sorted(Counter(stage.pairs).items()):
        terminal.print(printable(f"  {truth} named {answer}: {count}"))
    terminal.print(f"Wrote {out}, with confusion.png")


@plain_errors()
def validate(
    crops: options.Crops,
    out: options.NewBundle,
    mode: Annotated[
        Literal["cslim", "phase", "tdr"], typer.Option(help="What each file holds, as one stack.")
    ],
    pixel_size: Annotated[float, typer.Option(metavar="UM")],
    approver: Annotated[str, typer.Option(help="Who vouches that the images and labels are real.")],
    model: shared.Model = None,
) -> None:
    """Lift a mode's `unvalidated` mark, if it meets the thresholds on a lab's real images."""
    options.check_unused(out)
    listed, analyzer = list_crops(crops, need_patients=True), Analyzer(model=model)
    adapting.check_labels(listed)
    answers, modes, seen = [], set(), set()
    with progress_bar() as bar:
        for crop in bar.track(listed, description="Crops"):
            result = analyze_crop(analyzer, crop, mode, pixel_size)
            modes.add(result.mode)
            if result.fingerprint not in seen:
                seen.add(result.fingerprint)
                answers.append(answer_of(crop, result))
    if len(modes) > 1:
        raise InputError("some frame sets are stained and some are not: validate them apart")
    try:
        bundle = approved(analyzer.bundle, modes.pop(), answers, approver)
    except InputError as error:
        raise fail(str(error), FAILED) from error
    bundle.save(out)
    terminal.print(f"Approved. Wrote {out}")
