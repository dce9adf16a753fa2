//! Redfish (DMTF DSP0266), as real BMCs speak it.

mod client;
mod collections;
mod crawl;
mod host;
mod parts;
mod reply;

use std::time::Duration;

use rackboot_admin::tls::{self, Trust};
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use serde_json::Value;

pub(super) use self::client::Client;
pub(super) use self::crawl::{Crawled, crawl};
pub(super) use self::host::Host;
pub(super) use self::reply::Reply;
use super::Failure;
use crate::sync::web::{cause_of, client_builder};

pub(super) const ROOT: &str = "/redfish/v1/";
pub(super) const CONNECT_PATIENCE: Duration = Duration::from_secs(8);

/// It goes through no proxy, and follows no redirect to another server. A whole answer may take thrice `patience`.
pub(super) fn http_client(trust: Trust, patience: Duration) -> reqwest::Client {
    let within_server = Policy::custom(|next| match next.previous() {
        [first, ..] if next.previous().len() < 4 && first.origin() == next.url().origin() => next.follow(),
        _ => next.stop(),
    });
    // Compression weakens or alters the ETags that a PATCH needs.
    let headers = [
        (ACCEPT, "application/json"),
        (ACCEPT_ENCODING, "identity"),
        (HeaderName::from_static("odata-version"), "4.0"),
    ];
    client_builder()
        .tls_backend_preconfigured(tls::client_config(trust))
        .tls_info(true)
        .no_proxy()
        .redirect(within_server)
        .http1_title_case_headers()
        .default_headers(
            headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect(),
        )
        .connect_timeout(patience)
        .timeout(3 * patience)
        .build()
        .expect("the TLS settings are our own")
}

pub(super) fn unanswered(error: reqwest::Error) -> Failure {
    Failure::new(format!("cannot reach its BMC: {}", cause_of(error)))
}

fn link(value: &Value) -> Option<&str> {
    value["@odata.id"].as_str()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn links(value: &Value) -> Vec<&str> {
    items(value).iter().filter_map(link).collect()
}

/// A resource's own path, in the one form by which it is compared.
fn path_of(resource: &Value) -> &str {
    link(resource).unwrap_or_default().trim_end_matches('/')
}
