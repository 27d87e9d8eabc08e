//! Short pastes and logs, which are only read. That is much faster than `text`.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if unstall_fuzz::text::is_for_sadf(file) {
        return;
    }
    let Some((timeline, annex)) = unstall_fuzz::read(file) else { return };
    let ticks = timeline.ticks.iter().map(|tick| tick.origin);
    let events = timeline.events.iter().map(|event| event.origin);
    for origin in ticks.chain(events).chain(annex.sightings.iter().map(|it| it.origin)) {
        assert!((origin.input as usize) < timeline.inputs.len(), "evidence from no input");
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, size_max: usize, seed: u32| {
    unstall_fuzz::text::mutate(data, size, size_max, seed)
});
