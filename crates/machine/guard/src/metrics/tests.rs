use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
use std::thread;
use std::time::UNIX_EPOCH;

use anyhow::Result;

use super::format::{DEVICES_MAX, render};
use super::server::{CLIENTS_MAX, HEADER_MAX};
use super::*;

const GET: &str = "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n";
const LOOPBACK: &str = "127.0.0.1:0";
const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../packaging");

fn device(name: &str) -> DeviceMetrics {
    let held = Duration::from_millis(9500);
    let mut pacing = Totals { floods: 2, paced: Bytes(4096), held, ..Totals::default() };
    for wait_ms in [5, 20, 25, 6200] {
        pacing.waits.record(Duration::from_millis(wait_ms));
    }
    DeviceMetrics {
        name: name.into(),
        backlog: Some(Bytes::mib(60)),
        speed: Some(Rate::mib_per_s(40)),
        limit: Some(Bytes(1000)),
        cap: Some(Bytes(500)),
        is_queue_short: true,
        is_stalled: false,
        stalls: 3,
        stalled: Duration::from_millis(7250),
        is_pacing: true,
        pacing,
        is_read_flooded: true,
        read_floods: 4,
    }
}

fn snapshot(devices: impl IntoIterator<Item = DeviceMetrics>) -> Snapshot {
    Snapshot { host_limit: Some(Bytes(2000)), devices: devices.into_iter().collect() }
}

fn page(devices: impl IntoIterator<Item = DeviceMetrics>) -> String {
    render(&snapshot(devices), UNIX_EPOCH + Duration::from_secs(99)).unwrap_or_default()
}

fn serve(deadline: Duration) -> Result<Server> {
    serve_published(deadline, Instant::now())
}

fn serve_published(deadline: Duration, at: Instant) -> Result<Server> {
    let latest = Latest::default();
    *latest.lock() = Some(Arc::new((snapshot([device("sda")]), UNIX_EPOCH, at)));
    Ok(Server::start(TcpListener::bind(LOOPBACK)?, latest, deadline)?)
}

fn send(address: SocketAddr, request: &str) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    stream.write_all(request.as_bytes())?;
    Ok(stream)
}

fn ask(address: SocketAddr, request: &str) -> Result<String> {
    Ok(io::read_to_string(send(address, request)?)?)
}

fn eventually<T>(mut find: impl FnMut() -> Option<T>) -> Result<T> {
    let attempt = |_| {
        thread::sleep(Duration::from_millis(10));
        find()
    };
    (0..6000).find_map(attempt).context("it never happened")
}

#[test]
fn every_figure_is_in_base_units() {
    let page = page([device("sda")]);
    let samples: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("unstall_")).collect();
    let expected = [
        "last_sample_timestamp_seconds 99",
        "host_limit_bytes 2000",
        "devices_omitted 0",
        r#"backlog_bytes{device="sda"} 62914560"#,
        r#"backlog_seconds{device="sda"} 1.5"#,
        r#"speed_bytes_per_second{device="sda"} 41943040"#,
        r#"limit_bytes{device="sda"} 1000"#,
        r#"cap_bytes{device="sda"} 500"#,
        r#"queue_shortened{device="sda"} 1"#,
        r#"stalled{device="sda"} 0"#,
        r#"stalls_total{device="sda"} 3"#,
        r#"stall_seconds_total{device="sda"} 7.25"#,
        r#"pacing{device="sda"} 1"#,
        r#"floods_total{device="sda"} 2"#,
        r#"paced_bytes_total{device="sda"} 4096"#,
        r#"held_seconds_total{device="sda"} 9.5"#,
        r#"read_flood{device="sda"} 1"#,
        r#"read_floods_total{device="sda"} 4"#,
        r#"neighbour_wait_seconds_bucket{device="sda",le="0.005"} 1"#,
        r#"neighbour_wait_seconds_bucket{device="sda",le="0.01"} 1"#,
        r#"neighbour_wait_seconds_bucket{device="sda",le="0.025"} 3"#,
        r#"neighbour_wait_seconds_bucket{device="sda",le="0.05"} 3"#,
        r#"neighbour_wait_seconds_bucket{device="sda",le="0.1"} 3"#,
        r#"neighbour_wait_seconds_bucket{device="sda",le="0.25"} 3"#,
        r#"neighbour_wait_seconds_bucket{device="sda",le="1"} 3"#,
        r#"neighbour_wait_seconds_bucket{device="sda",le="5"} 3"#,
        r#"neighbour_wait_seconds_bucket{device="sda",le="+Inf"} 4"#,
        r#"neighbour_wait_seconds_sum{device="sda"} 6.25"#,
        r#"neighbour_wait_seconds_count{device="sda"} 4"#,
    ];
    assert_eq!(samples, expected);
}

