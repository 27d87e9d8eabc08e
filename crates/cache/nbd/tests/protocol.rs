//! The server as a client sees it, over a Unix socket.
#![allow(clippy::unwrap_used)]

mod support;

use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::{fs, thread};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unstall_nbd::{CONNECTIONS_MAX, Socket};

use self::support::Server;
use self::support::client::*;
use self::support::memory::Call;

const SIZE: u32 = 1 << 20;
const END: u64 = SIZE as u64;
/// The size, then the flags for flush, FUA, trim, zeros and several connections.
const EXPORT: [u8; 10] = [0, 0, 0, 0, 0, 0x10, 0, 0, 0x01, 0x6d];

fn start() -> Server {
    Server::start(SIZE as usize)
}

/// Runs `test` on a disk that answers at once, and on one that needs the workers.
fn on_both_paths(test: impl Fn(&Server)) {
    for is_quick in [true, false] {
        let server = start();
        server.disk.with(|disk| disk.is_quick = is_quick);
        test(&server);
        server.stop();
    }
}

/// Bytes that are never zero, and that differ when shifted by whole blocks.
fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|at| ((seed + at) % 251 + 1) as u8).collect();
    period.repeat(len / 251 + 1)[..len].to_vec()
}

#[test]
fn options_are_answered_and_a_refused_one_leaves_the_handshake_open() {
    let server = start();
    let mut client = Client::greeted(&server.path, 3);
    assert_eq!(client.option(LIST, &[]), [(2, vec![0; 4]), (ACK, vec![])]);
    for (number, data, error) in [
        (5, &[][..], UNSUPPORTED),
        (8, &[], UNSUPPORTED),
        (u32::MAX, &[7; 20_000], UNSUPPORTED),
        (LIST, &[0], MALFORMED),
        (GO, &[], MALFORMED),
        (GO, &[255, 255, 255, 255, 0, 0], MALFORMED),
        (INFO, &[0, 0, 0, 0, 0, 2, 0, 3], MALFORMED),
        (GO, &[0; 20_000], TOO_BIG),
    ] {
        assert_eq!(client.option(number, data)[0].0, error, "option {number}");
    }
    let sizes = vec![0, 3, 0, 0, 0, 1, 0, 0, 0x10, 0, 2, 0, 0, 0];
    let expected = [(3, [&[0, 0][..], &EXPORT].concat()), (3, sizes), (ACK, vec![])];
    assert_eq!(client.option(INFO, b"\0\0\0\x03any\0\x02\0\x03\xff\xff"), expected);
    assert_eq!(client.option(GO, &[0; 6]), expected);
    assert_eq!(client.read(0, 1), [0]);
    assert!(server.stop().1.is_empty());
}

#[test]
fn export_name_is_padded_unless_declined_and_a_request_may_follow_at_once() {
    let server = start();
    for (flags, padding) in [(0, 124), (1, 124), (3, 0)] {
        let mut client = Client::greeted(&server.path, flags);
        client.send(&[option(EXPORT_NAME, b"any"), request(FLUSH, 7, 0, 0)].concat());
        assert_eq!(client.take(10 + padding), [&EXPORT[..], &vec![0; padding]].concat());
        assert_eq!(client.reply(), (7, 0));
    }
    let mut client = Client::greeted(&server.path, 3);
    assert_eq!(client.option(ABORT, &[]), [(ACK, vec![])]);
    assert_eq!(client.rest(), []);
    assert!(server.stop().1.is_empty());
}

#[test]
fn a_violation_ends_its_connection_alone_and_names_the_cause() {
    let go = option(GO, &[0; 6]);
    for (flags, bytes, cause) in [
        (7, vec![], "it sent unknown handshake flags"),
        (3, vec![1; 16], "an option has the wrong magic number"),
        (3, option(EXPORT_NAME, &[b'x'; 20_000]), "its export name is too long"),
        (3, [go, vec![1; 28]].concat(), "a request has the wrong magic number"),
    ] {
        let server = start();
        let (mut other, mut client) = (server.client(), Client::greeted(&server.path, flags));
        client.send(&bytes);
        client.rest();
        assert_eq!(other.read(0, 1), [0]);
        assert_eq!(server.stop().1, [cause]);
    }
}

