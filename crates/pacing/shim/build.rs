//! Compiles this crate a second time, as the shared object that the first one carries.

use std::error::Error;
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

    let (object, archive) = (out.join("shim.o"), out.join("libshim.a"));
    let mut compile = rustc("unstall_shim", "staticlib")?;
    compile.args(["--cfg=image", "src/lib.rs", "--out-dir"]).arg(&out);
    run(compile.arg(format!("--emit=obj={},link={}", object.display(), archive.display())))?;

    // Before glibc 2.34, dlsym lives in libdl. Linking against a stand-in of that name records the
    // need for it without tying the image to the symbol versions of the machine that builds it.
    let (stand_in, libdl) = (out.join("dl.rs"), out.join("libdl.so.2"));
    fs::write(&stand_in, STAND_IN)?;
    let mut compile = rustc("dl", "cdylib")?;
    compile.args(["-Clink-arg=-nostartfiles", "-Clink-arg=-Wl,-soname,libdl.so.2"]);
    run(compile.arg(format!("-Clinker={}", linker())).arg(stand_in).arg("-o").arg(&libdl))?;

    // rustc links with a version script of its own, which GNU ld will not combine with another.
    let script = out.join("versions");
    fs::write(&script, VERSIONS)?;
    let mut link = Command::new(linker());
    link.args(LINK_FLAGS).args(["-Xlinker", "--version-script", "-Xlinker"]).arg(script);
    run(link.args([object, archive, libdl]).arg("-o").arg(image))
}

/// The symbol versions that `preloaded/calls.rs` defines, oldest first.
const VERSIONS: &str = "GLIBC_2.2.5 {}; GLIBC_2.15 {}; GLIBC_2.34 {};";

const LINK_FLAGS: [&str; 6] = [
    "-shared",
    "-nostdlib",
    "-Wl,--gc-sections,--strip-all,-z,noexecstack",
    // Binding a symbol at its first use would take kilobytes of the caller's stack.
    "-Wl,-z,now,-z,relro",
    // A thread that is cancelled unwinds through the shim.
    "-Wl,--eh-frame-hdr",
    // The shim's `execv` must not call an `execve` that the program defines.
    "-Wl,-Bsymbolic",
];

const STAND_IN: &str = r#"#![no_std]
#[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
#[unsafe(no_mangle)] extern "C" fn dlsym() {}
"#;

fn linker() -> String {
    env::var("RUSTC_LINKER").unwrap_or("cc".into())
}

fn rustc(name: &str, kind: &str) -> Result<Command, env::VarError> {
    let mut command = Command::new(env::var("RUSTC")?);
    command.args(["--edition=2024", "--crate-type", kind, "--crate-name", name]);
    command.args(["--target", &env::var("TARGET")?, "--cap-lints=allow"]);
    let flags = "opt-level=2 panic=abort lto codegen-units=1 force-unwind-tables=yes \
        target-feature=-crt-static";
    command.args(flags.split(' ').map(|flag| format!("-C{flag}")));
    Ok(command)
}

fn run(command: &mut Command) -> Result<(), Box<dyn Error>> {
    if command.status()?.success() { Ok(()) } else { Err(format!("{command:?} failed").into()) }
}
