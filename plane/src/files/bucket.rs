//! Boot files in S3. Requests are presigned, so no message may hold their URLs.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use axum::body::Body;
use http_body_util::BodyExt;
use rackboot_admin::artifacts::Fault;
use rackboot_admin::s3::{self, Location, SIGNATURE_LIFE};
use rackboot_admin::tls::{self, Trust};
use rackboot_contract::api::Artifact;
use rackboot_contract::model::Digest;
use reqwest::header::{CONTENT_LENGTH, ETAG, RANGE};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use rusty_s3::S3Action;
use rusty_s3::actions::{CreateMultipartUpload, ListObjectsV2};
use tokio::runtime::Handle;

/// A larger file goes in parts. S3 takes 10,000 of them.
const PART_LEN: u64 = 64 << 20;
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const PART_PATIENCE: Duration = Duration::from_secs(1800);
const ANSWER_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Bucket {
    location: Location,
    /// Empty, or with a slash at its end.
    prefix: String,
    client: Client,
    runtime: Handle,
}

#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct Refusal(StatusCode, String);

impl Bucket {
    /// Fails if S3 refuses us. If it cannot be reached just now, the plane has other work meanwhile.
    pub fn open(url: &str) -> Result<Self> {
        let location = Location::parse(url).map_err(|cause| anyhow!("--bucket: {cause}"))?;
        let prefix =
            location.key.split('/').filter(|part| !part.is_empty()).map(|part| format!("{part}/")).collect();
        let client = Client::builder().tls_backend_preconfigured(tls::client_config(Trust::Roots));
        let client = client.connect_timeout(CONNECT_PATIENCE).build()?;
        let bucket = Self { location, prefix, client, runtime: Handle::current() };
        match bucket.list() {
            Err(error) if error.downcast_ref().is_some_and(|Refusal(status, _)| status.is_client_error()) => {
                return Err(error.context(format!("cannot use {url}; check it and the AWS_ variables")));
            }
            Err(error) => tracing::warn!("cannot reach {url}: {error:#}"),
            Ok(_) => {}
        }
        Ok(bucket)
    }

    fn key_of(&self, digest: Digest) -> String {
        format!("{}{digest}", self.prefix)
    }