#[test]
fn data_comes_back_at_any_alignment_and_length() {
    on_both_paths(|server| {
        let mut client = server.client();
        let lens = [0, 1, 4096, 32_769, 65_776, 65_777, 131_073, 262_144, 262_145, 700_001];
        for (seed, len) in lens.into_iter().enumerate() {
            for offset in [0, 131_071, END - len as u64] {
                let data = pattern(seed + offset as usize, len);
                assert_eq!(client.write(0, offset, &data), 0);
                assert!(server.disk.with(|it| it.written[offset as usize..][..len] == data));
                assert!(client.read(offset, len as u32) == data, "{len} bytes at {offset}");
            }
        }
    });
}

#[test]
fn more_pipelined_requests_than_a_queue_holds_are_each_answered_once() {
    on_both_paths(|server| {
        let (data, mut client) = (pattern(0, 1000 * 1000), server.client());
        let part = |n: u64| &data[n as usize * 1000..][..1000];
        let writes = (0..1000).map(|n| write(FUA * (n as u32 % 2), n, n * 1000, part(n)));
        let reads = (0..1000).map(|n| request(READ, n, n * 1000, 1000));
        for (requests, len) in [(writes.collect::<Vec<_>>(), 0), (reads.collect(), 1000)] {
            let mut sender = Client(client.0.try_clone().unwrap());
            let sending = thread::spawn(move || sender.send(&requests.concat()));
            let mut answered = [false; 1000];
            for _ in 0..1000 {
                let (cookie, error) = client.reply();
                assert_eq!((error, &client.take(len)[..]), (0, &part(cookie)[..len]));
                answered[cookie as usize] = true;
            }
            assert_eq!(answered, [true; 1000]);
            sending.join().unwrap();
        }
        assert_eq!(client.end_with(&[]), []);
    });
}

#[test]
fn flush_and_fua_are_answered_only_after_the_commit_and_others_pass_them() {
    on_both_paths(|server| {
        let mut client = server.client();
        for (waiting, expected) in [
            (write(FUA, 1, 8, b"fua!"), b"fua!"),
            (request(ZEROES | FUA, 1, 8, 4), &[0; 4]),
            (request(FLUSH, 1, 0, 0), b"data"),
            (request(TRIM | FUA, 1, 8, 4), &[0; 4]),
        ] {
            assert_eq!(client.write(0, 8, b"data"), 0);
            server.disk.with(|disk| (disk.held, disk.waiting) = (Some(Call::Commit), 0));
            client.send(&waiting);
            drop(server.disk.when(|disk| disk.waiting == 1));
            assert_eq!(client.write(0, 100, b"past"), 0);
            assert_eq!(client.read(8, 4), expected);
            server.disk.with(|disk| disk.held = None);
            assert_eq!(client.reply(), (1, 0));
            assert_eq!(server.disk.with(|disk| disk.durable[8..12].to_vec()), expected);
        }
    });
}

#[test]
fn a_write_does_not_overtake_a_queued_trim_but_a_read_does() {
    let server = start();
    server.disk.with(|disk| (disk.is_quick, disk.held) = (true, Some(Call::Punch)));
    let mut client = server.client();
    client.send(&[request(TRIM, 1, 0, 4096), write(0, 2, 0, b"kept")].concat());
    assert_eq!(client.read(8192, 1), [0]);
    server.disk.with(|disk| disk.held = None);
    assert_eq!([client.reply(), client.reply()], [(1, 0), (2, 0)]);
    assert_eq!(client.read(0, 4), b"kept");
    server.stop();
}

#[test]
fn zeros_are_punched_where_allowed_and_written_otherwise() {
    for (command, can_punch, punches, is_zeroed) in [
        (TRIM, true, 1, true),
        (TRIM, false, 0, false),
        (ZEROES, true, 1, true),
        (ZEROES, false, 0, true),
        (ZEROES | NO_HOLE, true, 0, true),
    ] {
        let (server, mut expected) = (start(), pattern(0, 400_000));
        let fault = (!can_punch).then_some((Call::Punch, 5, ErrorKind::Unsupported));
        server.disk.with(|disk| disk.fault = fault);
        let mut client = server.client();
        assert_eq!([client.write(0, 0, &expected), client.ask(command, 5, 300_000)], [0, 0]);
        if is_zeroed {
            expected[5..300_005].fill(0);
        }
        assert!(client.read(0, 400_000) == expected, "{command} {can_punch}");
        assert_eq!(server.disk.with(|disk| disk.punches), punches);
        assert!(server.stop().1.is_empty());
    }
}

