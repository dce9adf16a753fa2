//! P23: the plane goes back to a backup.

use anyhow::Result;
use serde_json::Value;

use super::AMPLE_SECONDS;
use super::generations::expect_descent;
use super::notices::{approval, hold_a_change};
use crate::expect::{expect_eq, expect_json};
use crate::messages::done;
use crate::site::Site;

pub fn p23_a_restore_voids_and_needs_confirmation(site: &Site) -> Result<()> {
    let (approved, acting) = (site.primary()?, site.primary()?);
    let revoked = site.join(approved.domain(), "secondary")?;
    let newcomer = site.unjoined(site.token(approved.domain(), "secondary")?)?;
    let step = hold_a_change(site, &approved)?;
    site.driver.run("approve", &[approved.domain()])?;
    expect_json("the approval before the backup", &step, &approval(&approved)?)?;
    let saved = approved.intent()?;
    let action = site.add_action(&acting, &site.add_record(&acting)?, AMPLE_SECONDS)?;

    let backup = site.new_path();
    let backed_up = site.driver.run("backup", &[&backup]);
    // All that follows is lost with the restore, which would let each of these happen again.
    acting.claim(&action)?.expect_status("a claim", &[200])?;
    acting.begin(&[done(&action)])?;
    backed_up?;
    newcomer.clone().join()?;
    site.driver.run("revoke", &[revoked.name()])?;
    site.add_node(approved.domain())?;
    let lost = approved.intent()?;
    site.driver.run("restore", &[&backup])?;

    newcomer.try_join()?.expect_refusal("a join secret from before the restore", 401, "invalid_token")?;
    // The contract leaves the answer open, but a repeated join must not stand in for a confirmation.
    approved.try_join()?;
    approved.expect_shut_out("a controller after a restore", 403, "unconfirmed")?;
    for controller in [&approved, &acting] {
        site.driver.run("confirm", &[controller.name()])?;
        controller.expect_admitted("a confirmed controller")?;
    }
    revoked.expect_shut_out("a controller that no one has confirmed", 403, "unconfirmed")?;

    expect_json("the approval after a restore", &Value::Null, &approval(&approved)?)?;
    expect_eq("the actions after a restore", Vec::new(), acting.waiting_actions()?)?;
    acting.claim(&action)?.expect_status("a claim after a restore", &[404, 410])?;
    expect_eq("the nodes after a restore", saved.node_names(), approved.intent()?.node_names())?;

    // The numbers catch up with the lost generation's, and pass it.
    for _ in 0..5 {
        expect_descent(&approved, "a generation that the restore lost", Some(lost.generation()), false)?;
        site.add_node(approved.domain())?;
    }
    Ok(())
}
