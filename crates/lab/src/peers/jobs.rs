//! The jobs that the remedies are compared on. A new job is one more entry in [`JOBS`].

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use unstall_bench::{Helper, Workload};
use unstall_core::Bytes;

use crate::tool;

/// What a job has to work with.
pub(super) struct Input<'a> {
    /// A file of incompressible data, in memory so that reading it involves no disk.
    pub source: &'a Path,
    /// The length of `source`, and what the job is to write.
    pub size: Bytes,
    /// A folder in memory, for each [`Supply`] and for the jobs' caches and temporary files.
    pub tree: &'a Path,
    pub unstall: &'a Helper,
}

type CommandLine = fn(&Input) -> Vec<OsString>;

/// A command that writes into its working folder.
pub(super) struct Job {
    /// For `--job`.
    pub name: &'static str,
    pub title: &'static str,
    pub command: CommandLine,
    /// The same job with O_DIRECT, if the program can do that.
    pub direct: Option<CommandLine>,
    pub needs: &'static [Supply],
    /// A script that prepares a modelled disk, in its top folder, before its model applies.
    pub setup: Option<&'static str>,
    /// Whether it puts `$RUN` in front of the programs that a remedy is for, and so is not wrapped.
    pub wraps_itself: bool,
}

impl Job {
    const fn new(name: &'static str, title: &'static str, command: CommandLine) -> Self {
        Self { name, title, command, direct: None, needs: &[], setup: None, wraps_itself: false }
    }

    const fn needing(self, needs: &'static [Supply]) -> Self {
        Self { needs, ..self }
    }

    const fn after(self, setup: &'static str) -> Self {
        Self { setup: Some(setup), ..self }
    }

    const fn wrapping_itself(self) -> Self {
        Self { wraps_itself: true, ..self }
    }

    const fn with_tree(self) -> Self {
        self.needing(&[Supply::SmallFiles])
    }
}