#[test]
fn an_invalid_request_is_refused_and_changes_nothing() {
    let server = start();
    let mut client = server.client();
    assert_eq!(client.write(0, END - 2, b"ok"), 0);
    for (offset, len) in [(END - 1, 2), (END + 1, 0), (u64::MAX, 2), (1, SIZE)] {
        assert_eq!(client.write(0, offset, &vec![9; len as usize]), ENOSPC);
        let errors = [READ, TRIM, ZEROES].map(|command| client.ask(command, offset, len));
        assert_eq!(errors, [EINVAL, EINVAL, ENOSPC]);
    }
    assert_eq!(client.write(NO_HOLE, END - 2, b"no"), EINVAL);
    for command in
        [5, 7, 0xffff, READ | 4 << 16, TRIM | NO_HOLE, ZEROES | 16 << 16, FLUSH | NO_HOLE]
    {
        assert_eq!(client.ask(command, END - 2, 2), EINVAL, "{command:#x}");
    }
    assert_eq!(client.read(END - 3, 3), b"\0ok");
    let (summary, events) = server.stop();
    assert_eq!((summary.read.0, summary.written.0, summary.errors, events), (3, 2, 24, vec![]));
}

#[test]
fn only_reads_and_writes_are_limited_to_32_mib() {
    const MOST: usize = 32 << 20;
    let (server, data) = (Server::start(MOST + 1), pattern(0, MOST + 1));
    let mut client = server.client();
    assert_eq!([client.write(0, 0, &data), client.ask(READ, 0, MOST as u32 + 1)], [EINVAL; 2]);
    assert_eq!(client.write(0, 1, &data[..MOST]), 0);
    assert!(client.read(0, 1) == [0] && client.read(1, MOST as u32) == data[..MOST]);
    assert_eq!(client.ask(ZEROES, 0, MOST as u32 + 1), 0);
    assert_eq!(client.read(MOST as u64, 1), [0]);
    server.stop();
}

#[test]
fn a_failure_of_the_disk_reaches_its_own_request_and_no_other() {
    on_both_paths(|server| {
        let mut client = server.client();
        let fail = |call, kind| server.disk.with(|disk| disk.fault = Some((call, 200_000, kind)));
        fail(Call::Write, ErrorKind::StorageFull);
        assert_eq!(client.write(FUA, 0, &pattern(0, 500_000)), ENOSPC);
        assert_eq!(client.ask(ZEROES | NO_HOLE, 0, 500_000), ENOSPC);
        assert_eq!(client.write(0, 0, b"next"), 0);
        fail(Call::Commit, ErrorKind::Other);
        assert_eq!([client.ask(FLUSH, 0, 0), client.write(FUA, 200_000, b"x")], [EIO; 2]);
        fail(Call::Punch, ErrorKind::Other);
        assert_eq!(client.ask(ZEROES, 200_000, 1), EIO);
        fail(Call::Read, ErrorKind::Other);
        assert_eq!([client.ask(READ, 200_000, 1), client.ask(READ, 0, SIZE)], [EIO; 2]);
        assert_eq!(client.read(0, 4), b"next");
    });
}

#[test]
fn a_read_that_fails_after_its_reply_began_ends_the_connection() {
    let server = start();
    server.disk.with(|disk| disk.fault = Some((Call::Read, 300_000, ErrorKind::Other)));
    let mut client = server.client();
    assert_eq!(client.ask(READ, 0, SIZE), 0);
    assert_eq!(client.rest().len(), 256 << 10);
    assert_eq!(server.stop().1, ["failed"]);
}

#[test]
fn connections_share_the_disk_and_its_flushes_up_to_their_limit() {
    let server = start();
    let mut clients: Vec<_> = (0..CONNECTIONS_MAX).map(|_| server.client()).collect();
    let data = pattern(0, CONNECTIONS_MAX);
    for (at, client) in clients.iter_mut().enumerate() {
        assert_eq!(client.write(0, at as u64, &data[at..=at]), 0);
    }
    assert_eq!(clients[0].ask(FLUSH, 0, 0), 0);
    assert!(server.disk.with(|disk| disk.durable.starts_with(&data)));
    assert_eq!(Client::connect(&server.path).rest(), []);
    clients.pop().unwrap().end_with(&[]);
    assert_eq!(server.client().read(0, data.len() as u32), data);
    assert_eq!(server.stop().1, ["refused"]);
}

