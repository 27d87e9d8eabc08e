//! What a blocked thread waits for.

use libc::{
    SYS_fallocate, SYS_fdatasync, SYS_fsync, SYS_ftruncate, SYS_msync, SYS_sync, SYS_syncfs,
};
use libc::{
    SYS_pread64, SYS_preadv, SYS_pwrite64, SYS_pwritev, SYS_read, SYS_readv, SYS_write, SYS_writev,
};
use unstall_host::Root;
use unstall_timeline::Wait;

/// Parts of the names of kernel functions. The first row that matches any frame decides.
const SIGNS: [(Option<Wait>, &str); 7] = [
    (None, "kernel_clone _do_fork vfork refrigerator rcu_ synchronize_"),
    (Some(Wait::Throttled), "balance_dirty_pages"),
    (Some(Wait::Sync), "fsync sync_file sync_inodes ksys_sync wb_wait_for_completion"),
    (
        Some(Wait::Journal),
        "jbd2_ wait_transaction_locked do_get_write_access xlog_ xfs_log_ \
        wait_current_trans wait_for_commit wait_log_commit btrfs_commit_transaction",
    ),
    (
        Some(Wait::Writeback),
        "wait_writeback page_writeback wait_stable stable_page fdatawait \
        ordered_extent inode_wait_for_writeback",
    ),
    (Some(Wait::Queue), "rq_qos_wait wbt_wait blk_mq_get_tag get_request"),
    (
        Some(Wait::Read),
        "filemap_read filemap_fault filemap_update_page buffered_read swap_page _bread read_bh",
    ),
];

/// The wait and the descriptor that it concerns, or `None` if it has nothing to do with storage.
///
/// The stack takes root, and the other two files the right to trace the thread.
pub fn read(root: &Root, pid: u32, thread: u32) -> Option<(Wait, Option<u32>)> {
    let text = |name| root.text(format!("proc/{pid}/task/{thread}/{name}")).unwrap_or_default();
    let stack = Some(text("stack")).filter(|stack| !stack.is_empty());
    classify(&stack.unwrap_or_else(|| text("wchan")), &text("syscall"))
}

fn classify(frames: &str, call: &str) -> Option<(Wait, Option<u32>)> {
    let mut words = call.split(' ');
    let number = words.next().and_then(|word| word.parse::<libc::c_long>().ok());
    let is = |calls: &[libc::c_long]| number.is_some_and(|number| calls.contains(&number));
    let syncs_one = is(&[SYS_fsync, SYS_fdatasync, SYS_syncfs]);
    let reads = is(&[SYS_read, SYS_readv, SYS_pread64, SYS_preadv]);
    let writes =
        is(&[SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_fallocate, SYS_ftruncate]);
    let fd = words.next().and_then(|word| u32::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let sign = SIGNS.iter().find(|(_, parts)| parts.split(' ').any(|part| frames.contains(part)));
    let wait = match sign {
        _ if syncs_one || is(&[SYS_sync, SYS_msync]) => Wait::Sync,
        Some((wait, _)) => (*wait)?,
        None if reads => Wait::Read,
        None if writes
            && ["folio_wait_bit", "wait_on_page_bit"].iter().any(|f| frames.contains(f)) =>
        {
            Wait::Writeback
        }
        None => Wait::Other,
    };
    Some((wait, fd.filter(|_| syncs_one || reads || writes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_call_and_the_frames_decide_together() {
        let on_17 = |number| format!("{number} 0x11 0x0");
        for (frames, call, expected) in [
            ("balance_dirty_pages", on_17(SYS_write), Some((Wait::Throttled, Some(17)))),
            ("jbd2_log_wait_commit", on_17(SYS_fsync), Some((Wait::Sync, Some(17)))),
            ("wait_transaction_locked", on_17(libc::SYS_openat), Some((Wait::Journal, None))),
            ("folio_wait_bit_common", on_17(SYS_pread64), Some((Wait::Read, Some(17)))),
            ("folio_wait_bit", on_17(SYS_write), Some((Wait::Writeback, Some(17)))),
            ("rq_qos_wait", "running".into(), Some((Wait::Queue, None))),
            ("kernel_clone", String::new(), None),
            ("0", String::new(), Some((Wait::Other, None))),
        ] {
            assert_eq!(classify(frames, &call), expected, "{frames}");
        }
    }
}
