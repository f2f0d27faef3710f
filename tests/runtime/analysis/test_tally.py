import itertools
from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest

from smearscope import Field, FieldResult
from smearscope.analysis.differential import differential
from smearscope.analysis.flags import raise_flags
from smearscope_proto.v1.result_pb2 import Cell, SpecimenResult
from tests.support.smears import PIXEL_SIZE_UM, WHITE_CELLS, drawn, placed, result_of, white_counts


def cut_out(analyzer, slide, x, y, side):
    position_um = (x * PIXEL_SIZE_UM, y * PIXEL_SIZE_UM)
    rgb = slide.rgb[y : y + side, x : x + side]
    return analyzer.analyze_field(Field({"rgb": rgb}, PIXEL_SIZE_UM, position_um=position_um))


@pytest.mark.parametrize("side", [400, 440, 600])
def test_touching_or_overlapping_fields_count_each_cell_once_in_any_order(analyzer, side):
    slide = drawn(800, 800, WHITE_CELLS * 4)
    corners = itertools.product((0, 800 - side), repeat=2)
    fields = [cut_out(analyzer, slide, x, y, side) for x, y in corners]
    result = result_of(analyzer, *fields)
    assert result.differential.denominator == 20
    assert result.counts["erythrocyte"] == pytest.approx(placed(slide)["erythrocyte"], rel=0.03)
    assert result_of(analyzer, *fields[::-1]).counts == result.counts
    assert sum(c.counted for f in result.fields for c in f.cells) == sum(result.counts.values())


def test_a_repeated_image_keeps_its_cells_and_counts_once(analyzer, slide):
    field = analyzer.analyze(slide.rgb, PIXEL_SIZE_UM)
    result = result_of(analyzer, field, field, FieldResult("x", "error", "unreadable"))
    assert white_counts(result.counts) == dict.fromkeys(WHITE_CELLS, 1)
    assert result.fields[1].status == "ok"
    assert len(result.fields[1].cells) == len(field.cells)
    assert [flag.name for flag in result.flags] == ["rejected_fields"]


@pytest.mark.parametrize(("beyond_px", "count"), [(10, 1), (-10, 0)])
def test_a_cut_cell_counts_by_its_centre_and_is_not_measured(analyzer, beyond_px, count):
    slide = drawn(labels=["monocyte"], seed=3)
    edge_px = round(slide.cells[0].x_um / PIXEL_SIZE_UM) + beyond_px
    result = result_of(analyzer, analyzer.analyze(slide.rgb[:, :edge_px], PIXEL_SIZE_UM))
    assert result.differential.denominator == count
    cut = [cell for cell in result.fields[0].cells if cell.on_border]
    assert max(cell.box[3] - cell.box[1] for cell in cut) > 12 / PIXEL_SIZE_UM
    assert not any(cell.HasField("diameter_um") for cell in cut)


def test_the_differential_keeps_the_unidentified_and_has_exact_intervals():
    counts = Counter(segmented_neutrophil=50, band_neutrophil=5, unidentified=25, erythroblast=4)
    result = differential(counts)
    assert (result.denominator, result.incomplete, result.erythroblasts_per_100) == (80, True, 5)
    assert (result.rows[0].label, result.rows[0].count) == ("neutrophil", 55)
    for row in result.rows:
        exact = 100 * np.array(binomtest(row.count, 80).proportion_ci())
        assert [row.low_percent, row.high_percent] == pytest.approx(exact, abs=0.01)
    assert not differential(Counter(erythrocyte=9)).rows


@pytest.mark.parametrize(
    ("extra", "flags"),
    [
        ([], []),
        ([("blast", 0.9)], ["blasts"]),
        ([("lymphocyte", 0.35)], []),
        ([("lymphocyte", 0.35), ("unidentified", 0.4), ("monocyte", 0.3)], ["blasts"]),
        ([("erythroblast", 0), ("platelet_clump", 0)], ["erythroblasts", "platelet_clumps"]),
        ([("myelocyte", 0)] * 3, ["immature_granulocytes"]),
        ([("smudge", 0)] * 3, []),
        ([("smudge", 0)] * 30, ["smudge_cells"]),
        ([("variant_lymphocyte", 0)] * 15, ["variant_lymphocytes"]),
        ([("unidentified", 0)] * 15, ["unidentified_cells"]),
    ],
)
def test_flags(extra, flags):
    cells = [Cell(label=a, blast_probability=b) for a, b in [("monocyte", 0)] * 100 + extra]
    counts = Counter(cell.label for cell in cells)
    result = SpecimenResult(counts=counts, differential=differential(counts))
    assert [flag.name for flag in raise_flags(result, cells, 0.3)] == flags
