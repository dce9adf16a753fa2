//! HTTP requests to the plane under test.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::redirect::Policy;

use crate::answer::Answer;
use crate::schema::Schema;
use crate::tls;

#[derive(Clone)]
pub struct Plane {
    url: String,
    client: Client,
    schema: Arc<Schema>,
}

impl Plane {
    pub fn new(url: &str, pin: [u8; 32], schema: Arc<Schema>) -> Result<Self> {
        let client = Client::builder()
            .tls_backend_preconfigured(tls::config(pin, rustls::ALL_VERSIONS)?)
            // A connection for each request: none outlives a restart, and each proves the key anew.
            .pool_max_idle_per_host(0)
            .redirect(Policy::none())
            .no_proxy()
            .timeout(Duration::from_secs(60));
        Ok(Self { url: url.into(), client: client.build()?, schema })
    }

    /// `parameter` takes the place of the braces in `path`, if it has any.
    pub fn call(
        &self,
        (method, path): (Method, &str),
        parameter: &str,
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        let segments: Vec<&str> = path
            .split('/')
            .map(|segment| if segment.starts_with('{') { parameter } else { segment })
            .collect();
        let request = complete(self.client.request(method.clone(), self.url.clone() + &segments.join("/")));
        let exchange = || {
            let response = request.send()?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            reqwest::Result::Ok(Answer { status, headers, body: response.bytes()?.into() })
        };
        let answer = exchange()
            .map_err(reqwest::Error::without_url)
            .with_context(|| format!("{method} {path} got no answer"))?;
        self.schema.observe(method.as_str(), path, &answer);
        Ok(answer)
    }
}
