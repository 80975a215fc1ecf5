"""The suite `photos`: sluice.Loader beside DataLoader, SPDL and Grain, on peers/photos_job.py.

Each contender first tries its recipes and several numbers of workers. Then the best of each take
turns, and the medians count. All run in one environment, whose Python and FFmpeg come from
conda-forge and the rest from PyPI. The photos are cut from Debian's mate-backgrounds.
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = HERE / "peers"
WALLPAPERS = Path("/usr/share/backgrounds/mate/nature")
PACKAGES = ["torch", "torchvision", "spdl", "grain", "pillow", "opencv-python-headless", "psutil"]
COUNT, EPOCHS, ROUNDS = 1280, 3, 3
CORES = len(os.sched_getaffinity(0))
# Several times the random variation of an epoch's statistics. They cannot detect a missing flip.
TOLERANCES = {"red": 0.05, "green": 0.05, "blue": 0.05, "deviation": 0.03, "detail": 0.005}

# Keeps glibc from handing each batch back to the kernel, which saves time and takes memory.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**30)}

Figures = dict[str, float]


@dataclass(frozen=True)
class Setting:
    recipe: str
    workers: int = CORES
    keeps_memory: bool = False

    def __str__(self) -> str:
        return f"{self.recipe} on {self.workers}{' keeping' * self.keeps_memory}"


@dataclass(frozen=True)
class Contender:
    name: str
    script: Path
    recipes: tuple[str, ...]


OURS, TORCH = HERE / "photos_sluice.py", PEERS / "photos_torch.py"
NATIVE = Contender("sluice, native stages", OURS, ("native",))
TUNED = Contender("DataLoader", TORCH, ("opencv", "opencv+late", "torchvision+late"))
USUAL = Contender("DataLoader, usual dataset", TORCH, ("usual",))
SPDL = Contender("SPDL", PEERS / "photos_spdl.py", ("ffmpeg", "opencv"))
CONTENDERS = [
    NATIVE,
    TUNED,
    Contender("sluice, Python dataset", OURS, ("opencv", "torchvision")),
    SPDL,
    Contender("Grain", PEERS / "photos_grain.py", ("opencv", "opencv+processes")),
    USUAL,
    Contender("sluice, usual dataset", OURS, ("usual",)),
]


def environment(cache: Path, package: Path) -> Path:
    """Has the version of Python that the extension was built for."""
    names = (file.name for file in package.glob("sluice/_native.*.so"))
    if not (built := re.search(r"cpython-3(\d+)", " ".join(names))):
        sys.exit(f"{package} has no built package; run tools/test first")
    prefix = cache / f"photos-3.{built[1]}"
    if not (prefix / "complete").exists():
        create = ["micromamba", "create", "-yq", "-p", str(prefix), "-c", "conda-forge"]
        subprocess.run([*create, f"python=3.{built[1]}", "pip", "ffmpeg"], check=True)
        subprocess.run([prefix / "bin/python", "-m", "pip", "install", "-q", *PACKAGES], check=True)
        (prefix / "complete").touch()
    return prefix


def photo_folder(cache: Path, prefix: Path) -> Path:
    folder = cache / "photos-jpeg"
    if len(list(folder.glob("*.jpg"))) != COUNT:
        if not WALLPAPERS.exists():
            sys.exit(f"photos needs {WALLPAPERS}; install the package mate-backgrounds")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        make = [prefix / "bin/python", PEERS / "photos_make.py", WALLPAPERS, folder]
        subprocess.run([*make, str(COUNT)], check=True)
    return folder


class Race:
    def __init__(self, cache: Path, package: Path) -> None:
        self.package = package
        self.prefix = environment(cache, package)
        self.folder = photo_folder(cache, self.prefix)

    def run(self, contender: Contender, setting: Setting, epochs: int, *flags: str) -> Figures:
        env = os.environ | {
            "PYTHONPATH": f"{self.package}:{PEERS}",
            # The workers fill the cores, so a library's own threads would only contend with them.
            "OMP_NUM_THREADS": "1",
            "OPENCV_FOR_THREADS_NUM": "1",
        }
        if setting.keeps_memory:
            env |= KEEP_MEMORY
        if contender is SPDL:
            env["LD_LIBRARY_PATH"] = str(self.prefix / "lib")  # For FFmpeg.
        script = [self.prefix / "bin/python", contender.script, self.folder, epochs]
        words = [str(word) for word in (*script, setting.recipe, setting.workers, *flags)]
        done = subprocess.run(words, env=env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{done.stderr}failed: {' '.join(words)}")
        return {name: float(value) for name, value in re.findall(r"(\w+) = (.+)", done.stdout)}

    def best_setting(self, contender: Contender) -> Setting:
        """Settles the recipe, then the number of workers, and then glibc's options."""
        rates: dict[Setting, float] = {}

        def best_with(settings: list[Setting]) -> Setting:
            rates.update((each, self.run(contender, each, 1)["per_second"]) for each in settings)
            return max(rates, key=lambda setting: rates[setting])

        best = best_with([Setting(recipe) for recipe in contender.recipes])
        best = best_with([replace(best, workers=n) for n in sorted({CORES + 1, 2 * CORES})])
        best = best_with([replace(best, keeps_memory=True)])
        tried = (f"{setting}: {rate:.0f}" for setting, rate in rates.items())
        print(f"{contender.name} tried {', '.join(tried)}", flush=True)
        return best


def photos(cache: Path, package: Path) -> None:
    """`package` is the folder that holds the built sluice/."""
    race = Race(cache, package)
    settings = {contender: race.best_setting(contender) for contender in CONTENDERS}
    turns = [
        {each: race.run(each, setting, EPOCHS, "--inspect") for each, setting in settings.items()}
        for _ in range(ROUNDS)
    ]
    medians = {
        each: {name: statistics.median(turn[each][name] for turn in turns) for name in figures}
        for each, figures in turns[0].items()
    }
    for contender, figures in medians.items():
        for name, tolerance in TOLERANCES.items():
            if not abs(figures[name] - medians[USUAL][name]) <= tolerance:
                sys.exit(f"{contender.name}: the {name} differs: {figures}, {medians[USUAL]}")

    print(f"{'':55}photos/s  CPU ms   MiB  native's lead")
    for contender, figures in medians.items():
        setting = str(settings[contender])
        rate, lead = figures["per_second"], medians[NATIVE]["per_second"] / figures["per_second"]
        print(f"{contender.name:26}{setting:31}{rate:6.0f}{figures['cpu_ms']:8.2f}", end="")
        print(f"{figures['peak_mib']:6.0f}{lead:14.2f}x")
    idle = subprocess.check_output([race.prefix / "bin/python", PEERS / "photos_job.py"], text=True)
    print(f"a process that has only imported PyTorch takes {float(idle):.0f} MiB")