#[test]
fn unknowns_are_left_out() {
    for speed in [None, Some(Rate(0))] {
        let page = page([DeviceMetrics { speed, cap: None, ..device("sda") }]);
        assert!(!page.contains("backlog_seconds") && !page.contains("cap_bytes"), "{page}");
    }
    let idle = DeviceMetrics { speed: None, backlog: Some(Bytes::ZERO), ..device("sda") };
    assert!(page([idle]).contains("backlog_seconds{device=\"sda\"} 0\n"));
}

#[test]
fn labels_are_escaped_bounded_and_distinct() {
    assert!(page([device("a\"b\\c\nd\x1b")]).contains(r#"stalled{device="a\"b\\c\nd�"} 0"#));
    let long = page([100, 200].map(|length| device(&"é".repeat(length))));
    assert!(long.contains(&format!("\"{}\"", "é".repeat(64))) && long.contains("omitted 1\n"));
    let many = page((0..DEVICES_MAX + 5).map(|n| device(&format!("dm-{n}"))));
    assert_eq!(many.matches("unstall_stalled{").count(), DEVICES_MAX);
    assert!(many.contains("omitted 5\n"));
}

#[test]
fn a_scrape_gets_the_latest_snapshot_whole() -> Result<()> {
    let exporter = Exporter::start(Some(LOOPBACK.parse()?), None)?;
    let address = exporter.address().context("no address")?;
    assert!(ask(address, GET)?.starts_with("HTTP/1.1 503 "));
    exporter.publish(snapshot([device("sda")]));
    exporter.publish(snapshot((0..DEVICES_MAX).map(|n| device(&format!("dm-{n}")))));
    let reply = ask(address, GET)?;
    let (header, body) = reply.split_once("\r\n\r\n").context("no body")?;
    assert!(header.contains(&format!("Content-Length: {}\r\n", body.len())));
    assert!(body.ends_with("_count{device=\"dm-255\"} 4\n") && !body.contains("sda"));
    let taken = Exporter::start(Some(address), None).err().context("bound twice")?;
    assert_eq!(taken.to_string(), format!("cannot listen on {address}"));
    Ok(())
}

#[test]
fn each_request_gets_its_status() -> Result<()> {
    let server = serve(Duration::from_secs(3600))?;
    let long = format!("GET /metrics HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(2 * HEADER_MAX));
    for (request, status) in [
        ("GET /metrics?a=b HTTP/1.0\n\n", "200"),
        ("GET / HTTP/1.1\r\n\r\n", "404"),
        ("POST /metrics HTTP/1.1\r\n\r\nbody", "405"),
        ("\0é\n\n", "400"),
        ("\n\n", "400"),
        (&long, "431"),
    ] {
        assert_eq!(ask(server.address(), request)?.split(' ').nth(1), Some(status), "{request}");
    }
    Ok(())
}

#[test]
fn a_guard_that_has_fallen_silent_is_not_healthy() -> Result<()> {
    for (age, status) in [(Duration::ZERO, "200"), (server::SILENCE_MAX, "503")] {
        let server = serve_published(Duration::from_secs(3600), Instant::now() - age)?;
        let reply = ask(server.address(), "GET /healthz HTTP/1.1\r\n\r\n")?;
        assert_eq!(reply.split(' ').nth(1), Some(status));
    }
    Ok(())
}

#[test]
fn idle_clients_make_way_for_a_scrape() -> Result<()> {
    let server = serve(Duration::from_secs(3600))?;
    let mut oldest = send(server.address(), "")?;
    let slow = (0..2 * CLIENTS_MAX).map(|_| send(server.address(), &GET[..7]));
    let mut slow = slow.collect::<Result<Vec<_>>>()?;
    assert!(ask(server.address(), GET)?.starts_with("HTTP/1.1 200 "));
    assert_eq!(oldest.read(&mut [0])?, 0);
    let mut newest = slow.pop().context("no client")?;
    newest.write_all(&GET.as_bytes()[7..])?;
    assert!(io::read_to_string(newest)?.starts_with("HTTP/1.1 200 "));
    Ok(())
}

#[test]
fn the_deadline_ends_silent_and_trickling_clients() -> Result<()> {
    let server = serve(Duration::from_millis(100))?;
    assert_eq!(ask(server.address(), "")?, "");
    let mut trickling = send(server.address(), "")?;
    eventually(|| trickling.write_all(b"x").err())?;
    Ok(())
}

#[test]
fn the_textfile_is_replaced_whole_and_readable_by_all() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, other) = (folder.path().join("unstall.prom"), folder.path().join("other"));
    let exporter = Exporter::start(None, Some(path.clone()))?;
    exporter.publish(snapshot([device("sda")]));
    let reader = eventually(|| fs::File::open(&path).ok())?;
    assert_eq!(reader.metadata()?.permissions().mode() & 0o777, 0o644);

    fs::write(&other, "kept")?;
    symlink(&other, path.with_extension("prom.unstall-new"))?;
    textfile::replace(&path, "next")?;
    assert!(io::read_to_string(reader)?.ends_with("_count{device=\"sda\"} 4\n"));
    assert_eq!([fs::read_to_string(path)?, fs::read_to_string(other)?], ["next", "kept"]);
    assert_eq!(fs::read_dir(&folder)?.count(), 2);
    Ok(())
}

#[test]
fn a_textfile_that_cannot_be_written_is_reported() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let start = |name| Exporter::start(None, Some(folder.path().join(name)));
    let exporter = start("a.prom")?;
    fs::create_dir(folder.path().join("a.prom"))?;
    exporter.publish(Snapshot::default());
    assert!(eventually(|| exporter.take_warning())?.contains("Is a directory"));
    for (name, cause) in [("a", "end in .prom"), ("a.prom", "regular"), ("b/a.prom", "No such")] {
        let error = start(name).err().context("accepted")?;
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
    assert_eq!(fs::read_dir(&folder)?.count(), 1);
    Ok(())
}

#[test]
fn alerts_use_only_metrics_that_exist() -> Result<()> {
    let page = page([device("sda")]);
    let rules = fs::read_to_string(format!("{PACKAGING}/alerts.yml"))?;
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let names: Vec<_> = words.filter(|word| word.starts_with("unstall_")).collect();
    assert!(!names.is_empty());
    for name in names {
        assert!(page.contains(&format!("# TYPE {name} ")), "{name}");
    }
    Ok(())
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_page_and_the_alerts() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, page(["sda", "a\"} 1\n\\é\r"].map(device)))?;
    for arguments in [&["check", "metrics"][..], &["test", "rules", "alerts.test.yml"]] {
        let mut command = Command::new("promtool");
        command.args(arguments).current_dir(PACKAGING).stdin(file.reopen()?);
        let output = command.output().context("cannot run promtool: install prometheus")?;
        assert!(output.status.success(), "{output:?}");
    }
    Ok(())
}
