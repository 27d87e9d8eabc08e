use std::time::Duration;

use unstall_timeline::{Event, HungTask, Origin, Time, Timeline, What};

use super::*;

fn event(second: i64, what: What) -> Event {
    Event { time: Some(Time(second * 1000)), origin: Origin::default(), what }
}

fn hung(frames: &str) -> Event {
    let frames = frames.split_whitespace().map(Into::into).collect();
    let blocked = Some(Duration::from_secs(120));
    event(100_000, What::HungTask(HungTask { name: "job".into(), pid: None, blocked, frames }))
}

fn causes(events: Vec<Event>) -> Vec<(&'static str, Cause)> {
    let timeline = Timeline { events, ..Timeline::default() };
    let findings = [hung_task::rule(&timeline), device_errors::rule(&timeline)].concat();
    findings.iter().map(|finding| (finding.id, finding.cause)).collect()
}

#[test]
fn the_innermost_telling_frame_decides() {
    let ours = ("hung-task-write-back", Cause::WriteBack);
    let (other, unclear) = (("hung-task-other", Cause::Other), ("hung-task-other", Cause::None));
    for (frames, expected) in [
        ("io_schedule_timeout balance_dirty_pages vfs_write", ours),
        ("io_schedule folio_wait_bit folio_wait_writeback ext4_sync_file", ours),
        ("schedule wait_transaction_locked start_this_handle", ours),
        ("rq_qos_wait wbt_wait submit_bio ext4_writepages wb_workfn", ours),
        ("schedule request_wait_answer fuse_fsync do_fsync", other),
        ("schedule md_write_start submit_bio ext4_writepages", other),
        ("cv_wait_common zil_commit zpl_fsync", other),
        ("percpu_rwsem_wait __percpu_down_read vfs_write", other),
        ("io_schedule folio_wait_bit filemap_read", other),
        ("wait_on_page_writeback nfs_wb_all nfs_file_fsync", unclear),
        ("rwsem_down_write_slowpath ext4_buffered_write_iter vfs_write", unclear),
        ("", unclear),
    ] {
        assert_eq!(causes(vec![hung(frames)]), [expected], "{frames}");
    }
}

#[test]
fn errors_take_the_blame_only_if_they_are_near() {
    let with_error_at = |second| {
        let error = event(second, What::DeviceError { device: Some("sdb".into()) });
        causes(vec![error, hung("balance_dirty_pages")])
    };
    let (task, errors) = ("hung-task-write-back", "device-errors");
    assert_eq!(with_error_at(99_900), [(task, Cause::None), (errors, Cause::Other)]);
    assert_eq!(with_error_at(5), [(task, Cause::WriteBack), (errors, Cause::None)]);
}
