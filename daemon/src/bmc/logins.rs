//! The logins for BMCs. They stay on this controller, and no answer or log ever holds a password.

use std::sync::Arc;

use rackboot_admin::{Backend, Error};
use rackboot_contract::api::{BmcLogin, BmcState};
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::selector::Selector;

use crate::serve::Shared;
use crate::store::Part;
use crate::store::hardware::BMCS;

const MAX_LEN: usize = 256;

/// Oldest first.
#[derive(Clone, Default)]
pub(super) struct Logins(Arc<Vec<BmcLogin>>);

impl Logins {
    pub fn of(shared: &Shared) -> Result<Self, Error> {
        let mut cached = shared.bmcs.logins.lock();
        if cached.is_none() {
            *cached = Some(Self(Arc::new(shared.editing().read_part(Part::Logins)?.unwrap_or_default())));
        }
        Ok(cached.clone().unwrap_or_default())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The newest that selects it.
    pub fn for_node(&self, node: NodeRef<'_>) -> Option<&BmcLogin> {
        self.0.iter().rfind(|login| login.nodes.matches(node))
    }
}

fn change(shared: &Shared, edit: impl FnOnce(&mut Vec<BmcLogin>) -> Result<(), Error>) -> Result<(), Error> {
    let (mut cached, mut editing) = (shared.bmcs.logins.lock(), shared.editing());
    let mut all: Vec<BmcLogin> = editing.read_part(Part::Logins)?.unwrap_or_default();
    edit(&mut all)?;
    *cached = None;
    shared.bmcs.notice_change();
    editing.store_parts(&[Part::Logins.set(&all)])
}

/// Returns how many BMCs it is for at present.
pub(super) fn set(shared: &Shared, login: BmcLogin) -> Result<usize, Error> {
    let fits = |text: &String| (1..=MAX_LEN).contains(&text.len()) && !text.contains(char::is_control);
    if !fits(&login.user) || !fits(&login.password) || login.user.contains(':') {
        return Err(Error::BadRequest(format!(
            "the user and the password each need 1 to {MAX_LEN} bytes on one line, and a user has no colon"
        )));
    }
    let intent = shared.snapshot()?.intent;
    if !login.nodes.unknown_names(&intent.inventory).is_empty() {
        login.nodes.choose(&intent.inventory).map_err(Error::NotFound)?;
    }
    let nodes: Vec<_> = login
        .nodes
        .select(&intent.inventory)
        .filter(|node| node.bmc().is_some() && !node.is_device())
        .collect();
    change(shared, |all| {
        all.retain(|other| other.nodes != login.nodes);
        all.push(login);
        Ok(())
    })?;
    shared.with_hardware(|file, writes| {
        for node in &nodes {
            if let Some(mut record) =
                file.get(BMCS, node.id())?.filter(|record| record.state == BmcState::Refused)
            {
                record.forget_refusal();
                writes.put(BMCS, node.id(), &record);
            }
        }
        Ok(())
    })?;
    nodes.iter().for_each(|node| super::schedule::read_after(shared, node.id(), std::time::Duration::ZERO));
    Ok(nodes.len())
}

pub(super) fn remove(shared: &Shared, nodes: &Selector) -> Result<(), Error> {
    change(shared, |all| {
        if all.extract_if(.., |login| login.nodes == *nodes).count() > 0 {
            return Ok(());
        }
        let known: Vec<String> = all.iter().map(|login| format!("'{}'", login.nodes)).collect();
        let known =
            if known.is_empty() { "none".into() } else { format!("some for {:.400}", known.join(", ")) };
        Err(Error::NotFound(format!("no login was given for '{nodes}'; there are {known}")))
    })
}
