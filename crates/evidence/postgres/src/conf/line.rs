//! One line of postgresql.conf, and the settings that bear on writing. Pure.

const SWITCHES: &str = "fsync full_page_writes log_checkpoints autovacuum wal_log_hints \
    wal_init_zero wal_recycle track_io_timing track_wal_io_timing data_sync_retry \
    allow_alter_system";
const SIZES: &str = "shared_buffers max_wal_size min_wal_size wal_buffers checkpoint_flush_after \
    bgwriter_flush_after backend_flush_after wal_writer_flush_after vacuum_buffer_usage_limit \
    maintenance_work_mem effective_cache_size";
const TIMES: &str = "checkpoint_timeout checkpoint_warning bgwriter_delay wal_writer_delay \
    vacuum_cost_delay autovacuum_vacuum_cost_delay log_autovacuum_min_duration \
    log_min_duration_statement archive_timeout";
const NUMBERS: &str = "checkpoint_completion_target checkpoint_segments bgwriter_lru_maxpages \
    bgwriter_lru_multiplier vacuum_cost_limit vacuum_cost_page_dirty autovacuum_vacuum_cost_limit \
    autovacuum_max_workers commit_delay max_connections";
const WORDS: &str = "synchronous_commit wal_level wal_compression wal_sync_method huge_pages";

/// The settings that are kept. None of them can hold a secret.
pub fn names() -> impl Iterator<Item = &'static str> {
    [SWITCHES, SIZES, TIMES, NUMBERS, WORDS].into_iter().flat_map(|list| list.split(' '))
}

/// What a line sets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// In lower case.
    pub name: String,
    /// Without its quotes.
    pub value: String,
}

impl Assignment {
    /// `None` for a blank line or a comment. An error says what is wrong, and quotes nothing.
    pub fn parse(line: &str) -> Result<Option<Self>, &'static str> {
        let is_over = |rest: &str| rest.trim_start().chars().next().is_none_or(|next| next == '#');
        if is_over(line) {
            return Ok(None);
        }
        let line = line.trim_start();
        let is_in_name = |letter: char| letter.is_alphanumeric() || "_.$".contains(letter);
        let (name, rest) = line.split_at(line.find(|it| !is_in_name(it)).unwrap_or(line.len()));
        if !name.starts_with(|first: char| first.is_alphabetic() || first == '_') {
            return Err("it does not start with the name of a setting");
        }
        let rest = rest.trim_start();
        let rest = rest.strip_prefix('=').unwrap_or(rest).trim_start();
        let (value, rest) = match rest.strip_prefix('\'') {
            Some(inner) => quoted(inner).ok_or("a quote is not closed")?,
            None if is_over(rest) => return Err("the setting has no value"),
            None => {
                let end = rest.find(|letter: char| letter.is_whitespace() || letter == '#');
                let (value, rest) = rest.split_at(end.unwrap_or(rest.len()));
                (value.into(), rest)
            }
        };
        if !is_over(rest) {
            return Err("something follows the value; put a value with spaces in single quotes");
        }
        Ok(Some(Self { name: name.to_ascii_lowercase(), value }))
    }

    /// The value, spelled as a server would, if the setting is kept. An error says what it must be.
    pub fn kept(&self) -> Option<Result<String, &'static str>> {
        let is_in = |list: &str| list.split(' ').any(|name| name == self.name);
        let value = self.value.trim();
        Some(if is_in(SWITCHES) {
            switch(value).ok_or("on or off")
        } else if is_in(SIZES) {
            quantity(value, "B kB MB GB TB").ok_or("a size in B, kB, MB, GB or TB")
        } else if is_in(TIMES) {
            quantity(value, "us ms s min h d").ok_or("a time in us, ms, s, min, h or d")
        } else if is_in(NUMBERS) {
            quantity(value, "").ok_or("a number")
        } else if is_in(WORDS) {
            let is_word = (1..32).contains(&value.len())
                && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            switch(value).or(is_word.then(|| value.to_ascii_lowercase())).ok_or("one word")
        } else {
            return None;
        })
    }
}

/// The text up to the closing quote, and what follows that.
fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut letters, mut value) = (text.chars(), String::new());
    loop {
        match letters.next()? {
            '\'' if !letters.as_str().starts_with('\'') => return Some((value, letters.as_str())),
            '\'' | '\\' => value.push(letters.next()?),
            letter => value.push(letter),
        }
    }
}

/// Any start of a word will do, if it is the start of only one.
fn switch(value: &str) -> Option<String> {
    let value = value.to_ascii_lowercase();
    let fits = |words: [&str; 4]| words.iter().any(|word| word.starts_with(&value));
    let is_on = fits(["on", "true", "yes", "1"]);
    (is_on != fits(["off", "false", "no", "0"])).then(|| if is_on { "on" } else { "off" }.into())
}

fn quantity(value: &str, units: &str) -> Option<String> {
    if let Some(digits) = value.strip_prefix("0x") {
        return u32::from_str_radix(digits, 16).ok().map(|number| number.to_string());
    }
    let (number, unit) = value.split_at(value.trim_end_matches(char::is_alphabetic).len());
    let number = number.trim_end().parse::<f64>().ok().filter(|it| (-1.0..1e15).contains(it))?;
    (unit.is_empty() || units.split(' ').any(|known| known == unit))
        .then(|| format!("{number}{unit}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(line: &str) -> Option<Result<String, &'static str>> {
        Assignment::parse(line).expect(line)?.kept()
    }

    #[test]
    fn every_spelling_gives_the_servers_own() {
        for (line, value) in [
            ("Shared_Buffers 1GB# big", "1GB"),
            ("\tmax_wal_size='1.5 GB'\r", "1.5GB"),
            ("checkpoint_completion_target = .9", "0.9"),
            ("wal_buffers = -1", "-1"),
            ("fsync = F", "off"),
            ("synchronous_commit = 'Local'", "local"),
            ("synchronous_commit = true", "on"),
        ] {
            assert_eq!(kept(line), Some(Ok(value.into())), "{line}");
        }
        assert_eq!(kept(r"primary_conninfo = 'password=''a#\'' # b"), None);
        assert_eq!(kept("  #fsync = off"), None);
    }

    #[test]
    fn what_a_server_would_refuse_is_refused() {
        for line in ["fsync = o", "fsync = ''", "shared_buffers = 1gb", "checkpoint_timeout = 5m"] {
            assert!(matches!(kept(line), Some(Err(_))), "{line}");
        }
        for line in ["= 1", "fsync", "fsync = # on", "a = 'b", "shared_buffers = 1 GB"] {
            assert!(Assignment::parse(line).is_err(), "{line}");
        }
    }
}
