//! Copying each node's cloud-init documents ahead of need.

use std::collections::BTreeMap;

use futures_util::StreamExt;
use reqwest::{Method, StatusCode};

use super::api::{Answer, Api, join};
use super::draft::Reader;
use super::lists::Lists;
use crate::serve::Shared;
use crate::store::{Copies, Memory, Route};
use crate::sync::web::{Reason, Trouble};

const AT_ONCE: usize = 8;
/// Beside new and changed nodes, so that a large site's server is not asked for all each time.
const REFRESHED_PER_POLL: usize = 200;
const NODES_PER_WRITE: usize = 128;
const MAX_DOCUMENT_LEN: usize = 1 << 20;
const MAX_INCLUDES: usize = 200;
const NODES_PER_TRIAL: usize = 3;

fn failing(message: String) -> Trouble {
    Trouble { reason: Reason::Failing, message }
}

/// The value of `key` in YAML as Go writes it, at whatever depth.
fn field<'a>(yaml: &'a str, key: &str) -> Option<&'a str> {
    let value = yaml.lines().find_map(|line| line.trim_start().strip_prefix(key)?.strip_prefix(':'))?;
    Some(value.trim().trim_matches(['"', '\''])).filter(|value| !value.is_empty())
}

/// The server's address and the name of each group file that a document includes.
fn includes(document: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = document
        .lines()
        .map(str::trim)
        .filter(|line| document.starts_with("#include") && line.starts_with("http"));
    let is_plain =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte));
    lines
        .filter_map(|line| line.rsplit_once('/'))
        .filter(move |(_, name)| name.ends_with(".yaml") && is_plain(name))
}

async fn ask(api: &Api<'_>, route: &Route, reader: &Reader, name: &str) -> Result<Answer, Trouble> {
    if route.impersonates {
        return api.get(&join(&route.url, &format!("admin/impersonation/{}/{name}", reader.xname))).await;
    }
    let address = reader
        .address
        .ok_or_else(|| failing(format!("{} has no address of its own to be known by", reader.xname)))?;
    let url = join(&route.url, name);
    api.send(&url, api.request(Method::GET, &url).header("X-Forwarded-For", address.to_string())).await
}

/// A gateway that drops the header would give every node the documents of whichever one has our address.
fn check_owner(meta_data: &str, route: &Route, reader: &Reader) -> Result<(), Trouble> {
    let stated = field(meta_data, "local_ipv4")
        .or_else(|| field(meta_data, "local-ipv4"))
        .and_then(|text| text.parse().ok());
    match stated.filter(|address| !route.impersonates && !reader.all_addresses.contains(address)) {
        Some(other) => Err(failing(format!(
            "{} answered for {other}, not for {}: is X-Forwarded-For passed on?",
            route.url, reader.xname
        ))),
        None => Ok(()),
    }
}

