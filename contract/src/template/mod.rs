//! Templates over one node's values: the kernel command line, and documents.

mod bounds;
mod cmdline;
mod document;
mod slots;
mod yaml;

use std::net::IpAddr;
use std::ops::Range;

pub use cmdline::{Cmdline, grub_arguments, root_hosts};
pub use document::Document;
use hashbrown::HashMap;
use minijinja::{Captured, Environment, ErrorKind, UndefinedBehavior, Value};

use crate::addressing::{Addressing, Subnet, ipv4};
use crate::features::Gres;
use crate::intent::LiveProfile;
use crate::inventory::{NodeRef, PortRef};
use crate::model::{Architecture, FilePlace, FileRole, Loader, Revision};

/// Where a node says that it is up, without a leading slash.
pub const PHONE_HOME_PATH: &str = "phone-home";
const TEMPLATE: &str = "template";

/// One boot of one node.
#[derive(Clone, Copy)]
pub struct Boot<'a> {
    /// The interface that it boots through.
    pub port: PortRef<'a>,
    /// Its address in this boot, and the subnet of that.
    pub address: IpAddr,
    pub subnet: &'a Subnet,
    pub addressing: &'a Addressing,
    pub revision: &'a Revision,
    /// Which of the profile's sets of files it gets.
    pub set: Option<Architecture>,
    pub is_by_grub: bool,
}

impl<'a> Boot<'a> {
    /// One for each way in which `node` can boot, and each set of files that it could get.
    pub fn all_of(
        node: NodeRef<'a>,
        addressing: &'a Addressing,
        revision: &'a Revision,
    ) -> impl Iterator<Item = Self> {
        let is_by_grub = signed_loader(node, Some(revision)).is_some();
        addressing.ways_to_boot(node).flat_map(move |(port, subnet, address)| {
            let sets = revision.profile.sets_for(node.firmware());
            sets.map(move |set| Self { port, address, subnet, addressing, revision, set, is_by_grub })
        })
    }

    fn documents_url(&self) -> String {
        self.url_of(FileRole::Document(""))
    }

    /// Before the server has an address a template can still be checked, against a stand-in.
    pub fn server(&self) -> IpAddr {
        self.subnet.server.unwrap_or(self.subnet.net.network())
    }

    /// Values such as `netmask` go with `ip`, also while a node that has one boots over IPv6.
    fn ip_subnet(&self) -> &Subnet {
        self.port
            .ip()
            .and_then(|ip| self.addressing.subnet_of(ip))
            .filter(|_| self.address.is_ipv6())
            .unwrap_or(self.subnet)
    }

    pub fn initrds(&self) -> impl Iterator<Item = FileRole<'static>> + use<> {
        (0..self.revision.profile.file_set(self.set).1.len()).map(FileRole::Initrd)
    }

    /// Without a leading slash.
    pub fn path_of(&self, role: FileRole<'_>) -> String {
        let is_shared = matches!(role, FileRole::Further(name) if !self.revision.profile.file_set(self.set).2.contains_key(name));
        self.revision.path_of(FilePlace { set: self.set.filter(|_| !is_shared), role })
    }

    pub fn url_of(&self, role: FileRole<'_>) -> String {
        format!("{}/{}", self.addressing.origin(self.server()), self.path_of(role))
    }
}

/// The folder of the shim and GRUB by which `node` boots `revision`, unless it does so by iPXE.
pub fn signed_loader<'a>(node: NodeRef<'a>, revision: Option<&'a Revision>) -> Option<&'a str> {
    node.loader()
        .or_else(|| revision?.profile.loader.as_ref().map(Loader::as_str))
        .filter(|&name| name != Loader::IPXE)
}

type Variable = (&'static str, fn(&Boot<'_>) -> Value);

fn text(value: Option<impl ToString>) -> Value {
    value.map_or(Value::UNDEFINED, |value| value.to_string().into())
}

const VARIABLES: &[Variable] = &[
    ("name", |boot| boot.port.node().name().into()),
    ("id", |boot| text(Some(boot.port.node().id()))),
    ("aliases", |boot| boot.port.node().aliases().collect()),
    ("interface", |boot| text(boot.port.interface_name())),
    ("mac", |boot| text(boot.port.mac())),
    ("ip", |boot| text(Some(boot.address).filter(IpAddr::is_ipv4).or(boot.port.ip().map(IpAddr::V4)))),
    ("ipv6", |boot| text(boot.port.ipv6())),
    ("netmask", |boot| text(ipv4(boot.ip_subnet().net.netmask()))),
    ("prefix", |boot| boot.ip_subnet().net.prefix_len().into()),
    ("router", |boot| text(boot.ip_subnet().router)),
    ("arch", |boot| text(boot.revision.profile.architecture_of(boot.set))),
    ("bmc_ip", |boot| text(boot.port.node().bmc().and_then(PortRef::ip))),
    ("labels", |boot| Value::from_pairs(boot.port.node().labels())),
    ("vars", |boot| Value::from_pairs(boot.port.node().vars())),
    ("groups", |boot| boot.port.node().groups().map(|name| &**name).collect()),
    ("facts", |boot| Value::from_pairs(boot.port.node().derived_labels())),
    ("gres", |boot| {
        let line = |one: &Gres| {
            Value::from_pairs([
                ("name", text(Some(one.name))),
                ("count", one.count.into()),
                ("file", text(one.file.as_ref())),
            ])
        };
        boot.port.node().traits().gres.iter().map(line).collect()
    }),
    ("domain", |boot| boot.addressing.domain.as_str().into()),
    ("server", |boot| text(Some(Boot { subnet: boot.ip_subnet(), ..*boot }.server()))),
    ("server_url", |boot| boot.addressing.origin(boot.server()).into()),
    ("profile", |boot| (*boot.revision.profile.name).into()),
    ("revision", |boot| boot.revision.number.into()),
    ("files", |boot| {
        let names = [None, boot.set].into_iter().flat_map(|set| boot.revision.profile.file_set(set).2.keys());
        Value::from_pairs(names.map(|name| (&**name, boot.url_of(FileRole::Further(name)))))
    }),
    ("documents", |boot| {
        Value::from_pairs(
            boot.revision.profile.documents().map(|(name, _)| (name, boot.url_of(FileRole::Document(name)))),
        )
    }),
    ("documents_url", |boot| boot.documents_url().into()),
    ("phone_home_url", |boot| format!("{}/{PHONE_HOME_PATH}", boot.addressing.origin(boot.server())).into()),
];

