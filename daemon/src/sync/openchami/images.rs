//! Files that upstream names only by URL: noticing that one has changed, and learning its sum.
//!
//! Until it is fetched, a file goes by a key made of its URL and its ETag or date. So the new revision exists at once,
//! nodes keep their last one meanwhile, and no other change waits for a download.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use hashbrown::HashMap;
use rackboot_admin::Error;
use rackboot_admin::s3;
use rackboot_admin::secret::digest_of;
use rackboot_admin::tls::{self, Trust};
use rackboot_contract::model::{BootFile, Digest};
use rackboot_contract::sync::Offer;
use rackboot_netboot::config::OpenchamiConfig;
use reqwest::header::{CONTENT_RANGE, CONTENT_TYPE, DATE, ETAG, LAST_MODIFIED, RANGE};
use reqwest::{Client, Response, StatusCode};
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

use super::api::{build, site_authorities};
use crate::serve::Shared;
use crate::store::{Image, Memory, Part, Source};
use crate::sync::Follower;
use crate::sync::web::{Peer, client_builder};

/// How often a file is read whole if its server has no other way to tell.
const HASH_INTERVAL: Duration = Duration::from_secs(3600);

/// It sends no token, and trusts the site's CA beside the system's.
pub fn client(config: Option<&OpenchamiConfig>) -> Result<Client> {
    let builder = client_builder().referer(false);
    let built =
        config.map(site_authorities).transpose().and_then(|authorities| match authorities.flatten() {
            Some(authorities) => build(builder.tls_certs_merge(authorities)),
            None => build(builder.tls_backend_preconfigured(tls::client_config(Trust::Roots))),
        });
    built.map_err(|trouble| anyhow!(trouble.message))
}

/// What tells this version of a file from the next. A date of this very second does not (RFC 9110 §8.8.2.2).
pub fn validator_of(response: &Response) -> Option<String> {
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    header(ETAG).or(header(LAST_MODIFIED).filter(|&date| Some(date) != header(DATE))).map(String::from)
}

/// Its key if its sum is not known, and a stand-in if its server has never answered: fetching then shows why.
pub(super) fn file_at(memory: &Memory, url: &str) -> BootFile {
    let (sha256, size) = memory
        .images
        .iter()
        .rfind(|image| image.url == url)
        .map_or((digest_of(url), 1), |image| (image.key, image.size));
    BootFile { source: s3::without_secrets(url), sha256, size, link: false }
}

#[derive(Default)]
pub(super) struct Prober {
    hashed_at: HashMap<String, Instant>,
}

impl Prober {
    /// A file whose server does not answer is taken to be as it was, and so are the others of its profile: a new
    /// kernel with the old initrd would boot nothing. Returns the first such failure.
    pub async fn probe(
        &mut self,
        config: &OpenchamiConfig,
        profiles: &[BTreeSet<&str>],
        memory: &mut Memory,
        by_hand: bool,
    ) -> Option<String> {
        let urls: BTreeSet<&str> = profiles.iter().flatten().copied().collect();
        self.hashed_at.retain(|url, at| urls.contains(&**url) && !by_hand && at.elapsed() < HASH_INTERVAL);
        let (client, last, mut found) =
            (client(Some(config)), std::mem::take(&mut memory.images), Vec::new());
        for url in urls {
            let image = match &client {
                Ok(client) => self.look_at(client, url).await,
                Err(error) => Err(anyhow!("{error:#}")),
            };
            found.push((url, image, last.iter().rfind(|image| image.url == url).cloned()));
        }
        // The failure of a file that was never seen shows when it is fetched.
        let is_seen = |image: &Image| image.validator.is_some() || image.sha256.is_some();
        let unchecked = || found.iter().filter(|(.., before)| before.as_ref().is_some_and(is_seen));
        let unchecked: Vec<_> =
            unchecked().filter_map(|(url, image, _)| Some((*url, image.as_ref().err()?))).collect();
        let spoilt = profiles.iter().filter(|urls| unchecked.iter().any(|(url, _)| urls.contains(url)));
        let frozen: BTreeSet<&str> = spoilt.flatten().copied().collect();
        let failure = unchecked.first().map(|(_, error)| format!("cannot look for a new version: {error:#}"));
        for (url, image, before) in found {
            memory.images.push(match (image.ok().flatten(), before) {
                (Some(image), Some(before))
                    if image.key == before.key || (frozen.contains(url) && is_seen(&before)) =>
                {
                    before
                }
                (Some(image), _) | (None, Some(image)) => image,
                (None, None) => {
                    Image { url: url.into(), key: digest_of(url), size: 1, validator: None, sha256: None }
                }
            });
        }
        failure
    }

