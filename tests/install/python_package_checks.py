"""Checks the package that is installed in the virtual environment SLUICE_ENVIRONMENT.

pytest runs outside that environment, which so holds nothing but sluice and NumPy.
"""

import os
import re
import shutil
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
ENVIRONMENT = Path(os.environ["SLUICE_ENVIRONMENT"]).resolve()
COMMAND = ENVIRONMENT / "bin/sluice"
PYTHON = ENVIRONMENT / "bin/python"
(SITE,) = ENVIRONMENT.glob("lib/python*/site-packages")
(METADATA,) = SITE.glob("sluice-*.dist-info")

# It needs each part that sluice loads late.
USE_EVERY_PART = f"""
import numpy, sluice
b = sluice.Builder()
x = b.param("x", sluice.float32[1, 32, 20, 20])
b.result("y", sluice.conv(x, b.constant(numpy.ones((32, 32, 3, 3), "f"))))
for name in ("gif_animated", "jpeg_progressive", "jpeg_turned", "png_palette", "webp_lossy"):
    b.result(name, sluice.load_image(b.constant("{SOURCE}/tests/fuzz/seeds/image/" + name)))
numpy.savez_compressed("saved.npz", a=numpy.arange(3))
b.result("npz", sluice.load(b.constant("saved.npz"), sluice.int64[3], names=["a"]))
results = sluice.Executor().run(b.build(), {{"x": numpy.ones((1, 32, 20, 20), "f")}})
assert (results.pop("y") == 288).all() and results.pop("npz").tolist() == [0, 1, 2]
assert all(image.shape[2] == 3 and image.any() for image in results.values())
source = 'func main(s STRING) (r STRING) {{ r = regex_replace(s, "[0-9]+", "#") }}'
assert sluice.Executor().run(sluice.Program.parse(source, "source"), {{"s": "a12"}})["r"] == "a#"
"""

