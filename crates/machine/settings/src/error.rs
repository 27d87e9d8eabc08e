//! Why a change was refused or failed.

use std::io;
use std::path::Path;

use unstall_text::printable;

/// The result of anything in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a change was refused or failed. Every text in it is safe for a terminal.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The same owner holds the state folder already.
    #[error("another unstall is changing settings; try again when it has finished")]
    Busy,
    /// Somebody else could forge the journal.
    #[error("{0} belongs to another user or others can write to it, so it cannot hold the journal")]
    Untrusted(String),
    /// A stored file cannot be understood.
    #[error("{file} cannot be used: {why}")]
    Damaged {
        /// Which.
        file: String,
        /// What is wrong with it.
        why: String,
    },
    /// A setting cannot be changed as asked.
    #[error("{setting}: {why}")]
    Refused {
        /// Which.
        setting: String,
        /// The cause.
        why: String,
    },
    /// The setting is in other hands: the other owner's, or, for the guard, an administrator's.
    #[error("{setting}: {why}")]
    Taken {
        /// Which.
        setting: String,
        /// Whose it is.
        why: &'static str,
    },
    /// The device is no longer the one that the plan was made for.
    #[error("{0} has been removed or replaced")]
    Gone(String),
    /// A file for the next boot holds what unstall did not write.
    #[error("{0} was written or edited by someone else; move it away first")]
    ForeignFile(String),
    /// A file could not be read or written.
    #[error("{file}: {cause}")]
    Io {
        /// Which.
        file: String,
        /// The cause.
        cause: io::Error,
    },
    /// A change failed, and so did taking back those before it.
    #[error("{0}; some earlier changes are still in place, and `unstall undo` takes them back")]
    Stranded(Box<Error>),
}

impl Error {
    pub(crate) fn io(file: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { file: printable(file), cause }
    }

    pub(crate) fn damaged(file: &Path, why: impl ToString) -> Self {
        Self::Damaged { file: printable(file), why: printable(why.to_string()) }
    }

    pub(crate) fn refused(setting: impl ToString, why: impl ToString) -> Self {
        Self::Refused { setting: printable(setting.to_string()), why: printable(why.to_string()) }
    }
}
