//! A server's URL, with the password taken out before anything can print it.

use percent_encoding::percent_decode_str;
use ureq::http::Uri;

use crate::Error;

/// What a URL copied from a browser or a script may end in.
const PAGES: [&str; 3] = ["/graph", "/query", "/api/v1"];

pub struct Address {
    /// Without credentials, and without a final slash.
    pub base: String,
    pub user: Option<String>,
    pub password: Option<String>,
}

impl Address {
    /// No error quotes `url`: in a malformed one, any part may be the password.
    pub fn parse(url: &str) -> Result<Self, Error> {
        let bad = |why: &str| Error::Usage(format!("the Prometheus URL {why}"));
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
        let scheme = scheme.to_ascii_lowercase();
        if scheme != "http" && scheme != "https" {
            return Err(bad("must start with http:// or https://"));
        }
        let (login, rest) = rest.rsplit_once('@').map_or((None, rest), |(a, b)| (Some(a), b));
        if login.is_some_and(|login| login.contains(['/', '?', '#'])) {
            return Err(bad(
                "is ambiguous: write / ? # in a password as %2F %3F %23, and a later @ as %40",
            ));
        }
        let rest = rest.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
        let rest = PAGES.iter().find_map(|page| rest.strip_suffix(page)).unwrap_or(rest);
        let base = format!("{scheme}://{rest}");
        let is_sound = |uri: Uri| {
            uri.authority().is_some_and(|at| {
                !at.host().is_empty() && (at.as_str() == at.host() || at.port_u16().is_some())
            })
        };
        if !base.is_ascii() || !base.parse().is_ok_and(is_sound) {
            return Err(bad("must look like http://HOST:9090"));
        }
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut parts = login.into_iter().flat_map(|login| login.splitn(2, ':')).map(decode);
        Ok(Self { base, user: parts.next(), password: parts.next() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pasted_forms_give_the_same_base() {
        for url in [" p:9090/x/ ", "HTTP://p:9090/x/graph?g0.tab=1", "http://a:b@p:9090/x/api/v1/"]
        {
            assert_eq!(Address::parse(url).unwrap().base, "http://p:9090/x");
        }
        let address = Address::parse("https://me:a%2F:b@c@[::1]:1").unwrap();
        assert_eq!(address.base, "https://[::1]:1");
        assert_eq!(address.password.as_deref(), Some("a/:b@c"));
    }

    #[test]
    fn a_malformed_url_is_not_quoted() {
        for url in ["ftp://a:sesame@p", "http://a:sesame/1@p", "http://a:sesame", "a:sesame@", ""] {
            let error = Address::parse(url).err().expect(url).to_string();
            assert!(!error.contains("sesame"), "{error}");
        }
    }
}
