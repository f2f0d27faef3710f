"""What in a specimen needs a person's eye."""

from collections.abc import Iterator, Sequence

from smearscope.labels import BLAST_LIKE, UNIDENTIFIED
from smearscope_proto.v1 import result_pb2

# A flag is raised from these shares of the white cells.
_SUSPECTED_BLAST_SHARE = 0.02
_SHARES = {
    "immature_granulocytes": (("metamyelocyte", "myelocyte"), 0.02, "metamyelocytes or myelocytes"),
    "variant_lymphocytes": (("variant_lymphocyte",), 0.05, "variant lymphocytes"),
    "erythroblasts": (("erythroblast",), 0, "erythroblasts"),
    "smudge_cells": (("smudge",), 0.1, "smudge cells"),
    "platelet_clumps": (("platelet_clump",), 0, "platelet clumps"),
    "unidentified_cells": ((UNIDENTIFIED,), 0.1, "unidentified cells"),
}
_UNUSED_FIELD_SHARE = 0.2


def raise_flags(
    result: result_pb2.SpecimenResult, counted: Sequence[result_pb2.Cell], blast_suspicion: float
) -> Iterator[result_pb2.Flag]:
    white_cells = result.differential.denominator
    if suspects := suspected_blasts(counted, white_cells, blast_suspicion):
        reason = f"Possible blasts or promyelocytes: {suspects}, with {white_cells} white cells."
        yield result_pb2.Flag(name="blasts", reason=reason)
    for name, (labels, least_share, title) in _SHARES.items():
        count = sum(result.counts[label] for label in labels)
        if count and count >= least_share * white_cells:
            reason = f"{title.capitalize()}: {count}, with {white_cells} white cells."
            yield result_pb2.Flag(name=name, reason=reason)
    unused = sum(field.status != "ok" for field in result.fields)
    if unused and unused >= _UNUSED_FIELD_SHARE * len(result.fields):
        reason = f"Fields rejected or unreadable: {unused} of {len(result.fields)}."
        yield result_pb2.Flag(name="rejected_fields", reason=reason)


def suspected_blasts(
    counted: Sequence[result_pb2.Cell], white_cells: int, blast_suspicion: float
) -> int:
    """The number of suspects if they raise the flag, else 0.

    One cell that is named a blast or a promyelocyte is enough, and so are a few that only may be.
    """
    suspects = [
        cell
        for cell in counted
        if cell.blast_probability >= blast_suspicion or cell.label in BLAST_LIKE
    ]
    is_named = any(cell.label in BLAST_LIKE for cell in suspects)
    return len(suspects) if is_named or len(suspects) >= _SUSPECTED_BLAST_SHARE * white_cells else 0
