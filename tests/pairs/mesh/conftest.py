import pytest

from tests.pairs.mesh.solids import packed


@pytest.fixture
def pack(tmp_path):
    return lambda solid, name="part.ply", **more: packed(solid, tmp_path / name, **more)
