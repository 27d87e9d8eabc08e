//! Holding JSON output to its sample of schema 1, in crates/unstall/samples. No sample is rewritten.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

/// The folder of samples, whichever crate's test includes this file.
fn samples() -> PathBuf {
    let above = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let mut candidates = above.map(|folder| folder.join("unstall/samples"));
    candidates.find(|folder| folder.is_dir()).expect("the samples are in the workspace")
}

/// Every field of the sample `name` is in `output`, with the same type. There may be more.
#[track_caller]
pub fn assert_keeps(name: &str, output: &Value) {
    let text = std::fs::read(samples().join(format!("{name}.json"))).expect("the sample exists");
    let sample: Value = serde_json::from_slice(&text).expect("the sample is JSON");
    let lost = Vec::from_iter(&fields("", &sample) - &fields("", output));
    assert!(lost.is_empty(), "{name} has lost {lost:?}:\n{output:#}");
    assert_eq!(output["schema"], 1, "{name}");
}

/// The path of each value, and again with its type. A null promises only that the field is there.
fn fields(path: &str, value: &Value) -> BTreeSet<String> {
    let (kind, inner): (_, Vec<_>) = match value {
        Value::Null => return [path.into()].into(),
        Value::Bool(_) => ("boolean", vec![]),
        Value::Number(number) => (if number.is_f64() { "real" } else { "integer" }, vec![]),
        Value::String(_) => ("string", vec![]),
        Value::Array(items) => ("array", items.iter().map(|item| ("*", item)).collect()),
        Value::Object(map) => ("object", map.iter().map(|(key, it)| (key.as_str(), it)).collect()),
    };
    let inner = inner.into_iter().flat_map(|(key, value)| fields(&format!("{path}/{key}"), value));
    inner.chain([path.into(), format!("{path}: {kind}")]).collect()
}