/// None if the site seems to have no such server, and no boot record names one.
pub(super) async fn find_route(
    api: &Api<'_>,
    readers: &[Reader],
    lists: &Lists,
    memory: &mut Memory,
) -> Result<Option<Route>, Trouble> {
    let seed = readers.iter().find_map(|reader| reader.seed.as_deref());
    memory.expects_documents = !readers.is_empty() && (seed.is_some() || memory.route.is_some());
    if memory.route.is_some() || readers.is_empty() {
        return Ok(memory.route.clone());
    }
    let mut services = ["cloud-init", "metadata-service"];
    if seed.map_or(!lists.boot.is_bss, |seed| seed.contains(services[1])) {
        services.reverse();
    }
    let urls = api
        .config
        .cloud_init_url
        .clone()
        .map_or_else(|| services.map(|name| join(&api.config.url, name)).to_vec(), |url| vec![url]);
    let (mut trouble, mut is_failing) = (None, false);
    for route in
        urls.iter().flat_map(|url| [true, false].map(|impersonates| Route { url: url.clone(), impersonates }))
    {
        for reader in readers.iter().filter(|reader| reader.address.is_some()).take(NODES_PER_TRIAL) {
            let answer = ask(api, &route, reader, "meta-data").await?;
            let is_absent = answer.status == StatusCode::NOT_FOUND;
            is_failing |= answer.status.is_server_error();
            match answer
                .text()
                .and_then(|text| check_owner(&text, &route, reader).map(|()| text.contains("instance-id")))
            {
                Ok(true) => {
                    (memory.route, memory.expects_documents) = (Some(route), true);
                    return Ok(memory.route.clone());
                }
                Err(cause) if !is_absent => trouble = Some(cause),
                _ => {}
            }
        }
    }
    let cause = trouble
        .map(|trouble| trouble.message)
        .or_else(|| seed.map(|_| format!("{} knows none of the nodes", urls.join(" or "))));
    memory.expects_documents |= is_failing;
    let advice = match is_failing {
        true => "if the site has no such server, set cloud_init = false",
        false => "a gateway must pass X-Forwarded-For on; set cloud_init_url, or cloud_init = false",
    };
    cause.map_or(Ok(None), |cause| {
        Err(failing(format!("cannot copy cloud-init documents: {cause}; {advice}")))
    })
}

async fn fetch(api: &Api<'_>, route: &Route, reader: &Reader) -> Result<Copies, Trouble> {
    let (mut documents, mut bases) = (BTreeMap::new(), Vec::from_iter(reader.seed.clone()));
    let mut wanted: Vec<String> =
        ["network-config", "vendor-data", "user-data", "meta-data"].map(String::from).into();
    while let Some(name) = wanted.pop() {
        let answer = ask(api, route, reader, &name).await?;
        // The legacy server has none.
        if name == "network-config" && answer.status == StatusCode::NOT_FOUND {
            continue;
        }
        let text = answer.text()?;
        if text.len() > MAX_DOCUMENT_LEN {
            return Err(failing(format!(
                "the {name} of {} is larger than {} MiB",
                reader.xname,
                MAX_DOCUMENT_LEN >> 20
            )));
        }
        if name == "meta-data" {
            check_owner(&text, route, reader)?;
            bases.extend(field(&text, "cloud_init_base_url").map(String::from));
        }
        for (base, included) in includes(&text) {
            let is_ours = name == "vendor-data" || bases.iter().any(|own| own.trim_end_matches('/') == base);
            let is_new = included != name
                && !documents.contains_key(included)
                && !wanted.iter().any(|other| other == included);
            if is_ours && is_new && documents.len() + wanted.len() < MAX_INCLUDES {
                bases.push(base.into());
                wanted.push(included.into());
            }
        }
        documents.insert(name, text);
    }
    // Without an answer, newer releases of cloud-init would keep asking.
    documents.entry("network-config".into()).or_default();
    let mut bases: Vec<String> = bases
        .iter()
        .map(|base| base.trim_end_matches('/').to_owned())
        .filter(|base| base.contains("://"))
        .collect();
    bases.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
    bases.dedup();
    let instance_id =
        documents.get("meta-data").and_then(|text| field(text, "instance-id")).map(String::from);
    Ok(Copies { fingerprint: reader.fingerprint, instance_id, bases, documents })
}

