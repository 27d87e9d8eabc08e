//! What a flush has left to write after rewrites, against the default backlog of 1 s.

use unstall_core::{Bytes, Rate};
use unstall_lab::{Counters, Fs, Model};

use super::support::{SIZE, Server, noise, target};

/// Fills the disk, lets `rewrite` loose, and returns the disk's work for the flush that follows.
fn flush_after(model: Model, rewrite: impl Fn(&Server)) -> Counters {
    let (disk, device) = target(model, Fs::Raw);
    // It holds the whole disk, so that only the backlog limits what waits.
    let server = Server::start_with(&device, &["--cache", "64M"]).unwrap();
    server.copy_in(&noise(SIZE), &["--flush"]).unwrap();
    rewrite(&server);
    disk.reset_counters().unwrap();
    server.flush().unwrap();
    disk.counters().unwrap()
}

#[test]
#[ignore = "lab tier: needs root and nbdcopy"]
fn a_flush_after_rewrites_has_at_most_one_and_a_half_backlogs_to_write() {
    let model = Model::flat().with_speed(Rate::mib_per_s(8));
    let flush = flush_after(model, |server| server.copy_in(&noise(SIZE), &[]).unwrap());
    assert!((Bytes(1)..=Bytes::mib(12)).contains(&flush.written), "{flush:?}");
}

#[test]
#[ignore = "lab tier: needs root, nbdcopy and fio"]
fn a_flush_after_scattered_rewrites_has_at_most_one_and_a_half_backlogs_of_seeks() {
    let flush = flush_after(Model::seeking(), |server| {
        let uri = format!("--uri={}", server.uri());
        let job = ["--name=a", "--ioengine=nbd", &uri, "--rw=randwrite", "--bs=4k", "--io_size=3M"];
        server.client("fio", &job).unwrap();
    });
    // Each seek takes 4 ms.
    assert!((1..=1500 / 4).contains(&flush.writes), "{flush:?}");
}
