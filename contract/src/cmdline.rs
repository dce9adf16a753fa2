//! The kernel command line: a template over one node's values.

use std::net::Ipv4Addr;

use minijinja::{Environment, UndefinedBehavior, Value};

use crate::addressing::{Addressing, Subnet};
use crate::inventory::PortRef;
use crate::model::{FileRole, Revision};

/// An x86 or ARM64 kernel keeps this many bytes and silently drops the rest.
const MAX_LEN: usize = 2047;
/// Compiling recurses once for each operator, so this also bounds its stack.
const MAX_TEMPLATE_LEN: usize = 4096;
const MAX_STEPS: u64 = 10_000;
const TEMPLATE: &str = "cmdline";

/// One boot of one node.
#[derive(Clone, Copy)]
pub struct Boot<'a> {
    /// The interface that it boots through.
    pub port: PortRef<'a>,
    pub subnet: &'a Subnet,
    pub addressing: &'a Addressing,
    pub revision: &'a Revision,
}

impl Boot<'_> {
    /// Before the server has an address a template can still be checked, against a stand-in.
    fn server(&self) -> Ipv4Addr {
        self.subnet.server.unwrap_or(Ipv4Addr::UNSPECIFIED)
    }

    pub fn url_of(&self, role: FileRole<'_>) -> String {
        format!("{}/{}", self.addressing.origin(self.server()), self.revision.path_of(role))
    }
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
    ("ip", |boot| text(boot.port.ip())),
    ("ipv6", |boot| text(boot.port.ipv6())),
    ("netmask", |boot| text(Some(boot.subnet.net.netmask()))),
    ("prefix", |boot| boot.subnet.net.prefix_len().into()),
    ("router", |boot| text(boot.subnet.router)),
    ("bmc_ip", |boot| text(boot.port.node().bmc().and_then(PortRef::ip))),
    ("labels", |boot| Value::from_pairs(boot.port.node().labels())),
    ("vars", |boot| Value::from_pairs(boot.port.node().vars())),
    ("domain", |boot| boot.addressing.domain.as_str().into()),
    ("server", |boot| text(Some(boot.server()))),
    ("server_url", |boot| boot.addressing.origin(boot.server()).into()),
    ("profile", |boot| (*boot.revision.profile.name).into()),
    ("revision", |boot| boot.revision.number.into()),
    ("files", |boot| {
        Value::from_pairs(
            boot.revision.profile.files.keys().map(|name| (&**name, boot.url_of(FileRole::Further(name)))),
        )
    }),
];

pub struct Cmdline {
    environment: Environment<'static>,
    /// Only the values that the template names are computed.
    used: Vec<Variable>,
}

impl Cmdline {
    pub fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MAX_TEMPLATE_LEN {
            return Err(format!("its command line template is longer than {MAX_TEMPLATE_LEN} bytes"));
        }
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_fuel(Some(MAX_STEPS));
        environment.set_debug(true);
        let describe = |error: minijinja::Error| format!("its command line is not a valid template: {error}");
        environment.add_template_owned(TEMPLATE, source.to_owned()).map_err(describe)?;
        let mut named = environment.get_template(TEMPLATE).map_err(describe)?.undeclared_variables(false);
        let used = VARIABLES.iter().filter(|(name, _)| named.remove(*name)).copied().collect();
        if let Some(unknown) =
            named.iter().filter(|name| !environment.globals().any(|(global, _)| global == *name)).min()
        {
            let known: Vec<&str> = VARIABLES.iter().map(|(name, _)| *name).collect();
            return Err(format!(
                "its command line uses `{unknown}`, but the values are: {}",
                known.join(", ")
            ));
        }
        let template = environment.get_template(TEMPLATE).map_err(describe)?;
        if template.undeclared_variables(false).is_empty() {
            words_of(&template.render(()).map_err(describe)?)
                .map_err(|cause| format!("its command line {cause}"))?;
        }
        Ok(Self { environment, used })
    }

    /// The whole line that the kernel gets, safe to place in a loader's script.
    pub fn render(&self, boot: &Boot<'_>) -> Result<String, String> {
        let values = Value::from_pairs(self.used.iter().map(|(name, value_of)| (*name, value_of(boot))));
        let template = self.environment.get_template(TEMPLATE).map_err(|error| error.to_string())?;
        let rendered = template.render(values).map_err(|error| match error.range() {
            Some(range) if error.kind() == minijinja::ErrorKind::UndefinedError => {
                format!("has no value for `{}`", template.source().get(range).unwrap_or_default())
            }
            _ => format!("fails: {error}"),
        })?;
        // A UEFI kernel finds only the initrds that its command line names.
        let initrds =
            (0..boot.revision.profile.initrds.len()).map(|at| format!("initrd={}", FileRole::Initrd(at)));
        let line =
            initrds.chain(words_of(&rendered)?.into_iter().map(String::from)).collect::<Vec<_>>().join(" ");
        if line.len() > MAX_LEN {
            return Err(format!("has {} bytes, and the kernel keeps only {MAX_LEN}", line.len()));
        }
        Ok(line)
    }
}

/// Splits at any white space, so no value can start a new line, and refuses what a loader would act on.
fn words_of(line: &str) -> Result<Vec<&str>, String> {
    let check = |word| match word {
        "||" | "&&" | ";" => {
            Err(format!("has a lone `{word}`, which iPXE would take as the end of the command"))
        }
        _ if word.starts_with('#') => Err(format!("has {word:?}, which iPXE would take as a comment")),
        _ if word.contains("${") => {
            Err(format!("has {word:?}, which iPXE would expand; use a value such as {{{{ mac }}}}"))
        }
        _ if word.starts_with("initrd=") => {
            Err(format!("has {word:?}, but rackboot names the initrds itself; leave it out"))
        }
        _ if !word.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Err(format!("has {word:?}, which is not plain ASCII"))
        }
        _ => Ok(word),
    };
    line.split_whitespace().map(check).collect()
}

/// The hosts from which a command line has the initrd fetch a root image or an installer.
pub fn root_hosts(line: &str) -> impl Iterator<Item = &str> {
    const KEYS: [&str; 9] = [
        "root",
        "netroot",
        "fetch",
        "url",
        "inst.repo",
        "inst.stage2",
        "inst.ks",
        "coreos.live.rootfs_url",
        "httproot",
    ];
    line.split(' ').filter_map(|word| {
        let (_, value) = word.split_once('=').filter(|(key, _)| KEYS.contains(key))?;
        let authority = value.split_once("://")?.1.split('/').next()?;
        authority.rsplit('@').next()?.split(':').next()
    })
}
