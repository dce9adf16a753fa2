//! What each path holds. TFTP and HTTP serve the same tree.

use std::net::IpAddr;

use rackboot_contract::intent::InstallState;
use rackboot_contract::inventory::PortRef;
use rackboot_contract::model::{Architecture, Digest, FilePlace, FileRole, NodeId, Revision};
use rackboot_contract::template::{Boot, Document, PHONE_HOME_PATH};

use super::probe::{FACTS_PATH, ORDERS_PATH, PROBE_FILES, PROBE_FOLDER, ProbeCall};
use super::{
    Detector, Dialect, LACKING_FOLDER, LOADER_FOLDER, OWN_DISK_PATH, SCRIPT_PATH, Script, Signed, grub,
    signed_loader_of,
};
use crate::event::{Event, Refusal};
use crate::tables::{Asker, Tables};

const PROFILES_FOLDER: &str = "profiles/";
const DOCUMENTS_FOLDER: &str = "documents/";
/// What the script in OpenCHAMI's builds of iPXE loads.
const OPENCHAMI_SCRIPT_PATH: &str = "config.ipxe";
/// Where a node finds its copy of OpenCHAMI's cloud-init documents.
pub const COPIES_FOLDER: &str = "cloud-init/";

/// A requested path, with one slash between parts and none at the ends.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Path(Vec<u8>);

