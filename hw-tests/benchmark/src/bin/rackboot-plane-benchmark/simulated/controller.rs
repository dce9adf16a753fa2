//! One controller's part, in the order and on the connections that rackboot uses.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use reqwest::Result;
use serde_json::{Value, json};

use super::client::{Client, Membership, random_text, text};
use super::{SharedProgress, observations};
use crate::inventory::Rack;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const OBSERVATIONS_PER_REPORT: usize = 128;

/// What is kept of an intent that was found right.
struct Accepted {
    generation: String,
    /// In the order of the rack's nodes.
    node_ids: Vec<String>,
    revision: u64,
    cmdline: String,
    files: BTreeSet<String>,
}

struct Controller<'a> {
    rack: Rack,
    membership: &'a Membership,
    progress: SharedProgress,
    held: Option<String>,
    fetched: BTreeSet<String>,
    incarnation: String,
    cursor: usize,
}

/// It ends only by a panic.
pub async fn run(rack: Rack, join_token: String, progress: SharedProgress) {
    let membership = &Membership::new(&join_token);
    let joined = membership.client().join(&format!("{}-mgmt", rack.name)).await.expect("an answer to a join");
    assert!(joined["domain"] == rack.name && joined["role"] == "primary", "wrongly joined: {joined}");
    let (fetched, incarnation) = (BTreeSet::new(), random_text());
    let mut controller =
        Controller { rack, membership, progress, held: None, fetched, incarnation, cursor: 0 };
    let mut pause = FIRST_RETRY;
    loop {
        let Err(failure) = controller.converse().await;
        let is_expected = controller.progress.lock().is_in_outage;
        assert!(is_expected, "a request of {} failed: {failure:?}", controller.rack.name);
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        pause = LONGEST_RETRY.min(pause * 2);
    }
}

impl Controller<'_> {
    async fn converse(&mut self) -> Result<Infallible> {
        let client = self.membership.client();
        let mut notice = client.watch(None).await?.expect("a watch without a tag gets a notice");
        if self.held.is_some() {
            // The receipt shows whether the plane has lost anything.
            self.report_batch(&client, &[], false).await?;
            self.progress.lock().is_in_outage = false;
        }
        loop {
            let is_news = notice["generation"].as_str() != self.held.as_deref();
            let intent = if is_news { Some(self.accept_intent(&client).await?) } else { None };
            let watch = client.watch(Some(text(&notice["tag"])));
            let (news, ()) = tokio::try_join!(watch, self.fetch_files(&client, intent))?;
            notice = news.unwrap_or(notice);
        }
    }

    async fn accept_intent(&mut self, client: &Client<'_>) -> Result<Accepted> {
        let held = self.held.as_deref();
        let intent = check_intent(&client.intent(held).await?, &self.rack, held);
        let has_files = intent.files.is_subset(&self.fetched);
        let mut changes =
            vec![observations::status(&intent.generation, &self.rack, intent.revision, has_files)];
        if held.is_none() {
            let nodes = self.rack.nodes().zip(&intent.node_ids);
            changes.extend(nodes.map(|(node, id)| observations::timeline(node, id)));
        }
        let mut batches = changes.chunks(OBSERVATIONS_PER_REPORT);
        while let Some(batch) = batches.next() {
            self.report_batch(client, batch, batches.len() > 0).await?;
        }
        self.held = Some(intent.generation.clone());
        Ok(intent)
    }

    /// The next watch waits meanwhile, so the report of the files takes a second connection.
    async fn fetch_files(&mut self, client: &Client<'_>, intent: Option<Accepted>) -> Result<()> {
        let Some(intent) = intent else { return Ok(()) };
        if !intent.files.is_subset(&self.fetched) {
            for file in intent.files.difference(&self.fetched) {
                self.membership.client().download(file).await?;
            }
            self.fetched.extend(intent.files);
            let status = observations::status(&intent.generation, &self.rack, intent.revision, true);
            self.report_batch(client, &[status], false).await?;
        }
        self.progress.lock().reported_cmdline = intent.cmdline;
        Ok(())
    }

    async fn report_batch(&mut self, client: &Client<'_>, observations: &[Value], more: bool) -> Result<()> {
        let through = self.cursor + observations.len();
        let report = json!({
            "incarnation": self.incarnation,
            "since": self.cursor,
            "through": through,
            "more": more,
            "sent_unix_ms": SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            "observations": observations,
        });
        let receipt = client.report(&report).await?;
        let is_stored = receipt["incarnation"] == self.incarnation && receipt["cursor"] == through;
        assert!(is_stored, "a report through {through} got the receipt {receipt}");
        self.cursor = through;
        Ok(())
    }
}

fn check_intent(intent: &Value, rack: &Rack, held: Option<&str>) -> Accepted {
    assert_eq!(intent["domain"], rack.name, "another domain's intent");
    let follows = intent["held"].as_str() == held && intent["descends"] == held.is_some();
    assert!(follows, "the intent of {} does not follow {held:?}", rack.name);

    let mut records: Vec<&Value> = intent["nodes"].as_array().expect("the intent has nodes").iter().collect();
    records.sort_by_key(|record| text(&record["node"]["name"]));
    assert_eq!(records.len(), rack.size(), "wrong number of nodes for {}", rack.name);
    for (record, node) in records.iter().zip(rack.nodes()) {
        assert_eq!(record["node"], rack.record(node), "wrong node for {}", rack.name);
    }

    let profiles = intent["profiles"].as_array().map(Vec::as_slice);
    let Some([record]) = profiles else { panic!("wrong profiles: {profiles:?}") };
    let profile = &record["profile"];
    Accepted {
        generation: text(&intent["generation"]).into(),
        node_ids: records.iter().map(|record| text(&record["id"]).into()).collect(),
        revision: record["revision"].as_u64().expect("the profile has a revision"),
        cmdline: text(&profile["cmdline"]).into(),
        files: [&profile["kernel"], &profile["initrds"][0]].map(|file| text(&file["sha256"]).into()).into(),
    }
}

#[cfg(test)]
mod tests {
    use rackboot_benchmark::site::Node;

    use super::*;

    fn check_intent_with(numbers: &[u32]) {
        let rack = Rack { name: "r1".into(), numbers: 0..2 };
        let record = |&number: &u32| json!({ "id": number.to_string(), "node": rack.record(Node(number)) });
        let file = json!({ "sha256": "00" });
        let intent = json!({
            "domain": "r1", "generation": "1-00", "held": null, "descends": false,
            "nodes": numbers.iter().map(record).collect::<Vec<_>>(),
            "profiles": [{ "revision": 1, "profile": { "cmdline": "", "kernel": file, "initrds": [file] } }],
        });
        assert_eq!(check_intent(&intent, &rack, None).node_ids, ["0", "1"]);
    }

    #[test]
    fn nodes_may_come_in_any_order() {
        check_intent_with(&[1, 0]);
    }

    #[test]
    #[should_panic(expected = "wrong node")]
    fn another_racks_node_fails_the_run() {
        check_intent_with(&[0, 2]);
    }
}
