//! Sharing the host's backlog among devices, where the kernel does not say whose it is.

use unstall_core::Bytes;

use crate::Backlog;

/// The evidence on one device.
#[derive(Clone, Copy, Debug, Default)]
pub struct Claim {
    /// The kernel's own count.
    pub known: Option<Backlog>,
    /// What writers were seen to send it, less what it has written.
    pub claimed: Bytes,
    /// The part of the last interval that it spent on a backlog.
    pub load: f32,
    /// Whether most of what it wrote in that interval was beyond its claim.
    pub is_unexplained: bool,
}

/// Each device's part of `total`. Claims that exceed it are cut down in proportion.
///
/// What nobody claims goes to the devices that are writing, since a flusher works where there is
/// something to flush. While none is, it is nobody's, and is noted as `resting`. It stays nobody's
/// until a device works off data that no writer was seen to send it.
pub fn apportion(total: Bytes, claims: &mut [Claim], resting: &mut Bytes) -> Vec<Bytes> {
    let open = total - claims.iter().filter_map(|claim| Some(claim.known?.bytes)).sum();
    for claim in claims.iter_mut().filter(|claim| claim.known.is_some()) {
        (claim.claimed, claim.load) = (Bytes::ZERO, 0.0);
    }
    let claimed: Bytes = claims.iter().map(|claim| claim.claimed).sum();
    if claimed > open {
        let factor = open.0 as f64 / claimed.0 as f64;
        claims.iter_mut().for_each(|claim| claim.claimed = claim.claimed.scale(factor));
    }
    let (rest, load) = (open - claimed, claims.iter().map(|claim| claim.load).sum::<f32>());
    *resting = match claims.iter().any(|claim| claim.load > 0.0 && claim.is_unexplained) {
        true => Bytes::ZERO,
        false if load == 0.0 => rest,
        false => rest.min(*resting),
    };
    let (rest, load) = (rest - *resting, load.max(0.5));
    claims.iter().map(|claim| claim.claimed + rest.scale(f64::from(claim.load / load))).collect()
}
