//! Finding the files of a writer that no shim sees, and that closes each before a scan can find it.
//!
//! Once the job has been caught with a file open, its folder is watched, and so is every folder that
//! is made there. inotify does not say who wrote, so a file that is found this way may be a stranger's.
//! Opening it could break a lease, so it is taken only if it has the job's owner and was last seen closed.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, mem};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::fs::{AtFlags, CWD, StatxFlags};
use unstall_host::DeviceNumber;
use unstall_host::file::FileId;
use unstall_host::process::{self, Descriptor};

use crate::context::Context;
use crate::router::{Access, FoundFile};
use crate::shim::FILE_TIME_LAG;

/// Watches count against the user's limit, which the job may need too.
const WATCHES_MAX: usize = 512;
/// Entries that are listed, and events that are taken, at one go.
const ENTRIES_MAX: usize = 16_384;
const EVENTS_MAX: usize = 1024;
/// A folder is listed for what was written this long before it was watched.
const LISTED_AGE_MAX: Duration = Duration::from_secs(5);
/// The scanner notices within this time that the job has been writing.
const ASIDE_AGE_MAX: Duration = Duration::from_secs(2);
/// Reading the leases pauses file locking on the whole machine, so it is done no more often.
const LEASES_INTERVAL: Duration = Duration::from_millis(500);
/// The descriptors that are tried for one that keeps the mount busy.
const ANCHORS_MAX: usize = 8;
/// A job that has finished no file for this long may be about to leave the mount, and unmount it.
const QUIET_MAX: Duration = Duration::from_millis(50);

/// The folders of one volume.
pub struct Folders {
    pub device: DeviceNumber,
    events: OwnedFd,
    /// Each with the count of events when it last had one.
    watched: HashMap<i32, (PathBuf, u64)>,
    heard: u64,
    /// Events that may yet turn out to be the job's.
    aside: VecDeque<(Instant, (PathBuf, bool))>,
    /// Those that are watched and not listed yet.
    unlisted: Vec<PathBuf>,
    /// The files that listings have shown, and that may be leased.
    listed: Vec<PathBuf>,
    leases_read_at: Option<Instant>,
    /// Where the job has had files open of late. A writer of many uses the same numbers again.
    anchors: VecDeque<Descriptor>,
    /// Whose files the job has been caught with.
    owners: HashSet<u32>,
    /// What ties the last rename out of a watched folder to its other half.
    cookie: Option<u32>,
    taken_at: Option<Instant>,
}

