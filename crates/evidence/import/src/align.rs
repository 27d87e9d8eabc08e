//! Puts the inputs on one clock, and says what that took for granted.

use std::time::{Duration, SystemTime};

use unstall_timeline::annex::Annex;
use unstall_timeline::{Clock, Tick, Time, Timeline};

use crate::clock::{InputClock, swapped};
use crate::sink::Store;
use crate::stamp::{DAY, SOME_YEAR};

/// The first and the last time of an input, in milliseconds.
type Span = (i64, i64);

/// Inputs that are further apart than this are not of one incident.
const APART: i64 = 30 * 60_000;

/// The finished timeline, and its annex.
pub fn finish(mut store: Store) -> (Timeline, Annex) {
    crate::formats::pair_nfs_readings(&mut store);
    let shown = store.states.iter().find_map(|state| state.clock.shown_offset);
    let flag = store.options.zone.map(|zone| zone.0);
    let zone = flag.or(store.timeline.machine.utc_offset_s).or(shown);
    store.timeline.machine.utc_offset_s = zone;

    // The inputs that lack least are placed first, and the others are placed by them.
    let spans = spans(&store);
    let mut order: Vec<_> = (0..spans.len()).collect();
    order.sort_by_key(|at| {
        let clock = &store.states[*at].clock;
        (clock.worth != Clock::Full, clock.lacks_year.is_some(), clock.doubtful.is_some())
    });
    let mut shifts = vec![0; spans.len()];
    let mut placed: Vec<(usize, Span)> = Vec::new();
    for at in order {
        let clock = std::mem::take(&mut store.states[at].clock);
        store.timeline.inputs[at].clock = clock.worth;
        let Some(span) = spans[at].filter(|_| clock.worth != Clock::None) else { continue };
        let anchor = placed.first().map(|first| first.1);
        let (shift, notes) = place(&clock, span, zone, anchor);
        notes.into_iter().for_each(|text| store.note(at, text));
        shifts[at] = shift;
        placed.push((at, moved(span, shift)));
    }
    for (at, span) in placed.iter().skip(1) {
        if placed.iter().all(|other| other.0 == *at || gap(*span, other.1) > APART) {
            let text = "Its times overlap with no other input's. If they should, check --zone.";
            store.note(*at, text);
        }
    }

    let Timeline { ticks, events, .. } = &mut store.timeline;
    let times = ticks.iter_mut().map(|tick| (&mut tick.time, tick.origin));
    let logged = events.iter_mut().filter_map(|event| Some((event.time.as_mut()?, event.origin)));
    let seen = store.sightings.iter_mut().filter_map(|it| Some((it.time.as_mut()?, it.origin)));
    for (time, origin) in times.chain(logged).chain(seen) {
        time.0 = time.0.saturating_add(shifts[origin.input as usize]);
    }
    if !ticks.is_sorted_by_key(|tick| tick.time) {
        // Ticks are large: this sorts their keys, and needs no second copy of them.
        ticks.sort_by_cached_key(|tick| tick.time);
    }
    events.sort_by_key(|event| event.time);
    fill_intervals(&mut store);
    store.timeline.notes.sort_by_key(|note| note.origin);
    store.sightings.sort_by_key(|sighting| sighting.time);
    (store.timeline, Annex { sightings: store.sightings, floods: store.floods.into_vec() })
}

fn spans(store: &Store) -> Vec<Option<Span>> {
    let timeline = &store.timeline;
    let mut spans = vec![None; timeline.inputs.len()];
    let ticks = timeline.ticks.iter().map(|tick| (tick.time, tick.origin));
    let events = timeline.events.iter().filter_map(|event| Some((event.time?, event.origin)));
    let seen = store.sightings.iter().filter_map(|it| Some((it.time?, it.origin)));
    for (Time(time), origin) in ticks.chain(events).chain(seen) {
        let span: &mut Span = spans[origin.input as usize].get_or_insert((time, time));
        *span = (span.0.min(time), span.1.max(time));
    }
    spans
}

fn moved(span: Span, shift: i64) -> Span {
    (span.0.saturating_add(shift), span.1.saturating_add(shift))
}

