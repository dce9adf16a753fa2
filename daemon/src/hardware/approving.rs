//! What an operator does with unknown machines.

use rackboot_admin::{Actor, Error, edit, unix_ms};
use rackboot_contract::api::{Admission, Admitted, Board, Forgetting};
use rackboot_contract::edit::Problem;
use rackboot_contract::hardware::{Admissions, Machine, admit};
use rackboot_contract::intent::Intent;
use rackboot_contract::model::{Mac, NodeId};
use rackboot_netboot::event::{Event, Subject};

use super::{enrolling, sightings};
use crate::serve::Shared;
use crate::store::hardware::{BOARDS, HardwareFile, SIGHTINGS, Writes};

const BOARDS_KEPT: usize = 32;

/// A serial number and a MAC address.
type Marks = (Option<String>, Option<Mac>);

pub(super) fn note_replacement(
    shared: &Shared,
    (file, writes): (&mut HardwareFile, &mut Writes),
    node: NodeId,
    old: Marks,
    new: Marks,
) -> anyhow::Result<()> {
    let mut boards = file.get(BOARDS, node)?.unwrap_or_default();
    boards.push(Board { serial: old.0.clone(), mac: old.1, until_unix_ms: unix_ms() });
    boards.drain(..boards.len().saturating_sub(BOARDS_KEPT));
    writes.put(BOARDS, node, &boards);
    let [old, new] =
        [old, new].map(|(serial, mac)| serial.or(mac.map(|mac| mac.to_string())).unwrap_or_default().into());
    shared.history.recorder().record(Subject::Node(node.0), Event::Replaced { old, new });
    Ok(())
}

pub(super) fn approve(shared: &Shared, request: &Admission, who: &Actor) -> Result<Admitted, Error> {
    shared.check_is_primary("enrols")?;
    let (observed, site) = (shared.observed()?, shared.tables.load().site.clone());
    let (mut done, mut before) = (Admissions::default(), Intent::default());
    let make_edit = |intent: &Intent| {
        let (machines, first_new_id) = (observed.machines(&intent.inventory), NodeId(fastrand::u64(..)));
        let admitted = admit(request, &machines, &intent.inventory, &site.addressing, first_new_id);
        (done, before) =
            (admitted.map_err(|cause| Error::Refused(vec![Problem::general(cause)]))?, intent.clone());
        Ok(enrolling::rewrite(&done.nodes))
    };
    let mut effect = edit::perform_with(shared, make_edit, false, who, request.dry_run)?;
    if !request.dry_run {
        enrolling::record(shared, &before.inventory, &done.nodes);
        if let Err(error) = retire_boards(shared, &observed.machines(&before.inventory), &before, &done) {
            effect
                .notes
                .push(format!("the replacement is made, but the old board is not on record: {error}"));
        }
    }
    effect.notes.append(&mut done.notes);
    Ok(Admitted { machines: done.machines, effect })
}

/// Left alone, the old boards would show as unknown machines.
fn retire_boards(
    shared: &Shared,
    machines: &[Machine<'_>],
    before: &Intent,
    done: &Admissions,
) -> Result<(), Error> {
    let serial_of = |machine: Option<&Machine<'_>>| machine?.serials().first().map(ToString::to_string);
    shared.with_hardware(|file, writes| {
        for (id, node) in &done.nodes {
            let Some(was) = before.inventory.node(&node.name) else { continue };
            let old_bmc = was
                .bmc()
                .and_then(|bmc| bmc.mac())
                .filter(|&old| node.bmc.as_ref().is_some_and(|bmc| bmc.mac != Some(old)));
            old_bmc.into_iter().for_each(|mac| writes.remove(SIGHTINGS, mac));
            if done.replaced.contains(id) {
                let (old_mac, new_mac) =
                    (was.host_port().and_then(|port| port.mac()), node.interfaces[0].mac);
                let old = machines.iter().find(|machine| machine.node.is_some_and(|node| node.id() == *id));
                let new = machines.iter().find(|machine| machine.macs().first().copied() == new_mac);
                old.into_iter().for_each(|machine| sightings::forget(machine, writes));
                let old = (serial_of(old).or(was.serial().map(Into::into)), old_mac);
                note_replacement(shared, (file, writes), *id, old, (serial_of(new), new_mac))?;
            }
        }
        Ok(())
    })
}

/// Returns how many.
pub(super) fn forget(shared: &Shared, request: &Forgetting) -> Result<usize, Error> {
    let (observed, intent) = (shared.observed()?, rackboot_admin::Backend::snapshot(shared)?.intent);
    let mut machines = observed.machines(&intent.inventory);
    machines.retain(|one| {
        one.node.is_none() && (request.all || request.machines.iter().any(|text| one.is_called(text)))
    });
    if let Some(text) = request.machines.iter().find(|text| !machines.iter().any(|one| one.is_called(text))) {
        return Err(Error::NotFound(format!("no unknown machine is {text:?}; see `rackboot discover list`")));
    }
    shared.with_hardware(|_, writes| {
        machines.iter().for_each(|machine| sightings::forget(machine, writes));
        Ok(machines.len())
    })
}
