"""`cmake --install` and the packages, each used from outside the checkout."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from support.front import BUILD, DIGITS, REPOSITORY, execute

import sard

EXAMPLE = REPOSITORY / "examples/digits/digits.c"


def installed(scratch):
    execute("cmake", "--install", BUILD, "--prefix", scratch / "elsewhere")
    return (scratch / "elsewhere").rename(scratch / "prefix")


def package(generator, scratch):
    execute("cpack", "-G", generator, "--config", BUILD / "CPackConfig.cmake", "-B", scratch)
    (file,) = scratch.glob(f"sard?{sard.__version__}*.{generator.lower()}")
    return file


def from_deb(scratch):
    deb = package("DEB", scratch)
    assert "libc6 (>=" in execute("dpkg-deb", "--field", deb, "Depends").stdout
    execute("dpkg-deb", "--extract", deb, scratch / "root")
    return scratch / "root/usr"


def from_rpm(scratch):
    rpm = package("RPM", scratch)
    provided = execute("rpm", "--query", "--provides", "--package", rpm).stdout
    assert "libsard.so.0" in provided
    assert "onnxruntime" not in provided
    (scratch / "root").mkdir()
    execute("sh", "-c", 'rpm2archive - < "$0" | tar -xz', rpm, cwd=scratch / "root")
    return scratch / "root/usr"


@pytest.fixture(scope="module", params=[installed, from_deb, from_rpm])
def prefix(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("install"))


def assert_classifies(program, is_shared):
    arguments = DIGITS, DIGITS.with_name("samples.txt")
    theirs, ours = (execute(path, *arguments).stdout for path in (program, BUILD / "digits"))
    assert re.sub(r"\S+ µs", "", theirs) == re.sub(r"\S+ µs", "", ours)
    assert ("libsard.so.0" in execute("readelf", "--dynamic", program).stdout) == is_shared


def test_the_command_runs(prefix):
    assert "probabilities" in execute(prefix / "bin/sard", "run", DIGITS).stdout


def test_only_the_public_header_is_there_and_libonnxruntime_is_apart(prefix):
    assert [path.name for path in (prefix / "include").iterdir()] == ["sard.h"]
    assert [path.parent.name for path in prefix.rglob("libonnxruntime.so.1")] == ["sard"]


def test_the_licence_and_the_notices_come_along(prefix):
    assert {path.name for path in (prefix / "share/doc/sard").iterdir()} == {"LICENSE", "NOTICE"}


def test_cmake_finds_both_libraries(prefix, tmp_path):
    project = shutil.copytree(Path(__file__).with_name("consumer"), tmp_path / "project")
    settings = f"-DCMAKE_PREFIX_PATH={prefix}", f"-DSOURCE={shutil.copy(EXAMPLE, project)}"
    execute("cmake", "-S", project, "-B", tmp_path, *settings)
    execute("cmake", "--build", tmp_path)
    assert_classifies(tmp_path / "with_sard", is_shared=True)
    assert_classifies(tmp_path / "with_static", is_shared=False)


@pytest.mark.parametrize("is_shared", [True, False])
def test_pkg_config_finds_both_libraries(prefix, tmp_path, monkeypatch, is_shared):
    (description,) = prefix.rglob("sard.pc")
    monkeypatch.setenv("PKG_CONFIG_PATH", str(description.parent))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(description.parents[1]))
    query = ["--cflags", "--libs", *([] if is_shared else ["--static"])]
    flags = shlex.split(execute("pkg-config", *query, f"sard = {sard.__version__}").stdout)
    linking = [] if is_shared else ["-static"]
    execute("cc", EXAMPLE, *flags, *linking, "-o", tmp_path / "digits")
    assert_classifies(tmp_path / "digits", is_shared)
