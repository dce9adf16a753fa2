//! The suite's stand-in for a controller. It sends whatever a check tells it to.

use anyhow::Result;
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::answer::Answer;
use crate::expect::expect_json;
use crate::messages::{Incarnation, Intent, items, sha256, text, with};
use crate::plane::Plane;
use crate::random;
use crate::token::Token;

pub type Operation = (Method, &'static str);

pub const JOIN: Operation = (Method::POST, "/sync/v1/join");
pub const WATCH: Operation = (Method::GET, "/sync/v1/watch");
pub const INTENT: Operation = (Method::GET, "/sync/v1/intent");
pub const REPORT: Operation = (Method::POST, "/sync/v1/report");
pub const CLAIM: Operation = (Method::POST, "/sync/v1/actions/{id}/claim");
pub const ARTIFACT: Operation = (Method::GET, "/sync/v1/artifacts/{sha256}");
pub const LEAVE: Operation = (Method::POST, "/sync/v1/leave");

#[derive(Clone)]
pub struct Controller {
    pub plane: Plane,
    pub token: Token,
    pub credential: Option<String>,
    /// The answer to its join.
    pub joined: Value,
}

impl Controller {
    /// One with a credential of its own, which has not joined.
    pub fn new(plane: Plane, token: Token) -> Self {
        Self { plane, token, credential: Some(random::id()), joined: Value::Null }
    }

    pub fn with_credential(&self, credential: Option<String>) -> Self {
        Self { credential, ..self.clone() }
    }

    pub fn name(&self) -> &str {
        text(&self.joined["controller"])
    }

    pub fn domain(&self) -> &str {
        text(&self.joined["domain"])
    }

    pub fn call(
        &self,
        operation: Operation,
        parameter: &str,
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        self.plane.call(operation, parameter, |request| match &self.credential {
            Some(credential) => complete(request.bearer_auth(credential)),
            None => complete(request),
        })
    }

    pub fn join_message(&self) -> Value {
        let sum = sha256(self.credential.as_deref().unwrap_or_default());
        json!({"secret": self.token.secret, "credential_sha256": sum, "hostname": "conformance"})
    }

    pub fn try_join(&self) -> Result<Answer> {
        self.plane.call(JOIN, "", |request| request.json(&self.join_message()))
    }

    pub fn join(self) -> Result<Self> {
        Ok(Self { joined: self.try_join()?.expect_ok("a join with a new token")?, ..self })
    }

    pub fn watch(&self, tag: Option<&str>, wait_seconds: u64) -> Result<Answer> {
        self.call(WATCH, "", |request| request.query(&[("tag", tag)]).query(&[("wait", wait_seconds)]))
    }

    pub fn notice(&self) -> Result<Value> {
        self.watch(None, 1)?.expect_ok("a watch with no tag")
    }

    pub fn waiting_actions(&self) -> Result<Vec<String>> {
        Ok(items(&self.notice()?["actions"]).iter().map(|id| text(id).into()).collect())
    }

    pub fn intent_holding(&self, held: Option<&str>) -> Result<Intent> {
        let answer = self.call(INTENT, "", |request| request.query(&[("held", held)]))?;
        answer.expect_ok("a request for the intent").map(Intent)
    }

    pub fn intent(&self) -> Result<Intent> {
        self.intent_holding(None)
    }

    pub fn report(&self, report: &Value) -> Result<Answer> {
        self.call(REPORT, "", |request| request.json(report))
    }

    pub fn expect_receipt(&self, what: &str, report: &Value, expected: &Value) -> Result<()> {
        let receipt = self.report(report)?.expect_ok(what)?;
        // A receipt may have further fields, and may leave out a null.
        let known = json!({"incarnation": receipt["incarnation"], "cursor": receipt["cursor"]});
        expect_json(&format!("the receipt of {what}"), expected, &known)
    }

    /// Reports all that it has observed under a new incarnation, as after a start. The cursor is then 10.
    pub fn begin(&self, observations: &[Value]) -> Result<Incarnation> {
        let what = "a new incarnation's first report";
        let incarnation = Incarnation::random();
        let report = incarnation.report(0, 10, observations);
        let present = self.report(&report)?.expect_ok(what)?["incarnation"].take();
        if present != incarnation.0 {
            self.expect_receipt(what, &with(report, "replaces", present), &incarnation.receipt(10))?;
        }
        Ok(incarnation)
    }

    pub fn claim(&self, action: &str) -> Result<Answer> {
        self.call(CLAIM, action, |request| request)
    }

    pub fn artifact(&self, sum: &str) -> Result<Answer> {
        self.call(ARTIFACT, sum, |request| request)
    }

    pub fn leave(&self) -> Result<Answer> {
        self.call(LEAVE, "", |request| request)
    }

    pub fn expect_admitted(&self, who: &str) -> Result<()> {
        self.call(INTENT, "", |request| request)?.expect_status(&format!("intent, for {who}"), &[200])
    }

    /// Tries every operation that takes a credential.
    pub fn expect_shut_out(&self, who: &str, status: u16, code: &str) -> Result<()> {
        let refused =
            |name, answer: Answer| answer.expect_refusal(&format!("{name}, for {who}"), status, code);
        refused("watch", self.watch(None, 1)?)?;
        refused("intent", self.call(INTENT, "", |request| request)?)?;
        refused("report", self.report(&Incarnation::random().report(0, 1, &[]))?)?;
        refused("claim", self.claim(&random::id())?)?;
        refused("artifact", self.artifact(&sha256(random::id()))?)?;
        refused("leave", self.leave()?)
    }
}