impl Path {
    pub fn normalise(requested: &[u8]) -> Self {
        // Some PXE ROMs read past an unterminated file name into the End option.
        let requested = requested.strip_suffix(&[0xff]).unwrap_or(requested);
        let parts = requested.split(|byte| b"/\\".contains(byte)).filter(|part| !matches!(*part, b"" | b"."));
        Self(parts.collect::<Vec<_>>().join(&b'/'))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// OpenCHAMI's documents put an id at the end.
    pub fn is_phone_home(&self) -> bool {
        let path = self.0.strip_prefix(COPIES_FOLDER.as_bytes()).unwrap_or(&self.0);
        path.split(|&byte| byte == b'/').next() == Some(PHONE_HOME_PATH.as_bytes())
    }

    pub fn is_facts(&self) -> bool {
        self.0 == FACTS_PATH.as_bytes()
    }

    pub fn printable(&self) -> Box<str> {
        Event::printable(&self.0)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Content<'a> {
    Script(Script),
    Ipxe(&'a std::path::Path),
    /// shim or GRUB.
    Signed(&'a std::path::Path),
    /// The node's loader has no kernel for the architecture that it names.
    KernelLacking(NodeId, &'a str),
    Artifact(Digest),
    /// An installer's kernel. The node's arming must be spent before any of it is sent.
    Installer(Digest, NodeId),
    Document(String),
    /// One of the documents that were copied from OpenCHAMI for the node with this xname.
    Copy {
        xname: String,
        name: &'a str,
    },
    PhoneHome(NodeId),
    /// A name in `probe_dir`.
    ProbeFile(&'static str),
    Probe(ProbeCall),
    /// A path below `files_dir`, without `..`. The caller must still keep symbolic links inside.
    File(&'a [u8]),
}

pub fn lookup<'a>(
    tables: &'a Tables,
    asker: Asker<'_>,
    path: &'a Path,
    detect: Detector<'_>,
) -> Result<Content<'a>, Refusal> {
    let client = asker.address;
    if !tables.site.serves(client) {
        return Err(Refusal::UnservedAddress);
    }
    if path.0.split(|&byte| byte == b'/').any(|part| part == b"..") {
        return Err(Refusal::OutsideServedFolders);
    }
    if let Some(name) = path.0.strip_prefix(b"files/").filter(|name| !name.contains(&0)) {
        return Ok(Content::File(name));
    }
    let port = || asker.port.filter(|port| !port.is_bmc()).ok_or(Refusal::NotANode);
    let own_shim = || signed_loader_of(&tables.intent, port().ok()?.node());
    if path.is_phone_home() {
        return Ok(Content::PhoneHome(port()?.node().id()));
    }
    let path = str::from_utf8(&path.0).ok().filter(|path| path.bytes().all(|byte| byte.is_ascii_graphic()));
    let path = path.ok_or_else(|| own_shim().map_or(Refusal::NotFound, |_| Refusal::Garbled))?;
    if let SCRIPT_PATH | OPENCHAMI_SCRIPT_PATH = path {
        let of_stranger = || tables.site.probes_at(client).then_some(Content::Probe(ProbeCall::Script));
        return Script::for_node(tables, asker, Dialect::Ipxe, detect)
            .map(Content::Script)
            .or_else(of_stranger)
            .ok_or(Refusal::NotANode);
    }
    if let Some(wanted) = path.strip_prefix(PROBE_FOLDER) {
        if !tables.site.probes_at(client) {
            port()?;
        }
        return match path {
            FACTS_PATH => Ok(Content::Probe(ProbeCall::Facts)),
            ORDERS_PATH => Ok(Content::Probe(ProbeCall::Orders)),
            _ => PROBE_FILES
                .into_iter()
                .find(|name| *name == wanted)
                .map(Content::ProbeFile)
                .ok_or(Refusal::NotFound),
        };
    }
    if let Some(wanted) = path.strip_prefix(LOADER_FOLDER) {
        return tables.site.host.loaders.ipxe_file(wanted).map(Content::Ipxe).ok_or(Refusal::NotFound);
    }
    if let Some(architecture) = path.strip_prefix(LACKING_FOLDER) {
        return Ok(Content::KernelLacking(port()?.node().id(), architecture));
    }
    if let Some(name) = path.strip_prefix(COPIES_FOLDER) {
        return Ok(Content::Copy { xname: port()?.node().xname().ok_or(Refusal::NotFound)?.into(), name });
    }
    if let Some(name) = path.strip_prefix(DOCUMENTS_FOLDER) {
        let own = own_profiles(tables, port()?).next().ok_or(Refusal::NotFound)?;
        let render = |set| document(tables, (port()?, client), (own, set), name);
        let mut all = own.profile.sets_for(port()?.node().firmware()).map(render);
        let first = all.next().ok_or(Refusal::NotFound)?;
        return if all.all(|other| other == first) { first } else { Err(Refusal::DiffersByArchitecture) };
    }
    let Some((revision, rest)) = revision_at(tables, path) else {
        // Each maker's GRUB has its own idea of the folder. Debian's looks in that of its modules first.
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        return match name {
            _ if path.starts_with(PROFILES_FOLDER) => Err(Refusal::NotFound),
            grub::CONFIG_NAME if !folder.ends_with("-efi") => {
                Script::for_node(tables, asker, Dialect::Grub, detect)
                    .map(Content::Script)
                    .ok_or(Refusal::NotANode)
            }
            OWN_DISK_PATH => Err(Refusal::OwnDisk),
            _ if is_optional(name) => Err(Refusal::Optional),
            _ => {
                signed_file(tables, Some(folder).filter(|folder| !folder.is_empty()).or_else(own_shim), name)
            }
        };
    };
    for set in revision.profile.sets() {
        if let Some(name) = rest.strip_prefix(&FilePlace { set, role: FileRole::Document("") }.to_string()) {
            own_profiles(tables, port()?)
                .find(|own| own.profile.name == revision.profile.name)
                .ok_or(Refusal::NotItsOwn)?;
            return document(tables, (port()?, client), (revision, set), name);
        }
    }
    match revision
        .profile
        .boot_files()
        .find(|(place, _)| place.to_string() == rest)
        .ok_or(Refusal::NotFound)?
    {
        (FilePlace { role: FileRole::Kernel, .. }, file) if revision.profile.install => {
            let node = port()?.node();
            tables
                .intent
                .resolve(node)
                .armed()
                .filter(|live| *live.name() == *revision.profile.name)
                .ok_or(Refusal::NotArmed)?;
            Ok(Content::Installer(file.sha256, node.id()))
        }
        (_, file) => Ok(Content::Artifact(file.sha256)),
    }
}

/// What shim, GRUB and iPXE look for on their own, and do without.
fn is_optional(name: &str) -> bool {
    ["revocations", "shim_certificate", "autoexec.ipxe", grub::CONFIG_NAME]
        .iter()
        .any(|start| name.starts_with(start))
        || name.ends_with(".lst")
}

/// shim looks for GRUB beside itself or, in some builds, at the root. There it must find that of its own maker.
fn signed_file<'t>(tables: &'t Tables, folder: Option<&str>, name: &str) -> Result<Content<'t>, Refusal> {
    let stage_in =
        |signed: &Signed| Some((signed.firmware, signed.names.iter().position(|own| *own == name)?));
    let ((firmware, stage), folder) =
        Signed::ALL.iter().find_map(stage_in).zip(folder).ok_or(Refusal::NotFound)?;
    let files = tables.site.host.loaders.signed(folder, firmware).ok_or(Refusal::LoaderMissing)?;
    Ok(Content::Signed(&files[stage]))
}

/// None unless the path is that of a kernel.
pub fn revision_of_kernel<'t>(tables: &'t Tables, path: &Path) -> Option<&'t Revision> {
    let path = str::from_utf8(&path.0).ok().filter(|path| path.ends_with("/kernel"))?;
    revision_at(tables, path)
        .filter(|(_, rest)| !rest.contains("files/") && !rest.contains(DOCUMENTS_FOLDER))
        .map(|(revision, _)| revision)
}

/// The revision that a path starts with, and the rest of the path.
fn revision_at<'t, 'p>(tables: &'t Tables, path: &'p str) -> Option<(&'t Revision, &'p str)> {
    let mut parts = path.strip_prefix(PROFILES_FOLDER)?.splitn(3, '/');
    let (name, number) = (parts.next()?, parts.next()?.parse::<u32>().ok()?);
    let revision = tables
        .intent
        .revisions()
        .find(|revision| revision.number == number && *revision.profile.name == *name);
    revision.zip(parts.next())
}

/// What the node boots next, and the installer that it runs or ran.
fn own_profiles<'t>(tables: &'t Tables, port: PortRef<'_>) -> impl Iterator<Item = &'t Revision> + use<'t> {
    let (intent, node) = (&tables.intent, port.node());
    let install = intent.installs.get(&node.id()).filter(|install| install.state != InstallState::Disarmed);
    let installer = install.and_then(|install| intent.live_profile(&install.profile));
    intent.resolve(node).profile().into_iter().chain(installer).map(|live| &live.revision)
}

fn document(
    tables: &Tables,
    (port, address): (PortRef<'_>, IpAddr),
    (revision, set): (&Revision, Option<Architecture>),
    name: &str,
) -> Result<Content<'static>, Refusal> {
    let (_, source) =
        revision.profile.documents().find(|(other, _)| *other == name).ok_or(Refusal::NotFound)?;
    let (subnet, addressing) =
        (&tables.site.network_of(address).ok_or(Refusal::NotANode)?.subnet, &tables.site.addressing);
    let boot = Boot { port, address, subnet, addressing, revision, set, is_by_grub: false };
    Document::compile(name, source)
        .and_then(|document| document.render(&boot))
        .map(Content::Document)
        .map_err(|_| Refusal::TemplateFails)
}
