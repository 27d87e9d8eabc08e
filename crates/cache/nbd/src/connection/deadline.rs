//! A stream with one time limit for the whole handshake, however the client spreads its bytes.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

pub struct Deadline<'a> {
    stream: &'a UnixStream,
    end: Instant,
}

impl<'a> Deadline<'a> {
    pub fn new(stream: &'a UnixStream, time: Duration) -> Self {
        Self { stream, end: Instant::now() + time }
    }

    fn limit(&self, call: impl FnOnce(&UnixStream) -> io::Result<usize>) -> io::Result<usize> {
        let too_slow = || io::Error::new(ErrorKind::TimedOut, "its handshake took too long");
        let left = self.end.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(too_slow());
        }
        self.stream.set_read_timeout(Some(left))?;
        self.stream.set_write_timeout(Some(left))?;
        call(self.stream)
            .map_err(|it| if it.kind() == ErrorKind::WouldBlock { too_slow() } else { it })
    }
}

impl Read for Deadline<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.limit(|mut stream| stream.read(buffer))
    }
}

impl Write for Deadline<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.limit(|mut stream| stream.write(data))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_client_runs_out_of_time_and_gets_no_more() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let mut stream = Deadline::new(&ours, Duration::from_millis(20));
        assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut);
        std::thread::sleep(Duration::from_millis(20));
        theirs.write_all(b"late").unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut);
    }
}
