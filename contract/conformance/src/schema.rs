//! Holds every answer against `openapi.yaml`, and keeps what was wrong for P26.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::answer::Answer;
use crate::expect::abridged;

pub struct Schema {
    document: Value,
    violations: Mutex<BTreeSet<String>>,
}

impl Schema {
    pub fn published() -> Result<Self> {
        let document = serde_saphyr::from_str(include_str!("../../openapi.yaml"))?;
        Ok(Self { document, violations: Mutex::default() })
    }

    /// `path` is as the document has it, with its parameters in braces.
    pub fn observe(&self, method: &str, path: &str, answer: &Answer) {
        if let Err(error) = self.validate(method, path, answer) {
            let violation = format!("{} to {method} {path}: {error:#}", answer.status);
            self.violations.lock().expect("no check panics").insert(abridged(violation));
        }
    }

    pub fn violations(&self) -> Vec<String> {
        self.violations.lock().expect("no check panics").iter().cloned().collect()
    }

    fn validate(&self, method: &str, path: &str, answer: &Answer) -> Result<()> {
        let responses = &self.document["paths"][path][method.to_lowercase()]["responses"];
        let status = answer.status.to_string();
        let response = [&status, &format!("{}XX", &status[..1]), "default"]
            .into_iter()
            .find_map(|key| responses.get(key))
            .context("the operation has no such status")?;
        let shared = response["$ref"].as_str().and_then(|to| self.document.pointer(to.strip_prefix('#')?));
        let Some(content) = shared.unwrap_or(response).get("content") else {
            ensure!(answer.body.is_empty(), "it has a body, where none is described");
            return Ok(());
        };
        let media_type = answer.header("content-type").split(';').next().unwrap_or_default().trim();
        let media_type = media_type.to_lowercase();
        let media = content.get(&media_type).with_context(|| format!("its type is {media_type:?}"))?;
        if media_type != "application/json" {
            return Ok(());
        }
        let body = serde_json::from_slice(&answer.body).context("it is not JSON")?;
        // The components come along, since references start at the document's root.
        let schema = json!({"allOf": [media["schema"]], "components": self.document["components"]});
        let validator = jsonschema::draft202012::options().should_validate_formats(true).build(&schema)?;
        if let Err(error) = validator.validate(&body) {
            bail!("at \"{}\", {}", error.instance_path(), error.masked());
        }
        Ok(())
    }
}
