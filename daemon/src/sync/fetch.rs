//! Fetching the files that the intent names and the store lacks, one at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hashbrown::HashSet;
use rackboot_admin::artifacts::Partial;
use rackboot_admin::s3;
use rackboot_contract::api::{Download, Failure as Refusal};
use rackboot_contract::model::{BootFile, Revision};
use reqwest::header::{CONTENT_RANGE, RANGE};
use reqwest::{RequestBuilder, Response, StatusCode};
use tokio::time::{sleep_until, timeout};

use super::openchami::images;
use super::plane::Plane;
use super::rounds::pause_after;
use super::web::{PATIENCE, cause_of};
use super::{Follower, Sync};
use crate::serve::Shared;
use crate::store::Image;

/// How soon a file is noticed that has gone missing or was found damaged.
const LOOK_INTERVAL: Duration = Duration::from_secs(5);
/// The plane may have to check a large file before it sends the first byte.
const START_PATIENCE: Duration = Duration::from_secs(60);
/// Wrong content costs a whole download each time, and does not mend as a link does.
const LONGEST_MISMATCH_PAUSE: Duration = Duration::from_secs(3600);

pub(super) struct Failure {
    message: String,
    count: u32,
    retry_at: Instant,
}

/// Those that nodes are to boot come first.
fn awaited(shared: &Shared) -> Vec<(Download, BootFile)> {
    let intent = shared.tables.load().intent.clone();
    let has_come = |file: &BootFile| {
        image_of(shared, file).is_some_and(|image| image.sha256.is_some_and(|sum| sum != file.sha256))
    };
    let is_awaited =
        |file: &BootFile| shared.sync.can_fetch(file) && !shared.artifacts.has(file) && !has_come(file);
    let live = intent.live_profiles().iter().map(|live| &live.revision);
    let mut lacking: Vec<&Revision> =
        live.filter(|revision| revision.profile.boot_files().any(|(_, file)| is_awaited(file))).collect();
    let nodes = intent.inventory.nodes().filter(|_| !lacking.is_empty());
    let used: HashSet<&str> = nodes
        .flat_map(|node| [intent.wanted(node).assigned(), intent.resolve(node).armed()])
        .flatten()
        .map(|live| live.name())
        .collect();
    lacking.sort_by_key(|revision| !used.contains(&*revision.profile.name));
    let (mut listed, mut downloads) = (HashSet::new(), Vec::new());
    for Revision { number, profile, .. } in lacking {
        for (role, file) in
            profile.boot_files().filter(|(_, file)| is_awaited(file) && listed.insert(file.sha256))
        {
            let download = Download {
                file: format!("the {role} of profile {}, revision {number}", profile.name),
                sha256: file.sha256,
                size: file.size,
                fetched: shared.artifacts.fetched(file.sha256),
                is_needed: used.contains(&*profile.name),
                failure: shared.sync.fetch_failures.lock().get(&file.sha256).map(|last| last.message.clone()),
            };
            downloads.push((download, file.clone()));
        }
    }
    downloads
}

pub(super) fn downloads(shared: &Shared) -> Vec<Download> {
    awaited(shared).into_iter().map(|(download, _)| download).collect()
}

/// The first that is not waiting out a failure, or else when to look again.
fn next_due(shared: &Shared) -> Result<(Download, BootFile), Instant> {
    let (awaited, now) = (awaited(shared), Instant::now());
    let mut failures = shared.sync.fetch_failures.lock();
    failures.retain(|digest, _| awaited.iter().any(|(download, _)| download.sha256 == *digest));
    let is_due = |(download, _): &(Download, _)| {
        failures.get(&download.sha256).is_none_or(|last| last.retry_at <= now)
    };
    let soonest = failures.values().map(|last| last.retry_at).fold(now + LOOK_INTERVAL, Instant::min);
    awaited.into_iter().find(is_due).ok_or(soonest)
}

pub(super) fn retry_now(sync: &Sync) {
    sync.fetch_failures.lock().values_mut().for_each(|last| last.retry_at = Instant::now());
    sync.fetch_due.notify_one();
}

pub(super) async fn run(shared: Arc<Shared>) {
    let sync = &shared.sync;
    loop {
        // Also at the start, in case a crash came between the last file and this.
        if shared.tables.load().intent.interim_count() > 0 {
            // A failure shows in the store's own condition.
            let _ = shared.editing().end_interims();
        }
        let (download, file) = match next_due(&shared) {
            Ok(next) => next,
            Err(soonest) => {
                let _ = tokio::time::timeout_at(soonest.into(), sync.fetch_due.notified()).await;
                continue;
            }
        };
        // The intent that names the file may be newer than the view, which says where to get it.
        Follower::of(&shared).review();
        let overtaken = async {
            loop {
                let _ = timeout(LOOK_INTERVAL, sync.fetch_due.notified()).await;
                // One that is needed goes on while it is, so that a failing file ahead of it cannot keep breaking in.
                let is_still = |other: &Download| other.sha256 == file.sha256 && other.is_needed;
                if !downloads(&shared).iter().any(is_still)
                    && !next_due(&shared).is_ok_and(|(_, next)| next == file)
                {
                    break;
                }
            }
        };
        let outcome = tokio::select! {
            outcome = fetch(&shared, &file, download.is_needed) => outcome,
            () = overtaken => continue,
        };
        match outcome {
            Ok(()) => {
                tracing::info!("fetched {}", download.file);
                // A record may have been waiting for it.
                Follower::of(&shared).forget_review();
            }
            Err(error) => note_failure(&shared, &download, &error),
        }
        sync.review_due.notify_one();
    }
}

