//! Taking the password out of a connection string, by libpq's grammar. Pure.
//!
//! libpq quotes what it cannot parse. So whatever might be a misplaced password is refused here,
//! in words that quote nothing.

use std::fmt;
use std::str::FromStr;

use crate::Error;

const SCHEMES: [&str; 2] = ["postgresql://", "postgres://"];
/// Secrets that libpq takes from no environment variable.
const OTHER_SECRETS: [&str; 4] =
    ["sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key"];
const NOT_PAIRS: Error = Error::Conninfo(
    "must be a database's name, a postgresql:// URI, or key=value pairs with spaces between them \
     and single quotes around a value that holds one",
);
const NOT_ENCODED: Error =
    Error::Conninfo("is a URI in which a character such as @, /, & or % is not percent-encoded");

/// What psql's `--dbname` takes.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Conninfo {
    /// All but the password.
    pub(crate) public: String,
    pub(crate) password: Option<Vec<u8>>,
}

impl fmt::Debug for Conninfo {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("Conninfo").field(&self.public).finish()
    }
}

impl FromStr for Conninfo {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim_ascii_start();
        let mut all = Self::default();
        match SCHEMES.iter().find_map(|scheme| text.strip_prefix(scheme)) {
            Some(rest) => all.read_uri(rest.trim_ascii_end())?,
            None if text.contains('=') => all.read_pairs(text)?,
            None if text.contains(':') && text.contains('@') => return Err(NOT_PAIRS),
            None => all.public = text.into(),
        }
        let is_astray =
            |mark| all.public.to_ascii_lowercase().replace("=password", "=").contains(mark);
        if ["password=", "password%3d"].into_iter().any(is_astray) {
            return Err(NOT_PAIRS);
        }
        Ok(all)
    }
}

impl Conninfo {
    /// Whether `argument`, of any process, may be this string with its password, or the start of it.
    pub fn may_leak_in(&self, argument: &str) -> bool {
        let mut marks = SCHEMES.iter().chain(&["password"]);
        self.password.is_some() && marks.any(|mark| argument.contains(mark))
    }

    /// Keeps a password, and returns whether the pair is public.
    fn sift(&mut self, key: &[u8], value: Vec<u8>) -> Result<bool, Error> {
        if key.is_empty() || !key.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'_')) {
            return Err(NOT_PAIRS);
        }
        if OTHER_SECRETS.iter().any(|secret| secret.as_bytes() == key) {
            return Err(Error::Conninfo(
                "holds a secret that would show on psql's command line; put it in a service file",
            ));
        }
        if key == b"password" {
            self.password = Some(value);
        }
        Ok(key != b"password")
    }

    fn read_pairs(&mut self, mut rest: &str) -> Result<(), Error> {
        let mut kept = Vec::new();
        while !rest.is_empty() {
            let (key, after) = rest.split_once('=').ok_or(NOT_PAIRS)?;
            let (value, after) = value(after.trim_ascii_start()).ok_or(NOT_PAIRS)?;
            if self.sift(key.trim_ascii_end().as_bytes(), value.into_bytes())? {
                kept.push(&rest[..rest.len() - after.len()]);
            }
            rest = after.trim_ascii_start();
        }
        self.public = kept.join(" ");
        if self.public.contains("://") && self.public.contains('@') {
            return Err(NOT_PAIRS);
        }
        Ok(())
    }

    fn read_uri(&mut self, mut rest: &str) -> Result<(), Error> {
        self.public = SCHEMES[0].into();
        if let Some((who, after)) = rest.split_once('@').filter(|(who, _)| !who.contains('/')) {
            let (user, password) = who.split_once(':').unwrap_or((who, ""));
            if who.contains("password=") {
                return Err(NOT_ENCODED);
            }
            self.password = Some(decode(password)?).filter(|password| !password.is_empty());
            self.public.extend([user, "@"]);
            rest = after;
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        if place.contains('@') {
            return Err(NOT_ENCODED);
        }
        self.public += place;
        let mut glue = "?";
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').ok_or(NOT_ENCODED)?;
            if self.sift(&decode(key)?, decode(value)?)? {
                self.public.extend([std::mem::replace(&mut glue, "&"), pair]);
            }
        }
        Ok(())
    }
}

/// The value that `text` starts with, and what follows. `None` if its quote is not closed.
fn value(text: &str) -> Option<(String, &str)> {
    let quoted = text.strip_prefix('\'');
    let (mut letters, mut value) = (quoted.unwrap_or(text).chars(), String::new());
    loop {
        let here = letters.as_str();
        match (letters.next(), quoted.is_some()) {
            (Some('\\'), _) => value.extend(letters.next()),
            (Some('\''), true) => return Some((value, letters.as_str())),
            (None, true) => return None,
            (None | Some(' ' | '\t'..='\r'), false) => return Some((value, here)),
            (Some(letter), _) => value.push(letter),
        }
    }
}

fn decode(text: &str) -> Result<Vec<u8>, Error> {
    let (mut bytes, mut plain) = (text.bytes(), Vec::new());
    while let Some(byte) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        let mut escaped = || Some((digit()? * 16 + digit()?) as u8).filter(|byte| *byte != 0);
        plain.push(if byte == b'%' { escaped().ok_or(NOT_ENCODED)? } else { byte });
    }
    Ok(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_is_taken_out_and_the_rest_is_kept() {
        for (text, public, password) in [
            ("", "", None),
            ("shop", "shop", None),
            ("host=a password=x port = 5", "host=a port = 5", Some("x")),
            (r"password = 'a \'b' dbname='c d'", "dbname='c d'", Some("a 'b")),
            (r"password=a password=b\ c", "", Some("b c")),
            ("require_auth=password", "require_auth=password", None),
            ("postgres://u:a%40b:?@[::1]:5/d", "postgresql://u@[::1]:5/d", Some("a@b:?")),
            ("postgresql:///d?pass%77ord=x&user=u@v", "postgresql:///d?user=u@v", Some("x")),
            (
                "postgresql://u@a,b/d?port=5&ssl=true\r",
                "postgresql://u@a,b/d?port=5&ssl=true",
                None,
            ),
        ] {
            let all: Conninfo = text.parse().expect(text);
            assert_eq!(
                (&*all.public, all.password.as_deref()),
                (public, password.map(str::as_bytes))
            );
        }
    }

    #[test]
    fn what_may_be_a_misplaced_password_is_refused_without_a_quote() {
        for text in [
            "password=my hunter2",
            "password=my hunter2 host=a",
            "password='hunter2",
            "Host=a;Password=hunter2",
            "host=a;password=hunter2",
            "host= password=hunter2",
            "sslpassword=hunter2",
            "dbname=postgres://u:hunter2@a",
            "jdbc:postgresql://a/d?password=hunter2",
            "postgresql+psycopg://u:hunter2@a/d",
            "postgres://u:hunter2/x@a/d",
            "postgres://u:x@hunter2@a/d",
            "postgres://u:hunter2%@a/d",
            "postgres://a/d?password=x&hunter2",
            "postgres://a:5?password=x@hunter2",
        ] {
            let error = text.parse::<Conninfo>().expect_err(text);
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }
}