impl Folders {
    /// `None` if the user may have no more inotify instances.
    pub fn on(device: DeviceNumber) -> Option<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let (watched, heard, aside, unlisted, listed, leases_read_at) = Default::default();
        let (anchors, owners, cookie, taken_at) = Default::default();
        Some(Self {
            device,
            events,
            watched,
            heard,
            aside,
            unlisted,
            listed,
            leases_read_at,
            anchors,
            owners,
            cookie,
            taken_at,
        })
    }

    /// Watches the folder of a file that `holder` has open, and those above it that the job has made.
    pub fn watch_around(&mut self, context: &Context, file: &Path, holder: Descriptor) {
        if !self.anchors.contains(&holder) {
            self.anchors.truncate(ANCHORS_MAX - 1);
            self.anchors.push_front(holder);
        }
        self.owners.extend(fs::symlink_metadata(file).map(|status| status.uid()));
        for folder in file.ancestors().skip(1) {
            if !(self.is_here(folder) && self.watch(folder) && is_jobs(context, folder)) {
                break;
            }
        }
    }

    /// Whether the job keeps the mount busy, so that opening a file here cannot make an unmount fail.
    pub fn is_anchored(&self, context: &Context) -> bool {
        let writers =
            self.anchors.front().map(|it| it.pid).into_iter().chain(context.unheld_writer());
        let working = writers.map(|pid| context.root.join(format!("proc/{pid}/cwd")));
        let open = self.anchors.iter().map(|anchor| anchor.link(&context.root));
        working.chain(open).any(|link| self.is_here(&link))
    }

    /// Whether files are still coming, or the mount is the root, which stays in any case.
    pub fn is_in_use(&self) -> bool {
        self.taken_at.is_some_and(|at| at.elapsed() < QUIET_MAX) || self.is_here(Path::new("/"))
    }

    fn is_here(&self, path: &Path) -> bool {
        let status = rustix::fs::statx(CWD, path, AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE);
        status.is_ok_and(|it| {
            (it.stx_dev_major, it.stx_dev_minor) == (self.device.major, self.device.minor)
        })
    }

    /// Whether that is a new watch.
    fn watch(&mut self, folder: &Path) -> bool {
        let wanted = WatchFlags::CLOSE_WRITE | WatchFlags::MOVE | WatchFlags::CREATE;
        let how = WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW | WatchFlags::EXCL_UNLINK;
        let Ok(watch) = inotify::add_watch(&self.events, folder, wanted | how) else {
            return false;
        };
        self.heard += 1;
        let is_new = self.watched.insert(watch, (folder.to_owned(), self.heard)).is_none();
        self.unlisted.extend(is_new.then(|| folder.to_owned()));
        if self.watched.len() > WATCHES_MAX
            && let Some((&quietest, _)) = self.watched.iter().min_by_key(|(_, (_, heard))| *heard)
        {
            self.watched.remove(&quietest);
            // This fails only for a folder that has gone, and has taken its watch along.
            let _ = inotify::remove_watch(&self.events, quietest);
        }
        is_new
    }

    /// The next events' paths, each with whether it is a folder's.
    fn hear(&mut self) -> Vec<(PathBuf, bool)> {
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let (mut reader, mut paths) = (inotify::Reader::new(&self.events, &mut buffer), Vec::new());
        // What is lost when the kernel's queue overflows is left to the closing sync.
        while (paths.len() < EVENTS_MAX || !reader.is_buffer_empty())
            && let Ok(event) = reader.next()
        {
            let is_folder = event.events().contains(ReadFlags::ISDIR);
            let is_written = event.events().contains(ReadFlags::CLOSE_WRITE)
                || (event.events().contains(ReadFlags::MOVED_TO)
                    && self.cookie == Some(event.cookie()));
            if event.events().contains(ReadFlags::IGNORED) {
                self.watched.remove(&event.wd());
            } else if event.events().contains(ReadFlags::MOVED_FROM) {
                self.cookie = Some(event.cookie());
            } else if let Some(((folder, heard), name)) =
                self.watched.get_mut(&event.wd()).zip(event.file_name())
                && (is_folder || is_written)
            {
                self.heard += 1;
                *heard = self.heard;
                paths.push((folder.join(OsStr::from_bytes(name.to_bytes())), is_folder));
            }
        }
        paths
    }

    /// Sets aside what happens while the job is not known to be writing. Touches no file.
    pub fn pass_over(&mut self) {
        let (now, heard) = (Instant::now(), self.hear());
        self.aside.extend(heard.into_iter().map(|path| (now, path)));
        let old = self.aside.partition_point(|(at, _)| now > *at + ASIDE_AGE_MAX);
        self.aside.drain(..old.max(self.aside.len().saturating_sub(ENTRIES_MAX)));
    }

    /// The next files that have been written. `None` if nothing has happened.
    pub fn take(&mut self, context: &Context) -> Option<Vec<FoundFile>> {
        let aside = self.aside.drain(..self.aside.len().min(EVENTS_MAX));
        let mut paths = Vec::from_iter(aside.map(|(_, path)| path));
        paths.extend(self.hear());
        let since = context.started().max(SystemTime::now() - LISTED_AGE_MAX);
        let unlisted = mem::take(&mut self.unlisted);
        for (path, is_folder) in unlisted.iter().flat_map(|folder| changed(folder, since)) {
            if is_folder {
                paths.push((path, true));
            } else if self.listed.len() < ENTRIES_MAX {
                self.listed.push(path);
            }
        }
        let mut found = self.take_listed(context);
        if paths.is_empty() && found.is_empty() {
            return None;
        }
        for (path, is_folder) in paths {
            if !is_folder {
                found.extend(self.file_at(path));
            } else if self.is_here(&path) {
                self.watch(&path);
            }
        }
        if !found.is_empty() {
            self.taken_at = Some(Instant::now());
        }
        Some(found)
    }

    /// A listing does not show which files are open, so these wait for a look at the leases.
    fn take_listed(&mut self, context: &Context) -> Vec<FoundFile> {
        let is_early = self.leases_read_at.is_some_and(|at| at.elapsed() < LEASES_INTERVAL);
        if self.listed.is_empty() || (is_early && context.stage().is_none()) {
            return Vec::new();
        }
        let leased = process::leased_inodes(&context.root);
        self.leases_read_at = Some(Instant::now());
        let files = mem::take(&mut self.listed).into_iter().filter_map(|path| self.file_at(path));
        files.filter(|file| !leased.contains(&file.id.inode)).collect()
    }

    fn file_at(&self, path: PathBuf) -> Option<FoundFile> {
        let status = fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let id = FileId { device: DeviceNumber::from_raw(status.dev()), inode: status.ino() };
        let may_be_jobs = id.device == self.device && self.owners.contains(&status.uid());
        may_be_jobs.then_some(FoundFile { id, path, access: Access::Closed })
    }
}

/// Whether `folder` was surely made after the job's start.
fn is_jobs(context: &Context, folder: &Path) -> bool {
    let born = folder.metadata().and_then(|status| status.created());
    born.is_ok_and(|born| born > context.started() + FILE_TIME_LAG)
}

/// The files and folders in `folder` that have changed `since`, each with whether it is a folder.
fn changed(folder: &Path, since: SystemTime) -> impl Iterator<Item = (PathBuf, bool)> {
    let entries = fs::read_dir(folder).into_iter().flatten().take(ENTRIES_MAX).flatten();
    entries.filter_map(move |entry| {
        // A copy may have been given its original's modification time.
        let status = entry.metadata().ok()?;
        let age = Duration::new(status.ctime().try_into().ok()?, status.ctime_nsec() as u32);
        let is_recent = SystemTime::UNIX_EPOCH.checked_add(age)? >= since;
        (is_recent && !status.is_symlink()).then(|| (entry.path(), status.is_dir()))
    })
}
