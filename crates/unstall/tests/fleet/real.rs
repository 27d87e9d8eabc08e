//! Against Debian's Prometheus and node_exporter.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::model::{END, Load, ONSET, SCRAPE, START, scrape};
use crate::{column, failure, ranking};

struct Daemon {
    child: Child,
    address: String,
}

impl Daemon {
    /// Returns once `path` is served.
    fn start(command: &mut Command, path: &str) -> Self {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|port| port.local_addr());
        let address = free.expect("a port").to_string();
        command.arg(format!("--web.listen-address={address}")).stderr(Stdio::null());
        let mut daemon = Self { child: command.spawn().expect("it is installed"), address };
        for _ in 0..1200 {
            assert_eq!(daemon.child.try_wait().expect("its state"), None, "{command:?} ended");
            if daemon.get(path).is_some() {
                return daemon;
            }
            sleep(Duration::from_millis(50));
        }
        panic!("{command:?} never became ready");
    }

    fn get(&self, path: &str) -> Option<String> {
        let (mut stream, mut reply) = (TcpStream::connect(&self.address).ok()?, String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
        stream.read_to_string(&mut reply).ok()?;
        reply.starts_with("HTTP/1.0 200").then_some(reply)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn open_metrics(hosts: &[(&str, Load)]) -> String {
    let mut text = String::new();
    for time in (START..=END).step_by(SCRAPE as usize) {
        for (host, load) in hosts {
            for (name, labels, value) in scrape(*load, time) {
                let labels = labels.as_object().into_iter().flatten();
                let labels: String = labels.map(|(key, value)| format!(",{key}={value}")).collect();
                let host = json!(host);
                text += &format!("{name}{{instance={host},job=\"node\"{labels}}} {value} {time}\n");
            }
        }
    }
    text + "# EOF\n"
}

#[test]
#[ignore = "needs prometheus"]
fn a_real_prometheus_gives_the_ranking() {
    let odd = "c \"}&+\\é";
    let hosts = [("a", Load::Healthy), ("b", Load::Reading), (odd, Load::Stalled(300))];
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("series"), open_metrics(&hosts)).unwrap();
    fs::write(folder.path().join("prometheus.yml"), "").unwrap();
    let backfill = ["tsdb", "create-blocks-from", "openmetrics", "series", "data"];
    let filled = Command::new("promtool").args(backfill).current_dir(&folder).output().unwrap();
    assert!(filled.status.success(), "{filled:?}");
    let flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"];
    let server =
        Daemon::start(Command::new("prometheus").args(flags).current_dir(&folder), "/-/ready");
    let url = &server.address;

    // Eight days are 11,521 points, and with this end two queries meet inside the stall.
    let late = (ONSET + 120 + 61_200).to_string();
    for (since, until) in [("1h", "2023-11-14 23:45:00+01:00"), ("8d", &late)] {
        let ranking = ranking(url, &["--since", since, "--until", until]);
        assert_eq!(column(&ranking, "host"), json!([odd, "b", "a"]));
        assert_eq!(column(&ranking, "verdict"), json!(["write-back", "other-cause", "healthy"]));
        assert_eq!(column(&ranking, "stalled_s"), json!([300.0, 0.0, 0.0]));
        assert_eq!(column(&ranking, "device"), json!(["sdb", "sdb", null]));
        assert_eq!(column(&ranking, "missing_series"), json!([[], [], []]));
    }
    let select = |selector| ["--until", &late, "--selector", selector];
    assert_eq!(column(&ranking(url, &select("{instance=~'a|b'}")), "host"), json!(["b", "a"]));
    assert!(failure(url, &select("job=")).contains("parse error"));
    assert!(failure(url, &select("job='none'")).contains("there is no node_memory_Dirty_bytes"));
    assert!(failure(url, &["--until", "teatime"]).contains("teatime"));
}

#[test]
#[ignore = "needs prometheus-node-exporter"]
fn the_real_node_exporter_has_the_modelled_series() {
    let collectors = ["disable-defaults", "cpu", "diskstats", "meminfo", "stat", "vmstat"];
    let flags = collectors.map(|name| format!("--collector.{name}"));
    let exporter = Daemon::start(Command::new("prometheus-node-exporter").args(flags), "/");
    let page = exporter.get("/metrics").unwrap();
    let names: BTreeSet<_> = page.lines().filter_map(|l| l.split(['{', ' ']).next()).collect();
    for (name, ..) in scrape(Load::Healthy, START) {
        assert!(names.contains(name), "{name}");
    }
}
