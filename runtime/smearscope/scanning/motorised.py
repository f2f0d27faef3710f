"""A count on a motorised stage."""

import math
from collections.abc import Callable, Generator, Iterator

import numpy as np

from smearscope.analysis.field import FieldResult
from smearscope.errors import InputError
from smearscope.scanning.constellation import Vector
from smearscope.scanning.count import Analysed, Count
from smearscope.scanning.focus import Autofocus
from smearscope.scanning.looks import brightness
from smearscope.scanning.monolayer import find_monolayer
from smearscope.scanning.mosaic import LEAST_NEW_SHARE, agreed_corner_um, new_share, stars_of
from smearscope.scanning.path import battlement, step_um
from smearscope.scanning.prefetch import prefetched
from smearscope_device.acquisition import Acquirer, SetUpChanged
from smearscope_device.frames import sampled
from smearscope_device.motion import Stage
from smearscope_device.protocols import DeviceError, Pixels, Point

_FIELDS_AHEAD = 2
# A smaller area is scanned sooner than it is surveyed.
_FIELDS_WORTH_A_SURVEY = 40
_MOST_REJECTED_IN_A_ROW = 60
# One field alone may be an odd place on the slide.
_OFF_SCALE_TO_PAUSE = 2
_DIMMED = 0.6
_NOT_MOVED_UM = 3.0


class MotorisedCount:
    """The devices run ahead in a thread of their own, while this one analyses and registers."""

    def __init__(self, count: Count, stage: Stage) -> None:
        self._count, self._stage = count, stage
        self._calibration, focus = count.microscope.calibration, count.microscope.devices.focus
        self._acquirer = Acquirer(count.microscope, count.controls.on_fault)
        self._autofocus = (
            Autofocus(focus, self._acquirer.preview, self._calibration.pixel_size_um)
            if focus
            else None
        )
        self._to_image = np.array(self._calibration.stage_to_image)
        # From where the stage says that a field is, to where its cells say that it is.
        self._error_um = np.zeros(2)
        self._brightest: tuple[float, Point] = (0.0, (0.0, 0.0))
        self._covered_um = np.zeros((0, 2))

    def fields(self) -> Generator[FieldResult]:
        count, rejected, off_scale = self._count, 0, 0
        if count.mosaic.tiles:
            self._find_saved_fields()
        if count.is_done:
            return
        with prefetched(self._walk, _FIELDS_AHEAD, count.controls.cancelled) as shots:
            for position_um, images in shots:
                field = self._analysed(position_um, images)
                yield (result := self._register(field, position_um))
                if count.is_done:
                    return
                rejected = 0 if result.status == "ok" else rejected + 1
                off_scale = off_scale + field.is_off_scale if rejected else 0
                if count.microscope.calibration.name and off_scale >= _OFF_SCALE_TO_PAUSE:
                    raise SetUpChanged(result.reason)
                if count.target_cells and rejected >= _MOST_REJECTED_IN_A_ROW:
                    raise DeviceError(f"{rejected} fields in a row were unfit ({result.reason})")

    def _walk(self, checkpoint: Callable[[], None]) -> Iterator[tuple[Point, list[Pixels]]]:
        def look_at(position_um: Point) -> Pixels:
            checkpoint()
            self._go_to(position_um)
            return self._acquirer.preview()

        calibration, area_um = self._calibration, self._stage.limits_um
        path = battlement(area_um, calibration)
        if self._count.target_cells and len(path) > _FIELDS_WORTH_A_SURVEY:
            path = battlement(find_monolayer(look_at, area_um, step_um(calibration)), calibration)
        for target_um in path:
            checkpoint()
            shifts_um = self._to_image @ target_um - self._covered_um
            if new_share(shifts_um, calibration.field_size_um) >= LEAST_NEW_SHARE:
                yield self._shoot(target_um)

    def _go_to(self, target_um: Point) -> Point:
        if self._autofocus:
            self._autofocus.approach(target_um)
        position_um = self._stage.move_to(*target_um)
        if self._autofocus:
            self._autofocus.arrive(target_um)
        return position_um

    def _shoot(self, target_um: Point) -> tuple[Point, list[Pixels]]:
        position_um, images = self._go_to(target_um), self._acquirer.images()
        view, focus = self._calibration.corrected(images[0]), self._autofocus
        if focus and focus.is_lost(view) and focus.search(target_um):
            images = self._acquirer.images()
        self._check_lamp(position_um, view)
        return position_um, images

    def _check_lamp(self, position_um: Point, view: Pixels) -> None:
        """A dark field may be the slide's doing, so the brightest so far is looked at again."""
        level, (best, best_um) = brightness(sampled(view)), self._brightest
        if level > best:
            self._brightest = (level, position_um)
        elif level < _DIMMED * best:
            self._go_to(self._stage.nearest_um(*best_um))
            if (share := brightness(sampled(self._acquirer.preview())) / best) < _DIMMED:
                raise DeviceError(f"the lamp has dimmed to {share:.0%} of its brightness")

    def _analysed(self, position_um: Point, images: list[Pixels]) -> Analysed:
        return self._count.analysed(images, f"x {position_um[0]:.0f} µm, y {position_um[1]:.0f} µm")

    def _register(self, field: Analysed, position_um: Point) -> FieldResult:
        mosaic, stars = self._count.mosaic, stars_of(field.result)
        stated_um: Vector = self._to_image @ position_um
        corner_um = stated_um + self._error_um
        matches = mosaic.near(stars, corner_um)
        if not matches and mosaic.rules_out(stars, corner_um):
            # Stepper motors report each move as made, so only the picture can tell.
            if not (matches := mosaic.far(stars, corner_um)):
                raise DeviceError(
                    f"the field at {field.result.source} does not continue its neighbours: "
                    "the slide or the stage has slipped, or the calibration is out of date"
                )
            if math.dist(agreed_corner_um(matches), mosaic.tiles[-1].corner_um) < _NOT_MOVED_UM:
                raise DeviceError("the stage stalled: it reported a move, and the view stood still")
        if matches:
            corner_um = agreed_corner_um(matches)
            self._error_um = corner_um - stated_um
        return self._count.add(field, corner_um, matches)

    def _find_saved_fields(self) -> None:
        """The slide may have been out of its holder, so it may lie a little differently."""
        mosaic = self._count.mosaic
        richest = max(mosaic.tiles, key=lambda tile: len(tile.stars.centres_um))
        target_um = self._stage.nearest_um(*np.linalg.solve(self._to_image, richest.corner_um))
        position_um, images = self._shoot(target_um)
        if not (matches := mosaic.far(stars_of(self._analysed(position_um, images).result), None)):
            raise InputError(
                "this slide does not match the saved fields: put the same slide back, "
                "the same way round"
            )
        self._error_um = agreed_corner_um(matches) - self._to_image @ position_um
        self._covered_um = np.array([tile.corner_um for tile in mosaic.tiles]) - self._error_um
