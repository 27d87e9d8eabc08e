use super::*;

fn mountstats(age: u64, writes: &str) -> String {
    format!(
        "device proc mounted on /proc with fstype proc\n\
         device nas:/a mounted on /mnt/a\\040b with fstype nfs4 statvers=1.1\n\
         \tage:\t{age}\n\tbytes:\t1 2 3 4 5 6 7 8\n\
         \txprt:\ttcp 700 1 2 0 3 40 39 0 99 0 2 0 0\n\txprt:\ttcp 701 1 2 0 3 10 10 0 99 0 2 0 0\n\
         \tper-op statistics\n\t WRITE: {writes}\n\
         \t GETATTR: 3 3 0 30 30 0 6 7 0\n\t ACCESS: 1 1 0 10 10 18446744073709551000 2 2 0\n\
         device //nas/b mounted on /mnt/b with fstype cifs\n\t WRITE: 9 9 9 9 9 9 9 9\n"
    )
}

fn calls(age: u64, writes: &str) -> NfsMount {
    MountStats::all(&mountstats(age, writes)).remove(0).calls
}

#[test]
fn a_mount_is_read_without_its_neighbours_or_its_wrapped_counters() {
    let all = MountStats::all(&mountstats(9, "4 5 0 4000 96 800 40 844 0"));
    let [mount] = &all[..] else { panic!("{all:?}") };
    assert_eq!((mount.read, mount.written), (Some(Bytes(5)), Some(Bytes(6))));
    assert_eq!((mount.calls.sent, mount.calls.answered), (Some(50), Some(49)));
    let (write, light) = (mount.calls.write.unwrap(), mount.calls.light.unwrap());
    assert_eq!((write.count, write.retransmissions, write.bytes), (4, 1, Bytes(4096)));
    assert_eq!(write.mean_wait(), Some(Duration::from_millis(200)));
    assert_eq!(light.mean_round_trip(), Some(Duration::from_millis(2)));
    assert_eq!((light.queued, mount.has_wrapped, mount.calls.commit), (None, true, None));
}

#[test]
fn two_readings_give_what_lies_between_unless_it_was_mounted_anew() {
    let (first, second) = (calls(9, "4 5 0 40 0 80 40 120"), calls(10, "6 7 0 60 0 90 70 160"));
    let write = second.since(&first).unwrap().write.unwrap();
    assert_eq!((write.count, write.retransmissions), (2, 0));
    assert_eq!(write.mean_round_trip(), Some(Duration::from_millis(15)));
    assert_eq!(calls(1, "6 7 0 60 0 90 70 160").since(&first), None);
    assert_eq!(calls(10, "1 1 0 60 0 90 70 160").since(&first), None);
    assert!(first.since(&first).unwrap().is_idle());
}

#[test]
fn a_server_counts_the_calls_of_every_version() {
    let row = |name: &str, length: usize| {
        format!("{name} {length}{}\n", (0..length).map(|at| format!(" {at}")).collect::<String>())
    };
    let calls = row("proc2", 18) + &row("proc3", 22) + &row("proc4", 2) + &row("proc4ops", 76);
    let text = |threads| format!("io 10 20\nth {threads} 0{}\n{calls}", " 0.000".repeat(10));
    let server = NfsServer::parse(&text(8)).unwrap();
    assert_eq!((server.writes, server.commits), (Some(8 + 7 + 38), Some(21 + 5)));
    assert_eq!((server.threads, server.written), (Some(8), Some(Bytes(20))));
    assert_eq!(server.since(&server).writes, Some(0));
    assert_eq!(NfsServer::parse(&text(0)), None);
    assert!(!NfsServer::default().take("proc3 22 1 2 3"));
}
