use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use anyhow::{Context, Result};

use super::server::CLIENTS_MAX;
use super::socket::SOCKET;
use super::view::{FLOODS_MAX, NAME_MAX, seen_by};
use super::*;

const PATIENT: Duration = Duration::from_secs(60);

fn flood(uid: Option<u32>, file: &str) -> Flood {
    Flood { uid, file: Some(file.into()), is_over: true, ..Flood::default() }
}

fn status(floods: impl IntoIterator<Item = Flood>) -> Status {
    Status { pid: 7, floods: floods.into_iter().collect(), ..Status::default() }
}

#[test]
fn a_file_is_shown_to_its_writer_and_to_root() {
    let status = status([flood(Some(0), "a"), flood(Some(1000), "b"), flood(None, "c")]);
    let files = |viewer| -> String {
        let floods = seen_by(&status, viewer).floods.into_iter();
        floods.map(|flood| flood.file.unwrap_or("-".into())).collect()
    };
    assert_eq!([0, 1000, 1001].map(files), ["abc", "-b-", "---"]);
}

#[test]
fn a_reply_is_bounded_and_keeps_what_is_going_on() {
    let long = "€".repeat(4096);
    let floods = (0..1000).map(|pid| Flood { pid, is_over: pid != 3, ..flood(None, &long) });
    let seen = seen_by(&status(floods), 0).floods;
    let expected = [3].into_iter().chain(1001 - FLOODS_MAX as u32..1000);
    assert!(seen.iter().map(|flood| flood.pid).eq(expected));
    assert_eq!(seen[0].file, Some("€".repeat(NAME_MAX / 3) + "..."));
}

#[test]
fn the_latest_status_is_served_until_the_server_is_dropped() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let socket = folder.path().join(SOCKET);
    assert_eq!(ask(&folder.path().join("missing"), PATIENT)?, None);
    drop(UnixListener::bind(&socket)?);

    let server = StatusServer::start(folder.path())?;
    assert_eq!(fs::metadata(&socket)?.permissions().mode() & 0o777, 0o666);
    let starting = ask(folder.path(), PATIENT)?.context("not running")?;
    assert_eq!((starting.pid, starting.sampled_ms), (std::process::id(), 0));
    let published = status([flood(Some(rustix::process::geteuid().as_raw()), "mine")]);
    server.publish(published.clone());
    assert_eq!(ask(folder.path(), PATIENT)?, Some(published));

    drop(server);
    assert!(!socket.exists());
    assert_eq!(ask(folder.path(), PATIENT)?, None);
    Ok(())
}

#[test]
fn a_long_path_works_and_its_folder_is_not_kept_open() -> Result<()> {
    let top = tempfile::tempdir()?;
    let folder = top.path().join("long".repeat(60));
    assert_eq!(ask(&folder, PATIENT)?, None);
    fs::create_dir(&folder)?;
    let server = StatusServer::start(&folder)?;
    assert!(ask(&folder, PATIENT)?.is_some());
    // Other tests close descriptors meanwhile.
    let mut open = fs::read_dir("/proc/self/fd")?.filter_map(|fd| fd.ok()?.path().read_link().ok());
    assert_eq!(open.find(|path| path.starts_with(&top)), None);
    drop(server);
    assert_eq!(fs::read_dir(folder)?.count(), 0);
    Ok(())
}

#[test]
fn clients_that_do_not_read_are_cut_off_and_keep_nobody_waiting() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let server = StatusServer::start(folder.path())?;
    // Larger than a socket's buffer.
    let device = DeviceStatus { notes: vec!["x".repeat(1 << 20)], ..DeviceStatus::default() };
    let large = Status { devices: vec![device], ..status([]) };
    server.publish(large.clone());
    let idle = (0..=CLIENTS_MAX).map(|_| UnixStream::connect(folder.path().join(SOCKET)));
    let mut idle = idle.collect::<io::Result<Vec<_>>>()?;
    assert!(ask(folder.path(), PATIENT)? == Some(large));
    assert!(io::read_to_string(&idle[0])?.len() < 1 << 20, "the oldest is displaced");

    // The server never reads, so this write ends only when the deadline closes the connection.
    let mut newest = idle.pop().context("no client")?;
    newest.set_write_timeout(Some(PATIENT))?;
    let error = newest.write_all(&vec![0; 64 << 20]).err().context("it was read")?;
    assert_ne!(error.kind(), io::ErrorKind::WouldBlock);
    Ok(())
}

#[test]
fn a_guard_that_is_silent_or_talks_nonsense_is_an_error() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let listener = UnixListener::bind(folder.path().join(SOCKET))?;
    let failure = |timeout| ask(folder.path(), timeout).err().map(|error| format!("{error:#}"));
    let odd = (r#"{"devices":[{"mode":"\u001b[2J"}]}"#, r"`\x1b[2J`");
    for (reply, expected) in [("{\"pid\":", "hung up"), ("[]", "not understood"), odd] {
        let said = std::thread::scope(|scope| {
            scope.spawn(|| listener.accept()?.0.write_all(reply.as_bytes()));
            failure(PATIENT)
        });
        assert!(said.as_ref().is_some_and(|said| said.contains(expected)), "{said:?}");
    }
    let said = failure(Duration::from_millis(50)).context("it answered")?;
    assert!(said.starts_with("guard is not answering"), "{said}");
    Ok(())
}
