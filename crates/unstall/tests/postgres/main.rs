//! `--postgres` against real servers, and postgresql.conf in `check` and `explain`.

#![allow(clippy::unwrap_used)]

mod cluster;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use cluster::{Cluster, succeed};
use serde_json::{Value, json};

const WATCHER: &str = r"user=watcher password='hunter2 @\'/'";
const WATCHER_URI: &str = "postgresql://watcher:hunter2%20%40'%2f@/postgres";
const FILL: &str = "CREATE TABLE filler AS SELECT generate_series(1, 50000)";

fn json(command: &mut Command) -> Value {
    serde_json::from_str(&succeed(command)).unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_monitoring_role_is_enough_and_no_password_gets_out() {
    for server in cluster::each() {
        checks(&server);
        refuses(&server);
        records(&server);
    }
}

fn checks(server: &Cluster) {
    for query in ["ALTER SYSTEM SET max_wal_size = '2048MB'", "SELECT pg_reload_conf()", FILL] {
        server.sql(query);
    }
    server.sql("CHECKPOINT");
    let version: u32 = server.sql("SHOW server_version_num").parse().unwrap();
    for conninfo in [WATCHER, WATCHER_URI] {
        let seen = &json(server.unstall("check --json --postgres").arg(conninfo))["database"];
        assert_eq!((&seen["version"], &seen["is_local"]), (&json!(version), &json!(true)));
        assert_eq!(seen["settings"]["max_wal_size"], "2GB");
        assert_eq!((&seen["wal_device"], &seen["service"]), (&seen["data_device"], &Value::Null));
        for counter in
            ["requested_checkpoints", "checkpoint_buffers", "backend_buffers", "wal_bytes"]
        {
            assert!(seen["statistics"][counter].as_u64() > Some(0), "{counter} in {seen}");
        }
        assert_eq!(seen["statistics"]["vacuum_buffers"].is_u64(), version >= 160_000);
    }
    let conf = &json(&mut server.unstall("check --json data"))["database"];
    assert_eq!(conf["settings"]["max_wal_size"], "2048MB");
    assert_eq!(conf["version"], version / 10_000 * 10_000);

    server.sql("CREATE ROLE cloudsqlsuperuser");
    assert!(!succeed(&mut server.unstall("check --postgres=")).contains("Cloud SQL"));
    // With another id, its backend is not among this machine's processes.
    let afar = server.path().join("psql");
    let script = "#!/bin/sh\nPATH=/usr/bin:/bin\npsql \"$@\" | sed -u 's/\"pid\": /&9/'\n";
    fs::write(&afar, script).unwrap();
    fs::set_permissions(&afar, fs::Permissions::from_mode(0o755)).unwrap();
    let told = succeed(server.unstall("check --postgres=").env("PATH", server.path()));
    assert!(told.contains(" on Cloud SQL."), "{told}");
    fs::remove_file(afar).unwrap();
    server.sql("DROP ROLE cloudsqlsuperuser; CREATE USER plain");
    let output = server.unstall("watch --json --count 1 --no-trace --postgres user=plain").output();
    let output = output.unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("lacks pg_monitor"));
    let seen = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["database"];
    assert_eq!((&seen["has_answered"], &seen["checkpoint"]), (&json!(true), &Value::Null));
}

fn refuses(server: &Cluster) {
    for (conninfo, said) in [
        ("user=watcher password=hunter2", "password authentication failed"),
        ("user=watcher", "no password supplied"),
        ("password=my hunter2", "key=value pairs"),
        ("password=hunter2 port=1", ".s.PGSQL.1"),
    ] {
        for command in ["check", "watch --no-trace", "record --no-trace -o never"] {
            let output = server.unstall(command).args(["--postgres", conninfo]).output().unwrap();
            let error = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(1));
            assert!(error.contains(said) && !error.contains("hunter2"), "{error}");
        }
    }
    assert!(!server.path().join("never").exists());
    let output = server.unstall("check --postgres=").env("PATH", server.path()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("psql is not on the PATH"));
}

fn records(server: &Cluster) {
    // The shell is a writer with the password among its arguments.
    let script = "printf %2000000s >big; psql -qc 'UPDATE filler SET generate_series = 0' \
        -c CHECKPOINT; until \"$1\" watch --json --replay night | grep -q sync_s; do sleep 0.1; done; \
        kill -TERM $$";
    let mut record = server.unstall("record --no-trace --arguments --interval 100ms -o night");
    record.args(["--postgres", WATCHER_URI, "--", "timeout", "60", "sh", "-c"]);
    drop(record.args([script, WATCHER_URI, env!("CARGO_BIN_EXE_unstall")]).output());
    let replay = succeed(&mut server.unstall("watch --json --replay night"));
    assert!(replay.contains("checkpoint_sync_s") && !replay.contains("hunter2"), "{replay}");
    succeed(&mut server.unstall("explain night --html page"));
    let page = fs::read_to_string(server.path().join("page")).unwrap();
    assert!(page.contains("Database writes") && page.contains("class=\"band c1\""));
}

