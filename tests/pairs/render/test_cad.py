"""STEP and 3MF files, written here entity by entity."""

from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image

from pairs.errors import InputError
from pairs.mesh import render
from pairs.render.formats import step
from pairs.render.meshes import MeshFile, find_meshes
from pairs.render.packing import pack

UNITS = {
    "millimetre": "(LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.MILLI.,.METRE.))",
    "metre": "(LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT($,.METRE.))",
    "inch": "(CONVERSION_BASED_UNIT('INCH',#31) LENGTH_UNIT() NAMED_UNIT(#32))",
}
BALL = """ISO-10303-21;
HEADER; FILE_DESCRIPTION((''),'2;1'); FILE_NAME('','',(''),(''),'','',''); FILE_SCHEMA(('AUTOMOTIVE_DESIGN')); ENDSEC;
DATA;
#1=APPLICATION_CONTEXT(''); #2=PRODUCT_CONTEXT('',#1,'mechanical'); #3=PRODUCT('ball','ball; one UNIT','',(#2));
#4=PRODUCT_DEFINITION_FORMATION('','',#3); #5=PRODUCT_DEFINITION_CONTEXT('part definition',#1,'design');
#6=PRODUCT_DEFINITION('','',#4,#5); #7=PRODUCT_DEFINITION_SHAPE('','',#6); #8=SHAPE_DEFINITION_REPRESENTATION(#7,#9);
#9=ADVANCED_BREP_SHAPE_REPRESENTATION('',(#10),#20); #10=MANIFOLD_SOLID_BREP('',#11); #11=CLOSED_SHELL('',(#12));
#12=ADVANCED_FACE('',(#13),#17,.T.); #13=FACE_BOUND('',#14,.T.); #14=VERTEX_LOOP('',#15); #15=VERTEX_POINT('',#16);
#16=CARTESIAN_POINT('',(10.,20.,27.)); #17=SPHERICAL_SURFACE('',#18,3.); #18=AXIS2_PLACEMENT_3D('',#19,$,$);
#19=CARTESIAN_POINT('',(10.,20.,30.));
#20=(GEOMETRIC_REPRESENTATION_CONTEXT(3) GLOBAL_UNIT_ASSIGNED_CONTEXT(
(#22,#21)) REPRESENTATION_CONTEXT('',''));
#21 = {unit}; #22=(NAMED_UNIT(*) PLANE_ANGLE_UNIT() SI_UNIT($,.RADIAN.));
#30=(LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.CENTI.,.METRE.)); #31=LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(2.54E0),#30);
#32=DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.);
ENDSEC;
END-ISO-10303-21;
"""


def read(path):
    return pack(MeshFile("", "part", path, "z", ""))


@pytest.mark.parametrize("unit", UNITS)
def test_a_step_file_keeps_its_axes_origin_and_unit(unit, tmp_path):
    (tmp_path / "ball.STP").write_text(BALL.format(unit=UNITS[unit]))
    mesh = read(tmp_path / "ball.STP")
    np.testing.assert_allclose(np.linalg.norm(mesh.vertices - (10, 20, 30), axis=1), 3, atol=1e-4)
    assert np.linalg.norm(mesh.area_vectors, axis=1).sum() == pytest.approx(4 * np.pi * 9, rel=0.01)
    assert not mesh.has_colour


def test_a_step_file_that_cannot_be_read_says_why(tmp_path, monkeypatch):
    (path := tmp_path / "ball.step").write_text(BALL[:600])
    with pytest.raises(InputError, match="cut short"):
        read(path)
    monkeypatch.setattr(step, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '.\[step\]'"):
        read(path)
    (tmp_path / "ball.stl").touch()
    assert [mesh.path.name for mesh in find_meshes(tmp_path, None)] == ["ball.stl"]


def three_mf(
    path, inner, outer='<component objectid="1" p:path="/3D/part.model" transform="0 1 0 -1 0 0 0 0 1 0 0 0"/>'
):
    def model(content):
        schemas = "http://schemas.microsoft.com/3dmanufacturing"
        spaces = f'xmlns="{schemas}/core/2015/02" xmlns:m="{schemas}/material/2015/02"'
        return f'<model unit="inch" {spaces} xmlns:p="{schemas}/production/2015/06">{content}</model>'

    Image.fromarray(np.repeat([[[0, 0, 255]] * 8, [[255, 0, 0]] * 8], 4, 0).astype("u1")).save(png := BytesIO(), "PNG")
    with ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", '<R><Relationship Type="x/3dmodel" Target="/3D/Top.model"/></R>')
        top = f'<resources><object id="1"><components>{outer}</components></object></resources>'
        top += '<build><item objectid="1" transform="1 0 0 0 1 0 0 0 1 5 0 20"/></build>'
        archive.writestr("3D/top.model", model(top))
        archive.writestr("3D/part.model", model(f"<resources>{inner}</resources>"))
        archive.writestr("3D/skin.png", png.getvalue())
    return path


@pytest.mark.parametrize(
    ("own", "triangle", "colour"),
    [
        ("", "", (170, 170, 170)),
        ('pid="2" pindex="1"', "", (0, 128, 255)),
        ('pid="2" pindex="1"', 'pid="3" p1="0"', (16, 32, 48)),
        ("", 'pid="5" p1="0" p2="1" p3="1"', (255, 0, 0)),
    ],
)
def test_a_3mf_file_places_and_colours_its_components(own, triangle, colour, tmp_path):
    inner = f"""<basematerials id="2"><base displaycolor="#000000"/><base displaycolor="#0080FFFF"/></basematerials>
    <m:colorgroup id="3"><m:color color="#102030"/></m:colorgroup><m:texture2d id="4" path="/3D/skin.png"/>
    <m:texture2dgroup id="5" texid="4"><m:tex2coord u="0.2" v="0.2"/><m:tex2coord u="0.8" v="0.3"/></m:texture2dgroup>
    <object id="1" {own}><mesh><vertices><vertex x="0" y="0" z="0"/><vertex x="4" y="0" z="0"/>
    <vertex x="0" y="6" z="0"/></vertices><triangles><triangle v1="0" v2="1" v3="2" {triangle}/></triangles></mesh>
    </object>"""
    mesh = read(three_mf(tmp_path / "part.3mf", inner))
    assert mesh.vertices.tolist() == [[5, 0, 20], [5, 4, 20], [-1, 0, 20]]
    assert mesh.has_colour == bool(own or triangle)
    assert tuple(render(mesh, np.eye(4), (2000, 2000, -400, -100), (1, 1)).colours[0, 0]) == colour


def test_a_3mf_file_that_holds_itself_or_is_no_archive_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("pairs.render.formats.three_mf._MOST_PLACED", 100)
    with pytest.raises(InputError, match="holds itself"):
        read(three_mf(tmp_path / "part.3mf", "", '<component objectid="1"/>'))
    (tmp_path / "part.3mf").write_text("solid")
    with pytest.raises(InputError, match="Cannot read"):
        read(tmp_path / "part.3mf")