/// Negative where they overlap.
fn gap(a: Span, b: Span) -> i64 {
    a.0.max(b.0).saturating_sub(a.1.min(b.1))
}

/// What to add to the times of an input, and the assumptions behind that.
fn place(
    clock: &InputClock,
    span: Span,
    zone: Option<i32>,
    anchor: Option<Span>,
) -> (i64, Vec<String>) {
    let calendar = unstall_text::Clock::new(Some(zone.unwrap_or(0)));
    let mut notes = Vec::new();
    let mut shift = clock.correction * DAY;
    if clock.lacks_zone {
        shift -= i64::from(zone.unwrap_or(0)) * 1000;
        let name = zone.filter(|zone| *zone != 0).map_or("UTC".into(), |_| calendar.offset());
        notes.push(format!("Its times name no zone, and were taken as {name}; --zone sets it."));
    }
    let span = moved(span, shift);
    let nearest = |days: &mut dyn Iterator<Item = i64>, anchor: Span| {
        days.min_by_key(|days| gap(moved(span, days * DAY), anchor)).unwrap_or(0)
    };
    let day = |days: i64| calendar.date(moved(span, days * DAY).0);
    let mut days = 0;
    if let Some(anchor) = anchor.filter(|_| clock.worth == Clock::TimeOfDay) {
        let about = anchor.0.saturating_sub(span.0) / DAY;
        days = nearest(&mut (about - 1..=about + 1), anchor);
        notes.push("It has no date, and was put beside the other inputs; --date sets it.".into());
    } else if let Some(first) = clock.lacks_year {
        let in_year = |year| first.days(year) - first.days(SOME_YEAR);
        let now = Time::from(SystemTime::now()).0;
        let past = (1990..2200).map(in_year).take_while(|days| span.0 + (days - 1) * DAY <= now);
        days = match anchor {
            Some(anchor) => nearest(&mut (1990..2200).map(in_year), anchor),
            None => past.last().unwrap_or(0),
        };
        notes.push(format!(
            "It has no year, and was taken to start on {}; --date sets it.",
            day(days)
        ));
    } else if let Some(first) = clock.doubtful {
        let readings = [0, swapped(first).days(0) - first.days(0)];
        days = anchor.map_or(0, |anchor| nearest(&mut readings.into_iter(), anchor));
        notes.push(format!("Its date was read as {}; --date-order changes that.", day(days)));
    }
    (shift + days * DAY, notes)
}

fn has_rates(tick: &Tick) -> bool {
    let host = &tick.host;
    let rates = [host.reading, host.writing, host.cleaning, host.swapping_in];
    rates.iter().any(Option::is_some)
        || host.user.or(host.iowait).is_some()
        || tick.devices.iter().any(|device| device.writing.is_some() || device.busy.is_some())
}

/// Rates with no interval cover the time since the previous row; the first are like the second.
fn fill_intervals(store: &mut Store) {
    let count = store.states.len();
    let mut latest: Vec<Option<(Time, Duration)>> = vec![None; count];
    let mut first_gaps = vec![None; count];
    for tick in &mut store.timeline.ticks {
        let at = tick.origin.input as usize;
        let gap = match latest[at] {
            Some((time, gap)) if time == tick.time => gap,
            Some((time, _)) => {
                first_gaps[at].get_or_insert(tick.time.since(time));
                tick.time.since(time)
            }
            None => Duration::ZERO,
        };
        latest[at] = Some((tick.time, gap));
        if tick.interval.is_zero() && has_rates(tick) {
            tick.interval = gap;
        }
    }
    let stated = |at: usize| store.options.interval.or(store.states[at].interval);
    for tick in store.timeline.ticks.iter_mut().filter(|t| t.interval.is_zero() && has_rates(t)) {
        let at = tick.origin.input as usize;
        tick.interval = first_gaps[at].or(stated(at)).unwrap_or(Duration::from_secs(1));
    }
    let assumed: Vec<_> =
        (0..count).filter(|at| store.states[*at].untimed > 1 && stated(*at).is_none()).collect();
    for at in assumed {
        store
            .note(at, "Its rows have no times, and were taken as 1 s apart; --interval sets that.");
    }
}
