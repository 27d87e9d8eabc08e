//! Containers, link types and damage.

use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unstall_diagnose::diagnose;

use crate::wire::Link;
use crate::*;

#[test]
fn every_container_link_and_transport_gives_the_same() {
    let expected = gist(capture(&usual()));
    for packets in [usual(), stop_and_go(Talk::new(0), Talk::udp)] {
        for (kind, tags) in [(0, 0), (1, 0), (1, 2), (101, 0), (113, 1), (276, 0), (276, 1)] {
            for [is_v6, is_big, is_cut] in (0..8).map(|n| [1, 2, 4].map(|bit| n & bit != 0)) {
                let link = Link { kind, tags, is_v6, snap: if is_cut { 200 } else { usize::MAX } };
                for file in [link.pcap(&packets, is_big), link.pcapng(&packets, is_big)] {
                    assert_eq!(gist(only(&file)), expected, "{link:?}");
                }
            }
        }
    }
}

#[test]
fn a_new_section_has_its_own_order_and_interfaces() {
    let (packets, cooked) = (usual(), Link { kind: 113, ..ETHERNET });
    let file = [ETHERNET.pcapng(&packets[..30], false), cooked.pcapng(&packets[30..], true)];
    assert_eq!(only(&file.concat()), capture(&packets));
}

#[test]
fn old_blocks_binary_resolutions_and_offsets_give_the_same() {
    for is_big in [false, true] {
        assert_eq!(only(&ETHERNET.pcapng_in(&usual(), is_big, true)), capture(&usual()));
    }
}

#[test]
fn a_packed_capture_is_read() {
    let mut packer = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    packer.write_all(&ETHERNET.pcap(&usual(), false)).unwrap();
    let file = packer.finish().unwrap();
    assert_eq!(only(&file), capture(&usual()));
    assert!(refusal(&file[..file.len() / 2]).contains("cut short"));
}

#[test]
fn a_file_that_is_cut_or_damaged_is_read_as_far_as_it_goes() {
    let packets = usual();
    for file in [ETHERNET.pcap(&packets, false), ETHERNET.pcapng(&packets, false)] {
        let cut = read(&file[..file.len() - 9]);
        assert!(says(&cut, &format!("cut short after packet {}.", packets.len() - 1)));
        let commits = cut.captures[0].procedure("COMMIT");
        assert_eq!((commits.calls, commits.replies), (3, 2));
        for filler in [0, 0xff] {
            let damaged = read(&[&file[..], &[filler; 64]].concat());
            assert!(says(&damaged, &format!("damaged after packet {}.", packets.len())));
            assert_eq!(damaged.captures, [capture(&packets)]);
        }
    }
}

#[test]
fn a_capture_without_nfs_is_refused_with_the_reason() {
    let mut web = Talk::new(1448);
    web.connect();
    web.stream(false, b"GET / HTTP/1.1\r\n\r\n");
    let pcap = |link: Link| link.pcap(&usual(), false);
    for (file, reason) in [
        (ETHERNET.pcap(&web.packets, false), "no NFSv3 or NFSv4 call (packets read: 3)"),
        (pcap(Link { kind: 127, ..ETHERNET }), "link type 127"),
        (pcap(Link { snap: 68, ..ETHERNET }), "tcpdump -s 0"),
        (pcap(ETHERNET)[..10].to_vec(), "cut short"),
    ] {
        assert!(refusal(&file).contains(reason), "{}", refusal(&file));
    }
}

#[test]
fn writes_cut_before_their_size_are_counted_and_their_bytes_unknown() {
    let timeline = read(&Link { snap: 96, ..ETHERNET }.pcap(&usual(), false));
    let capture = &timeline.captures[0];
    assert_eq!((capture.procedure("WRITE").replies, capture.written), (15, None));
    assert!(says(&timeline, "add no bytes"));
    assert_eq!(diagnose(&timeline).findings[0].id, "nfs-stop-and-go");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn damage_never_invents_more_than_the_file_can_hold(
        is_ng: bool,
        is_v6: bool,
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..60),
    ) {
        let link = Link { snap: 200, is_v6, ..ETHERNET };
        let mut file = if is_ng { link.pcapng(&usual(), false) } else { link.pcap(&usual(), false) };
        changes.into_iter().for_each(|(at, byte)| *at.get_mut(&mut file) = byte);
        if let Ok(timeline) = read_from("damaged", &file[..], &Options::default()) {
            diagnose(&timeline);
            let all = || timeline.captures.iter().flat_map(|c| c.procedures.values());
            prop_assert!(all().all(|one| one.replies <= one.calls));
            prop_assert!(all().map(|one| one.calls).sum::<u64>() <= 18);
        }
    }
}
