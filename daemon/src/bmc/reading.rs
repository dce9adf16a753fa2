//! Reading one BMC, and storing what it says of its machines.

use std::sync::Arc;
use std::time::Duration;

use rackboot_admin::http::blocking;
use rackboot_admin::{Error, unix_ms};
use rackboot_contract::api::BmcState;
use rackboot_contract::hardware::{Identity, Origin, Survey, feature};
use rackboot_contract::model::{Name, NodeId};

use super::redfish::{self, Crawled};
use super::target::{Target, record_of};
use super::{Failure, contact, schedule};
use crate::serve::Shared;
use crate::store::hardware::{BMCS, BmcRecord};

const CARDS: [&str; 3] = [feature::ACCELERATORS, feature::PCI, feature::DISKS];
const PATIENCE: Duration = Duration::from_secs(900);

fn store(shared: &Shared, target: &Target, machines: Vec<Crawled>) -> Result<(), Error> {
    shared.with_hardware(|file, writes| {
        let mut earlier = file.surveys_by(target.node)?;
        for Crawled { path, mut features, is_on } in machines {
            let origin = Origin::Redfish { node: target.node, system: path };
            // A branch that could not be read this time deletes nothing, if the machine is still the same.
            let before = earlier.extract_if(.., |survey| survey.origin == origin).next();
            if before.is_some_and(|before| !before.identity.contradicts(&Identity::of(&features))) {
                let mut kept = file.facts(&origin)?;
                // While it is off, a BMC may list only some of its cards.
                features.instances.retain(|name, _| {
                    is_on || !CARDS.contains(&&**name) || !kept.instances.contains_key(name)
                });
                kept.overlay(features, false);
                features = kept;
            }
            writes.put_survey(
                &Survey { origin, unix_ms: unix_ms(), identity: Identity::of(&features) },
                &features,
            );
        }
        earlier.iter().for_each(|gone| writes.remove_survey(&gone.origin));
        let record = record_of(file, target.node, target.mac)?;
        let record = BmcRecord {
            state: BmcState::Ok,
            message: String::new(),
            new_key: None,
            read_unix_ms: Some(unix_ms()),
            ..record
        };
        writes.put(BMCS, target.node, &record);
        Ok(())
    })
}

/// Says whether all its machines were on.
async fn read_target(shared: &Arc<Shared>, target: &Target) -> Result<bool, Failure> {
    let client = contact::connect(shared, target).await??;
    let crawled =
        shared.bmcs.closing_after(&client, tokio::time::timeout(PATIENCE, redfish::crawl(&client))).await;
    drop(client);
    let machines = crawled.map_err(|_| Failure::new("reading its BMC took over 15 minutes"))??;
    let (shared, target, are_on) =
        (shared.clone(), target.clone(), machines.iter().all(|machine| machine.is_on));
    blocking(move || store(&shared, &target, machines)).await?;
    Ok(are_on)
}

/// Waits for its turn first. Only an operator's word lets a refused login be used again.
pub(super) async fn read(
    shared: &Arc<Shared>,
    id: NodeId,
    name: Name,
    is_asked_for: bool,
) -> Result<(), Failure> {
    let _turn = shared.bmcs.readings.acquire().await;
    // Boxed, so that the many that wait do not carry its size.
    let outcome = Box::pin(async {
        let own = shared.clone();
        let target = blocking(move || Target::current(&own, &name)).await?;
        if is_asked_for {
            let (own, target) = (shared.clone(), target.clone());
            blocking(move || target.update(&own, &BmcRecord::forget_refusal)).await?;
        }
        let failure = match read_target(shared, &target).await {
            Ok(are_on) => return Ok(are_on),
            Err(failure) => failure,
        };
        let shared = shared.clone();
        Err(blocking(move || Failure { state: target.note_failure(&shared, &failure), ..failure }).await)
    })
    .await;
    schedule::note_outcome(shared, id, outcome.as_ref().copied().map_err(|failure| failure.state));
    outcome.map(drop)
}
