//! P1 to P6: who gets in, and to what.

use anyhow::{Context, Result};
use rustls::version::{TLS12, TLS13};
use serde_json::Value;

use super::AMPLE_SECONDS;
use super::notices::watch_during;
use crate::answer::Answer;
use crate::expect::{expect, expect_eq, expect_json, settle};
use crate::messages::{Incarnation, accepted, changed, deleted, done, override_of, padded, sha256, text};
use crate::site::Site;
use crate::{random, tls};

pub fn p1_proves_the_pinned_key(site: &Site) -> Result<()> {
    let token = site.any_token()?;
    let are_https = !token.urls.is_empty() && token.urls.iter().all(|url| url.starts_with("https://"));
    expect("the token's URLs", are_https, "one or more, with https://", format!("{:?}", token.urls))?;

    let mut config = tls::config(token.pin, rustls::ALL_VERSIONS)?;
    let chosen = tls::handshake(&site.url, config.clone()).context("a handshake")?.unwrap_or_default();
    expect("the ALPN name", chosen != tls::PINNED_ALPN, "http/1.1 or none", chosen)?;
    config.alpn_protocols.reverse();
    let chosen = tls::handshake(&site.url, config).context("a handshake")?.unwrap_or_default();
    expect(
        "the ALPN name, offered in the other order",
        chosen != tls::PINNED_ALPN,
        "http/1.1 or none",
        chosen,
    )?;

    // A plane may speak only one version, but must not show another key in the other.
    for (name, version) in [("TLS 1.2", &TLS12), ("TLS 1.3", &TLS13)] {
        match tls::handshake(&site.url, tls::config(token.pin, &[version])?) {
            Err(error) if !tls::was_declined(&error) => return Err(error.context(name)),
            _ => {}
        }
    }
    Ok(())
}

pub fn p2_a_secret_joins_once_and_a_repeat_is_harmless(site: &Site) -> Result<()> {
    let controller = site.any_controller()?;
    let thief = controller.with_credential(Some(random::id()));
    thief.try_join()?.expect_refusal("a spent secret with another credential", 401, "invalid_token")?;
    thief.watch(None, 1)?.expect_status("a watch by the credential whose join was refused", &[401])?;

    let what = "a repeated join";
    expect_json(what, &controller.joined, &controller.try_join()?.expect_ok(what)?)?;
    controller.expect_admitted("a controller that repeated its join")?;

    for mut guesser in [thief, controller.clone()] {
        guesser.token.secret = random::id();
        guesser.try_join()?.expect_refusal("a secret that was never issued", 401, "invalid_token")?;
    }

    // This would carry a controller into another domain, or bring one back that was shut out.
    let expect_refused = |what: &str| {
        let known = site.unjoined(site.token(&site.add_domain()?, "primary")?)?;
        let answer = known.with_credential(controller.credential.clone()).try_join()?;
        expect(what, (400..500).contains(&answer.status), "a refusal", answer)
    };
    expect_refused("a new secret with a joined credential")?;
    expect_eq("its domain afterwards", controller.domain(), text(&controller.intent()?.0["domain"]))?;
    controller.leave()?.expect_status("leave", &[204])?;
    expect_refused("a new secret with a credential that has left")
}

pub fn p3_only_a_joined_credential_is_admitted(site: &Site) -> Result<()> {
    let controller = site.any_controller()?;
    controller.expect_admitted("a joined credential")?;
    let credential = controller.credential.clone().unwrap_or_default();
    for (who, credential) in [
        ("no credential", None),
        ("a credential that never joined", Some(random::id())),
        ("the credential's sum", Some(sha256(&credential))),
        ("the credential with a character more", Some(credential + "0")),
    ] {
        controller.with_credential(credential).expect_shut_out(who, 401, "unknown_credential")?;
    }

    let stranger = controller.with_credential(Some(random::id()));
    let refused =
        |what, answer: Result<Answer>| answer.context(what)?.expect_refusal(what, 401, "unknown_credential");
    refused("a stranger's malformed report", stranger.report(&Value::Null))?;
    refused("a stranger's malformed claim", stranger.claim("no-id"))?;
    // A plane that hangs up on the rest of a request looks unreachable, and its reason is lost.
    site.should(refused(
        "a stranger's report of 4 MiB",
        stranger.report(&padded(Incarnation::random().report(0, 1, &[]))),
    ));
    controller.expect_admitted("a joined credential, after others tried to leave")
}