    fn request<'a>(&self, method: Method, action: &impl S3Action<'a>) -> RequestBuilder {
        self.client.request(method, action.sign(SIGNATURE_LIFE))
    }

    fn send(&self, request: RequestBuilder, patience: Duration) -> Result<Response> {
        self.runtime.block_on(async {
            let response =
                tokio::time::timeout(patience, request.send()).await.context("S3 does not answer")?;
            let response = response.map_err(reqwest::Error::without_url).context("cannot reach S3")?;
            match response.status() {
                status if status.is_success() => Ok(response),
                status => {
                    let cause = s3::refusal(status, &response.bytes().await.unwrap_or_default());
                    Err(Refusal(status, format!("S3 refuses: {cause}")).into())
                }
            }
        })
    }

    fn text(&self, request: RequestBuilder) -> Result<String> {
        let response = self.send(request.timeout(PART_PATIENCE), ANSWER_PATIENCE)?;
        Ok(self.runtime.block_on(response.text()).map_err(reqwest::Error::without_url)?)
    }

    pub fn put(&self, artifact: Artifact, file: File) -> Result<()> {
        let (Location { bucket, credentials, .. }, key) = (&self.location, self.key_of(artifact.sha256));
        let (credentials, file) = (credentials.as_ref(), Arc::new(file));
        let send_part = |request: RequestBuilder, start: u64| {
            let end = artifact.size.min(start + PART_LEN);
            let body = reqwest::Body::wrap_stream(super::stream(file.clone(), start..end).into_data_stream());
            self.send(request.header(CONTENT_LENGTH, end - start).body(body), PART_PATIENCE)
        };
        if artifact.size <= PART_LEN {
            return send_part(self.request(Method::PUT, &bucket.put_object(credentials, &key)), 0).map(drop);
        }
        let begin = self.request(Method::POST, &bucket.create_multipart_upload(credentials, &key));
        let begun = CreateMultipartUpload::parse_response(&self.text(begin.header(CONTENT_LENGTH, 0))?)?;
        let upload = begun.upload_id();
        let send_all = || {
            let mut tags = Vec::new();
            for (number, start) in (1..=u16::MAX).zip((0..artifact.size).step_by(PART_LEN as usize)) {
                let part = self.request(Method::PUT, &bucket.upload_part(credentials, &key, number, upload));
                tags.push(
                    send_part(part, start)?
                        .headers()
                        .get(ETAG)
                        .context("S3 gave no ETag")?
                        .to_str()?
                        .to_owned(),
                );
            }
            let end =
                bucket.complete_multipart_upload(credentials, &key, upload, tags.iter().map(String::as_str));
            // This one call reports a failure in the body of a success.
            let answer = self.text(self.request(Method::POST, &end).body(end.body()?))?;
            ensure!(
                !answer.contains("<Error>"),
                "S3 refuses: {}",
                s3::refusal("an error", answer.as_bytes())
            );
            Ok(())
        };
        send_all().inspect_err(|_| {
            let abort = bucket.abort_multipart_upload(credentials, &key, upload);
            let _ = self.send(self.request(Method::DELETE, &abort), ANSWER_PATIENCE);
        })
    }

    fn look_up(&self, request: RequestBuilder) -> Result<Response, Fault> {
        self.send(request, ANSWER_PATIENCE).map_err(|error| match error.downcast_ref() {
            Some(Refusal(StatusCode::NOT_FOUND, _)) => Fault::Missing,
            _ => {
                tracing::warn!("{error:#}");
                Fault::Unreadable
            }
        })
    }

    pub fn size_of(&self, digest: Digest) -> Result<u64, Fault> {
        let (Location { bucket, credentials, .. }, key) = (&self.location, self.key_of(digest));
        let response =
            self.look_up(self.request(Method::HEAD, &bucket.head_object(credentials.as_ref(), &key)))?;
        let length =
            response.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        length.ok_or(Fault::Unreadable)
    }

    pub fn read(&self, digest: Digest, start: u64) -> Result<Body, Fault> {
        let (Location { bucket, credentials, .. }, key) = (&self.location, self.key_of(digest));
        let request = self.request(Method::GET, &bucket.get_object(credentials.as_ref(), &key));
        let response = self.look_up(request.header(RANGE, format!("bytes={start}-")))?;
        if start > 0 && response.status() != StatusCode::PARTIAL_CONTENT {
            return Err(Fault::Unreadable);
        }
        Ok(Body::new(reqwest::Body::from(response).map_err(reqwest::Error::without_url)))
    }

    pub fn list(&self) -> Result<Vec<Digest>> {
        let (mut digests, mut more) = (Vec::new(), None::<String>);
        loop {
            let mut action = self.location.bucket.list_objects_v2(self.location.credentials.as_ref());
            action.with_prefix(&self.prefix);
            action.with_delimiter("/");
            more.into_iter().for_each(|token| action.with_continuation_token(token));
            let page = ListObjectsV2::parse_response(&self.text(self.request(Method::GET, &action))?)?;
            let names = page.contents.iter().filter_map(|object| object.key.rsplit('/').next());
            digests.extend(names.filter_map(|name| name.parse::<Digest>().ok()));
            more = page.next_continuation_token;
            if more.is_none() {
                return Ok(digests);
            }
        }
    }

    pub fn remove(&self, digest: Digest) -> Result<()> {
        let (Location { bucket, credentials, .. }, key) = (&self.location, self.key_of(digest));
        let request = self.request(Method::DELETE, &bucket.delete_object(credentials.as_ref(), &key));
        self.send(request, ANSWER_PATIENCE).map(drop)
    }
}
