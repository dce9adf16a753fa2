//! Joining a plane, and leaving it.

use std::sync::Arc;

use rackboot_admin::Error;
use rackboot_admin::http::blocking;
use rackboot_admin::secret::{digest_of, new_secret};
use rackboot_contract::sync::{Join, JoinToken, Joined, Role};

use super::follower::not_joined;
use super::plane::Plane;
use super::web::{Reason, Trouble};
use super::{Contact, Follower};
use crate::serve::Shared;
use crate::store::{Following, Link, Part, Source};

impl Follower<'_> {
    /// The same token always gives the same credential, so a join whose reply was lost can be repeated.
    fn link_for(&mut self, token: &JoinToken) -> Result<Link, Error> {
        self.shared.editing().rebuild_if_missing()?;
        let followed = self.read::<Following>(Part::Following)?;
        if self.shared.tables.load().site.config.openchami.is_some()
            || followed.as_ref().is_some_and(|one| one.memory().is_some())
        {
            return Err(Error::Conflict("this controller follows OpenCHAMI; remove [openchami], reload, and use `rackboot leave` first".into()));
        }
        if let Some((own, other)) =
            followed.map(|one| one.domain()).zip(token.domain.as_ref()).filter(|(own, other)| own != *other)
        {
            return Err(Error::Conflict(format!(
                "this controller follows domain {own}, and the token is for {other}; use `rackboot leave` first"
            )));
        }
        let seed = self.read(Part::Seed)?.unwrap_or_else(new_secret);
        // Also when it is there: a disk that cannot be written must not cost the token.
        self.write(&[Part::Seed.set(&seed)])?;
        let credential = digest_of(format!("{seed} {}", token.secret)).to_string();
        Ok(Link { urls: token.urls.clone(), pin: token.pin, credential })
    }

    /// Returns the link that this one replaces.
    fn begin(&mut self, link: Link, joined: Joined) -> Result<Option<Link>, Error> {
        // Generations compare only within one domain of one plane.
        let former: Option<Following> = self.read(Part::Following)?;
        let former_link = former
            .as_ref()
            .and_then(Following::link)
            .filter(|former| former.credential != link.credential)
            .cloned();
        let is_same = |former: &Following| {
            former.link().is_some_and(|own| own.pin == link.pin) && former.domain() == joined.domain
        };
        if joined.role == Role::Secondary {
            self.shared.editing().disarm_all()?;
        }
        let (former, source) = (former.filter(is_same), Source::Plane { link, joined });
        match former {
            Some(former) => self.write(&[Part::Following.set(&Following { source, ..former })]),
            None => self.write(&[
                Part::Following.set(&Following::new(source)),
                Part::Unsettled.clear(),
                Part::Held.clear(),
            ]),
        }?;
        self.start_afresh();
        Ok(former_link)
    }

    fn end(&mut self) -> Result<(), Error> {
        self.write(
            &[Part::Following, Part::Baseline, Part::Unsettled, Part::Held, Part::Session, Part::Unfinished]
                .map(Part::clear),
        )?;
        self.start_afresh();
        Ok(())
    }

    fn start_afresh(&mut self) {
        let sync = &self.shared.sync;
        (*sync.ledger.lock(), *sync.contact.lock()) = (None, Contact::default());
        self.review();
        sync.contact_wanted.notify_one();
        self.shared.allocations.notice_change();
    }
}

/// Tries each of the plane's URLs until one answers.
async fn at_any_url<T, F: Future<Output = Result<T, Trouble>>>(
    link: &Link,
    call: impl Fn(Plane) -> F,
) -> Result<T, Trouble> {
    let mut troubles = Vec::new();
    for position in 0..link.urls.len() {
        match call(Plane::at(link, position)).await {
            Err(trouble) if trouble.is_of_one_replica() => troubles.push(trouble),
            outcome => return outcome,
        }
    }
    Err(Trouble::of_all(troubles))
}

pub(super) async fn join(shared: &Arc<Shared>, token: JoinToken) -> Result<(), Error> {
    let (own, secret) = (shared.clone(), token.secret.clone());
    let link = blocking(move || Follower::of(&own).link_for(&token)).await?;
    let hostname = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
    let request = &Join { secret, credential_sha256: digest_of(&link.credential), hostname };
    let joined =
        at_any_url(&link, |plane| async move { plane.join(request).await }).await.map_err(|trouble| {
            match trouble.reason {
                Reason::Revoked => Error::Conflict(trouble.message),
                _ => Error::Unavailable(format!("{}; the same token can be tried again", trouble.message)),
            }
        })?;
    tracing::info!("joined domain {} of {} as {}", joined.domain, link.urls[0], joined.role);
    let own = shared.clone();
    if let Some(former) = blocking(move || Follower::of(&own).begin(link, joined)).await? {
        // Left alone, it would stay on the plane as a controller that never reports.
        let _ = at_any_url(&former, |plane| async move { plane.leave().await }).await;
    }
    Ok(())
}

/// Returns what to tell the operator.
pub(super) async fn leave(shared: &Arc<Shared>) -> Result<String, Error> {
    let own = shared.clone();
    let following = blocking(move || {
        let mut follower = Follower::of(&own);
        // A record that cannot be read must not keep the controller from leaving.
        let Ok(following) = follower.read::<Following>(Part::Following) else {
            return follower.end().map(|()| None);
        };
        let following = following.ok_or_else(not_joined)?;
        if following.memory().is_some() && own.tables.load().site.config.openchami.is_some() {
            return Err(Error::Conflict(
                "remove [openchami] from the configuration, and reload, first".into(),
            ));
        }
        follower.end().map(|()| Some(following))
    })
    .await?;
    let Some(following) = following else {
        return Ok("forgot the upstream; all nodes and profiles stay, as local ones".into());
    };
    let place = following.joined().map_or("OpenCHAMI".into(), |joined| format!("domain {}", joined.domain));
    let mut left = format!("left {place}; all nodes and profiles stay, as local ones");
    let intent = shared.tables.load().intent.clone();
    let incomplete =
        intent.live_profiles().iter().filter(|live| !shared.artifacts.has_all_of(&live.revision));
    for live in incomplete.filter(|live| live.revision.profile.boot_files().any(|(_, file)| !file.link)) {
        left +=
            &format!(". Profile {} still lacks files; give them with `rackboot profile set`", live.name());
    }
    tracing::info!("{left}");
    let Source::Plane { link, joined } = following.source else { return Ok(left) };
    Ok(match at_any_url(&link, |plane| async move { plane.leave().await }).await {
        Err(trouble) if trouble.reason != Reason::Revoked => {
            format!(
                "{left}. The plane was not told; there, use `rackboot controller revoke {}`",
                joined.controller
            )
        }
        _ => left,
    })
}
