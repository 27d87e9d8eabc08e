//! Recognising an NFS mount, whose bdi has another name each time that it is mounted.
//!
//! The client lists its file systems with the server's address and the id that the server gave
//! them. It does so before it makes the bdi, and reading the list never asks the server.

use unstall_host::Root;

use crate::knobs::is_word;
use crate::{Source, Stable};

pub const VOLUMES: &str = "/proc/fs/nfsfs/volumes";

/// The name `ADDRESS/FSID` of the file system whose bdi is called `bdi`.
pub fn stable(root: &Root, bdi: &str) -> Option<Stable> {
    root.text(VOLUMES).ok()?.lines().find_map(|line| {
        let words: Vec<_> = line.split_whitespace().collect();
        let &[_, address, _, device, id, ..] = words.as_slice() else { return None };
        (device == bdi).then(|| Stable {
            source: Source::NfsVolume,
            value: format!("{address}/{id}"),
            sectors: None,
        })
    })
}

/// A line of shell that writes `text` to the setting `name` of each mount of that file system
/// whose bdi matches the pattern `bdis`. It holds no quotes.
pub fn script(stable: &Stable, bdis: &str, name: &str, text: &str) -> Option<String> {
    let (address, id) = stable.value.split_once('/')?;
    let file = name.strip_prefix("bdi/")?;
    (stable.source == Source::NfsVolume && is_word(address, "") && is_word(id, ":")).then(|| {
        format!(
            "while read -r _ server _ bdi id _; do case $server/$id/$bdi in {address}/{id}/{bdis}) \
             echo {text} > /sys/class/bdi/$bdi/{file};; esac; done < {VOLUMES}"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_goes_by_its_server_and_file_system() {
        let folder = tempfile::tempdir().unwrap();
        let root = Root::at(folder.path());
        std::fs::create_dir_all(root.join("proc/fs/nfsfs")).unwrap();
        let volumes = "NV SERVER   PORT DEV          FSID                              FSC\n\
            v4 c0000201  801 0:52         1f:0                              no\n\
            v3 c0000202  801 0:5          2a:0                              no\n";
        std::fs::write(root.join(VOLUMES), volumes).unwrap();
        assert_eq!(stable(&root, "0:5").unwrap().value, "c0000202/2a:0");
        assert_eq!(stable(&root, "0:53"), None);
    }

    #[test]
    fn only_plain_names_reach_a_shell() {
        let line = |value: &str| {
            let stable = Stable { source: Source::NfsVolume, value: value.into(), sectors: None };
            script(&stable, "*", "bdi/strict_limit", "1")
        };
        assert!(line("c0000201/1f:0").unwrap().contains("in c0000201/1f:0/*) echo 1 >"));
        assert_eq!(["c0/1f;x", "*/1f:0", "c0", "c0/"].map(line), [None, None, None, None]);
    }
}
