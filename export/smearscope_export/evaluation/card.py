"""Runs every evaluation, and writes the figures and pictures of the model card."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from smearscope.analysis.analyzer import Analyzer
from smearscope.bundle import STAINS
from smearscope.labels import GROUPS, group_of
from smearscope_export.data.sources import LabelledImage, read_split
from smearscope_export.evaluation import classes
from smearscope_export.evaluation.answers import Answer, answers_for, answers_in
from smearscope_export.evaluation.figures import Figures, proportion
from smearscope_export.evaluation.gate import gate_figures
from smearscope_export.evaluation.modes import diameter_figures, mask_figures, simulated_figures
from smearscope_export.evaluation.outlines import BoxScores, outline_figures
from smearscope_export.evaluation.pictures import draw_confusions

_log = logging.getLogger(__name__)

_IKOSA_CLASSES = (
    *GROUPS["neutrophil"],
    "lymphocyte",
    "monocyte",
    "eosinophil",
    "platelet",
    "erythrocyte",
)

type Sections = dict[str, Figures]


def evaluate(analyzer: Analyzer, data_dir: Path, split: str, outside: bool, out: Path) -> Sections:
    out.mkdir(parents=True, exist_ok=True)
    images = read_split(data_dir, split)
    sections = _known_labs(analyzer, images, out)
    _log.info("Scoring the quality gate")
    sections["Unfit fields and scale"] |= gate_figures(analyzer, images)
    sections["Outlines on stained images"] = mask_figures(analyzer, images)
    _log.info("Scoring the simulated modes")
    paired = [i for i in images if i.source == "pbc" or (i.source, i.label) == ("jhu", "blast")]
    for mode, title in {"phase": "Simulated phase", "tdr": "Simulated fluorescence"}.items():
        if STAINS[mode] in analyzer.bundle.files:
            sections[title] = simulated_figures(analyzer, paired[::2], mode)
    if outside:
        _log.info("Scoring the unseen labs")
        sections["Labs that training never saw"] = _unseen_labs(analyzer, data_dir, out)

    lines = ["# Model figures", "", f"Model `{analyzer.bundle.version}`, on the `{split}` split."]
    lines += [
        "Written by `smearscope-export evaluate`; the [model card](../model-card.md) explains them."
    ]
    for title, figures in sections.items():
        lines += ["", f"## {title}", "", "| What | Figure (95% interval) | Of |", "|---|---|---|"]
        lines += [f"| {name} | {each} | {each.count:,} |" for name, each in figures.items()]
    lines += ["", "## Confusion matrices"]
    lines += [f"\n![{path.stem}]({path.name})" for path in sorted(out.glob("confusion-*.png"))]
    (out / "figures.md").write_text("\n".join(lines) + "\n", "utf-8")
    plain = {title: {k: asdict(v) for k, v in each.items()} for title, each in sections.items()}
    (out / "figures.json").write_text(json.dumps(plain, indent=1), "utf-8")
    return sections


def _known_labs(analyzer: Analyzer, images: Sequence[LabelledImage], out: Path) -> Sections:
    _log.info("Scoring %d images", len(images))
    answers, passed, diameters_um = [], defaultdict(list), defaultdict(list)
    by_class, by_group = BoxScores(grouped=False), BoxScores(grouped=True)
    for image in images:
        result = analyzer.analyze(image.read_rgb(), image.pixel_size_um)
        answers += answers_in(image, result)
        passed[image.source].append(result.status == "ok")
        if image.boxed == "all":
            by_class.add(image, result)
            by_group.add(image, result)
            for cell in result.cells:
                if not cell.on_border and cell.label in _IKOSA_CLASSES:
                    diameters_um[cell.label].append(cell.diameter_um)
    _draw(answers, ("pbc", "jhu"), out / "confusion-known-labs.png")
    suspicion = analyzer.bundle.manifest.classifier.blast_suspicion
    return {
        "Labs that training saw": classes.known_lab_figures(answers, suspicion),
        "Detection on `pbc`": {
            "mAP50, 12 classes": by_class.average_precision(),
            "mAP50, 9 groups": by_group.average_precision(),
            **{f"AP50, {name}": by_class.average_precision(name) for name in by_class.classes},
        },
        "Sizes on `pbc`": diameter_figures(diameters_um),
        "Unfit fields and scale": {
            f"`{source}` images that pass": proportion(oks) for source, oks in passed.items()
        },
    }


def _unseen_labs(analyzer: Analyzer, data_dir: Path, out: Path) -> Figures:
    images = read_split(data_dir, "outside")
    answers = answers_for(analyzer, images)
    _draw(answers, ("munich", "chula_wbc"), out / "confusion-unseen-labs.png")
    suspicion = analyzer.bundle.manifest.classifier.blast_suspicion
    outlined = [image for image in images if image.mask_file]
    return classes.unseen_lab_figures(answers, suspicion) | outline_figures(analyzer, outlined)


def _draw(answers: Sequence[Answer], sources: Sequence[str], path: Path) -> None:
    draw_confusions(
        {
            source: [
                (group_of(a.truth), group_of(a.cell.label)) for a in classes.of(answers, source)
            ]
            for source in sources
        },
        path,
    )
