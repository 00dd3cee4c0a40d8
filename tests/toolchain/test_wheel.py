import base64
import hashlib
import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution

from commands import saved
from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename
from support import parse

from onnxc.cli import main


def test_a_wheel_is_well_formed_and_runs_without_onnxc(tmp_path):
    path = saved(parse("g (float[n] x) => (float[n] y) { y = Neg(x) }"), tmp_path)
    output = tmp_path / "My_Net"
    assert main(["compile", str(path), "--emit", "wheel", "-o", str(output)]) == 0

    [wheel] = output.glob("*.whl")
    name, version, _, [tag] = parse_wheel_filename(wheel.name)
    assert tag in sys_tags() and tag.abi == "abi3"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        names = archive.namelist()
    [info] = (tmp_path / "site").glob("*.dist-info")
    distribution = PathDistribution(info)
    assert (name, str(version)) == ("my-net", distribution.version)
    assert distribution.requires == ["cffi>=1.17", "numpy>=2.0"]
    assert sorted(map(str, distribution.files)) == sorted(names)
    for file in (file for file in distribution.files if file.name != "RECORD"):
        recorded = base64.urlsafe_b64decode(file.hash.value + "=")
        assert recorded == hashlib.sha256(file.read_binary()).digest()

    code = "import sys; sys.modules['onnxc'] = None; import My_Net; print(My_Net.run({'x': [2.0]}))"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "site")
    assert b"array([-2.], dtype=float32)" in printed
