import shutil

import pytest

from smearscope import InputError
from smearscope.bundle import DEFAULT_BUNDLE, FINDER, MANIFEST, load_bundle


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(DEFAULT_BUNDLE, tmp_path / "bundle")


def test_the_shipped_bundle_is_small_and_survives_saving(tmp_path):
    bundle = load_bundle()
    assert sum(map(len, bundle.files.values())) < 30e6
    bundle.save(tmp_path)
    assert load_bundle(tmp_path).version == bundle.version


def test_a_damaged_file_is_named(copy):
    (copy / FINDER).write_bytes((copy / FINDER).read_bytes()[:-1])
    with pytest.raises(InputError, match=f"{FINDER} is damaged"):
        load_bundle(copy)


def test_a_newer_format_is_refused(copy):
    text = (copy / MANIFEST).read_text()
    (copy / MANIFEST).write_text(text.replace('"format_version": 1', '"format_version": 99'))
    with pytest.raises(InputError, match="format_version"):
        load_bundle(copy)
