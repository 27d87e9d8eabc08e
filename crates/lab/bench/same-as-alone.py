#!/usr/bin/env python3
"""Runs other projects' test suites alone and under `unstall run`, and compares the results.

    crates/lab/bench/same-as-alone.py UNSTALL [FOLDER]

The suites are CPython's process, file and signal tests, and stress-ng's verifying file stressors.
On Debian 12: apt-get install libpython3.11-testsuite stress-ng

Scratch files go in FOLDER, /var/tmp by default, which must be on a disk. Started by root, it runs
as `nobody`. The status is 0 if the results agree, 1 if they differ, and 2 if it could not run.
"""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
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

# The outcome of each test, by name.
Results = dict[str, str]


class CannotRun(Exception):
    """Nothing can be said of the results."""


def execute(words: list[str], folder: Path) -> tuple[int, str]:
    """The status and the output of a command that may write only in `folder`."""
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
        if status != 0 and not prefix:
            raise CannotRun(f"{' '.join(words)} fails by itself:\n{output}")
        results[name] = PASSED if status == 0 else f"status {status}:\n{output}"
    return results


def agrees(suite: Callable[[list[str], Path], Results], run: list[str], scratch: Path) -> bool:
    alone = suite([], Path(tempfile.mkdtemp(dir=scratch)))
    paced = suite(run, Path(tempfile.mkdtemp(dir=scratch)))
    if PASSED not in alone.values():
        raise CannotRun(f"{suite.__name__}: nothing passes, even alone")
    different = sorted(name for name in alone | paced if alone.get(name) != paced.get(name))
    for name in different:
        print(f"DIFFERENT: {name}: alone {alone.get(name)}, under run {paced.get(name)}")
    counts = Counter(outcome for outcome in alone.values() if not outcome.isdigit())
    summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
    print(f"{suite.__name__}: {summary} alone; {len(different)} different under run", flush=True)
    return not different


def give_up_root() -> None:
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        os.setgroups([])
        os.setgid(nobody.pw_gid)
        os.setuid(nobody.pw_uid)


def compare(unstall: Path, parent: Path) -> bool:
    # `nobody` may be unable to reach the build folder.
    program = unstall.read_bytes()
    give_up_root()
    if not shutil.which("stress-ng"):
        raise CannotRun("stress-ng is not installed")
    with tempfile.TemporaryDirectory(dir=parent) as name:
        scratch = Path(name)
        copy = scratch / "unstall"
        copy.write_bytes(program)
        copy.chmod(0o700)
        run = [str(copy), "run", "--quiet", "--"]
        if execute([PYTHON, "-c", "import test.test_os"], scratch)[0] != 0:
            raise CannotRun(f"{PYTHON} has no test suite")
        if "unstall-shim" not in execute([*run, "cat", "/proc/self/maps"], scratch)[1]:
            raise CannotRun(f"{unstall} does not load its shim here")
        return all([agrees(suite, run, scratch) for suite in (stress_ng, cpython)])


def main() -> int:
    if len(sys.argv) not in (2, 3):
        print(__doc__, file=sys.stderr)
        return 2
    parent = Path(sys.argv[2] if len(sys.argv) == 3 else "/var/tmp").resolve()
    try:
        return 0 if compare(Path(sys.argv[1]), parent) else 1
    except (CannotRun, OSError, subprocess.TimeoutExpired, ElementTree.ParseError) as error:
        print(f"same-as-alone: cannot run: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
