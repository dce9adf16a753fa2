//! One machine's power and next boot.

use std::time::Duration;

use rackboot_contract::api::BootSource;
use rackboot_contract::model::Mac;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::crawl::interfaces;
use super::{Client, Failure, Reply, items, link};
use crate::bmc::power::Press;

pub struct Host<'a> {
    client: &'a Client,
    system: Value,
}

fn has_override(resource: &Reply) -> bool {
    resource.body["Boot"].get("BootSourceOverrideTarget").is_some()
}

fn unless_refused(reply: Reply, what: &str) -> Result<(), Failure> {
    reply
        .status
        .is_success()
        .then_some(())
        .ok_or_else(|| Failure::new(format!("its BMC refuses {what} ({})", reply.complaint())))
}

impl<'a> Host<'a> {
    /// Of several, the one that has one of `macs`.
    pub(in crate::bmc) async fn find(client: &'a Client, macs: &[Mac]) -> Result<Self, Failure> {
        let (machines, _) = client.systems().await?;
        let count = machines.len();
        for system in machines {
            let nics = if count > 1 { interfaces(client, &system).await } else { None };
            if count == 1
                || nics.iter().flatten().any(|nic| nic["mac"].parse().is_ok_and(|mac| macs.contains(&mac)))
            {
                return Ok(Self { client, system });
            }
        }
        Err(Failure::new(format!(
            "its BMC manages {count} machines, and lists the node's MAC address for none"
        )))
    }

    async fn read(&self) -> Result<Reply, Failure> {
        self.client.needed(link(&self.system).unwrap_or_default()).await
    }

    /// In lower case: `on`, `off`, or a word for something in between.
    pub(in crate::bmc) async fn state(&self) -> Result<String, Failure> {
        let state =
            self.read().await?.body["PowerState"].as_str().map(|state| format!("{state:.40}").to_lowercase());
        state
            .map(|state| state.replace("powering", "powering "))
            .ok_or_else(|| Failure::new("its BMC gives no power state"))
    }

    /// Between off and on. Some of Lenovo's machines hang with less.
    pub fn rest(&self) -> Duration {
        let is_lenovo =
            self.system["Manufacturer"].as_str().is_some_and(|maker| maker.to_lowercase().contains("lenovo"));
        Duration::from_secs(if is_lenovo { 10 } else { 1 })
    }

    /// Each value that it sends names a state and not a step, so a repeat does no harm.
    pub(in crate::bmc) async fn press(&self, press: Press) -> Result<(), Failure> {
        let action = &self.system["Actions"]["#ComputerSystem.Reset"];
        let target =
            action["target"].as_str().ok_or_else(|| Failure::new("its BMC cannot switch its power"))?;
        let info =
            match (&action["ResetType@Redfish.AllowableValues"], action["@Redfish.ActionInfo"].as_str()) {
                (Value::Null, Some(info)) => self.client.get(info).await.unwrap_or_default(),
                _ => Value::Null,
            };
        let parameter = items(&info["Parameters"]).iter().find(|parameter| parameter["Name"] == "ResetType");
        let allowed = items(
            parameter.map_or(&action["ResetType@Redfish.AllowableValues"], |one| &one["AllowableValues"]),
        );
        let wanted: &[&str] = match press {
            Press::On => &["On", "ForceOn"],
            Press::Off => &["ForceOff"],
            Press::Shutdown => &["GracefulShutdown", "Off"],
        };
        let value =
            wanted.iter().find(|value| allowed.is_empty() || allowed.iter().any(|one| one == **value));
        let body = json!({"ResetType": value.ok_or_else(|| Failure::new(format!("its BMC does not offer {}", wanted[0])))?});
        unless_refused(self.client.send(Method::POST, target, Some(&body), None).await?, "the command")
    }

    pub(in crate::bmc) async fn boot_once_from(&self, source: BootSource) -> Result<(), Failure> {
        let own = (link(&self.system).unwrap_or_default(), self.read().await?);
        let pending = match link(&self.system["@Redfish.Settings"]["SettingsObject"]) {
            Some(path) => self.client.needed(path).await.ok().filter(has_override).map(|reply| (path, reply)),
            None => None,
        };
        let found = pending.or(Some(own).filter(|(_, reply)| has_override(reply)));
        let (path, resource) =
            found.ok_or_else(|| Failure::new("its BMC cannot choose the next boot; leave out --boot"))?;
        let target = if source == BootSource::Network { "Pxe" } else { "Hdd" };
        let body = json!({"Boot": {"BootSourceOverrideTarget": target, "BootSourceOverrideEnabled": "Once"}});
        // BMCs differ in which form of their own tag they take back, and in whether they need one.
        let mut tags =
            vec![resource.tag(), resource.tag().map(|tag| tag.trim_start_matches("W/")), None, Some("*")];
        tags.dedup();
        let mut tags = tags.into_iter().peekable();
        loop {
            let reply = self.client.send(Method::PATCH, path, Some(&body), tags.next().flatten()).await?;
            if !matches!(reply.status, StatusCode::PRECONDITION_FAILED | StatusCode::PRECONDITION_REQUIRED)
                || tags.peek().is_none()
            {
                return unless_refused(reply, "the boot source");
            }
        }
    }
}
