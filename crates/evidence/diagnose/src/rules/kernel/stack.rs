//! What a kernel stack was waiting for.

/// The reading of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Dirty data had to be written first.
    WriteBack,
    /// A lock or a request, which write-back or anything else may have been holding up.
    Unclear,
    /// Something that has nothing to do with write-back.
    Other,
}

/// A kind of wait, a phrase for it, and parts of the names of the functions that show it.
type Sign = (Kind, &'static str, &'static str);

/// The innermost frame that matches decides, since outer ones only say how the task got there.
const SIGNS: [Sign; 17] = [
    (Kind::Other, "a frozen file system", "sb_start_write percpu_rwsem_wait"),
    (Kind::Other, "a FUSE server", "request_wait_answer fuse_simple_request fuse_get_req"),
    (Kind::Other, "a fanotify listener, such as a virus scanner", "fanotify_"),
    (Kind::Other, "bcache", "bch_ closure_sync"),
    (Kind::Other, "ZFS, which has a write throttle of its own", "txg_wait zil_commit dmu_tx_"),
    (
        Kind::Other,
        "a suspended array or queue",
        "md_write_start raise_barrier wait_barrier \
        mddev_suspend blk_queue_enter bio_queue_enter blk_mq_freeze_queue",
    ),
    (Kind::Other, "a network file server", "rpc_wait_bit rpc_execute ceph_mdsc wait_for_response"),
    (Kind::Other, "swap", "swap_page swap_read swapin_"),
    (
        Kind::Other,
        "another part of the kernel",
        "synchronize_rcu synchronize_srcu rtnl_lock \
        dma_fence kvm_async_pf",
    ),
    (
        Kind::Other,
        "a read",
        "filemap_read filemap_fault filemap_update_page buffered_read \
        file_read_iter file_aio_read _bread read_bh",
    ),
    (
        Kind::Other,
        "direct I/O, which bypasses the page cache",
        "blockdev_direct_IO iomap_dio_rw \
        blkdev_direct_IO dio_await",
    ),
    (Kind::WriteBack, "the dirty limit", "balance_dirty_pages"),
    (
        Kind::WriteBack,
        "pages being written back",
        "wait_writeback page_writeback wait_stable \
        stable_page fdatawait write_and_wait wait_ordered start_ordered_extent \
        inode_wait_for_writeback",
    ),
    (
        Kind::WriteBack,
        "the journal",
        "jbd2_log_wait journal_commit_transaction log_wait_commit \
        wait_transaction_locked do_get_write_access start_this_handle xlog_wait xlog_cil_force \
        xlog_grant_head_wait xfs_log_force wait_current_trans wait_for_commit wait_log_commit \
        btrfs_commit_transaction",
    ),
    (Kind::WriteBack, "a sync", "fsync sync_file sync_inodes sys_sync wb_wait_for_completion"),
    (
        Kind::WriteBack,
        "room in the queue to write back",
        "writepages wb_writeback write_cache_pages",
    ),
    (Kind::Unclear, "a lock", "rwsem_down mutex_lock down_write down_read"),
];

/// What the stack waits for, and the frame that shows it.
pub(super) fn read(frames: &[String]) -> Option<(Kind, &'static str, &str)> {
    let mut signs = frames.iter().filter_map(|frame| {
        let matches = |parts: &str| parts.split(' ').any(|part| frame.contains(part));
        let &(kind, phrase, _) = SIGNS.iter().find(|(_, _, parts)| matches(parts))?;
        Some((kind, phrase, frame.as_str()))
    });
    let innermost = signs.next()?;
    // Write-back to a server that has gone away looks the same as write-back to a slow one.
    let remote = ["nfs_", "cifs_", "ceph_", "fuse_"];
    let is_remote = frames.iter().any(|frame| remote.iter().any(|fs| frame.starts_with(fs)));
    Some(match innermost {
        (Kind::WriteBack, _, frame) if is_remote => {
            (Kind::Unclear, "writes to a file server, which may be slow or gone", frame)
        }
        sign => sign,
    })
}
