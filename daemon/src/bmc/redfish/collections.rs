//! The members of a BMC's collections, however it lists them.

use futures_util::future::{BoxFuture, join_all};
use hashbrown::HashSet;
use serde_json::Value;

use super::client::Miss;
use super::{Client, Failure, link, path_of};

const MAX_MEMBERS: usize = 1024;

impl Client {
    /// The resources that these are, or link to. One that is absent is left out, and any other miss fails them all.
    pub(super) fn resolve(&self, mut members: Vec<Value>) -> BoxFuture<'_, Result<Vec<Value>, Miss>> {
        let mut seen = HashSet::new();
        members.retain(|member| link(member).is_some() && seen.insert(path_of(member).to_owned()));
        let whole = async |member: Value| {
            if member.get("Id").is_some() && member.as_object().is_some_and(|fields| fields.len() > 3) {
                return Ok(member);
            }
            let mut resource = self.get(link(&member).unwrap_or_default()).await?;
            resource["@odata.id"] = member["@odata.id"].clone();
            Ok(resource)
        };
        Box::pin(async move {
            let all = join_all(members.into_iter().take(MAX_MEMBERS).map(whole)).await;
            all.into_iter().filter(|one| !matches!(one, Err(Miss::Absent))).collect()
        })
    }

    /// Those of a collection, or of a plain list of links.
    pub(super) fn members<'a>(&'a self, collection: &'a Value) -> BoxFuture<'a, Result<Vec<Value>, Miss>> {
        Box::pin(async move {
            let Some(first) = link(collection) else {
                return self.resolve(collection.as_array().ok_or(Miss::Absent)?.clone()).await;
            };
            let mut page = match self.expanded(first).await {
                Some(page) => page,
                None => self.get(first).await?,
            };
            let (mut members, mut visited) = (Vec::new(), HashSet::new());
            loop {
                members.append(page["Members"].as_array_mut().unwrap_or(&mut Vec::new()));
                let is_whole = page["Members@odata.count"]
                    .as_u64()
                    .is_some_and(|count| visited.is_empty() && members.len() as u64 >= count);
                let next = page["Members@odata.nextLink"]
                    .as_str()
                    .filter(|next| !is_whole && visited.insert(next.to_string()));
                match next.filter(|_| members.len() < 2 * MAX_MEMBERS) {
                    Some(next) => page = self.get(next).await?,
                    None => return self.resolve(members).await,
                }
            }
        })
    }

    /// The systems that are machines, and those that are only boards in one, such as a tray of GPUs.
    pub(super) async fn systems(&self) -> Result<(Vec<Value>, Vec<Value>), Failure> {
        let mut systems = match self.members(&self.root["Systems"]).await {
            Ok(systems) => systems,
            Err(Miss::Absent) => Vec::new(),
            Err(Miss::Failed(failure)) => return Err(failure),
        };
        // A SmartNIC boots a system of its own.
        let is_dpu = |system: &Value| system["SystemType"] == "DPU";
        if !systems.iter().all(is_dpu) {
            systems.retain(|system| !is_dpu(system));
        }
        let is_machine = |system: &Value| {
            system["Boot"].is_object() || system["Actions"]["#ComputerSystem.Reset"].is_object()
        };
        match systems.into_iter().partition::<Vec<_>, _>(is_machine) {
            (machines, _) if machines.is_empty() => Err(Failure::new("its BMC lists no machine at present")),
            both => Ok(both),
        }
    }
}
