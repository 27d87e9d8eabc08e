//! A server on a socket of its own, and what it is tested with.

pub mod client;
pub mod memory;

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use tempfile::TempDir;
use unstall_nbd::{Event, Socket, Summary, serve};

use self::client::Client;
use self::memory::Memory;

pub struct Server {
    pub disk: Arc<Memory>,
    pub path: PathBuf,
    events: Arc<Mutex<Vec<String>>>,
    stop: Option<UnixStream>,
    thread: JoinHandle<Summary>,
    _folder: TempDir,
}

impl Server {
    pub fn start(size: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let socket = Socket::bind(&path).unwrap();
        let (disk, events) = (Arc::new(Memory::new(size)), Arc::<Mutex<Vec<_>>>::default());
        let (stop, stopped) = UnixStream::pair().unwrap();
        let (served, seen) = (disk.clone(), events.clone());
        let note = move |event: Event| {
            seen.lock().unwrap().push(match event {
                Event::DiskFailed(_) => "failed".into(),
                Event::ClientDropped(error) => error.to_string(),
                Event::ClientRefused => "refused".into(),
            });
        };
        let thread = thread::spawn(move || serve(socket, &*served, stopped, note).unwrap());
        Self { disk, path, events, stop: Some(stop), thread, _folder: folder }
    }

    /// A client that has finished its handshake.
    pub fn client(&self) -> Client {
        let mut client = Client::greeted(&self.path, 3);
        assert_eq!(client.option(client::GO, &[0; 6]).pop(), Some((client::ACK, vec![])));
        client
    }

    pub fn begin_to_stop(&mut self) {
        self.stop = None;
    }

    /// Fails if any of the server's threads has panicked.
    pub fn stop(mut self) -> (Summary, Vec<String>) {
        self.begin_to_stop();
        let summary = self.thread.join().unwrap();
        assert!(!self.path.exists());
        (summary, self.events.lock().unwrap().clone())
    }
}
