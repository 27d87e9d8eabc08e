//! Small programs for unstall to run: this test binary, taken over before its `main`.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::process::{self, Command};
use std::thread::sleep;
use std::time::Duration;
use std::{env, mem};

use crate::support::{MIB, run, wait_for};

const VARIABLE: &str = "UNSTALL_TEST_HELPER";

pub fn helper(options: &[&str], name: &str) -> Command {
    let mut command = run(options, &[env::current_exe().unwrap().to_str().unwrap()]);
    command.env(VARIABLE, name);
    command
}

#[used]
#[unsafe(link_section = ".init_array")]
static TAKE_OVER: extern "C" fn() = {
    extern "C" fn take_over() {
        let Ok(name) = env::var(VARIABLE) else { return };
        match name.as_str() {
            "signals" => print_signals(),
            "signals-apart" => {
                rustix::process::setpgid(None, None).unwrap();
                print_signals();
            }
            "lease-first" => lease_then_write(),
            "lease-later" => write_then_lease(),
            "lease-closed" => lease_a_closed_file(),
            _ => panic!("no helper is called {name}"),
        }
        process::exit(0);
    }
    take_over
};

/// Prints the number of each signal that arrives, and ends at `SIGRTMAX`, which is delivered last.
fn print_signals() {
    // SAFETY: the set is initialised before use.
    unsafe {
        let (mut all, mut signal) = (mem::zeroed(), 0);
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
        libc::alarm(120);
        println!("ready");
        while libc::sigwait(&all, &mut signal) == 0
            && ![libc::SIGRTMAX(), libc::SIGALRM].contains(&signal)
        {
            println!("signal {signal}");
        }
    }
}

fn fill(mut file: &File, mib: usize) {
    let block = vec![7; MIB / 16];
    (0..mib * 16).for_each(|_| file.write_all(&block).unwrap());
}

/// Breaking the lease sends `SIGIO`, which kills by default.
fn take_lease(file: &File) -> io::Result<()> {
    // SAFETY: takes no pointers.
    let result = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn is_leased(file: &File) -> bool {
    // SAFETY: takes no pointers.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETLEASE) == libc::F_WRLCK }
}

/// Keeps another file growing for long enough that the pacer has every chance to come back.
fn keep_busy(other: &File) {
    for _ in 0..16 {
        fill(other, 1);
        sleep(Duration::from_millis(20));
    }
}

fn lease_then_write() {
    let file = File::create("file").unwrap();
    take_lease(&file).unwrap();
    keep_busy(&file);
    assert!(is_leased(&file));
}

fn write_then_lease() {
    for round in 0..4 {
        let file = File::create(format!("file{round}")).unwrap();
        fill(&file, 8);
        take_lease(&file).unwrap();
        fill(&file, 4);
        assert!(is_leased(&file));
    }
}

/// The file still has a backlog when it is leased, through a descriptor that cannot write.
fn lease_a_closed_file() {
    keep_busy(&File::create("file").unwrap());
    let file = File::open("file").unwrap();
    // Without the shim, the pacer's last window may refuse the lease or cross it.
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGIO, libc::SIG_IGN) };
    wait_for("the lease", || {
        // SAFETY: takes no pointers.
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_UNLCK) };
        let is_taken = take_lease(&file).is_ok();
        sleep(Duration::from_millis(300));
        is_taken && is_leased(&file)
    });
    keep_busy(&File::create("other").unwrap());
    assert!(is_leased(&file));
}
