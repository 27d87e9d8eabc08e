//! sysstat's binary sa files. Their layout changes between versions, so the installed sadf reads them.

use std::io::{self, BufRead, BufReader, Read, Seek};
use std::process::{Command, Stdio};

use unstall_text::printable;

use super::sadf::Sadf;
use crate::format::{Format, Kind, Reader};
use crate::sink::Sink;
use crate::{Problem, tidy};

pub const KIND: Kind =
    Kind { name: "sa", description: "", reader: Reader::Stream { detect, read } };

const REMEDY: &str = "run `sadf -d FILE -- -A` on the machine that wrote it, and pass the output";

fn detect(head: &[u8]) -> bool {
    matches!(head, [0x96, 0xd5, _, 0x21, ..] | [0xd5, 0x96, 0x21, ..])
}

fn read(source: &mut dyn BufRead, sink: &mut Sink) -> Result<(), Problem> {
    // sadf seeks, and the source may be a pipe or packed.
    let (mut copy, mut complaints) = (tempfile::NamedTempFile::new()?, tempfile::tempfile()?);
    io::copy(source, &mut copy)?;
    let mut child = Command::new("sadf")
        .arg("-d")
        .arg(copy.path())
        .args(["--", "-A"])
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(complaints.try_clone()?)
        .spawn()
        .map_err(|error| {
            let cause = format!("it is an sa file, and sadf cannot be run: {error}");
            Problem::Invalid(format!("{cause}. Install sysstat, or {REMEDY}"))
        })?;
    let mut sadf = Sadf::default();
    let output = child.stdout.take().into_iter().flat_map(|out| BufReader::new(out).split(b'\n'));
    for (number, bytes) in (1..).zip(output.map_while(Result::ok)) {
        sink.line = number;
        sadf.line(&tidy::split(number, &String::from_utf8_lossy(&bytes)), sink);
    }
    let status = child.wait()?;
    sadf.finish(sink);
    let mut said = Vec::new();
    complaints.rewind()?;
    complaints.take(400).read_to_end(&mut said)?;
    let said = String::from_utf8_lossy(&said).replace(&*copy.path().to_string_lossy(), "FILE");
    let said = said.lines().collect::<Vec<_>>().join("; ");
    let cause = format!("sadf cannot read this sa file ({})", printable(&said));
    match (status.success(), sink.input().records) {
        (true, 0) => return Err(Problem::Invalid("this sa file has under two samples".into())),
        (false, 0) => return Err(Problem::Invalid(format!("{cause}; {REMEDY}"))),
        (false, _) => sink.note(format!("From here on, {cause}.")),
        (true, _) => {}
    }
    Ok(())
}
