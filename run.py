"""Install what a task needs into .venv, then run it. It needs only Python, on Linux, macOS or Windows.

python run.py demo          edit two portraits, into demo/
python run.py serve         the web app
python run.py test          all tests; --quick for those that take a minute; other arguments go to pytest
python run.py demo-swap     train a short swap between the two portraits
python run.py install       everything, with the `mien` command in .venv
python run.py lint          formatting, types for all three systems, and layers
python run.py smoke         a few tests of a wheel, outside the checkout; --lowest for the oldest dependencies
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYPROJECT = ROOT / "pyproject.toml"
OLDEST_PYTHON, NEWEST_PYTHON = (3, 11), (3, 14)
CPU_TORCH, CPU_TORCH_INDEX = "torch==2.13.0+cpu", "https://download.pytorch.org/whl/cpu"
QUICK_TESTS = "not slow and not browser and not cluster"
SMOKE_TESTS = ("tests/test_smoke.py", "tests/model_files/test_hub.py")


def run(*command, cwd=ROOT):
    if code := subprocess.call(list(map(str, command)), cwd=cwd):
        sys.exit(code)


def succeeds(*command):
    return subprocess.run(list(map(str, command)), capture_output=True).returncode == 0


def list_extras_without_wheels():
    if sysconfig.get_platform() == "win-arm64":
        return {"train", "cluster", "hog"}
    return {"train", "cluster"} if sys.platform == "darwin" and os.uname().machine == "x86_64" else set()


def would_waste_cuda():
    """On Linux, PyPI's PyTorch brings gigabytes of CUDA libraries, which are of no use without a GPU."""
    return sys.platform == "linux" and not (shutil.which("nvidia-smi") and succeeds("nvidia-smi"))


class Environment:
    def __init__(self, folder):
        self.folder = folder
        self.scripts = folder / ("Scripts" if sys.platform == "win32" else "bin")
        self.python = self.scripts / ("python.exe" if sys.platform == "win32" else "python")
        # A package that would have to be compiled is an error at once, and not after minutes.
        self.pip = (self.python, "-m", "pip", "install", "--quiet", "--only-binary", ":all:")
        if not any(self.scripts.glob("pip*")):
            if not OLDEST_PYTHON <= sys.version_info[:2] <= NEWEST_PYTHON:
                sys.exit("mien needs Python {}.{} to {}.{}; run this with one.".format(*OLDEST_PYTHON, *NEWEST_PYTHON))
            run(sys.executable, "-m", "venv", folder)

    def install_cpu_torch(self):
        return (
            succeeds(self.python, "-c", "from importlib.metadata import version; version('torch')")
            or succeeds(*self.pip, CPU_TORCH)
            or succeeds(*self.pip, CPU_TORCH, "--index-url", CPU_TORCH_INDEX)
        )

    def choose_extras(self, wanted):
        """Those that this computer can have. PyTorch's CPU build is installed first, so that pip keeps it."""
        extras = set(wanted) - list_extras_without_wheels()
        for extra in sorted(set(wanted) - extras):
            print(f"Going on without [{extra}], which has no wheels for this processor.", flush=True)
        if "train" in extras and would_waste_cuda() and not self.install_cpu_torch():
            print(f"Going on without training: {CPU_TORCH} could not be installed from {CPU_TORCH_INDEX}.", flush=True)
            extras.remove("train")
        return sorted(extras)

    def install(self, *wanted):
        """The checkout, with those extras that have not been installed since pyproject.toml changed."""
        stamps = {extra: self.folder / f"installed-{extra}" for extra in wanted}
        changed = PYPROJECT.stat().st_mtime
        if due := [extra for extra, stamp in stamps.items() if not stamp.exists() or stamp.stat().st_mtime < changed]:
            print(f"Installing mien[{','.join(due)}] into {self.folder}", flush=True)
            if extras := self.choose_extras(due):
                run(*self.pip, "--editable", f".[{','.join(extras)}]")
            for extra in extras:
                stamps[extra].touch()


def prepare(*extras):
    environment = Environment(ROOT / ".venv")
    environment.install(*extras)
    return environment


def install():
    return prepare("train", "cluster", "hog", "test", "lint")


def demo():
    run(prepare("demo").python, "examples/looks.py", "demo")


def demo_swap():
    run(prepare("demo", "train").python, "examples/swap.py", "demo")


def serve(*arguments):
    command = [str(prepare("web", "train").python), "-m", "mien", "serve", *arguments]
    if sys.platform != "win32":
        os.execv(command[0], command)
    with subprocess.Popen(command) as server:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which has runs to save
        sys.exit(server.wait())


def test(*arguments):
    python, browser = install().python, ROOT / "tests" / "browser"
    if "--quick" in arguments:
        arguments = ("-m", QUICK_TESTS, *(each for each in arguments if each != "--quick"))
    elif npm := shutil.which("npm"):
        run(npm, "install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--silent", cwd=browser)
    run(python, "-m", "pytest", "-q", "-n", "auto", *arguments)


def lint():
    scripts = install().scripts
    run(scripts / "ruff", "check", ".")
    run(scripts / "ruff", "format", "--check", ".")
    run(scripts / "lint-imports")
    for system in ("linux", "darwin", "win32"):
        run(scripts / "mypy", "--platform", system, "--cache-dir", f".mypy_cache/{system}")


def pin_lower_bounds():
    """But for PyTorch's, as only one CPU build is asked for."""
    bounds = re.findall(r'"([\w-]+)>=([\d.]+)', PYPROJECT.read_text(encoding="utf-8"))
    return "\n".join(f"{name}=={version}" for name, version in bounds if name != "torch")


def smoke(*arguments):
    with tempfile.TemporaryDirectory(prefix="mien-smoke-") as name:
        folder, lowest = Path(name), "--lowest" in arguments
        environment = Environment(folder / "venv")
        (constraints := folder / "constraints.txt").write_text(pin_lower_bounds() if lowest else "")
        extras = environment.choose_extras(["smoke", "web", "train"] if lowest else ["smoke", "web"])
        # Without --editable, pip builds a wheel and installs that.
        run(*environment.pip, "--no-compile", "--constraint", constraints, f".[{','.join(extras)}]")
        tests = [each for each in arguments if each != "--lowest"] or SMOKE_TESTS
        run(environment.python, "-m", "pytest", "-q", *tests)


TASKS = {task.__name__.replace("_", "-"): task for task in (demo, serve, test, demo_swap, install, lint, smoke)}

if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or [""]
    if name not in TASKS or (arguments and name not in ("serve", "test", "smoke")):
        print(__doc__)
        sys.exit(0 if name in ("-h", "--help") else 2)
    try:
        TASKS[name](*arguments)
    except KeyboardInterrupt:
        sys.exit(130)
