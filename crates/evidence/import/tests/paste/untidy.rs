//! An untidy paste gives what a clean file gives.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unstall_import::read_from_with_annex;
use unstall_timeline::annex::Seen;
use unstall_timeline::{Origin, Tick};

use super::*;

const PROC: &str = "\
Dirty:   2048 kB
Writeback:  512 kB
   8  0 sda 10 0 80 5 100 0 2048 50 0 100 200 0 0 0 0 7 14
Dirty:   4096 kB
Writeback:  0 kB
   8  0 sda 10 0 80 5 200 0 4096 150 3 600 1200 0 0 0 0 9 20
";

const PROGRAMS: [&str; 10] = [
    include_str!("../programs/samples/cockroach.txt"),
    include_str!("../programs/samples/dstat.txt"),
    include_str!("../programs/samples/etcd.txt"),
    include_str!("../programs/samples/iotop.txt"),
    include_str!("../programs/samples/mysql.txt"),
    include_str!("../programs/samples/pidstat.txt"),
    include_str!("../programs/samples/redis.txt"),
    include_str!("../programs/samples/top.txt"),
    include_str!("../programs/samples/zookeeper.txt"),
    include_str!("../programs/samples/zpool.txt"),
];

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

fn wrapped(text: &str, width: usize) -> String {
    each_line(text, |_, line| match line.get(..width).and_then(|start| start.rfind(' ')) {
        Some(at) => format!("{}\n{}", &line[..at], wrapped(&line[at + 1..], width).trim_end()),
        None => line.into(),
    })
}

fn untidied(clean: &str) -> Vec<(&'static str, Vec<u8>)> {
    vec![
        ("CRLF", clean.replace('\n', "\r\n").into()),
        ("CR", clean.replace('\n', "\r").into()),
        ("BOM", format!("\u{feff}{clean}").into()),
        ("UTF-16", utf16(&format!("\u{feff}{clean}"), u16::to_le_bytes)),
        ("UTF-16 with no mark", utf16(clean, u16::to_be_bytes)),
        ("quoted", each_line(clean, |_, line| format!("> >{line}")).into()),
        ("coloured", each_line(clean, |_, line| format!("\x1b[1;32m{line}\x1b[0m")).into()),
        ("tabs", clean.replace("  ", "\t").into()),
        ("no-break spaces", clean.replace(' ', "\u{a0}").into()),
        ("prose in Latin-1", [b"Gr\xfc\xdfe\n", clean.as_bytes()].concat()),
        ("cat -n", each_line(clean, |at, line| format!("{:6}\t{line}", at + 1)).into()),
        ("docker compose", each_line(clean, |_, line| format!("db-1  | {line}")).into()),
        ("double spacing", clean.replace('\n', "\n\n").into()),
        ("no last newline", clean.trim_end().into()),
        ("prose", format!("Hi,\nI ran vmstat 3 times:\n```\n{clean}```\nThanks\n").into()),
        ("prompts", format!("[root@db ~]# uptime\n{clean}^C\nme@db:~$ \n").into()),
    ]
}

#[test]
fn every_kind_of_untidiness_changes_nothing() {
    for clean in [VMSTAT, PROC] {
        let expected = read(clean);
        let mut kinds = untidied(clean);
        let stamped = each_line(clean, |at, l| format!("[14:02:1{}] {l}", second(clean, at)));
        kinds.push(("stamps", stamped.into()));
        for (kind, text) in kinds {
            let found = read(text);
            assert_eq!(values(&found), values(&expected), "{kind}");
            assert_eq!(found.ticks[1].devices, expected.ticks[1].devices, "{kind}");
        }
    }
}

fn second(sample: &str, line: usize) -> usize {
    if sample == PROC { line / 3 } else { line }
}

#[test]
fn wrapped_lines_are_joined() {
    for width in 40..80 {
        let found = read(wrapped(VMSTAT, width));
        assert_eq!(values(&found), values(&read(VMSTAT)), "by mail, at {width}");
        let cut = each_line(VMSTAT, |_, line| format!("{}\n{}", &line[..width], &line[width..]));
        assert_eq!(values(&read(cut)), values(&read(VMSTAT)), "by a terminal, at {width}");
    }
}

/// All that `text` says, wherever it says it.
fn evidence(text: impl AsRef<[u8]>) -> (Vec<Tick>, Vec<(Option<Time>, Seen)>) {
    let (timeline, annex) = read_from_with_annex("-", text.as_ref(), &Options::default()).unwrap();
    let ticks = timeline.ticks.into_iter().map(|tick| Tick { origin: Origin::default(), ..tick });
    (ticks.collect(), annex.sightings.into_iter().map(|it| (it.time, it.seen)).collect())
}

