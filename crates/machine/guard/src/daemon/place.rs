//! The places that take writes, and which of them the guard may touch.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use unstall_core::{Bytes, Rate};
use unstall_host::Root;
use unstall_host::block::is_removable;
use unstall_settings::Identity;
use unstall_settings::speeds::Speeds;
use unstall_text::printable;
use unstall_timeline::{DeviceInfo, DeviceKind, Machine};
use unstall_tune::{Bdi, Obstacle, Queue, Site, plain_disks};

use super::tenants::Tenants;

/// What `--only` names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Only {
    /// The device that is under this path at the start.
    Path(PathBuf),
    /// Sticks, cards and USB disks, as they appear.
    Removable,
}

/// One attachment of one backing device. Its successor may have the same name, but is another.
#[derive(Clone, Debug)]
pub struct Id {
    pub name: String,
    pub identity: Identity,
}

impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.identity.is_same(&other.identity)
    }
}

impl Id {
    pub fn of(site: &Site) -> Self {
        Self { name: site.bdi.name.clone(), identity: site.bdi.identity.clone() }
    }

    pub fn is_present(&self, root: &Root) -> bool {
        let identify = if self.identity.own_bdi { Identity::of_bdi } else { Identity::of };
        identify(root, &self.name).is_some_and(|now| now.is_same(&self.identity))
    }

    /// The settings of whatever has this name now.
    pub fn bdi(&self, root: &Root) -> Bdi {
        Bdi::read(root, self.name.clone(), self.identity.clone())
    }
}

/// A backing device with a writable file system.
#[derive(Clone, Debug)]
pub struct Place {
    pub id: Id,
    pub device: DeviceInfo,
    /// What its speed is remembered under.
    pub filed_as: Identity,
    pub remembered: Option<Rate>,
    pub floor: Bytes,
    /// The size of its queue, or why that must be left alone.
    pub queue: Result<Queue, Obstacle>,
    pub seeks: bool,
    /// The smallest memory limit of a container that can write to it.
    pub least_memory: Option<Bytes>,
    /// Whether the kernel can cap it alone.
    pub can_be_capped: bool,
}

impl Place {
    /// Why a survey no longer finds it.
    pub fn why_gone(&self, root: &Root) -> &'static str {
        if self.device.kind == DeviceKind::Network && self.id.is_present(root) {
            "it is no longer writable here, or Linux does not tell it from another mount of its type"
        } else {
            "it was unmounted or removed"
        }
    }
}

/// The devices that may be changed.
#[derive(Clone, Debug)]
pub struct Scope {
    bound: Vec<Id>,
    removable: bool,
}

impl Scope {
    /// Looks each path up, for the only time.
    pub fn bind(root: &Root, only: &[Only]) -> Result<Self> {
        let mut bound = Vec::new();
        for it in only {
            let Only::Path(path) = it else { continue };
            let site = || {
                let path = path.canonicalize()?;
                let kind = path.metadata()?.file_type();
                anyhow::ensure!(
                    kind.is_dir() || kind.is_file(),
                    "name a folder on the mounted disk"
                );
                let site = Site::read(root, &path)?;
                if let Some(names) = site.bdi_candidates() {
                    let names = printable(names.replace(' ', ", "));
                    anyhow::bail!("Linux does not say which of {names} belongs to this mount");
                }
                anyhow::Ok(site)
            };
            let site = site().with_context(|| format!("cannot guard {}", printable(path)))?;
            bound.push(Id::of(&site));
        }
        Ok(Self { bound, removable: only.contains(&Only::Removable) })
    }

    pub fn is_whole_host(&self) -> bool {
        self.bound.is_empty() && !self.removable
    }

    fn admits(&self, root: &Root, site: &Site) -> bool {
        self.is_whole_host()
            || self.bound.contains(&Id::of(site))
            || (self.removable
                && bottom(&site.machine, &site.device)
                    .iter()
                    .all(|it| is_removable(root, &it.name)))
    }

    /// The places in scope at present.
    pub fn survey(&self, root: &Root, state_dir: &Path) -> Result<Vec<Place>> {
        // Without a readable memory of speeds, they are learned again.
        let speeds = Speeds::load(state_dir).unwrap_or_default();
        let (tenants, mut places) = (Tenants::read(root), Vec::new());
        Site::each(root, |site| {
            if site.device.kind == DeviceKind::Other || !self.admits(root, &site) {
                return;
            }
            let seeks = |disk: &&DeviceInfo| is_set(disk, "queue/rotational");
            places.push(Place {
                id: Id::of(&site),
                filed_as: site.identity().clone(),
                remembered: speeds.get(site.identity()).map(|it| it.rate),
                floor: site.floor(),
                queue: queue(&site),
                seeks: bottom(&site.machine, &site.device).iter().any(seeks),
                least_memory: tenants.least_on(&site.device),
                can_be_capped: site.bdi.strict.is_some(),
                device: site.device,
            });
        })?;
        Ok(places)
    }
}

/// Of a mirror, the size that makes no disk's queue larger.
fn queue(site: &Site) -> Result<Queue, Obstacle> {
    let disks = plain_disks(&site.machine, &site.device, &site.swap)?;
    let least = |a: Queue, b: Queue| Queue {
        depth: a.depth.min(b.depth),
        request: a.request.min(b.request),
    };
    let size = disks.into_iter().filter_map(Queue::of).reduce(least);
    size.ok_or_else(|| Obstacle::NoQueue(printable(&*site.device.name)))
}

/// The devices at the bottom of a stack; never none. A loop device counts as a disk of its own.
pub fn bottom<'a>(machine: &'a Machine, top: &'a DeviceInfo) -> Vec<&'a DeviceInfo> {
    let (mut stack, mut disks, mut next) = (vec![top], Vec::new(), 0);
    while let Some(&device) = stack.get(next) {
        next += 1;
        let members = device.members.iter().filter_map(|name| machine.device(name));
        let mut members: Vec<_> = members.filter(|_| device.kind != DeviceKind::Loop).collect();
        members.retain(|member| !stack.iter().any(|known| known.name == member.name));
        if members.is_empty() {
            disks.push(device);
        }
        stack.extend(members);
    }
    disks
}

fn is_set(disk: &DeviceInfo, path: &str) -> bool {
    disk.settings.get(path).is_some_and(|it| it == "1")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_successor_with_the_same_name_is_another_device() {
        let id = |diskseq| Id {
            name: "sdb".into(),
            identity: Identity { diskseq: Some(diskseq), ..Identity::default() },
        };
        assert!(id(7) == id(7) && id(7) != id(8));
    }
}
