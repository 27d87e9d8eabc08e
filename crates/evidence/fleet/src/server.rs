//! Prometheus's HTTP API.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use unstall_core::Bytes;
use unstall_text::{duration, printable};
use ureq::Agent;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use crate::Error;
use crate::address::Address;
use crate::target::Labels;
use crate::window::Window;

const REPLY_MAX: Bytes = Bytes::mib(64);
/// In characters.
const MESSAGE_MAX: usize = 400;
/// The end of the year 9999.
const TIME_MAX: f64 = 253_402_300_799.0;

/// How to get at a server.
#[derive(Clone, Default)]
pub struct Access {
    /// For a user whom the URL names without one.
    pub password: Option<String>,
    /// A bearer token, used if the URL names no user.
    pub token: Option<String>,
    /// A PEM file of the authorities to trust, in place of the built-in ones.
    pub authorities: Option<PathBuf>,
    /// The longest that one request may take.
    pub timeout: Duration,
}

/// A Prometheus. It displays as its URL without credentials.
pub struct Server {
    agent: Agent,
    base: String,
    authorization: Option<String>,
    secrets: Vec<String>,
    timeout: Duration,
}

/// One series of a reply.
#[derive(Deserialize)]
pub struct Series {
    #[serde(default)]
    pub metric: Labels,
    /// With their times in seconds, in order.
    #[serde(default)]
    pub values: Vec<(f64, Number)>,
}

/// A value, which the API writes as a string.
pub struct Number(pub f64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self(<&str>::deserialize(from)?.parse().unwrap_or(f64::NAN)))
    }
}

#[derive(Deserialize)]
struct Reply<T> {
    data: Option<T>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Results<T> {
    result: Vec<T>,
}

#[derive(Deserialize)]
struct Instant {
    value: (f64, Number),
}

impl Server {
    /// Sends nothing yet.
    pub fn new(url: &str, access: Access) -> Result<Self, Error> {
        let Address { base, user, password } = Address::parse(url)?;
        let password = password.or(access.password).unwrap_or_default();
        let token = access.token.unwrap_or_default().trim().to_owned();
        let basic = user.map(|user| BASE64_STANDARD.encode(format!("{user}:{password}")));
        let authorization = match &basic {
            Some(basic) => Some(format!("Basic {basic}")),
            None => (!token.is_empty()).then(|| format!("Bearer {token}")),
        };
        let secrets =
            basic.into_iter().chain([token, password]).filter(|s| !s.is_empty()).collect();
        let roots = match access.authorities.filter(|_| base.starts_with("https")) {
            Some(path) => authorities(path)?,
            None => RootCerts::WebPki,
        };
        #[expect(
            deprecated,
            reason = "it lacks post-quantum key exchange, but is far smaller to build"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .root_certs(roots);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .user_agent(concat!("unstall/", env!("CARGO_PKG_VERSION")))
            .timeout_global(Some(access.timeout));
        let agent = config.build().new_agent();
        Ok(Self { agent, base, authorization, secrets, timeout: access.timeout })
    }

    /// `when`, or else the present, as the server reads it.
    pub(crate) fn time(&self, when: Option<&str>) -> Result<i64, Error> {
        let mut query = vec![("query", "vector(time())".to_owned())];
        query.extend(when.map(|when| ("time", when.trim().replacen(' ', "T", 1))));
        let reply: Results<Instant> = self.get("query", query)?;
        let seconds = reply.result.first().map(|instant| instant.value.1.0);
        let seconds = seconds.filter(|seconds| (0.0..=TIME_MAX).contains(seconds));
        seconds.map(|seconds| seconds as i64).ok_or_else(|| {
            self.problem("it gave no time between 1970 and 9999 for the end of the range")
        })
    }

    pub(crate) fn series(&self, selector: &str, window: Window) -> Result<Vec<Labels>, Error> {
        let [start, end] = [window.start, window.end].map(|seconds| seconds.to_string());
        self.get("series", vec![("match[]", selector.to_owned()), ("start", start), ("end", end)])
    }

    pub(crate) fn range(&self, query: &str, window: Window) -> Result<Vec<Series>, Error> {
        let [start, end, step] = [window.start, window.end, window.step].map(|s| s.to_string());
        let query =
            vec![("query", query.to_owned()), ("start", start), ("end", end), ("step", step)];
        self.get("query_range", query).map(|reply: Results<Series>| reply.result)
    }

    /// An error that says `text`, which may quote the server, and so what was sent to it.
    pub(crate) fn problem(&self, text: &str) -> Error {
        let text = self.secrets.iter().fold(text.to_owned(), |text, s| text.replace(s, "***"));
        let text = printable(text.chars().take(MESSAGE_MAX).collect::<String>());
        Error::Server { server: self.base.clone(), problem: text }
    }

    fn get<T: DeserializeOwned>(&self, path: &str, query: Vec<(&str, String)>) -> Result<T, Error> {
        let mut request = self.agent.get(format!("{}/api/v1/{path}", self.base)).query_pairs(query);
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let mut response = request.call().map_err(|error| self.failure(error))?;
        let status = response.status();
        if status.is_redirection() {
            let to = response.headers().get("Location").and_then(|to| to.to_str().ok());
            let to = to.and_then(|to| to.split('?').next()).filter(|to| !to.contains('@'));
            let to = to.unwrap_or("another address");
            return Err(self.problem(&format!("it redirects to {to}, and no redirect is followed")));
        }
        if matches!(status.as_u16(), 401 | 403) {
            return Err(self.problem(&format!(
                "{status}: name a user in the URL and set UNSTALL_PROMETHEUS_PASSWORD, or set \
                 UNSTALL_PROMETHEUS_TOKEN"
            )));
        }
        if response.body().content_length() > Some(REPLY_MAX.0) {
            return Err(self.failure(ureq::Error::BodyExceedsLimit(REPLY_MAX.0)));
        }
        let body = response.body_mut().with_config().limit(REPLY_MAX.0).read_to_vec();
        let body = body.map_err(|error| self.failure(error))?;
        let problem = match serde_json::from_slice(&body) {
            Ok(Reply { error: Some(error), .. }) => format!("{status}: {error}"),
            Ok(Reply { data: Some(data), .. }) if status.is_success() => return Ok(data),
            _ if status.is_server_error() => status.to_string(),
            _ if body.is_empty() => format!("{status}, with an empty reply"),
            _ => format!("{status}, but the reply is not from Prometheus's API: check the URL"),
        };
        Err(self.problem(&problem))
    }

    fn failure(&self, error: ureq::Error) -> Error {
        self.problem(&match error {
            ureq::Error::BodyExceedsLimit(_) => {
                return Error::TooLarge(format!("a reply is larger than the limit of {REPLY_MAX}"));
            }
            ureq::Error::Timeout(_) => {
                format!("no reply within {}: see --timeout", duration(self.timeout))
            }
            ureq::Error::Io(error) => error.to_string(),
            error => error.to_string(),
        })
    }
}

fn authorities(path: PathBuf) -> Result<RootCerts, Error> {
    let bad = |why: &dyn fmt::Display| Error::Usage(format!("{}: {why}", printable(&path)));
    let pem = fs::read(&path).map_err(|error| bad(&error))?;
    let found = parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    match &found.collect::<Vec<_>>()[..] {
        [] => Err(bad(&"it holds no PEM certificate")),
        certificates => Ok(RootCerts::new_with_certs(certificates)),
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.base)
    }
}
