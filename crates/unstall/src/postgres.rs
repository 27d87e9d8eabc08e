//! `--postgres`, which `check`, `watch` and `record` share.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use unstall_collect::Database;
use unstall_postgres::{Conninfo, Error, Probe, Reading};

use crate::output::note;

/// Sampling starts without a server that takes longer than this over a query.
const START_PATIENCE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(10);
const FAILURE: &str = "cannot read PostgreSQL";

#[derive(clap::Args)]
pub struct Postgres {
    /// Read a PostgreSQL server too, through psql: a URI, key=value pairs, a database's name,
    /// or '' for psql's defaults
    // It stays text here, because clap quotes a value that it refuses.
    #[arg(long, value_name = "CONNINFO")]
    postgres: Option<String>,
}

impl Postgres {
    /// One reading, if a server was named.
    pub fn read(&self) -> Result<Option<Reading>> {
        self.conninfo()?.map(|it| read(it, PATIENCE).context(FAILURE)).transpose()
    }

    /// Fails for a server that refuses, but not for one that is stalled. Leaves no thread or child.
    pub fn database(&self) -> Result<Option<Database>> {
        let Some(conninfo) = self.conninfo()? else { return Ok(None) };
        let first = match read(conninfo.clone(), START_PATIENCE) {
            Err(error @ Error::Timeout(_)) => {
                note(format_args!("PostgreSQL gives {error}; still trying"));
                None
            }
            other => Some(other.context(FAILURE)?),
        };
        Ok(Some(Database { conninfo, first }))
    }

    fn conninfo(&self) -> Result<Option<Conninfo>> {
        self.postgres.as_deref().map(str::parse).transpose().context("--postgres")
    }
}

/// Whether a password stands on the command line elsewhere than in `--postgres`, as when the option
/// or its quotes were forgotten. The error for an unknown argument or a missing file would quote it.
pub fn has_stray_password(words: &[OsString]) -> bool {
    let has_password = |word: &OsString| {
        let text = word.to_string_lossy().to_ascii_lowercase().replace(' ', "");
        let who = text.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
        !(text.starts_with("--postgres=") || text.starts_with("--prometheus="))
            && (text.contains("password=") || who.is_some_and(|(who, _)| who.contains(':')))
            && !Path::new(word).exists()
    };
    let pairs = words.iter().zip(words.iter().skip(1)).take_while(|(_, word)| *word != "--");
    let takes_password = |option: &OsString| option == "--postgres" || option == "--prometheus";
    let mut others = pairs.filter(|(before, _)| !takes_password(before)).map(|(_, word)| word);
    words.first().is_some_and(|it| ["check", "watch", "record", "explain"].iter().any(|c| it == c))
        && others.any(has_password)
}

fn read(conninfo: Conninfo, limit: Duration) -> Result<Reading, Error> {
    let reading = Probe::new(conninfo).read(limit)?;
    if reading.server.as_ref().is_some_and(|server| !server.is_monitor) {
        note("the role lacks pg_monitor, so it cannot see what the checkpointer is doing");
    }
    Ok(reading)
}
