//! Compiles this crate a second time, as the shared object that the first one carries.

use std::error::Error;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-check-cfg=cfg(image)");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let image = out.join("shim.so");
    // It is only ever loaded into glibc programs, so it must not be linked to another C library.
    let is_ported = matches!(env::var("CARGO_CFG_TARGET_ARCH")?.as_str(), "x86_64" | "aarch64");
    if !is_ported || env::var("CARGO_CFG_TARGET_ENV")? != "gnu" {
        return Ok(fs::write(image, [])?);
    }
    let rustc = |name: &str| -> Result<Command, env::VarError> {
        let mut command = Command::new(env::var("RUSTC")?);
        command.args(["--edition=2024", "--crate-type=cdylib", "--crate-name", name]);
        command.args(["--target", &env::var("TARGET")?, "--cap-lints=allow"]);
        let flags = "opt-level=2 panic=abort lto strip=symbols force-unwind-tables=yes \
            target-feature=-crt-static link-arg=-nostartfiles";
        command.args(flags.split(' ').map(|flag| format!("-C{flag}")));
        command.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
        Ok(command)
    };

    // Before glibc 2.34, dlsym lives in libdl. Linking against a stand-in of that name records the
    // need for it without tying the image to the symbol versions of the machine that builds it.
    let stand_in = out.join("dl.rs");
    fs::write(&stand_in, STAND_IN)?;
    let libdl = out.join("libdl.so.2");
    run(rustc("dl")?.arg(stand_in).arg("-Clink-arg=-Wl,-soname,libdl.so.2").arg("-o").arg(&libdl))?;

    let mut link = OsString::from("-Clink-arg=");
    link.push(libdl);
    run(rustc("unstall_shim")?.args(["--cfg=image", "src/lib.rs"]).arg(link).arg("-o").arg(image))
}

const STAND_IN: &str = r#"#![no_std]
#[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
#[unsafe(no_mangle)] extern "C" fn dlsym() {}
"#;

fn run(command: &mut Command) -> Result<(), Box<dyn Error>> {
    if command.status()?.success() { Ok(()) } else { Err(format!("{command:?} failed").into()) }
}
