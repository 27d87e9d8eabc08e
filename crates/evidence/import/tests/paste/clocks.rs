//! Stamps, and the alignment of inputs.

use unstall_import::Zone;

use super::*;

fn looped(stamps: &[&str]) -> String {
    stamps.iter().map(|stamp| format!("{stamp}\nDirty: 4 kB\n")).collect()
}

fn vmstat_at(stamp: &str) -> String {
    format!("{stamp} {}\n", VMSTAT.lines().last().unwrap())
}

#[test]
fn every_spelling_of_a_moment_is_that_moment() {
    for stamp in [
        "2024-03-21 14:02:11",
        "2024-03-21T15:02:11,250+01:00",
        "2024-03-21 07:02:11 PDT",
        "03/21/2024 02:02:11 PM",
        "21/03/24 14:02:11",
        "21.03.2024 14.02.11",
        "Thu Mar 21 14:02:11 UTC 2024",
        "Thu 21 Mar 2024 03:02:11 PM CET",
        "zzz ***Thu Mar 21 14:02:11 UTC 2024",
        "=== 2024-03-21_14:02:11 ===",
        "TS 1711029731.004 2024-03-21 14:02:11",
        "1711029731",
    ] {
        assert_eq!(times(&read(looped(&[stamp]))), ["2024-03-21 14:02:11"], "{stamp}");
    }
}

#[test]
fn time_runs_on_through_midnight_and_the_new_year() {
    for pair in [
        ["23:59:59", "00:00:01"],
        ["11:59:59 PM", "12:00:01 AM"],
        ["Dec 31 23:59:59", "Jan  1 00:00:01"],
        ["03/04/24 23:59:59", "03/05/24 00:00:01"],
        ["03/04/24 23:59:59", "04/04/24 00:00:01"],
        ["04/04/24 23:59:59", "05/04/24 00:00:01"],
        ["12/04/24 23:59:59", "13/04/24 00:00:01"],
        ["31/03/24 23:59:59", "01/04/24 00:00:01"],
        ["Do 21. Mär 23:59:59 CET 2024", "Fr 22. Mär 00:00:01 CET 2024"],
    ] {
        let found = read(looped(&pair));
        assert_eq!(found.ticks[1].time.since(found.ticks[0].time).as_secs(), 2, "{pair:?}");
    }
}

#[test]
fn an_input_borrows_what_it_lacks_from_another() {
    for stamp in ["00:00:05", "Mar  2 00:00:05", "02/03/24 00:00:05", "2024-03-02 00:00:05"] {
        let found = read(vmstat_at(stamp) + &looped(&["2024-03-01 23:59:55 +0100"]));
        assert_eq!(times(&found), ["2024-03-01 22:59:55", "2024-03-01 23:00:05"], "{stamp}");
        assert!(says(&found, "--zone"));
    }
}

#[test]
fn flags_replace_assumptions() {
    let (zone, date) = (Some(Zone(7200)), "2023-05-06".parse().ok());
    let options = Options { zone, date, date_order: "dmy".parse().ok(), ..Options::default() };
    for stamp in ["12:00:00", "May  6 12:00:00", "06/05/23 12:00:00"] {
        let found = read_with(looped(&[stamp]), &options);
        assert_eq!(times(&found), ["2023-05-06 10:00:00"], "{stamp}");
        assert_eq!(found.notes, []);
    }
    assert!(says(&read(looped(&["06/05/23 12:00:00"])), "2023-06-05; --date-order"));
}

#[test]
fn inputs_of_different_days_are_remarked_on() {
    let found = read(vmstat_at("2024-03-09 10:00:00") + &looped(&["2024-03-01 10:00:00"]));
    assert!(says(&found, "overlap with no other"));
}
