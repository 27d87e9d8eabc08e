//! Root writes nowhere that another user's link or file leads. Every path is in a temporary folder.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown, lchown, symlink};
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use unstall_lab::unstall_binary;

const STRANGER: u32 = 54321;
const WRITERS: [&str; 4] = [
    "run --report PATH -- true",
    "record --no-trace --duration 0s -o PATH",
    "explain vmstat --html PATH",
    "explain vmstat --csv PATH",
];

/// Root's empty file `own/file`, and the folder `shared`, which is like /tmp.
fn scene() -> TempDir {
    let top = tempfile::tempdir().unwrap();
    for (name, mode) in [("own", 0o700), ("shared", 0o1777)] {
        fs::create_dir(top.path().join(name)).unwrap();
        fs::set_permissions(top.path().join(name), PermissionsExt::from_mode(mode)).unwrap();
    }
    fs::write(top.path().join("own/file"), "").unwrap();
    fs::write(top.path().join("vmstat"), "Dirty: 900 kB\nWriteback: 0 kB\n").unwrap();
    top
}

/// What it said, if it failed.
fn unstall(top: &Path, line: &str, path: &str, caller: u32) -> Result<(), String> {
    let mut command = Command::new(unstall_binary().unwrap());
    command.args(line.replace("PATH", path).split(' ')).env("SUDO_UID", caller.to_string());
    let output = command.current_dir(top).output().unwrap();
    output.status.success().then_some(()).ok_or(String::from_utf8(output.stderr).unwrap())
}

#[test]
#[ignore = "lab tier: needs root"]
fn only_the_links_of_root_and_of_the_caller_are_followed() {
    for line in WRITERS {
        let scene = scene();
        let (top, size) =
            (scene.path(), || fs::metadata(scene.path().join("own/file")).unwrap().len());
        for (link, target) in [("shared/file", "../own/file"), ("shared/folder", "../own")] {
            symlink(target, top.join(link)).unwrap();
            lchown(top.join(link), Some(STRANGER), None).unwrap();
        }
        symlink("shared/folder", top.join("ours")).unwrap();
        assert!(unstall(top, line, "shared/file", 0).is_err(), "{line}");
        for (line, path) in [
            (line, "shared/folder/file"),
            (line, "ours/file"),
            ("serve PATH --socket no/socket", "shared/file"),
            ("undo --yes --state-dir PATH", "shared/folder"),
        ] {
            let said = unstall(top, line, path, 0).unwrap_err();
            assert!(said.contains("a link of user 54321"), "{line}: {said}");
        }
        assert_eq!((size(), fs::read_dir(top.join("own")).unwrap().count()), (0, 1), "{line}");
        unstall(top, line, "ours/file", STRANGER).unwrap();
        assert!(size() > 0, "{line}");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_file_that_was_left_in_a_shared_folder_is_not_written_into() {
    for line in WRITERS {
        let scene = scene();
        let top = scene.path();
        fs::hard_link(top.join("own/file"), top.join("shared/twin")).unwrap();
        let theirs = fs::File::create(top.join("shared/theirs")).unwrap();
        chown(top.join("shared/theirs"), Some(STRANGER), None).unwrap();
        // A page or a table replaces the name instead.
        for path in ["shared/twin", "shared/theirs"] {
            assert_eq!(unstall(top, line, path, 0).is_ok(), line.starts_with("explain"), "{line}");
        }
        let own = fs::metadata(top.join("own/file")).unwrap();
        assert_eq!([own.len(), theirs.metadata().unwrap().len()], [0, 0], "{line}");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn an_image_that_was_left_in_a_shared_folder_is_not_served() {
    let scene = scene();
    let top = scene.path();
    fs::hard_link(top.join("own/file"), top.join("shared/twin")).unwrap();
    fs::write(top.join("shared/theirs"), "").unwrap();
    chown(top.join("shared/theirs"), Some(STRANGER), None).unwrap();
    for (path, why) in [("shared/twin", "another name"), ("shared/theirs", "user 54321")] {
        let said = unstall(top, "serve PATH --socket no/socket", path, 0).unwrap_err();
        assert!(said.contains(why), "{said}");
    }
}
