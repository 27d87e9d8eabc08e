#!/usr/bin/env python3
"""Runs other projects' test suites with and without unstall, and compares the results.

    crates/lab/bench/same-as-alone.py UNSTALL [FOLDER]
    sudo lab disk cloud -- crates/lab/bench/same-as-alone.py --guard UNSTALL

The first compares them alone and under `unstall run`. The second runs them unwrapped on the
modelled disk beside a flood, first without `unstall guard` and then with it.

The suites are CPython's process, file and signal tests, and stress-ng's verifying file stressors.
On Debian 12: apt-get install libpython3.11-testsuite stress-ng

Scratch files go in FOLDER, /var/tmp by default, which must be on a disk. Started by root, the
suites run as `nobody`. The status is 0 if the results agree, 1 if they differ, and 2 if it could
not run.
"""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

PYTHON = "/usr/bin/python3"
MODULES = """
    test_signal test_subprocess test_io test_threadsignals test_os test_posix test_popen
    test_fork1 test_wait3 test_wait4 test_file test_fileio test_file_eintr test_fcntl test_mmap
    test_shutil test_tempfile
""".split()
# These open network sockets.
IGNORED_TESTS = ["TestSendfile"]
# Most of the time goes in sleeping.
WORKERS = 4

# None of these touches a device, a mount or a setting. Each ends after a count of operations.
STRESSORS = {
    "access": "--access-ops 200",
    "chmod": "--chmod-ops 50",
    "copy-file": "--copy-file-ops 20 --copy-file-bytes 128M",
    "dir": "--dir-ops 2000 --dir-dirs 256",
    "fallocate": "--fallocate-ops 4 --fallocate-bytes 8M",
    "fcntl": "--fcntl-ops 500",
    "filename": "--filename-ops 500",
    "hdd": "--hdd-ops 2000 --hdd-bytes 16M --hdd-opts wr-rnd,rd-rnd,iovec",
    "lease": "--lease-ops 500",
    "locka": "--locka-ops 2000",
    "lockf": "--lockf-ops 2000",
    "lockofd": "--lockofd-ops 2000",
    "readahead": "--readahead-ops 500 --readahead-bytes 16M",
    "rename": "--rename-ops 2000",
    "revio": "--revio-ops 2000 --revio-bytes 16M",
    "seek": "--seek-ops 2000 --seek-size 16M",
    "sync-file": "--sync-file-ops 2 --sync-file-bytes 8M",
    "touch": "--touch-ops 500",
    "utime": "--utime-ops 500",
    "xattr": "--xattr-ops 2",
}
# Turns a hang into a failure.
PATIENCE_S = 900
PASSED = "passed"

BENCH = Path(__file__).resolve().parent
# Takes UNSTALL, BENCH and whether to guard. Says when the flood begins, and keeps it up until its
# input closes. The files are short, as an unguarded neighbour's every fsync waits for one.
FLOOD = """
set -euo pipefail
. "$2/lab-disk.sh"
unstall=$1 work=$(mktemp -dp /dev/shm)
. "$2/guard/lib.sh"
trap 'stop_guard || true; rm -rf "$work"' EXIT
if [[ $3 == guard ]]; then start_guard "$LAB_DIR"; fi
echo flooding
until read -rt 0; do
    dd if=/dev/zero of="$LAB_DIR/flood" bs=64K count=2048 conv=fsync status=none
    rm "$LAB_DIR/flood"
done
stop_guard
"""

# The outcome of each test, by name.
Results = dict[str, str]
# Takes the words to put before each command, and a folder.
Suite = Callable[[list[str], Path], Results]


class CannotRun(Exception):
    """Nothing can be said of the results."""


def new_folder(parent: Path) -> Path:
    """A folder that belongs to the user who runs the suites."""
    folder = Path(tempfile.mkdtemp(dir=parent))
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return folder


def execute(words: list[str], folder: Path) -> tuple[int, str]:
    """The status and the output of a command, which runs in `folder` and as its owner."""
    owner = folder.stat() if os.geteuid() == 0 else None
    path = "/usr/bin:/bin"
    variables = {"PATH": path, "LANG": "C.UTF-8", "HOME": str(folder), "TMPDIR": str(folder)}
    with subprocess.Popen(
        words,
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        user=owner.st_uid if owner else None,
        group=owner.st_gid if owner else None,
        extra_groups=[] if owner else None,
    ) as process:
        try:
            output, _ = process.communicate(timeout=PATIENCE_S)
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            os.killpg(process.pid, signal.SIGKILL)
            raise
    return process.returncode, output.decode(errors="replace")


