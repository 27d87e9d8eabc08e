//! iostat, sar and sadf.

use unstall_import::{Options, read_from};

use crate::{corpus, json, read};

#[test]
#[ignore = "needs the corpus"]
fn every_line_is_understood() {
    let corpus = corpus();
    let folders = ["iostat", "sar"].map(|name| corpus.join(name).read_dir().unwrap());
    let paths = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| !path.to_string_lossy().contains(".expected."));
    let unread = paths.chain([corpus.join("pgbench-run/iostat.log")]).filter_map(|path| {
        let inputs = read(path).inputs;
        let is_read = matches!(&inputs[..], [it] if it.records > 0 && it.skipped_lines == 0);
        (!is_read).then_some(inputs)
    });
    assert_eq!(unread.collect::<Vec<_>>(), Vec::<Vec<_>>::new());
    assert_eq!(read(corpus.join("sar/sarstats-el7-ampm.txt")).ticks.len(), 143);
}

#[test]
#[ignore = "needs the corpus"]
fn values_agree_with_upstream() {
    let corpus = corpus();
    let file = |name: &str| corpus.join("iostat").join(name);
    for name in ["jc-centos7-x", "jc-ubuntu20.10-mx"] {
        // Without its banner, the report since boot is kept.
        let text = std::fs::read_to_string(file(&format!("{name}.txt"))).unwrap();
        let body = text.split_once('\n').unwrap().1;
        let ticks = read_from("-", body.as_bytes(), &Options::default()).unwrap().ticks;
        for row in &json(file(&format!("{name}.expected.json"))).as_array().unwrap()[1..] {
            let device = ticks[0].device(row["device"].as_str().unwrap()).unwrap();
            let kib = row["wkb_s"].as_f64().or(row["wmb_s"].as_f64().map(|mib| mib * 1024.0));
            assert_eq!(device.writing.unwrap().0, (kib.unwrap() * 1024.0).round() as u64);
            assert_eq!(device.reads_per_s, row["r_s"].as_f64().map(|count| count as f32));
        }
    }
    let ticks = read(file("pgbench-tools-el6-await-only.log")).ticks;
    let csv = std::fs::read_to_string(file("pgbench-tools-el6-await-only.expected.csv")).unwrap();
    let cells = csv.lines().filter_map(|line| line.strip_suffix(",sdc_r/s")?.split_once(','));
    let expected: Vec<Option<f32>> = cells.map(|cells| cells.1.parse().ok()).collect();
    let found: Vec<_> = ticks.iter().map(|tick| tick.device("sdc").unwrap().reads_per_s).collect();
    assert_eq!(found, expected);
}
