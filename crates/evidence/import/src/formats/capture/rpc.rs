//! The heads of RPC messages (RFC 5531), and of NFSv3's WRITE (RFC 1813).

use std::ops::RangeInclusive;

/// This much says what a call is.
pub const HEAD_MIN: usize = 24;
pub const NFS: u32 = 100_003;
/// NFS, and the programs that may share its connection.
const PROGRAMS: RangeInclusive<u32> = 100_000..=100_999;
const AUTH_BYTES_MAX: u32 = 400;
const RPCSEC_GSS: u32 = 6;

/// NFSv3's procedures, by number.
#[rustfmt::skip]
pub const PROCEDURES: [&str; 22] = [
    "NULL", "GETATTR", "SETATTR", "LOOKUP", "ACCESS", "READLINK", "READ", "WRITE", "CREATE",
    "MKDIR", "SYMLINK", "MKNOD", "REMOVE", "RMDIR", "RENAME", "LINK", "READDIR", "READDIRPLUS",
    "FSSTAT", "FSINFO", "PATHCONF", "COMMIT",
];

pub struct Message<'a> {
    pub xid: u32,
    pub body: Body<'a>,
}

pub enum Body<'a> {
    Call(Call<'a>),
    Reply(Reply<'a>),
}

pub struct Call<'a> {
    pub program: u32,
    pub version: u32,
    pub procedure: u32,
    /// From the credentials on.
    rest: Xdr<'a>,
}

pub struct Reply<'a> {
    is_denied: bool,
    /// From the verifier on.
    rest: Xdr<'a>,
}

/// How Kerberos wraps arguments and results (RFC 2203).
#[derive(Clone, Copy)]
pub enum Wrapping {
    Plain,
    Signed,
    Encrypted,
}

/// What a WRITE asks for, or what became of it.
#[derive(Clone, Copy)]
pub struct Write {
    pub count: u32,
    /// Whether it needs no COMMIT.
    pub is_stable: bool,
}

pub fn decode(head: &[u8]) -> Option<Message<'_>> {
    let mut xdr = Xdr(head);
    let xid = xdr.word()?;
    let body = match (xdr.word()?, xdr.word()?) {
        (0, 2) => {
            let (program, version, procedure) = (xdr.word()?, xdr.word()?, xdr.word()?);
            Body::Call(Call { program, version, procedure, rest: xdr })
        }
        (1, status @ (0 | 1)) => Body::Reply(Reply { is_denied: status == 1, rest: xdr }),
        _ => return None,
    };
    Some(Message { xid, body })
}

/// Whether `head` is too like a message to be chance.
pub fn is_convincing(head: &[u8]) -> bool {
    match decode(head).map(|message| message.body) {
        Some(Body::Call(call)) => PROGRAMS.contains(&call.program) && call.version <= 4,
        Some(Body::Reply(Reply { is_denied: false, mut rest })) => {
            matches!(rest.auth(), Some((0, Xdr([])) | (RPCSEC_GSS, _))) && rest.word() == Some(0)
        }
        _ => false,
    }
}

impl Call<'_> {
    pub fn wrapping(&self) -> Wrapping {
        let Some((RPCSEC_GSS, mut credentials)) = self.rest.clone().auth() else {
            return Wrapping::Plain;
        };
        match credentials.skip(12).and_then(|()| credentials.word()) {
            Some(1) => Wrapping::Plain,
            Some(2) => Wrapping::Signed,
            _ => Wrapping::Encrypted,
        }
    }

    /// Its arguments as a WRITE's, if they can be seen.
    pub fn write(&self) -> Option<Write> {
        let mut xdr = self.rest.clone();
        xdr.auth()?;
        xdr.auth()?;
        xdr.open(self.wrapping())?;
        // The file's handle and the offset.
        xdr.opaque()?;
        xdr.skip(8)?;
        xdr.write()
    }
}

impl Reply<'_> {
    /// Its results as a WRITE's, if they can be seen. One that failed wrote nothing.
    pub fn write(&self, wrapping: Wrapping) -> Option<Write> {
        let mut xdr = self.rest.clone();
        let is_failed = self.is_denied
            || xdr.auth().and_then(|_| xdr.word())? != 0
            || xdr.open(wrapping).and_then(|()| xdr.word())? != 0;
        if is_failed {
            return Some(Write { count: 0, is_stable: true });
        }
        xdr.skip_attributes()?;
        xdr.write()
    }

    /// Its results, if they have the shape that only a successful WRITE's have.
    pub fn evident_write(&self) -> Option<Write> {
        let mut xdr = self.rest.clone();
        let is_plain = !self.is_denied && xdr.auth()?.0 != RPCSEC_GSS;
        let is_success = is_plain && xdr.word()? == 0 && xdr.word()? == 0;
        let has_attributes = xdr.skip_attributes()?;
        // Only the verifier follows.
        xdr.write().filter(|_| is_success && has_attributes && xdr.0.len() == 8)
    }
}

/// What remains to be read.
#[derive(Clone)]
struct Xdr<'a>(&'a [u8]);

impl Xdr<'_> {
    fn word(&mut self) -> Option<u32> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u32::from_be_bytes(*word))
    }

    fn skip(&mut self, length: usize) -> Option<()> {
        self.0 = self.0.get(length..)?;
        Some(())
    }

    /// Credentials, a verifier or a handle.
    fn opaque(&mut self) -> Option<Self> {
        let length = self.word().filter(|length| *length <= AUTH_BYTES_MAX)? as usize;
        let bytes = self.0.get(..length)?;
        self.skip(length.next_multiple_of(4))?;
        Some(Self(bytes))
    }

    /// A flavour and its body.
    fn auth(&mut self) -> Option<(u32, Self)> {
        Some((self.word()?, self.opaque()?))
    }

    fn open(&mut self, wrapping: Wrapping) -> Option<()> {
        match wrapping {
            Wrapping::Plain => Some(()),
            // A length and a sequence number.
            Wrapping::Signed => self.skip(8),
            Wrapping::Encrypted => None,
        }
    }

    /// A file's attributes before and after a change. Returns whether the latter are given.
    fn skip_attributes(&mut self) -> Option<bool> {
        let mut is_given = false;
        for length in [24, 84] {
            is_given = self.word().filter(|flag| *flag <= 1)? == 1;
            self.skip(if is_given { length } else { 0 })?;
        }
        Some(is_given)
    }

    fn write(&mut self) -> Option<Write> {
        Some(Write { count: self.word()?, is_stable: self.word()? != 0 })
    }
}