    /// None if it is not yet time to read it whole again.
    async fn look_at(&mut self, client: &Client, url: &str) -> Result<Option<Image>> {
        let peer = Peer(s3::without_secrets(url));
        let start = async |request: reqwest::RequestBuilder| {
            let response =
                peer.start(request, Duration::ZERO).await.map_err(|trouble| anyhow!(trouble.message))?;
            ensure!(response.status().is_success(), "{} answers {}", peer.0, response.status());
            let is_page = response
                .headers()
                .get(CONTENT_TYPE)
                .is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
            ensure!(!is_page, "{} answers with a web page", peer.0);
            anyhow::Ok(response)
        };
        let request =
            || s3::download_url(url).map(|signed| client.get(signed)).map_err(|cause| anyhow!(cause));
        // A presigned URL is good for GET alone, so this stands in for HEAD.
        let mut response = start(request()?.header(RANGE, "bytes=0-0")).await?;
        let is_part = response.status() == StatusCode::PARTIAL_CONTENT;
        let of_range =
            || response.headers().get(CONTENT_RANGE)?.to_str().ok()?.rsplit('/').next()?.parse().ok();
        let size = if is_part { of_range() } else { response.content_length() };
        if let Some((validator, size)) = validator_of(&response).zip(size) {
            let key = digest_of(format!("{url} {validator} {size}"));
            return Ok((size > 0).then(|| Image {
                url: url.into(),
                key,
                size,
                validator: Some(validator),
                sha256: None,
            }));
        }
        if self.hashed_at.contains_key(url) {
            return Ok(None);
        }
        if is_part {
            response = start(request()?).await?;
        }
        let (mut hasher, mut size) = (Sha256::new(), 0);
        while let Some(piece) =
            peer.piece_of(&mut response).await.map_err(|trouble| anyhow!(trouble.message))?
        {
            hasher.update(&piece);
            size += piece.len() as u64;
        }
        self.hashed_at.insert(url.into(), Instant::now());
        let sum = Digest(hasher.finalize().into());
        Ok((size > 0).then(|| Image { url: url.into(), key: sum, size, validator: None, sha256: Some(sum) }))
    }
}

/// Keeps the sums that were learnt during a poll, and the earlier versions that the accepted intent still names.
pub(super) fn carry_over(shared: &Shared, stored: &Memory, memory: &mut Memory) {
    for image in &mut memory.images {
        image.sha256 =
            image.sha256.or_else(|| stored.images.iter().find(|other| other.key == image.key)?.sha256);
    }
    let named = shared.sync.upstream_files();
    let is_earlier = |image: &&Image| {
        memory.images.iter().all(|other| other.key != image.key || other.url != image.url)
            && named.contains(&image.sha256.unwrap_or(image.key))
    };
    let earlier: Vec<Image> = stored.images.iter().filter(is_earlier).cloned().collect();
    memory.images.splice(..0, earlier);
}

/// Puts the sums that are known in place of their keys.
pub fn fill_in_sums(offer: &mut Offer, memory: &Memory) {
    let known: Vec<_> = memory
        .images
        .iter()
        .filter_map(|image| Some((image.key.to_string(), image.sha256?.to_string())))
        .collect();
    for record in &mut offer.profiles {
        let filled =
            known.iter().fold(record.profile.get().to_owned(), |text, (key, sum)| text.replace(key, sum));
        record.profile = RawValue::from_string(filled).expect("only digits have changed");
    }
}

impl Follower<'_> {
    /// The next review makes the revision that has it.
    pub(in crate::sync) fn learn_sum(&mut self, key: Digest, sum: Digest) -> Result<(), Error> {
        let mut following = self.following()?;
        if let Source::Openchami(memory) = &mut following.source {
            memory
                .images
                .iter_mut()
                .filter(|image| image.key == key)
                .for_each(|image| image.sha256 = Some(sum));
        }
        self.write(&[Part::Following.set(&following)])
    }
}
