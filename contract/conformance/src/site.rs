//! What checks work on: the plane, and the domains, nodes and profiles that this run makes there.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;

use crate::controller::Controller;
use crate::driver::{Driver, Lacks};
use crate::expect::{eventually, expect_eq};
use crate::messages::{changed, text};
use crate::plane::Plane;
use crate::random;
use crate::schema::Schema;
use crate::token::Token;

pub struct Site {
    pub url: String,
    pub schema: Arc<Schema>,
    pub driver: Driver,
    /// Given in place of a driver.
    only_token: Option<Token>,
    only_controller: RefCell<Option<Controller>>,
    /// Starts every name of this run.
    prefix: String,
    names_made: Cell<u16>,
    folder: TempDir,
    unmet_shoulds: RefCell<Vec<String>>,
}

#[derive(Clone)]
pub struct Node {
    pub name: String,
    pub mac: String,
    pub ip: String,
}

pub struct Profile {
    pub name: String,
    pub node: String,
    pub kernel: Vec<u8>,
    pub initrd: Vec<u8>,
    pub cmdline: String,
}

impl Site {
    pub fn new(url: String, driver: Driver, only_token: Option<Token>) -> Result<Self> {
        Ok(Self {
            url,
            schema: Arc::new(Schema::published()?),
            driver,
            only_token,
            only_controller: RefCell::default(),
            prefix: format!("conformance-{}", hex::encode(random::bytes(4))),
            names_made: Cell::new(0),
            folder: TempDir::with_prefix("rackboot-conformance-")?,
            unmet_shoulds: RefCell::default(),
        })
    }

    /// A SHOULD that is not met is shown, and fails nothing.
    pub fn should(&self, outcome: Result<()>) {
        self.unmet_shoulds.borrow_mut().extend(outcome.err().map(|error| format!("SHOULD: {error:#}")));
    }

    pub fn take_unmet_shoulds(&self) -> Vec<String> {
        self.unmet_shoulds.take()
    }

    pub fn new_name(&self) -> String {
        self.names_made.set(self.names_made.get() + 1);
        format!("{}-{:03}", self.prefix, self.names_made.get())
    }

    /// A new path in a folder that goes with the run.
    pub fn new_path(&self) -> String {
        self.folder.path().join(self.new_name()).display().to_string()
    }

    pub fn add_domain(&self) -> Result<String> {
        let name = self.new_name();
        self.driver.run("add-domain", &[&name])?;
        Ok(name)
    }

    pub fn token(&self, domain: &str, role: &str) -> Result<Token> {
        Token::parse(&self.driver.run("token", &[domain, role])?)
    }

    pub fn any_token(&self) -> Result<Token> {
        self.only_token.clone().map_or_else(|| self.token(&self.add_domain()?, "primary"), Ok)
    }

    pub fn unjoined(&self, token: Token) -> Result<Controller> {
        Ok(Controller::new(Plane::new(&self.url, token.pin, self.schema.clone())?, token))
    }

    pub fn join(&self, domain: &str, role: &str) -> Result<Controller> {
        self.unjoined(self.token(domain, role)?)?.join()
    }

    /// The primary of a new, empty domain.
    pub fn primary(&self) -> Result<Controller> {
        self.join(&self.add_domain()?, "primary")
    }

    /// As `primary`; or, without a driver, the one controller that all checks share.
    pub fn any_controller(&self) -> Result<Controller> {
        let Some(token) = &self.only_token else { return self.primary() };
        let mut shared = self.only_controller.borrow_mut();
        match &*shared {
            Some(controller) => Ok(controller.clone()),
            None => Ok(shared.insert(self.unjoined(token.clone())?.join()?).clone()),
        }
    }