struct Template {
    environment: Environment<'static>,
    /// Only the values that the template names are computed.
    used: Vec<Variable>,
}

impl Template {
    fn compile(source: &str, steps: u64, prepare: fn(&mut Environment<'static>)) -> Result<Self, String> {
        let source = bounds::bounded(source)?;
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_fuel(Some(steps));
        environment.set_debug(true);
        bounds::install(&mut environment);
        prepare(&mut environment);
        let invalid = |error: minijinja::Error| format!("is not a valid template: {}", describe(&error));
        environment.add_template_owned(TEMPLATE, source).map_err(invalid)?;
        let mut named = environment.get_template(TEMPLATE).map_err(invalid)?.undeclared_variables(false);
        let used = VARIABLES.iter().filter(|(name, _)| named.remove(*name)).copied().collect();
        if let Some(unknown) =
            named.iter().filter(|name| !environment.globals().any(|(global, _)| global == *name)).min()
        {
            let known: Vec<&str> = VARIABLES.iter().map(|(name, _)| *name).collect();
            return Err(format!("uses `{unknown}`, but the values are: {}", known.join(", ")));
        }
        Ok(Self { environment, used })
    }

    fn is_constant(&self) -> bool {
        self.used.is_empty()
    }

    /// Only a constant one can do without a `boot`.
    fn render(&self, boot: Option<&Boot<'_>>) -> Result<Captured<'_>, String> {
        let values =
            Value::from_pairs(self.used.iter().filter_map(|(name, value_of)| Some((*name, value_of(boot?)))));
        let template = self.environment.get_template(TEMPLATE).map_err(|error| error.to_string())?;
        template.render_captured(values).map_err(|error| match (error.kind(), error.range()) {
            (ErrorKind::UndefinedError, Some(range)) => {
                format!("has no value for `{}`", bounds::as_written(expression_at(template.source(), range)))
            }
            (ErrorKind::OutOfFuel, _) => "is past the limit of work and size".into(),
            _ => format!("fails: {}", describe(&error)),
        })
    }
}

/// MiniJinja may point only at the filter or the attribute that met a missing value.
fn expression_at(source: &str, range: Range<usize>) -> &str {
    let pointed = source.get(range.clone()).unwrap_or_default();
    let before = source.get(..range.start).unwrap_or_default();
    let is_part = pointed.starts_with(['.', '[']) || before.trim_end().ends_with('|');
    let start = ["{{", "{%"].iter().filter_map(|opening| before.rfind(opening)).max().filter(|_| is_part);
    start.and_then(|start| source.get(start + 2..range.end)).map_or(pointed, str::trim)
}

fn describe(error: &minijinja::Error) -> String {
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    format!(
        "{}{detail}{}",
        error.kind(),
        error.line().map(|line| format!(", on line {line}")).unwrap_or_default()
    )
}

/// Tries profiles on many nodes, and compiles each one's documents only once.
#[derive(Default)]
pub struct Checker<'a>(HashMap<&'a str, Result<Vec<Document>, String>>);

impl<'a> Checker<'a> {
    fn documents(&mut self, live: &'a LiveProfile) -> Result<&[Document], String> {
        let compile = || {
            let compiled =
                live.revision.profile.templates.iter().map(|(name, source)| Document::compile(name, source));
            compiled.filter(|compiled| !compiled.as_ref().is_ok_and(Document::is_constant)).collect()
        };
        let documents = self.0.entry(live.name()).or_insert_with(compile);
        documents.as_deref().map_err(|cause| format!("profile {}: {cause}", live.name()))
    }

    /// What is wrong with the profile whichever node boots it.
    pub fn own_fault(&mut self, live: &'a LiveProfile) -> Option<String> {
        let of_cmdline = live.template_error().map(|cause| format!("profile {}: {cause}", live.name()));
        of_cmdline.or_else(|| self.documents(live).err())
    }

    pub fn fault(
        &mut self,
        live: &'a LiveProfile,
        node: NodeRef<'_>,
        addressing: &Addressing,
    ) -> Option<String> {
        let fault = self.documents(live).and_then(|documents| {
            Boot::all_of(node, addressing, &live.revision).try_for_each(|boot| {
                live.cmdline(&boot)?;
                documents.iter().try_for_each(|document| document.render(&boot).map(drop))
            })
        });
        fault.err()
    }
}
