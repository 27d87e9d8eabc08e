//! The docs' links lead somewhere, and the guides' commands work.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn pages(folder: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// As GitHub derives them from headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn links(page: &Path) -> Vec<String> {
    let text = prose(page);
    let targets = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    targets.filter(|target| !target.contains("://")).map(String::from).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in [".", "docs", "docs/guides"].into_iter().flat_map(pages) {
        for link in links(&page) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || anchors(&target).contains(&anchor.into()))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_leads_to_every_page() {
    let linked: Vec<_> =
        links(&root().join("README.md")).iter().map(|it| root().join(it)).collect();
    for page in ["docs", "docs/guides"].into_iter().flat_map(pages) {
        assert!(linked.contains(&page), "{}", page.display());
    }
}

/// The commands of a guide that need neither root nor a server, each with the output that is shown.
fn steps(guide: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(root().join("docs/guides").join(guide)).unwrap();
    let mut steps = Vec::new();
    for block in text.split("```").skip(1).step_by(2) {
        if let Some(session) = block.strip_prefix("console\n$ ") {
            let (command, shown) = session.split_once('\n').unwrap();
            steps.push((command.into(), shown.trim_end_matches("...\n").into()));
        } else if let Some(lines) = block.strip_prefix("sh\n") {
            steps.extend(lines.lines().map(|line| (line.to_owned(), String::new())));
        }
    }
    steps.retain(|(line, _)| line.starts_with("unstall ") && !line.contains("postgres"));
    steps
}

/// Follows a guide in a folder that stands for the reader's disks, and returns that folder.
fn follow(guide: &str, steps_min: usize) -> TempDir {
    let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir(at("disk")).unwrap();
    fs::write(at("big.iso"), vec![7; 2 << 20]).unwrap();
    fs::copy(root().join("docs/guides/night.txt"), at("night.txt")).unwrap();
    let hung = "Mar 01 02:12:00 db1 kernel: INFO: task cp:41 blocked for more than 120 seconds.\n";
    fs::write(at("kernel.log"), hung).unwrap();
    fs::write(at("pg_dump"), "#!/bin/sh\n[ \"$1\" != -f ] || exec >\"$2\"\necho 'SELECT 1;'\n")
        .unwrap();
    fs::set_permissions(at("pg_dump"), fs::Permissions::from_mode(0o755)).unwrap();
    let places = [
        ("/media/stick", "disk"),
        ("/mnt/backup", "disk"),
        ("/data", "disk"),
        ("/var/log/sysstat/sa24", "night.txt"),
    ];
    let binaries = Path::new(env!("CARGO_BIN_EXE_unstall")).parent().unwrap();
    let path = std::env::var("PATH").unwrap();
    let path = format!("{}:{}:{path}", binaries.display(), folder.path().display());

    let steps = steps(guide);
    assert!(steps.len() >= steps_min, "{steps:?}");
    for (line, shown) in steps {
        let line = places.iter().fold(line, |line, (theirs, ours)| line.replace(theirs, ours));
        let mut shell = Command::new("sh");
        let output = shell.args(["-c", &line]).current_dir(&folder).env("PATH", &path).output();
        let output = output.unwrap();
        let [out, err] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        // In a container, the folder may have no disk of its own to tune.
        let has_no_disk = line.starts_with("unstall tune") && err.contains("cannot tune disk");
        assert!(output.status.success() || has_no_disk, "{line}\n{err}");
        assert!(out.starts_with(&shown), "{line}\n{out}");
    }
    folder
}

#[test]
fn the_stick_gets_its_copy() {
    let folder = follow("usb-stick.md", 2);
    assert!(fs::read(folder.path().join("disk/big.iso")).unwrap() == vec![7; 2 << 20]);
}

#[test]
fn last_night_is_explained_as_shown() {
    let folder = follow("last-night.md", 4);
    let page = fs::read_to_string(folder.path().join("night.html")).unwrap();
    assert!(page.contains("A backlog of 4.0 GiB on sdb") && page.contains("kernel.log"));
}

#[test]
fn the_dump_is_written() {
    let folder = follow("database.md", 2);
    assert_eq!(fs::read_to_string(folder.path().join("disk/shop.sql")).unwrap(), "SELECT 1;\n");
}

#[test]
fn the_card_gets_a_plan() {
    follow("sd-card.md", 3);
}