fn note_failure(shared: &Shared, download: &Download, error: &anyhow::Error) {
    let message = format!("{:.300}", format!("{error:#}"));
    let has_advanced = shared.artifacts.fetched(download.sha256) > download.fetched;
    let mut failures = shared.sync.fetch_failures.lock();
    let count = failures.get(&download.sha256).filter(|_| !has_advanced).map_or(0, |last| last.count + 1);
    if count == 0 {
        tracing::warn!("cannot fetch {}: {}", download.file, message.escape_debug());
    }
    let pause = match error.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
        Some(std::io::ErrorKind::InvalidData) => {
            LONGEST_MISMATCH_PAUSE.min(LOOK_INTERVAL * 2u32.pow(count.min(16)))
        }
        _ => pause_after(count),
    };
    failures.insert(download.sha256, Failure { message, count, retry_at: Instant::now() + pause });
}

/// What OpenCHAMI has named by URL, whether `file` has its sum or only its key.
fn image_of(shared: &Shared, file: &BootFile) -> Option<Image> {
    let view = shared.sync.view()?;
    view.following
        .memory()?
        .images
        .iter()
        .rfind(|image| image.key == file.sha256 || image.sha256 == Some(file.sha256))
        .cloned()
}

fn request_for(shared: &Shared, file: &BootFile, image: Option<&Image>) -> Result<RequestBuilder> {
    if let Some(source) = image.map(|image| &image.url).or(file.link.then_some(&file.source)) {
        let url = s3::download_url(source).map_err(|cause| anyhow!(cause))?;
        return Ok(images::client(shared.tables.load().site.config.openchami.as_ref())?.get(url));
    }
    let (view, position) = (shared.sync.view(), shared.sync.contact.lock().position);
    let link =
        view.as_ref().and_then(|view| view.following.link()).context("there is nowhere to fetch it from")?;
    Ok(Plane::at(link, position).artifact_request(file.sha256))
}

/// Asks for what `partial` lacks, and empties it if the server sends the whole.
async fn start(request: RequestBuilder, partial: &mut Partial<'_>) -> Result<Response> {
    let request = if partial.size() > 0 {
        request.header(RANGE, format!("bytes={}-", partial.size()))
    } else {
        request
    };
    let response = timeout(START_PATIENCE, request.send()).await.context("no answer")?;
    let mut response = response.map_err(|error| anyhow!(cause_of(error)))?;
    let range = response.headers().get(CONTENT_RANGE).map(|range| range.as_bytes()).unwrap_or_default();
    match response.status() {
        StatusCode::OK => partial.start_over()?,
        StatusCode::PARTIAL_CONTENT if range.starts_with(format!("bytes {}-", partial.size()).as_bytes()) => {
        }
        status => {
            if matches!(status, StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE) {
                partial.start_over()?;
            }
            let body = timeout(PATIENCE, response.chunk())
                .await
                .ok()
                .and_then(Result::ok)
                .flatten()
                .unwrap_or_default();
            bail!(
                serde_json::from_slice::<Refusal>(&body)
                    .map_or_else(|_| s3::refusal(status, &body), |refusal| refusal.error)
            );
        }
    }
    Ok(response)
}

async fn fetch(shared: &Shared, file: &BootFile, is_needed: bool) -> Result<()> {
    let missing = file.size.saturating_sub(shared.artifacts.fetched(file.sha256));
    // A spare file must leave room for the next one that is needed.
    shared.artifacts.check_room_for(if is_needed { missing } else { missing.saturating_add(file.size) })?;
    let mut partial = shared.artifacts.resume(file.sha256)?;
    let image = image_of(shared, file);
    let unsummed = image.as_ref().filter(|image| image.sha256.is_none());
    if partial.size() < file.size {
        let mut response = start(request_for(shared, file, image.as_ref())?, &mut partial).await?;
        // With no sum to check, this is all that keeps the halves of two versions apart.
        let is_as_probed =
            |image: &Image| image.validator.is_some() && image.validator == images::validator_of(&response);
        ensure!(
            unsummed.is_none_or(is_as_probed),
            "it has changed since the last poll, or is empty or a web page"
        );
        if let Some(size) = response.content_length().map(|rest| rest.saturating_add(partial.size())) {
            ensure!(size == file.size, "it has {size} bytes there, not {}", file.size);
        }
        let mut due = tokio::time::Instant::now();
        while partial.size() < file.size {
            let piece =
                timeout(PATIENCE, response.chunk()).await.map_or(Err("no more came".into()), |piece| {
                    piece.map_err(cause_of)?.ok_or_else(|| String::from("it ended early"))
                });
            let piece = piece.map_err(|cause| anyhow!("the download broke off: {cause}"))?;
            partial.append(&piece)?;
            if let Some(mbit) = shared.tables.load().site.config.download_mbit {
                // Time that was lost earns no burst.
                due = due.max(tokio::time::Instant::now() - Duration::from_millis(20));
                due += Duration::from_secs_f64(piece.len() as f64 * 8.0 / (mbit * 1e6));
                sleep_until(due).await;
            }
        }
    }
    let sum = partial.finish(unsummed.is_none())?;
    if unsummed.is_some() {
        let mut follower = Follower::of(shared);
        follower.learn_sum(file.sha256, sum)?;
        follower.review();
        return Ok(());
    }
    ensure!(shared.artifacts.has(file), "its size is not {}", file.size);
    Ok(())
}
