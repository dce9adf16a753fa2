//! Copying a profile's files into a daemon or a plane.
//!
//! The CLI reads or downloads them, with its user's rights and proxy, so the server needs neither.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use rackboot_admin::s3;
use rackboot_contract::api::Artifact;
use rackboot_contract::model::{Architecture, BootFile, Digest};
use reqwest::Url;
use reqwest::blocking::Body;
use serde::Deserialize;

use super::client::Client;
use super::output::local_time;

/// How long a web server may stay silent.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Copier<'a> {
    pub client: &'a Client,
    /// Where relative paths start.
    pub base: &'a Path,
    /// Files are then only read and hashed.
    pub dry_run: bool,
}

/// A file as someone names it.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Described {
    pub source: String,
    pub sha256: Option<Digest>,
    pub size: Option<u64>,
    #[serde(default)]
    pub link: bool,
}

pub struct Stream {
    pub reader: Box<dyn Read + Send>,
    size: Option<u64>,
    /// The source as it is recorded.
    origin: String,
}

impl Copier<'_> {
    /// If the content is named and the server has it, or it is only linked, the source is not needed.
    pub fn copy(&self, described: &Described) -> Result<BootFile> {
        self.copy_watching(described, Arc::default())
    }

    /// With what its header says that it runs on.
    pub fn copy_kernel(&self, described: &Described) -> Result<(BootFile, Option<Architecture>)> {
        let seen = Arc::<Mutex<Seen>>::default();
        let file = self.copy_watching(described, seen.clone())?;
        Ok((file, Architecture::of_kernel(&seen.lock().head)))
    }

    fn copy_watching(
        &self,
        Described { source, sha256: expected, size, link }: &Described,
        seen: Arc<Mutex<Seen>>,
    ) -> Result<BootFile> {
        let url = Url::parse(source).ok().filter(|_| source.contains("://"));
        let origin = match &url {
            Some(_) => s3::without_secrets(source),
            None => std::path::absolute(self.base.join(source))?.display().to_string(),
        };
        let is_plain =
            url.as_ref().is_some_and(|url| url.query().is_none() && url.authority().find('@').is_none());
        ensure!(
            is_plain || !link,
            "{origin} cannot be linked: that takes a URL without a password or a query"
        );
        let held = match expected.zip(*size) {
            Some((sha256, size)) if *link => Some(Artifact { sha256, size }),
            _ => expected.map(|digest| self.client.artifact(digest)).transpose()?.flatten(),
        };
        let artifact = match held {
            Some(artifact) => artifact,
            None => {
                let stream = if url.is_some() { download(source, &origin) } else { open(&origin) };
                stream
                    .and_then(|stream| self.transfer(stream, self.dry_run || *link, seen))
                    .with_context(|| format!("cannot copy {origin}"))?
            }
        };
        if let Some(expected) = *expected {
            ensure!(
                artifact.sha256 == expected,
                "{origin} has the SHA-256 sum {}, not {expected}",
                artifact.sha256
            );
        }
        Ok(BootFile { source: origin, sha256: artifact.sha256, size: artifact.size, link: *link })
    }

    fn transfer(
        &self,
        Stream { reader, size, origin }: Stream,
        only_hash: bool,
        seen: Arc<Mutex<Seen>>,
    ) -> Result<Artifact> {
        let layout = if size.is_some() {
            "{msg} {wide_bar} {bytes}/{total_bytes} {eta}"
        } else {
            "{msg} {spinner} {bytes}"
        };
        let bar = size
            .map_or_else(ProgressBar::no_length, ProgressBar::new)
            .with_style(ProgressStyle::with_template(layout)?);
        let bar = bar
            .with_message(origin.rsplit('/').next().unwrap_or_default().to_owned())
            .with_finish(ProgressFinish::AndLeave);
        let reader = Watched { reader: bar.wrap_read(reader), seen: seen.clone() };
        let copied = match size {
            _ if only_hash => rackboot_admin::artifacts::hash(reader, |_| Ok(())).map_err(Into::into),
            Some(size) => self.client.post("artifacts", Body::sized(reader, size)),
            None => self.client.post("artifacts", Body::new(reader)),
        };
        seen.lock().failure.take().map_or(copied, |error| Err(error).context("it broke off"))
    }
}

#[derive(Default)]
struct Seen {
    head: Vec<u8>,
    /// The upload would report it as the daemon's.
    failure: Option<io::Error>,
}

struct Watched<R> {
    reader: R,
    seen: Arc<Mutex<Seen>>,
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length =
            self.reader.read(buffer).map_err(|error| self.seen.lock().failure.insert(error).kind())?;
        let head = &mut self.seen.lock().head;
        head.extend(buffer[..length].iter().take(Architecture::HEAD_LEN - head.len()));
        Ok(length)
    }
}

pub fn open(path: &str) -> Result<Stream> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    ensure!(!metadata.is_dir(), "it is a folder");
    Ok(Stream {
        reader: Box::new(file),
        size: metadata.is_file().then_some(metadata.len()),
        origin: path.into(),
    })
}

pub fn download(source: &str, origin: &str) -> Result<Stream> {
    let url = s3::download_url(source).map_err(anyhow::Error::msg)?;
    let web = reqwest::blocking::Client::builder()
        .timeout(PATIENCE)
        .user_agent(concat!("rackboot/", env!("CARGO_PKG_VERSION")));
    let response = match web.build()?.get(url).send().map_err(|error| anyhow::Error::new(error.without_url()))
    {
        Ok(response) => response,
        Err(error)
            if ["expired", "not valid yet"]
                .iter()
                .any(|words| format!("{error:#}").to_lowercase().contains(words)) =>
        {
            bail!(
                "{error:#}; this machine's clock says {}: is that right?",
                local_time(rackboot_admin::unix_ms())
            )
        }
        Err(error) => return Err(error),
    };
    if !response.status().is_success() {
        let (status, mut body) = (response.status(), Vec::new());
        let _ = response.take(4096).read_to_end(&mut body);
        bail!(s3::refusal(status, &body));
    }
    let is_page = response
        .headers()
        .get(reqwest::header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    ensure!(!is_page, "the server sent a web page, not a file");
    Ok(Stream { size: response.content_length(), reader: Box::new(response), origin: origin.into() })
}
