//! Which series belong to which host.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

pub type Labels = BTreeMap<String, String>;

/// One scraped host. Its `instance` alone does not do: two clusters can use the same addresses.
pub struct Target {
    /// Its `instance`, with the labels that tell it from its namesakes.
    pub name: String,
    pub labels: Labels,
    /// Match its series and no other host's.
    pub matchers: String,
}

impl Target {
    /// From the labels of a series that each host has once.
    pub fn all(sets: Vec<Labels>) -> Vec<Self> {
        let mut by_instance = BTreeMap::<_, BTreeSet<Labels>>::new();
        for mut labels in sets {
            labels.remove("__name__");
            by_instance.entry(labels.get("instance").cloned()).or_default().insert(labels);
        }
        let mut targets = Vec::new();
        for (instance, namesakes) in &by_instance {
            let mut counts = BTreeMap::<_, usize>::new();
            for pair in namesakes.iter().flatten() {
                *counts.entry(pair).or_default() += 1;
            }
            let keys = counts.keys().map(|(key, _)| key.as_str());
            let keys: BTreeSet<_> = keys.chain(["instance"]).collect();
            for labels in namesakes {
                let own = labels.iter().filter(|pair| counts[pair] < namesakes.len());
                let own = own.map(|(key, value)| format!(" {key}={value}")).collect::<String>();
                // An empty value matches only where the label is absent.
                let exact = |key: &&str| matcher(key, labels.get(*key).map_or("", String::as_str));
                targets.push(Self {
                    name: format!("{}{own}", instance.as_deref().unwrap_or("(no instance)")),
                    labels: labels.clone(),
                    matchers: keys.iter().map(exact).collect::<Vec<_>>().join(","),
                });
            }
        }
        targets
    }
}

/// PromQL reads every escape that JSON writes.
fn matcher(key: &str, value: &str) -> String {
    let is_plain = key.starts_with(|c: char| !c.is_ascii_digit())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let key = if is_plain { key.to_owned() } else { Value::from(key).to_string() };
    format!("{key}={}", Value::from(value))
}

/// `metric`, narrowed by the user's matchers.
pub fn narrow(metric: &str, selector: Option<&str>) -> String {
    match selector.map(str::trim) {
        None => metric.to_owned(),
        Some(braced) if braced.starts_with('{') => format!("{metric}{braced}"),
        Some(bare) => format!("{metric}{{{bare}}}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn namesakes_are_kept_apart_and_labels_stay_text() {
        let sets = json!([
            {"__name__": "x", "instance": "a", "job": "n"},
            {"instance": "a", "job": "n", "k8s.zone": "\"}\\\n"},
        ]);
        let targets = Target::all(from_value(sets).unwrap());
        assert_eq!(targets[0].matchers, r#"instance="a",job="n","k8s.zone"="""#);
        assert_eq!(targets[1].matchers, r#"instance="a",job="n","k8s.zone"="\"}\\\n""#);
        assert_eq!([&*targets[0].name, &*targets[1].name], ["a", "a k8s.zone=\"}\\\n"]);
    }
}