#[test]
fn queued_writes_are_carried_out_however_the_connection_ends() {
    for ending in ["disconnect", "hang-up", "stop"] {
        let mut server = start();
        let (disk, mut client) = (server.disk.clone(), server.client());
        disk.with(|disk| disk.held = Some(Call::Write));
        client.send(&[write(0, 1, 0, b"ab"), write(0, 2, 2, b"cd")].concat());
        match ending {
            "disconnect" => client.send(&[request(DISC, 3, 0, 0), write(0, 4, 4, b"x")].concat()),
            "hang-up" => client.0.shutdown(std::net::Shutdown::Both).unwrap(),
            _ => server.begin_to_stop(),
        }
        disk.with(|disk| disk.held = None);
        assert_eq!(client.rest().len(), if ending == "hang-up" { 0 } else { 32 }, "{ending}");
        assert!(server.stop().1.is_empty());
        assert!(disk.with(|disk| disk.written.starts_with(b"abcd\0")), "{ending}");
    }
}

#[test]
fn a_client_that_reads_nothing_holds_up_neither_another_nor_the_end() {
    let server = start();
    let (mut stuck, _silent) = (server.client(), Client::greeted(&server.path, 3));
    stuck.send(&request(READ, 1, 0, SIZE).repeat(64));
    assert_eq!(stuck.reply(), (1, 0));
    assert_eq!(server.client().write(FUA, 0, &pattern(0, SIZE as usize)), 0);
    assert_eq!(server.stop().0.written.0, END);
}

#[test]
fn a_session_that_is_cut_at_any_byte_writes_and_acknowledges_nothing() {
    let server = start();
    let session = [vec![0, 0, 0, 3], option(EXPORT_NAME, b"x"), write(0, 1, 0, b"data")].concat();
    for len in 0..session.len() {
        assert!(Client::connect(&server.path).end_with(&session[..len]).len() <= 28, "{len}");
    }
    assert_eq!(server.client().read(0, 4), [0; 4]);
    assert_eq!(Client::connect(&server.path).end_with(&session).len(), 28 + 16);
    assert_eq!(server.client().read(0, 4), b"data");
    assert!(server.stop().1.is_empty());
}

#[test]
fn the_socket_is_private_and_replaces_only_a_stale_one() {
    let folder = tempfile::tempdir().unwrap();
    let (path, file) = (folder.path().join("socket"), folder.path().join("file"));
    drop(UnixListener::bind(&path).unwrap());
    let _socket = Socket::bind(&path).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(Socket::bind(&path).err().unwrap().kind(), ErrorKind::AddrInUse);
    fs::write(&file, b"kept").unwrap();
    assert_eq!(Socket::bind(&file).err().unwrap().kind(), ErrorKind::AlreadyExists);
    assert_eq!(fs::read(&file).unwrap(), b"kept");
}

/// Mostly well-framed, so that it gets past the magic numbers.
fn garbage() -> impl Strategy<Value = Vec<u8>> {
    let bytes = || vec(any::<u8>(), 0..40);
    let offset = prop_oneof![0..END, END - 9..END + 9, u64::MAX - 9..=u64::MAX];
    let len = prop_oneof![4 => 0..40u32, 2 => 0..SIZE, 1 => any::<u32>()];
    let framed = (0..8u32, 0..4u32, offset, len).prop_map(|(command, flags, offset, len)| {
        let payload = if command == WRITE { len.min(40) } else { 0 };
        [request(command | flags << 16, 0, offset, len), vec![7; payload as usize]].concat()
    });
    prop_oneof![15 => framed, 1 => bytes()]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn garbage_neither_panics_nor_hangs_the_server(
        options in vec((0..10u32, vec(prop_oneof![Just(0), any::<u8>()], 0..10)), 0..3),
        requests in vec(garbage(), 0..20),
        is_quick: bool,
    ) {
        let server = start();
        server.disk.with(|disk| disk.is_quick = is_quick);
        let options = options.iter().map(|(number, data)| option(*number, data));
        let session: Vec<_> = options.chain([option(GO, &[0; 6])]).chain(requests).collect();
        Client::greeted(&server.path, 3).end_with(&session.concat());
        let mut client = server.client();
        prop_assert_eq!(client.write(FUA, 0, b"alive"), 0);
        prop_assert_eq!(client.read(0, 5), b"alive");
        server.stop();
    }
}