    /// A node that the plane does not have yet.
    pub fn new_node(&self) -> Node {
        let name = self.new_name();
        let run = hex::decode(&self.prefix[self.prefix.len() - 6..]).expect("the prefix ends in hexadecimal");
        let [high, low] = self.names_made.get().to_be_bytes();
        // A locally administered MAC, and an address of 198.18.0.0/15, which RFC 2544 keeps for tests.
        let mac = [2, run[0], run[1], run[2], high, low].map(|byte| format!("{byte:02x}")).join(":");
        Node { name, mac, ip: Ipv4Addr::new(198, 18 + high % 2, run[0], low).to_string() }
    }

    pub fn put_node(&self, node: &Node, domain: &str) -> Result<()> {
        self.driver.run("put-node", &[&node.name, domain, &node.mac, &node.ip]).map(drop)
    }

    pub fn add_node(&self, domain: &str) -> Result<Node> {
        let node = self.new_node();
        self.put_node(&node, domain).map(|()| node)
    }

    /// Adds a node to the controller's domain, and gives its record in the intent.
    pub fn add_record(&self, controller: &Controller) -> Result<Value> {
        let node = self.add_node(controller.domain())?;
        controller.intent()?.node(&node.name).cloned()
    }

    pub fn put_profile(&self, profile: &Profile) -> Result<()> {
        let (kernel, initrd) = (self.new_path(), self.new_path());
        std::fs::write(&kernel, &profile.kernel)?;
        std::fs::write(&initrd, &profile.initrd)?;
        let arguments = [&*profile.name, &profile.node, &kernel, &initrd, &profile.cmdline];
        self.driver.run("put-profile", &arguments).map(drop)
    }

    pub fn add_profile(&self, node: &Node) -> Result<Profile> {
        let profile = Profile {
            name: self.new_name(),
            node: node.name.clone(),
            kernel: random::bytes(300_000),
            initrd: random::bytes(1000),
            cmdline: "console=ttyS0".into(),
        };
        self.put_profile(&profile).map(|()| profile)
    }

    /// Expects the plane to list just these fields, each of a node's record, as the controller's overrides.
    pub fn expect_overrides(&self, when: &str, of: &Controller, fields: &[(&Value, &str)]) -> Result<()> {
        let listed = self.driver.run("overrides", &[of.name()])?;
        let line = |(record, field): &(&Value, &str)| format!("{} {field}", text(&record["node"]["name"]));
        let expected = BTreeSet::from_iter(fields.iter().map(line));
        expect_eq(&format!("the overrides {when}"), expected, listed.lines().map(String::from).collect())
    }

    /// Reports an override of a node, has an administrator drop it, and gives the id of that action.
    pub fn add_action(&self, controller: &Controller, record: &Value, expiry_seconds: u64) -> Result<String> {
        controller.begin(&[changed(record, "vars.a")])?;
        let node = text(&record["node"]["name"]);
        self.driver.run("drop-override", &[controller.name(), node, &expiry_seconds.to_string()])?;
        eventually(|| {
            let mut actions = controller.waiting_actions()?;
            expect_eq("the number of actions in the notice after a drop", 1, actions.len())?;
            Ok(actions.remove(0))
        })
    }

    /// Gives what the user should know of the plane's state.
    pub fn clean_up(self) -> Result<Option<String>> {
        if self.only_token.is_some() {
            let Some(controller) = self.only_controller.take() else { return Ok(None) };
            let spent = format!("The token is spent: it joined controller {}", controller.name());
            let left = controller.leave().and_then(|answer| answer.expect_status("leave", &[204]));
            left.with_context(|| format!("{spent}, which could not leave"))?;
            return Ok(Some(format!("{spent}, which has left again.")));
        }
        let leftovers = format!("objects named {}-* are left on the plane", self.prefix);
        match self.driver.run("clean", &[&self.prefix]) {
            Ok(_) => Ok(None),
            Err(error) if error.is::<Lacks>() => Ok(Some(format!("The driver lacks `clean`: {leftovers}."))),
            Err(error) => Err(error.context(leftovers)),
        }
    }
}
