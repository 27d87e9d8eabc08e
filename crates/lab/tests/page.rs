//! `bench/page.sh`, on a page of its own and with a script in place of `lab`.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

const PAGE: &str = "# Figures

<!-- table remedies -->
| old |
<!-- end -->
<!-- table overhead -->
| old |
<!-- end -->
Words.
<!-- table writer -->
| old |
<!-- end -->
<!-- table guard_harm -->
| old |
<!-- end -->
";
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/bench/page.sh");
const TABLES: &str = include_str!("../bench/page/tables.sh");

/// The exit code, and what became of `page`.
fn regenerate(page: &str, lab: &str, tables: &[&str]) -> (Option<i32>, String) {
    regenerate_with(&["lab", "unstall"], page, lab, tables)
}

/// The same, from a build that holds only `programs`, each of which runs `script`.
fn regenerate_with(
    programs: &[&str],
    page: &str,
    script: &str,
    tables: &[&str],
) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("page.md"), page).unwrap();
    for program in programs {
        fs::write(path(program), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(path(program), Permissions::from_mode(0o755)).unwrap();
    }
    let mut command = Command::new(SCRIPT);
    command.args(tables).env("DOCS", folder.path()).env("BUILD", folder.path());
    let code = command.output().unwrap().status.code();
    let files = fs::read_dir(folder.path()).unwrap().count();
    assert_eq!(files, programs.len() + 1, "a file was left behind");
    (code, fs::read_to_string(path("page.md")).unwrap())
}

/// What comes before a table, the table, and what comes after it.
fn split<'a>(page: &'a str, name: &str) -> [&'a str; 3] {
    let (before, rest) = page.split_once(&format!("<!-- table {name} -->\n")).unwrap();
    let (table, after) = rest.split_once("<!-- end -->").unwrap();
    [before, table, after]
}

#[test]
fn every_table_has_a_benchmark_and_every_benchmark_a_table() {
    let listed = Command::new(SCRIPT).arg("--list").output().unwrap();
    assert!(listed.status.success(), "{listed:?}");
    let tables: BTreeSet<_> = str::from_utf8(&listed.stdout).unwrap().lines().collect();
    let functions = TABLES.lines().filter_map(|line| line.strip_prefix("table_")?.split_once("()"));
    assert_eq!(tables, functions.map(|(name, _)| name).collect());
}

#[test]
fn a_table_is_replaced_although_an_earlier_one_fails() {
    let lab = r#"printf 'title\n\n| Arm | Of the best | x | Commit p99 |\n|---|---:|---|---:|\n'
        echo "| a&b | 9% | y | $3 |"; echo "| loop | 1% | loop | 2 |"; [ "$1" = writer ]"#;
    let (code, page) = regenerate(PAGE, lab, &["overhead", "writer"]);
    assert_eq!(code, Some(1));
    let ([before, table, after], old) = (split(&page, "writer"), split(PAGE, "writer"));
    assert_eq!([before, after], [old[0], old[2]]);
    assert_eq!(
        table,
        "| Disk | Way of writing | Speed, of the fastest | Commit p99 |\n|---|---|---:|---:|\n\
         | flat | a&b | 9% | flat |\n| flat | a `sync_file_range` loop | 1% | 2 |\n\
         | seeking | a&b | 9% | seeking |\n| seeking | a `sync_file_range` loop | 1% | 2 |\n"
    );
}

#[test]
fn the_page_stays_as_it_is_after_any_fault() {
    let table = r"printf '| a |\n|---|\n| 1 |\n'";
    let unended = PAGE.replacen("<!-- end -->", "", 1);
    for (page, lab, name, code) in [
        (PAGE, "true", "overhead", 1),
        (PAGE, table, "remedies", 1),
        (PAGE, table, "no_such_table", 2),
        (&unended, table, "overhead", 2),
    ] {
        let (ended, after) = regenerate(page, lab, &[name]);
        assert_eq!((ended, after == page), (Some(code), true), "{name}");
    }
}

#[test]
fn runs_become_medians_and_shares_of_stock() {
    let lab = r"printf '| Job | Arm | Speed |\n|---|---|---:|\n'
        printf '| a | %s | %s |\n' stock 1000 guard 90 stock 200 guard 100 stock 30 guard 8";
    let (code, page) = regenerate(PAGE, lab, &["guard_harm"]);
    assert_eq!(code, Some(0));
    assert_eq!(
        split(&page, "guard_harm")[1].lines().skip(2).collect::<Vec<_>>(),
        ["| a | stock | 200 | 100.0% |", "| a | guard | 90 | 45.0% |"]
    );
}

#[test]
fn half_a_build_is_refused() {
    let table = r"printf '| a |\n|---|\n| 1 |\n'";
    for program in ["lab", "unstall"] {
        let (code, page) = regenerate_with(&[program], PAGE, table, &["overhead"]);
        assert_eq!((code, page == PAGE), (Some(2), true), "only {program}");
    }
}
