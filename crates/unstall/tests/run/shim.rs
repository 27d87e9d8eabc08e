//! The shim cannot panic, and goes only into programs that will load it.

use std::ffi::CString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use unstall_shim::{IMAGE, accepts_shim};

use crate::support::{folder, has_shim, quietly, shell};

fn position(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}

#[test]
fn the_image_has_no_panic_path() {
    if !has_shim() {
        return;
    }
    assert!(position(IMAGE, b"dlsym\0").is_some(), "names cannot be read");
    assert_eq!(position(IMAGE, b"abort\0"), None);
}

#[test]
fn it_is_loaded_at_every_depth_unless_declined() {
    let is_loaded = |options: &[&str]| {
        let maps = quietly(&mut shell(options, "env sh -c 'cat /proc/self/maps'"));
        maps.contains("unstall-shim")
    };
    assert_eq!(is_loaded(&[]), has_shim());
    assert!(!is_loaded(&["--no-shim"]));
}

#[test]
fn it_is_not_offered_to_static_setuid_or_foreign_programs() {
    const PT_INTERP: [u8; 4] = 3u32.to_le_bytes();
    if !has_shim() {
        return;
    }
    let folder = folder();
    let accepts = |name: &str, bytes: &[u8], mode| {
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        accepts_shim(&CString::new(path.to_str().unwrap()).unwrap(), None)
    };
    let script = |name| format!("#!{}\n", folder.path().join(name).display()).into_bytes();
    let program = fs::read("/bin/sh").unwrap();
    assert!(accepts("ordinary", &program, 0o700));
    assert!(accepts("script", b"#!/bin/sh\n", 0o700));
    assert!(!accepts("setuid", &program, 0o4700));
    assert!(!accepts("setgid", &program, 0o2700));

    // A static program is one that names no loader.
    let mut unlinked = program.clone();
    let header = unlinked[64..].chunks_mut(56).find(|header| header.starts_with(&PT_INTERP));
    header.unwrap().fill(0);
    assert!(!accepts("static", &unlinked, 0o700));
    assert!(!accepts("script", &script("static"), 0o700));

    let mut foreign = program.clone();
    foreign[position(&program, b"ld-linux").unwrap()] = b'x';
    assert!(!accepts("foreign", &foreign, 0o700));
    assert!(!accepts("truncated", &program[..100], 0o700));
}