USE_TORCH_AND_ONNXRUNTIME = """
import numpy, onnxruntime.datasets, torch
assert (torch.conv2d(torch.ones(4, 32, 20, 20), torch.ones(32, 32, 3, 3)) == 288).all()
session = onnxruntime.InferenceSession(onnxruntime.datasets.get_example("sigmoid.onnx"))
assert numpy.allclose(session.run(None, {"x": numpy.zeros((3, 4, 5), "f")})[0], 0.5)
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def python(code):
    return output_of(PYTHON, "-c", code)


def libraries_after(code):
    maps = python(code + "\nprint(open('/proc/self/maps').read())")
    return {Path(file) for file in re.findall(r" (/\S+\.so\S*)$", maps, re.M)}


def installed_files():
    lines = (METADATA / "RECORD").read_text().splitlines()
    return [Path(line.split(",")[0]) for line in lines]


class TestEitherWay:
    def test_every_part_loads(self):
        names = {file.name.split(".")[0] for file in libraries_after(USE_EVERY_PART)}
        assert names >= {f"libsluice_{part}" for part in ("core", "formats", "onednn", "regex")}

    def test_the_version_is_the_librarys(self):
        version = python("import sluice; print(sluice.__version__, end='')")
        assert METADATA.name == f"sluice-{version}.dist-info"

    @pytest.mark.parametrize("command", [[COMMAND], [PYTHON, "-m", "sluice"]])
    def test_the_command_trains(self, command):
        program = SOURCE / "programs/fashion_mlp.pbtxt"
        assert output_of(*command, "run", program, "--feed=epochs=1").startswith("accuracy = 0.8")

    def test_the_command_starts_without_numpy(self):
        imports = subprocess.run(
            [PYTHON, "-X", "importtime", COMMAND, "--version"], capture_output=True, text=True
        ).stderr
        assert "_sluice_command" in imports and "numpy" not in imports

    def test_the_command_inherits_no_ignored_signals_from_python(self):
        # The real command sets its own signals, so a copy of the launcher starts `cat` instead.
        shutil.copy(SITE / "_sluice_command.py", ".")
        Path("sluice/_lib").mkdir(parents=True)
        Path("sluice/_lib/sluice").symlink_to(shutil.which("cat"))
        launch = "import _sluice_command; _sluice_command.main()"
        status = output_of(PYTHON, "-c", launch, "/proc/self/status")
        ignored = int(re.search(r"SigIgn:\s*(\w+)", status)[1], 16)
        assert not [s for s in (signal.SIGPIPE, signal.SIGXFSZ) if ignored >> (s - 1) & 1]

    def test_a_type_checker_reads_the_stubs(self):
        Path("use.py").write_text("import sluice\nreveal_type(sluice.Builder().build())\n")
        mypy = Path(sysconfig.get_path("scripts")) / "mypy"
        report = output_of(mypy, "--python-executable", PYTHON, "use.py")
        assert '"sluice._native.Program"' in report

    def test_nothing_else_is_installed(self):
        files = installed_files()
        expected = {"..", "_sluice_command.py", "sluice", "sluice.libs", METADATA.name}
        assert {file.parts[0] for file in files} <= expected
        assert [file.name for file in files if file.parts[0] == ".."] == ["sluice"]
        assert not [file for file in files if file.suffix in (".h", ".md", ".cmake")]

    def test_no_file_names_the_source_folder(self):
        # pip itself notes there what it installed.
        files = [file for file in installed_files() if file.name != "direct_url.json"]
        assert not [file for file in files if bytes(SOURCE) + b"/" in (SITE / file).read_bytes()]

    @pytest.mark.parametrize("sluice_first", [True, False])
    def test_it_works_beside_torch_and_onnxruntime(self, sluice_first):
        steps = [USE_EVERY_PART, USE_TORCH_AND_ONNXRUNTIME][:: 1 if sluice_first else -1]
        python(
            f"import sys; sys.path.append({sysconfig.get_path('platlib')!r})" + "".join(steps * 2)
        )


class TestWheel:
    def test_only_the_basic_libraries_come_from_the_system(self):
        # Python's own modules link libraries too.
        theirs = libraries_after("import asyncio, hashlib, json, numpy, zipfile")
        ours = libraries_after(USE_EVERY_PART) - theirs
        names = {file.name.split(".")[0] for file in ours if ENVIRONMENT not in file.parents}
        assert names <= {"libdl", "libgcc_s", "libm", "libmvec", "libstdc++", "libz"}
        assert any(file.name.startswith("libdnnl-") for file in ours)

    def test_it_works_in_a_process_that_shows_the_systems_copies(self):
        load = """
import ctypes, ctypes.util
for name in ("protobuf", "boost_fiber", "dnnl", "re2", "png16"):
    ctypes.CDLL(ctypes.util.find_library(name) or name, ctypes.RTLD_GLOBAL)
"""
        python(load + USE_EVERY_PART)

    def test_each_bundled_library_has_its_licence(self):
        libraries = {file.name.split("-")[0].lower() for file in (SITE / "sluice.libs").iterdir()}
        packages = " ".join(file.parent.name for file in METADATA.glob("licenses/*/copyright"))
        packages = packages.replace("libssl", "libcrypto").replace("boost-", "boost_")
        assert libraries and not [name for name in libraries if name not in packages]

    def test_a_rank_is_told_how_to_get_mpi(self, monkeypatch):
        monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
        done = subprocess.run(
            [COMMAND, "run", SOURCE / "programs/ring.sl"], capture_output=True, text=True
        )
        assert done.returncode > 0 and "wheel has no MPI" in done.stderr


class TestFromSource:
    def test_the_command_runs_on_several_ranks(self, tmp_path):
        mpirun = "mpirun --allow-run-as-root --oversubscribe --bind-to none -n 3 --mca pml ob1"
        options = ["--mca", "btl", "self,vader", "--mca", "orte_tmpdir_base", tmp_path]
        output = output_of(*mpirun.split(), *options, COMMAND, "run", SOURCE / "programs/ring.sl")
        assert output.endswith("total = 3\n")