/// The legacy server makes up a new instance id when it restarts, and cloud-init would take the node for a new one.
fn keep_instance_id(new: &mut Copies, old: &Copies) {
    let id_in = |copies: &Copies| {
        let id = field(copies.documents.get("meta-data")?, "instance-id")?;
        id.strip_prefix("i-")
            .filter(|rest| rest.len() >= 8 && rest.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .map(|_| id.to_owned())
    };
    if let Some((made_up, kept)) = id_in(new).zip(id_in(old)) {
        new.documents.values_mut().for_each(|text| *text = text.replace(&made_up, &kept));
    }
}

/// With its store in memory, the legacy server forgets keys, host names and groups when it restarts, and its ids too.
fn shows_amnesia(new: &Copies, old: &Copies) -> bool {
    let has_content =
        |text: &String| text.lines().any(|line| !line.trim().is_empty() && !line.starts_with('#'));
    let is_emptied = |(name, text): (&String, &String)| {
        name.ends_with(".yaml") && !has_content(text) && old.documents.get(name).is_some_and(has_content)
    };
    let [now, before] = [new, old].map(|copies| copies.documents.get("meta-data").map_or("", |text| text));
    let has_keys = |text: &str| text.contains("ssh-") || text.contains("ecdsa-");
    let is_renamed =
        new.fingerprint == old.fingerprint && field(now, "local-hostname") != field(before, "local-hostname");
    new.instance_id != old.instance_id
        && (new.documents.iter().any(is_emptied) || (has_keys(before) && !has_keys(now)) || is_renamed)
}

/// Whose turn it is.
#[derive(Default)]
pub(super) struct Rota {
    next: usize,
}

impl Rota {
    fn due<'a>(&mut self, shared: &Shared, readers: &'a [Reader], all: bool) -> Vec<&'a Reader> {
        let (mut changed, current): (Vec<_>, Vec<_>) = readers
            .iter()
            .partition(|reader| shared.copies.fingerprint(&reader.xname) != Some(reader.fingerprint));
        // So that some that always fail cannot keep the others from their turn.
        fastrand::shuffle(&mut changed);
        let count = if all { current.len() } else { current.len().min(REFRESHED_PER_POLL) };
        changed.extend(current.iter().cycle().skip(self.next % current.len().max(1)).take(count));
        self.next += count;
        changed
    }

    /// A node's documents are replaced all together or not at all.
    pub async fn refresh(
        &mut self,
        shared: &Shared,
        api: &Api<'_>,
        route: &Route,
        readers: &[Reader],
        all: bool,
    ) -> Result<(), Trouble> {
        let not_stored =
            |error: anyhow::Error| failing(format!("cannot store cloud-init documents: {error:#}"));
        let (mut failure, mut has_replaced) = (None, false);
        for batch in self.due(shared, readers, all).chunks(NODES_PER_WRITE) {
            let fetches: Vec<_> = batch
                .iter()
                .map(|&reader| async move { (reader, fetch(api, route, reader).await) })
                .collect();
            let (mut fetches, mut changed, mut failures) =
                (futures_util::stream::iter(fetches).buffer_unordered(AT_ONCE), Vec::new(), 0);
            while let Some((reader, fetched)) = fetches.next().await {
                let old = shared.copies.read(&reader.xname).ok().flatten();
                let mut new = match fetched {
                    Ok(new) => new,
                    Err(trouble) => {
                        failures += if trouble.reason == Reason::Unreachable { NODES_PER_WRITE } else { 1 };
                        failure = Some(failing(format!(
                            "cannot copy the cloud-init documents of {}: {}",
                            reader.xname, trouble.message
                        )));
                        if failures >= NODES_PER_WRITE { break } else { continue }
                    }
                };
                if let Some(old) = &old {
                    if shows_amnesia(&new, old) {
                        let message =
                            "the cloud-init server has lost its groups or defaults; the last documents stay";
                        failure = Some(failing(message.into()));
                        continue;
                    }
                    keep_instance_id(&mut new, old);
                }
                if old.as_ref() != Some(&new) {
                    has_replaced |= old.is_some();
                    changed.push((reader.xname.clone(), new));
                }
            }
            if !changed.is_empty() {
                shared.copies.write(&changed).map_err(not_stored)?;
            }
            if failures >= NODES_PER_WRITE {
                break;
            }
        }
        let intent = shared.tables.load().intent.clone();
        let served = intent.inventory.nodes().filter_map(|node| node.label("xname"));
        shared
            .copies
            .sweep(served.chain(readers.iter().map(|reader| &*reader.xname)), has_replaced)
            .map_err(not_stored)?;
        failure.map_or(Ok(()), Err)
    }
}