/// A process that ends with the test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn watch_goes_on_through_a_reset_a_stall_and_a_restart() {
    for server in cluster::each() {
        let mut watch = server.unstall("watch --json --no-trace --interval 100ms --count 1200");
        watch.args(["--postgres", WATCHER]).stdout(Stdio::piped());
        let mut watch = Running(watch.spawn().unwrap());
        let mut lines = BufReader::new(watch.0.stdout.take().unwrap()).lines();
        let mut until = |what: &str, in_a_row: usize, is_it: &dyn Fn(&Value) -> bool| {
            let mut run = 0;
            while run < in_a_row {
                let tick: Value =
                    serde_json::from_str(&lines.next().expect(what).unwrap()).unwrap();
                run = if is_it(&tick["database"]) { run + 1 } else { 0 };
            }
        };
        let has_rates = |seen: &Value| seen["wal_bytes_per_s"].is_u64();
        let is_fresh = |seen: &Value| seen["has_answered"] == true && !has_rates(seen);
        until("rates", 1, &|seen| has_rates(seen) && seen["checkpoint"] == "idle");

        let psql =
            server.sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'unstall'");
        assert!(psql.parse::<u32>().is_ok(), "one connection: {psql}");
        let children = format!("--ppid={}", watch.0.id());
        let arguments = succeed(server.command("ps").args(["-wwo", "args", &children]));
        assert!(
            arguments.contains("user=watcher") && !arguments.contains("hunter2"),
            "{arguments}"
        );

        server.sql(FILL);
        until("WAL", 1, &|seen| seen["wal_bytes_per_s"].as_u64() > Some(0));
        server.sql("CHECKPOINT");
        until("a checkpoint", 1, &|seen| seen["checkpoint_sync_s"].is_f64());
        server.sql("SELECT pg_stat_reset_shared('bgwriter')");
        until("the reset", 1, &is_fresh);

        let mut lock =
            Running(server.command("psql").arg("-Xq").stdin(Stdio::piped()).spawn().unwrap());
        writeln!(lock.0.stdin.as_ref().unwrap(), "BEGIN; LOCK pg_stat_bgwriter;").unwrap();
        until("ticks in the stall", 10, &|seen| seen["has_answered"] == false);
        drop(lock.0.stdin.take());
        until("rates after the stall", 1, &has_rates);

        server.control("restart");
        until("the restart", 1, &is_fresh);
        until("rates after the restart", 1, &has_rates);
    }
}

#[test]
fn a_password_outside_the_option_is_not_quoted() {
    let folder = tempfile::tempdir().unwrap();
    for words in [
        "check postgresql://u:hunter2@/d",
        "check --postgres host=/none user=u password=hunter2",
        "watch --postgres host=/none password=hunter2",
        "record -o never postgres://u:hunter2/x@/d",
        "explain postgresql:///d?password=hunter2",
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_unstall"));
        let output = command.args(words.split(' ')).current_dir(&folder).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{words}");
        assert!(error.contains("in quotes") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn explain_takes_a_configuration_and_keeps_nothing_else_of_it() {
    let folder = tempfile::tempdir().unwrap();
    let main = "# PostgreSQL configuration file\r\n#fsync = on\r\nport = 5\r\nmax_wal_size = 1GB\r\n\
        primary_conninfo = 'password=hunter2'\r\ninclude_dir 'conf.d'\r\nshared_buffers 2GB";
    fs::write(folder.path().join("postgresql.conf"), main).unwrap();
    fs::write(folder.path().join("postgresql.auto.conf"), "max_wal_size = '8GB'\n").unwrap();
    let timeline = unstall_import::read(&[folder.path().into()], &<_>::default()).unwrap();
    let settings = &timeline.machine.database.as_ref().unwrap().settings;
    assert_eq!(json!(settings), json!({ "max_wal_size": "8GB", "shared_buffers": "2GB" }));
    assert!(
        timeline.inputs.iter().all(|it| (it.format, it.skipped_lines) == ("postgresql.conf", 0))
    );
    assert!(timeline.notes.iter().any(|note| note.text.starts_with("Includes are not followed")));
    assert!(!format!("{timeline:?}").contains("hunter2"));
    assert!(unstall_import::read_from("job.fio", &b"fsync=1\n"[..], &<_>::default()).is_err());
}
