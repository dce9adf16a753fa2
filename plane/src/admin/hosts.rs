//! Adopted hosts, which the primaries hold.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::response::Response;
use axum::{Extension, Json};
use rackboot_admin::http::{answer, json};
use rackboot_admin::{Actor, Error};
use rackboot_contract::api::{HostCommand, HostOrder, HostView, Issued};
use rackboot_contract::model::Name;
use rackboot_contract::selector::natural_order;
use rackboot_contract::sync::Action;

use super::Server;
use super::actions::{Wish, issue, patience_ms};
use crate::allocations::Primaries;
use crate::fleet::Fleet;
use crate::plane::State as PlaneState;

pub(super) fn reported(state: &PlaneState, fleet: &Fleet) -> Result<Vec<HostView>, Error> {
    let mut standings = Vec::from_iter(Primaries::of(state, fleet)?.standings);
    standings.sort_by(|(a, _), (b, _)| natural_order(a, b));
    let hosts = standings.into_iter().flat_map(|(domain, (.., standing))| {
        standing.hosts.into_iter().map(move |host| HostView { domain: domain.parse().ok(), ..host })
    });
    Ok(hosts.collect())
}

fn by_domain(hosts: &[String], known: &[HostView]) -> Result<BTreeMap<Name, Vec<String>>, Error> {
    let mut domains = BTreeMap::<_, Vec<String>>::new();
    for text in hosts {
        let domain = match known
            .iter()
            .filter(|host| host.is_called(text))
            .filter_map(|host| host.domain.as_ref())
            .collect::<Vec<_>>()[..]
        {
            [] => {
                return Err(Error::NotFound(format!(
                    "no adopted host is {text:.80?}; see `rackboot host list`"
                )));
            }
            [only] => only,
            _ => return Err(Error::Conflict(format!("several hosts are {text:.80?}; give --domain"))),
        };
        domains.entry(domain.clone()).or_default().push(text.clone());
    }
    Ok(domains)
}

fn commands(state: &PlaneState, fleet: &Fleet, order: HostOrder) -> Result<Vec<(Name, HostCommand)>, Error> {
    let split = |hosts: &[String], make: &dyn Fn(Vec<String>) -> HostCommand| {
        Ok(by_domain(hosts, &reported(state, fleet)?)?
            .into_iter()
            .map(|(domain, hosts)| (domain, make(hosts)))
            .collect())
    };
    match (order.domain, order.command, fleet.intent.domains.all()) {
        (Some(domain), command, _) => Ok(vec![(domain, command)]),
        (None, HostCommand::Refresh { hosts, new_key }, _) => {
            split(&hosts, &|hosts| HostCommand::Refresh { hosts, new_key })
        }
        (None, HostCommand::Release { hosts, force }, _) => {
            split(&hosts, &|hosts| HostCommand::Release { hosts, force })
        }
        (None, command, [only]) => Ok(vec![(only.name.clone(), command)]),
        _ => Err(Error::BadRequest("say with --domain whose controller is to do it".into())),
    }
}

/// Have primaries adopt, refresh, upgrade or release hosts.
#[utoipa::path(
    post,
    path = "/v1/hosts",
    request_body = HostOrder,
    responses((status = 200, description = "An action for each controller", body = Issued)),
)]
pub async fn command_hosts(
    State(plane): Server,
    Extension(who): Extension<Actor>,
    Json(order): Json<HostOrder>,
) -> Response {
    answer(move || {
        let (fleet, patience_ms) = (plane.state.fresh()?, patience_ms(order.wait_seconds)?);
        let wish = |(domain, command): (Name, HostCommand)| {
            let controller = fleet.registry.primary_of(&domain).cloned();
            let controller = controller
                .ok_or_else(|| Error::NotFound(format!("no primary controller serves a domain {domain}")))?;
            Ok(Wish { controller, what: command.describe(), action: Action::Hosts { command } })
        };
        let wishes: Vec<Wish> =
            commands(&plane.state, &fleet, order)?.into_iter().map(wish).collect::<Result<_, Error>>()?;
        let is_idle = wishes.is_empty();
        json(&Issued { effect: None, actions: issue(&plane.state, wishes, patience_ms, &who, is_idle)? })
    })
    .await
}