pub(super) const JOBS: &[Job] = &[
    Job::new("cp", "`cp`", |input| vec!["cp".into(), input.source.into(), "copy".into()]),
    Job {
        direct: Some(|input| dd(input, &["bs=256K", "oflag=direct"])),
        ..Job::new("dd", "`dd bs=64K`", |input| dd(input, &["bs=64K"]))
    },
    Job::new("dd-4m", "`dd bs=4M`", |input| dd(input, &["bs=4M"])),
    Job::new("random", "random 8 KiB writes", |input| built_in(input, Workload::Random)),
    Job::new("rewrite", "one file written five times", |input| built_in(input, Workload::Rewrite)),
    Job::new("small-files", "small files", |input| built_in(input, Workload::SmallFiles)),
    Job::new("tar", "`tar x`", |input| shell(input, r#"tar xf "$TREE/files.tar""#)).with_tree(),
    Job::new("cp-a", "`cp -a`", |input| shell(input, r#"cp -a "$TREE/files" ."#)).with_tree(),
    Job::new("rsync", "`rsync -a`", |input| shell(input, r#"rsync -a "$TREE/files" ."#))
        .with_tree(),
    Job::new("git", "`git clone`", |input| shell(input, r#"git clone -qs "$TREE/git" files"#))
        .with_tree(),
    Job::new("sendfile", "one `sendfile`, from Python", |input| {
        let program = "import shutil, sys; shutil.copyfile(*sys.argv[1:])";
        shell(input, &format!(r#"python3 -c '{program}' "$SOURCE" copy"#))
    }),
    Job::new("go", "a static Go program, 1 MiB files", |input| {
        vec![input.tree.join("go-files").into(), input.source.into()]
    })
    .needing(&[Supply::GoProgram]),
    Job::new("rclone", "`rclone copy`, 1 MiB files", |input| {
        let options = r#"--config /dev/null --cache-dir "$TREE" --temp-dir "$TREE""#;
        shell(input, &format!(r#"rclone copy {options} "$TREE/pieces" pieces"#))
    })
    .needing(&[Supply::Pieces]),
    Job::new("restic", "`restic backup`", |input| {
        shell(input, &format!(r#"cp -a "$TREE/repository" .; {RESTIC} backup "$TREE/pieces""#))
    })
    .needing(&[Supply::Pieces, Supply::Repository]),
    Job::new("temporary", "ten files in turn, each deleted when written", |input| {
        shell(input, r#"for _ in $(seq 10); do head -c $((SIZE / 10)) "$SOURCE" >t; rm t; done"#)
    }),
    Job::new("mmap", "fio, through mmap", |input| fio(input, "mmap")),
    Job::new("io-uring", "fio, through io_uring", |input| fio(input, "io_uring")),
    Job::new("children", "200 `dd` at once", |input| {
        let each = r#"dd if="$SOURCE" of=$n bs=64K count=$((SIZE / 200))B status=none"#;
        shell(input, &format!("for n in $(seq 200); do {each} & done; wait"))
    }),
    Job::new("eight", "eight `dd`, each wrapped by itself", |input| {
        let each = r#"$RUN dd if="$SOURCE" of=$n bs=64K count=$((SIZE / 8))B status=none"#;
        let wait = "for pid in $pids; do wait $pid; done";
        shell(input, &format!(r#"for n in $(seq 8); do {each} & pids="$pids $!"; done; {wait}"#))
    })
    .wrapping_itself(),
    Job::new("cat", "`cat` of a cold file", |input| {
        shell(input, &format!("cat {DISK}/cold >/dev/null"))
    })
    .after(COLD_FILE),
    Job::new("cp-within", "`cp` within the disk", |input| {
        shell(input, &format!("cp {DISK}/cold copy"))
    })
    .after(COLD_FILE),
    Job::new("tiny-files", "`tar x` of files of 1 to 5 KiB", |input| {
        shell(input, r#"tar xf "$TREE/tiny.tar""#)
    })
    .needing(&[Supply::TinyFiles]),
    Job::new("pgbench", "`pgbench -i`, with the server wrapped", |input| {
        let script = format!(
            r#"cd {DISK}/data; {POSTGRES}; export PGHOST=$PWD PGUSER=postgres
            $AS_OWNER $RUN postgres -D . -k "$PWD" -c listen_addresses= 2>log & server=$!
            until pg_isready -q; do kill -0 $server; sleep 0.02; done
            status=0; pgbench -iqs $((SIZE / 16000000 + 1)) 2>/dev/null || status=$?
            $AS_OWNER pg_ctl -sD . stop; wait $server; exit $status"#
        );
        shell(input, &script)
    })
    .after(
        r#"install -do postgres data; cd data; eval "$POSTGRES"; $AS_OWNER initdb -A trust -ND ."#,
    )
    .wrapping_itself(),
];

/// The top folder of the disk that a job runs on.
const DISK: &str = r#""$(stat -c %m .)""#;
/// A file that is on the disk and not in the cache, which is read with 4 MiB of read-ahead.
const COLD_FILE: &str = r#"dd if="$SOURCE" of=cold bs=1M conv=fsync oflag=nocache status=none
    dd if=cold iflag=nocache count=0 status=none
    echo 4096 >"/sys/dev/block/$(stat -c %Hd:%Ld .)/queue/read_ahead_kb""#;
const POSTGRES: &str = "PATH=$PATH:$(ls -dv /usr/lib/postgresql/*/bin | tail -1); \
    AS_OWNER='setpriv --reuid postgres --regid postgres --clear-groups'";

/// restic, on the folder `repository`.
const RESTIC: &str = r#"RESTIC_PASSWORD=lab TMPDIR="$TREE" restic -q --no-cache -r repository"#;

/// Something that is made in [`Input::tree`] before any job is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Supply {
    /// The input's size in small files, and the same as an archive and a Git repository.
    SmallFiles,
    /// An archive of the input's size in files of 1 to 5 KiB, 500 to a folder.
    TinyFiles,
    /// The source, cut into files of 1 MiB.
    Pieces,
    /// `files.go`, linked statically.
    GoProgram,
    /// An empty restic repository, whose key takes seconds to make.
    Repository,
}

impl Supply {
    pub fn make(self, input: &Input) -> Result<()> {
        let script = match self {
            Self::SmallFiles => {
                fs::create_dir(input.tree.join("files"))?;
                Workload::SmallFiles.write(&input.tree.join("files"), input.size)?;
                r#"tar cf files.tar files; git init -q --bare git
                set -- --git-dir=git --work-tree=files -c core.compression=0 -c gc.auto=0
                git "$@" add .; git "$@" -c user.name=lab -c user.email= commit -qm files"#
            }
            Self::TinyFiles => {
                write_tiny_files(&input.tree.join("tiny"), input)?;
                "tar cf tiny.tar --sort=name --remove-files tiny"
            }
            Self::Pieces => r#"mkdir pieces; split -a 4 -b 1M "$SOURCE" pieces/"#,
            Self::GoProgram => {
                fs::write(input.tree.join("files.go"), include_str!("files.go"))?;
                r#"CGO_ENABLED=0 GOCACHE="$TREE/go-cache" go build -o go-files files.go"#
            }
            Self::Repository => &format!("{RESTIC} init"),
        };
        run_script(script, input, input.tree)
    }
}

pub(super) fn run_script(script: &str, input: &Input, folder: &Path) -> Result<()> {
    let words = shell(input, script);
    let (program, arguments) = words.split_first().context("the command is empty")?;
    let mut command = Command::new(program);
    tool::output(command.args(arguments).env("POSTGRES", POSTGRES).current_dir(folder)).map(drop)
}

fn write_tiny_files(top: &Path, input: &Input) -> Result<()> {
    let (mut source, mut data) = (File::open(input.source)?, Vec::new());
    for number in 0.. {
        data.clear();
        if source.by_ref().take(Bytes::kib(1 + number % 5).0).read_to_end(&mut data)? == 0 {
            break;
        }
        let folder = top.join((number / 500).to_string());
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(number.to_string()), &data)?;
    }
    Ok(())
}

fn built_in(input: &Input, workload: Workload) -> Vec<OsString> {
    input.unstall.workload(workload, input.size)
}

fn shell(input: &Input, script: &str) -> Vec<OsString> {
    let script = format!("SOURCE=$1 TREE=$2 SIZE=$3; {script}");
    let mut words = ["sh", "-ec", &script, "sh"].map(OsString::from).to_vec();
    words.extend([input.source.into(), input.tree.into(), input.size.0.to_string().into()]);
    words
}

fn fio(input: &Input, engine: &str) -> Vec<OsString> {
    let options = "--name=data --rw=write --bs=64k --size=$SIZE --fadvise_hint=0 --invalidate=0";
    shell(input, &format!("fio {options} --ioengine={engine} --iodepth=8 --output=/dev/null"))
}

fn dd(input: &Input, operands: &[&str]) -> Vec<OsString> {
    let source = format!("if={}", input.source.display());
    ["dd", &source, "of=copy", "status=none"].iter().chain(operands).map(OsString::from).collect()
}
