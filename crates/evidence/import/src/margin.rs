//! Takes off what `cat -n` or `docker compose logs` puts before every line. Pure.

/// No service's name is longer.
const NAME_MAX: usize = 64;

/// What the lines so far had before them.
#[derive(Default)]
pub struct Margin {
    /// The number of the previous line, or 0 if it had none.
    number: u64,
    /// The first container that was named. The tables of others must not be mixed with its own.
    container: Option<String>,
}

impl Margin {
    /// The next line without its margin.
    pub fn strip<'a>(&mut self, line: &'a str) -> &'a str {
        let rest = numbered(line, self.number + 1);
        self.number = if rest.is_some() { self.number + 1 } else { 0 };
        let is_first =
            |&(name, _): &(&str, _)| self.container.get_or_insert_with(|| name.into()) == name;
        rest.or_else(|| Some(from_container(line).filter(is_first)?.1)).unwrap_or(line)
    }
}

/// What follows the number `expected`, which fills six columns before a tab.
fn numbered(line: &str, expected: u64) -> Option<&str> {
    let (number, rest) = line.split_at_checked(6.max(expected.ilog10() as usize + 1))?;
    rest.strip_prefix('\t').filter(|_| number.trim_ascii_start().parse() == Ok(expected))
}

/// Splits `db-1  | text`, where the name ends in the number of a replica.
fn from_container(line: &str) -> Option<(&str, &str)> {
    if !line.starts_with(|it: char| it.is_ascii_lowercase()) {
        return None;
    }
    let (name, rest) = line.split_at(line.bytes().take(NAME_MAX).position(|byte| byte == b' ')?);
    let rest = rest.trim_ascii_start().strip_prefix('|')?;
    name.rsplit_once(['-', '_'])?.1.parse::<u16>().ok()?;
    Some((name, rest.strip_prefix(' ').unwrap_or(rest)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_and_a_second_container_are_left_whole() {
        let mut margin = Margin::default();
        assert_eq!(margin.strip("db-1  | a"), "a");
        for line in ["1\t0\t0", "2\t0\t0", "     7\t0", "db-2  | a", "buffers_clean | 5"] {
            assert_eq!(margin.strip(line), line);
        }
    }
}