def cpython(prefix: list[str], folder: Path) -> Results:
    report = folder / "report.xml"
    options = [f"-j{WORKERS}", f"--junit-xml={report}", *(f"-i{name}" for name in IGNORED_TESTS)]
    status, output = execute([*prefix, PYTHON, "-m", "test", *options, *MODULES], folder)
    if not report.exists():
        raise CannotRun(f"CPython's tests left no report:\n{output}")
    results = {"exit status": str(status)}
    for case in ElementTree.parse(report).iter("testcase"):
        verdicts = [part.tag for part in case if part.tag in ("error", "failure", "skipped")]
        results[case.attrib["name"]] = verdicts[0] if verdicts else PASSED
    if missing := [name for name in MODULES if not any(name in test for test in results)]:
        raise CannotRun(f"no results of {' '.join(missing)}:\n{output}")
    return results


def stress_ng(prefix: list[str], folder: Path) -> Results:
    results = {}
    for name, options in STRESSORS.items():
        words = ["stress-ng", "--verify", f"--{name}", "1", *options.split()]
        status, output = execute([*prefix, *words], folder)
        results[name] = PASSED if status == 0 else f"status {status}:\n{output}"
    return results


SUITES: list[Suite] = [stress_ng, cpython]


def baseline(suite: Suite, scratch: Path) -> Results:
    """The results without unstall."""
    results = suite([], new_folder(scratch))
    if PASSED not in results.values():
        raise CannotRun(f"{suite.__name__}: nothing passes, even without unstall")
    for name, outcome in results.items():
        if suite is stress_ng and outcome != PASSED:
            raise CannotRun(f"stress-ng's {name} fails without unstall, with {outcome}")
    return results


def agree(suite: Suite, alone: Results, paced: Results, command: str) -> bool:
    different = sorted(name for name in alone | paced if alone.get(name) != paced.get(name))
    for name in different:
        print(f"DIFFERENT: {name}: {alone.get(name)}, but under {command} {paced.get(name)}")
    counts = Counter(outcome for outcome in alone.values() if not outcome.isdigit())
    summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
    print(f"{suite.__name__}: {summary}; {len(different)} different under {command}", flush=True)
    return not different


def compare_run(unstall: Path, scratch: Path) -> bool:
    # `nobody` may be unable to reach the build folder.
    copy = scratch / "unstall"
    copy.write_bytes(unstall.read_bytes())
    copy.chmod(0o755)
    run = [str(copy), "run", "--quiet", "--"]
    if "unstall-shim" not in execute([*run, "cat", "/proc/self/maps"], new_folder(scratch))[1]:
        raise CannotRun(f"{unstall} does not load its shim here")
    verdicts = []
    for suite in SUITES:
        alone = baseline(suite, scratch)
        verdicts.append(agree(suite, alone, suite(run, new_folder(scratch)), "run"))
    return all(verdicts)


@contextmanager
def flood(unstall: Path, arm: str) -> Iterator[None]:
    words = ["bash", "-c", FLOOD, "same-as-alone", str(unstall), str(BENCH), arm]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        if not (process.stdout and process.stdout.readline()):
            raise CannotRun(f"the {arm} flood did not begin")
        yield
    if process.returncode != 0:
        raise CannotRun(f"the {arm} flood did not run to the end")


def compare_guard(unstall: Path, scratch: Path) -> bool:
    verdicts = []
    for suite in SUITES:
        with flood(unstall, "stock"):
            stock = baseline(suite, scratch)
        with flood(unstall, "guard"):
            guarded = suite([], new_folder(scratch))
        verdicts.append(agree(suite, stock, guarded, "guard"))
    return all(verdicts)


@contextmanager
def scratch_in(parent: str) -> Iterator[Path]:
    """A folder from which the suites are known to start."""
    if not shutil.which("stress-ng"):
        raise CannotRun("stress-ng is not installed")
    with tempfile.TemporaryDirectory(dir=Path(parent).resolve()) as name:
        scratch = Path(name)
        scratch.chmod(0o755)
        if execute([PYTHON, "-c", "import test.test_os"], new_folder(scratch))[0] != 0:
            raise CannotRun(f"{PYTHON} has no test suite")
        yield scratch


def main() -> int:
    match sys.argv[1:]:
        case ["--guard", unstall] if "LAB_DIR" in os.environ:
            compare, parent = compare_guard, os.environ["LAB_DIR"]
        case [unstall, *folders] if len(folders) < 2 and not unstall.startswith("-"):
            compare, parent = compare_run, folders[0] if folders else "/var/tmp"
        case _:
            print(__doc__, file=sys.stderr)
            return 2
    try:
        with scratch_in(parent) as scratch:
            return 0 if compare(Path(unstall).resolve(), scratch) else 1
    except (CannotRun, OSError, subprocess.TimeoutExpired, ElementTree.ParseError) as error:
        print(f"same-as-alone: cannot run: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