#[test]
fn other_programs_bear_untidiness_and_wrapping_too() {
    for clean in PROGRAMS {
        let expected = evidence(clean);
        for (kind, text) in untidied(clean) {
            assert_eq!(evidence(text), expected, "{kind}: {clean}");
        }
        for text in (64..=80).map(|width| wrapped(clean, width)) {
            assert_eq!(evidence(&text), expected, "{text}");
        }
    }
}

#[test]
fn no_program_takes_the_lines_of_the_one_after_it() {
    let all = || PROGRAMS.into_iter().chain([VMSTAT]);
    let counts = |text: &str| -> Vec<_> {
        read(text).inputs.iter().map(|it| (it.format, it.records, it.skipped_lines)).collect()
    };
    for (first, second) in all().flat_map(|a| all().map(move |b| (a, b))).filter(|(a, b)| a != b) {
        let (mut found, mut expected) =
            (counts(&[first, second].concat()), [counts(first), counts(second)].concat());
        found.sort();
        expected.sort();
        assert_eq!(found, expected);
    }
}

#[test]
fn several_tools_are_several_inputs_and_the_rest_is_counted() {
    let found = read(format!("Look:\n{VMSTAT}and also\nthis\n{PROC}vm.dirty_ratio = 40\n"));
    let inputs: Vec<_> = found.inputs.iter().map(|i| (i.format, i.records)).collect();
    assert_eq!(inputs, [("vmstat", 3), ("proc", 2), ("sysctl", 1)]);
    assert_eq!(found.inputs.iter().map(|input| input.skipped_lines).sum::<u64>(), 3);
    let first = found.ticks.iter().filter(|tick| tick.origin.input == 0);
    assert_eq!(first.map(|tick| tick.origin.line).collect::<Vec<_>>(), [4, 5, 6]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn damage_never_panics_and_leaves_ticks_in_order(
        edits in prop::collection::vec((0..700_usize, "[0-9]{1,20}|[-:/., \n>#é]|12:00:00 |9999-12-31 "), 1..12),
    ) {
        let mut text = format!("Fri Mar  1 14:02:11 UTC 2024\n{VMSTAT}{PROC}").into_bytes();
        for (at, insert) in edits {
            let at = at % text.len();
            text.splice(at..=at, insert.bytes());
        }
        if let Ok(found) = read_from("paste", &text[..], &Options::default()) {
            prop_assert!(found.ticks.is_sorted_by_key(|tick| tick.time));
        }
    }

    #[test]
    fn damage_to_other_programs_never_panics(
        sample in prop::sample::select(&PROGRAMS[..]),
        edits in prop::collection::vec((0..2000_usize, "[0-9]{1,39}|[-:/.,|% \n\"é]|iB|"), 1..12),
    ) {
        let mut letters: Vec<_> = sample.chars().collect();
        for (at, insert) in edits {
            let at = at % letters.len();
            letters.splice(at..=at, insert.chars());
        }
        _ = read_from("paste", String::from_iter(letters).as_bytes(), &Options::default());
    }
}

#[test]
fn a_log_reads_the_same_with_a_label_before_each_line() {
    let dump = |stamp: &str| {
        [
            "INFO: task rsync:41 blocked for more than 120 seconds.",
            "Call Trace:",
            " io_schedule+0x1/0x9",
        ]
        .map(|message| format!("{stamp} {message}\n"))
        .concat()
    };
    let stamps =
        ["[  725.795102]", "[Mon Mar  4 10:04:02 2024]", "2024-03-04T10:04:02Z db kernel:"];
    let logs = [0, 2, 4, 6, 8].map(|at| PROGRAMS[at].to_owned());
    let events = |text: &str| read(text).events.into_iter().map(|it| (it.time, it.what));
    for clean in stamps.map(dump).into_iter().chain(logs) {
        for label in [
            "/var/log/kern.log.1:",
            "db-1.log-",
            "kern.log:120:",
            "120:",
            "db1: ",
            "db-1  | ",
            "[pod/db-0/main] ",
        ] {
            let text = each_line(&clean, |_, line| format!("{label}{line}"));
            assert!(events(&text).eq(events(&clean)), "{text}");
            assert_eq!(evidence(&text), evidence(&clean), "{text}");
        }
    }
}