pub fn p4_a_revoked_credential_is_refused(site: &Site) -> Result<()> {
    let controller = site.primary()?;
    let bystander = site.join(controller.domain(), "secondary")?;
    let tag = controller.notice()?["tag"].take();
    let revoke = || site.driver.run("revoke", &[controller.name()]).map(drop);
    let watched = watch_during(&controller, text(&tag), revoke)?;
    controller.expect_shut_out("a revoked credential", 401, "revoked")?;
    site.should(watched.expect_refusal("a watch that waited during the revocation", 401, "revoked"));

    // The contract leaves the answer open, but not the effect.
    controller.try_join()?;
    controller.expect_shut_out("a revoked credential that repeated its join", 401, "revoked")?;
    bystander.expect_admitted("another controller of the domain")
}

pub fn p5_a_domain_has_one_primary(site: &Site) -> Result<()> {
    let domain = site.add_domain()?;
    let first = site.join(&domain, "primary")?;
    let secondaries = [site.join(&domain, "secondary")?, site.join(&domain, "secondary")?];
    for (controller, role) in [(&first, "primary"), (&secondaries[0], "secondary")] {
        let got = (controller.domain(), text(&controller.joined["role"]));
        expect_eq("the domain and role of a join", (&*domain, role), got)?;
    }
    let second = site.unjoined(site.token(&domain, "primary")?)?;
    first.expect_admitted("a primary after secondaries joined, and a further token was made")?;
    secondaries[0].expect_admitted("a secondary after another joined")?;

    let second = second.join()?;
    first.expect_shut_out("a primary after another joined", 401, "revoked")?;
    first.try_join()?;
    second.expect_admitted("the new primary, after the old one repeated its join")?;
    secondaries[0].expect_admitted("a secondary after a new primary joined")?;

    for controller in [&secondaries[0], &second] {
        controller.leave()?.expect_status("leave", &[204])?;
        controller.expect_shut_out("a controller that left", 401, "revoked")?;
    }
    secondaries[1].expect_admitted("a secondary after the others left")
}

pub fn p6_a_controller_reaches_only_its_own_domain(site: &Site) -> Result<()> {
    let (outsider, owner) = (site.primary()?, site.primary()?);
    let (own_node, node) = (site.add_node(outsider.domain())?, site.add_node(owner.domain())?);
    expect_eq("the nodes of the intent", vec![&*own_node.name], outsider.intent()?.node_names())?;

    let profile = site.add_profile(&node)?;
    let kernel = sha256(&profile.kernel);
    owner.artifact(&kernel)?.expect_status("a file of the controller's domain", &[200])?;
    let is_shared = outsider.intent()?.profile(&profile.name).is_ok();
    site.should(expect_eq("whether the intent has another domain's profile", false, is_shared));
    if !is_shared {
        outsider.artifact(&kernel)?.expect_status("a file of another domain", &[404])?;
    }

    // The outsider speaks of the other domain's node, under the other controller's incarnation.
    let intent = owner.intent()?;
    let record = intent.node(&node.name)?;
    let incarnation = owner.begin(&[changed(record, "vars.a")])?;
    let forged = [accepted(intent.generation()), changed(record, "vars.b"), override_of(record, "removed")];
    outsider.report(&incarnation.report(0, 20, &forged))?;
    outsider.report(&incarnation.report(10, 30, &[deleted(changed(record, "vars.a"))]))?;
    settle();
    let when = "after reports from another domain";
    let empty = incarnation.report(10, 10, &[]);
    owner.expect_receipt(&format!("an empty report {when}"), &empty, &incarnation.receipt(10))?;
    expect_json(&format!("the intent {when}"), &intent.content(), &owner.intent()?.content())?;
    site.expect_overrides(when, &owner, &[(record, "vars.a")])?;

    let action = site.add_action(&owner, record, AMPLE_SECONDS)?;
    expect_eq("the actions in another domain's notice", Vec::new(), outsider.waiting_actions()?)?;
    outsider.claim(&action)?.expect_status("a claim from another domain", &[404])?;
    outsider.begin(&[done(&action)])?;
    owner.claim(&action)?.expect_status("a claim, after another domain claimed and reported it", &[200])?;
    owner.begin(&[done(&action)]).map(drop)
}
