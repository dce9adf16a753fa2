//! Adopting, upgrading or releasing one host.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use rackboot_admin::Error;
use rackboot_admin::http::blocking;
use rackboot_contract::api::{Adoption, HostState, Login, System};
use rackboot_contract::hardware::Identity;
use rackboot_contract::model::NodeId;

use super::Failure;
use super::records::{self, Found, Host};
use super::remote::{Answer, Remote, Step};
use super::ssh::Ssh;
use crate::serve::Shared;

pub(super) struct Session<'a> {
    shared: &'a Arc<Shared>,
    remote: Remote<'a>,
    pub host: Host,
    /// Whether its record is gone, or is to stay as it was.
    is_unrecorded: bool,
}

impl<'a> Session<'a> {
    pub fn new(shared: &'a Arc<Shared>, ssh: &'a Ssh, host: Host) -> Self {
        let remote = Remote { ssh, login: host.view.login.clone(), pin: host.view.key.clone() };
        Self { shared, remote, host, is_unrecorded: false }
    }

    async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared, &Host) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Failure> {
        let (shared, host) = (self.shared.clone(), self.host.clone());
        Ok(blocking(move || work(&shared, &host)).await?)
    }

    pub async fn note(&mut self, state: HostState, message: &str) -> Result<(), Failure> {
        let view = &mut self.host.view;
        (view.state, view.message, view.key) =
            (state, message.into(), self.remote.pin.clone().or(view.key.take()));
        if self.is_unrecorded {
            Ok(())
        } else {
            self.with_store(|shared, host| records::put(shared, host, true)).await
        }
    }

    pub async fn forget(&mut self) -> Result<(), Failure> {
        self.with_store(records::forget).await?;
        self.is_unrecorded = true;
        Ok(())
    }

    pub fn drop_pin(&mut self) {
        self.remote.pin = None;
    }

    async fn look_at_login(&mut self) -> Result<(System, Answer), Failure> {
        let system = match self.host.view.system {
            Some(system) => system,
            None => self.remote.system().await?,
        };
        let answer = self.remote.take(system, Step::Look).await?;
        self.host.view.system = Some(system);
        Ok((system, answer))
    }

    /// A host that got another reservation has gone to that address, or soon will.
    async fn look(&mut self) -> Result<(System, Answer), Failure> {
        let intent = self.shared.tables.load().intent.clone();
        let reserved =
            self.host.node(&intent).and_then(|node| node.ports().next()?.ip()).map(|ip| ip.to_string());
        match (self.look_at_login().await, reserved) {
            (Err(failure), Some(address))
                if failure.state != HostState::Failed
                    && address != self.remote.login.address
                    && self.remote.pin.is_some() =>
            {
                self.remote.login = Login { address, ..self.remote.login.clone() };
                self.look_at_login().await.map_err(|_| failure)
            }
            (looked, _) => looked,
        }
    }

    /// Says whether there is a marker, which is then ours.
    fn is_ours(&self, answer: &Answer) -> Result<bool, Failure> {
        match answer.get("owner") {
            Some(owner) if owner != self.remote.ssh.owner() => Err(Failure::new(format!(
                "another controller owns it ({:.80}); release it there first",
                answer.get("owner_name").unwrap_or(owner)
            ))),
            owner => Ok(owner.is_some()),
        }
    }

    async fn found(&self, answer: &Answer) -> Result<Found, Failure> {
        let (features, Login { address, port, .. }) = (answer.features(), &self.remote.login);
        let addresses = tokio::net::lookup_host((&**address, *port)).await.into_iter().flatten();
        let addresses: Vec<Ipv4Addr> =
            addresses.filter_map(|one| if let IpAddr::V4(ip) = one.ip() { Some(ip) } else { None }).collect();
        let address = addresses.iter().find(|&&ip| answer.mac_at(ip).is_some()).or(addresses.first());
        let address = *address.ok_or_else(|| Failure::new("its name has no IPv4 address"))?;
        let mut macs = Identity::of(&features).macs;
        let mac = answer.mac_at(address).or(macs.first().copied());
        let physical = macs.clone();
        macs.extend(answer.macs());
        Ok(Found {
            mac: mac.ok_or_else(|| Failure::new("it has no Ethernet interface"))?,
            physical,
            macs,
            features,
            address,
        })
    }

    async fn enter(&mut self, adoption: &Adoption, found: &Found, dry_run: bool) -> Result<(), Failure> {
        let (adoption, found) = (adoption.clone(), found.clone());
        let (id, name): (NodeId, _) = self
            .with_store(move |shared, host| records::enter(shared, host, &adoption, &found, dry_run))
            .await?;
        (self.host.node, self.host.view.name) = (Some(id), Some(name));
        Ok(())
    }

    /// Returns the version that it was brought to, unless it had that.
    async fn configure(
        &mut self,
        system: System,
        has: Option<&str>,
        force: bool,
    ) -> Result<Option<String>, Failure> {
        self.host.view.version = has.map(|version| format!("{version:.40}"));
        let definitions = self.shared.tables.load().intent.inventory.definitions.clone();
        let Some(scripts) = definitions.host_scripts(system).filter(|scripts| has != Some(&scripts.version))
        else {
            return Ok(None);
        };
        self.host.view.version = None;
        self.note(HostState::Working, &format!("configuring it with version {}", scripts.version)).await?;
        let answer =
            self.remote.take(system, Step::Configure { scripts, force }).await.map_err(Failure::of_script)?;
        self.is_ours(&answer)?.then_some(()).ok_or_else(|| Failure::new("its marker has gone"))?;
        self.host.view.version = Some(scripts.version.clone());
        Ok(self.host.view.version.clone())
    }

    /// One that is refused before anything was put on it is not listed.
    pub async fn adopt(&mut self, adoption: &Adoption) -> Result<String, Failure> {
        let system = adoption.system.or(self.host.view.system);
        // A mistyped login must not replace one that works.
        self.is_unrecorded = self.host.may_be_marked
            && (&adoption.login, system) != (&self.host.view.login, self.host.view.system);
        (self.remote.login, self.host.view.login, self.host.view.system) =
            (adoption.login.clone(), adoption.login.clone(), system);
        self.note(HostState::Working, "adopting it").await?;
        let (system, answer) = self.look().await?;
        self.is_unrecorded = false;
        let checked = async {
            let found = self.is_ours(&answer).and(self.found(&answer).await)?;
            self.enter(adoption, &found, true).await.map(|()| found)
        };
        let found = match checked.await {
            Err(refusal) if !self.host.may_be_marked => return self.forget().await.and(Err(refusal)),
            found => found?,
        };
        self.host.may_be_marked = true;
        self.note(HostState::Working, "adopting it").await?;
        let claimed = self.remote.take(system, Step::Claim).await?;
        self.is_ours(&claimed)?
            .then_some(())
            .ok_or_else(|| Failure::new("its marker has no owner; remove that folder on the host"))?;
        self.enter(adoption, &found, false).await?;
        let version = self.configure(system, claimed.get("version"), false).await?;
        Ok(version
            .map_or("adopted".into(), |version| format!("adopted, and configured with version {version}")))
    }

    async fn look_at_own(&mut self) -> Result<(System, Answer), Failure> {
        let (system, answer) = self.look().await?;
        self.is_ours(&answer)?
            .then_some((system, answer))
            .ok_or_else(|| Failure::new("it has no marker; adopt it again"))
    }

    pub async fn refresh(&mut self) -> Result<String, Failure> {
        let (_, answer) = self.look_at_own().await?;
        let adoption = Adoption {
            login: self.host.view.login.clone(),
            name: None,
            ip: None,
            system: None,
            labels: Default::default(),
        };
        self.enter(&adoption, &self.found(&answer).await?, false).await?;
        self.host.view.version = answer.get("version").map(|version| format!("{version:.40}"));
        Ok("refreshed".into())
    }

    /// Whether there are scripts for it, and none has ended well on it.
    pub fn is_unconfigured(&self) -> bool {
        let (definitions, view) = (&self.shared.tables.load().intent.inventory.definitions, &self.host.view);
        view.version.is_none() && view.system.is_some_and(|system| definitions.host_scripts(system).is_some())
    }

    pub async fn upgrade(&mut self, force: bool) -> Result<String, Failure> {
        let (system, answer) = self.look_at_own().await?;
        let version = self.configure(system, answer.get("version"), force).await?;
        Ok(version.map_or("up to date".into(), |version| format!("configured with version {version}")))
    }

    async fn undo(&mut self) -> Result<&'static str, Failure> {
        let (system, answer) = self.look().await?;
        match self.is_ours(&answer) {
            Ok(true) => {
                self.note(HostState::Working, "releasing it").await?;
                self.host.view.version = None;
                self.remote.take(system, Step::Release).await.map_err(Failure::of_script).map(|_| "released")
            }
            Ok(false) => Ok("released; it had no marker, so nothing was undone"),
            Err(_) => Ok("forgotten; another controller owns it, so nothing was undone"),
        }
    }

    pub async fn release(&mut self, force: bool) -> Result<String, Failure> {
        let result = match if self.host.may_be_marked { self.undo().await } else { Ok("released") } {
            Err(failure) if force => format!("forgotten, but not undone: {}", failure.message),
            result => result?.into(),
        };
        self.forget().await.map(|()| result)
    }
}
