//! Keeping caps at their size, although each is only a [share](crate::share) of the host's limit.

use unstall_core::Bytes;

use super::{Owner, Store};
use crate::journal::{Entry, Persisted};
use crate::knobs::{MAX_BYTES, Setting};
use crate::share::{self, Limit};
use crate::{Error, Result};

impl Store {
    /// `settings`, and if they move the host's limit, the shares that keep earlier caps as they are.
    /// The guard corrects its caps by itself.
    pub(super) fn with_earlier_caps(&self, settings: &[Setting]) -> Result<Vec<Setting>> {
        let system = &*self.system;
        let mut all = settings.to_vec();
        let is_new = |it: &&_| Limit::setting().state(system).as_ref() != Some(*it);
        let limit = Limit::among(settings).filter(is_new).filter(|_| self.owner == Owner::Tune);
        let Some(limit) = limit else { return Ok(all) };

        let is_ours = |it: &&Entry| it.old.is_present(system) && it.ours == it.old.state(system);
        let applied = self.live.entries.iter().filter(is_ours).map(|it| it.old.clone());
        let persisted = self.kept.settings.iter().filter_map(|Persisted { setting, .. }| {
            let device = Some(self.find_again(setting.device.as_ref()?)?);
            Some(Setting { device, ..setting.clone() })
        });
        for cap in applied.chain(persisted).filter_map(|it| share::cap_now(&it, system)) {
            if !all.iter().any(|it| it.shares_state(&cap)) {
                all.extend(share::of(
                    &cap,
                    Limit::of(limit, Some(system)).ok_or_else(unknown)?.size,
                ));
            }
        }
        Ok(all)
    }

    /// Gives each cap the limit that the next boot will end with. That is the persisted one, or else
    /// the one that the host had before `live` changed it.
    pub(super) fn fit_to_next_boot(&self, all: &mut [Persisted], live: &[Entry]) -> Result<()> {
        let system = &*self.system;
        let value = Limit::among(all.iter().map(|it| &it.setting))
            .or_else(|| Limit::among(live.iter().map(|it| &it.old)))
            .cloned()
            .or_else(|| Limit::setting().state(system));
        let limit = value.and_then(|value| Limit::of(&value, Some(system)));
        for it in all {
            it.limit_bytes = None;
            if it.setting.value.name == MAX_BYTES {
                let limit = limit.ok_or_else(unknown)?;
                it.limit_bytes = (!limit.is_stock).then_some(limit.size.0);
            }
        }
        Ok(())
    }

    /// The host's limit that the persisted caps rely on, if the persisted files do not set it.
    #[doc(hidden)]
    pub fn assumed_limit(&self) -> Option<Bytes> {
        let all = &self.kept.settings;
        let is_set = Limit::among(all.iter().map(|it| &it.setting)).is_some();
        all.iter().find_map(|it| it.limit_bytes).filter(|_| !is_set).map(Bytes)
    }
}

fn unknown() -> Error {
    Error::refused(MAX_BYTES, "it is a share of the host's dirty limit, which cannot be read")
}
