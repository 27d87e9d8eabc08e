//! The jobs that the remedies are compared on. A new job is one more entry in [`JOBS`].

use std::ffi::OsString;
use std::fs;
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
}

impl Job {
    const fn new(name: &'static str, title: &'static str, command: CommandLine) -> Self {
        Self { name, title, command, direct: None, needs: &[] }
    }

    const fn needing(self, needs: &'static [Supply]) -> Self {
        Self { needs, ..self }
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
];

/// restic, on the folder `repository`.
const RESTIC: &str = r#"RESTIC_PASSWORD=lab TMPDIR="$TREE" restic -q --no-cache -r repository"#;

/// Something that is made in [`Input::tree`] before any job is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Supply {
    /// The input's size in small files, and the same as an archive and a Git repository.
    SmallFiles,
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
            Self::Pieces => r#"mkdir pieces; split -a 4 -b 1M "$SOURCE" pieces/"#,
            Self::GoProgram => {
                fs::write(input.tree.join("files.go"), include_str!("files.go"))?;
                r#"CGO_ENABLED=0 GOCACHE="$TREE/go-cache" go build -o go-files files.go"#
            }
            Self::Repository => &format!("{RESTIC} init"),
        };
        let words = shell(input, script);
        let (program, arguments) = words.split_first().context("the command is empty")?;
        tool::output(Command::new(program).args(arguments).current_dir(input.tree)).map(drop)
    }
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
