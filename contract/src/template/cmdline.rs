//! The kernel command line.

use super::{Boot, Template};

/// An x86 or ARM64 kernel keeps this many bytes and silently drops the rest.
const MAX_LEN: usize = 2047;
const MAX_TEMPLATE_LEN: usize = 4096;
const MAX_STEPS: u64 = 10_000;

pub struct Cmdline(Template);

impl Cmdline {
    pub fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MAX_TEMPLATE_LEN {
            return Err(format!("its command line template is longer than {MAX_TEMPLATE_LEN} bytes"));
        }
        let checked = Template::compile(source, MAX_STEPS, |_| ()).and_then(|template| {
            if template.is_constant() {
                words_of(template.render(None)?.output())?;
            }
            Ok(Self(template))
        });
        checked.map_err(|cause| format!("its command line {cause}"))
    }

    /// The whole line that the kernel gets, safe to place in a loader's script.
    pub fn render(&self, boot: &Boot<'_>) -> Result<String, String> {
        let (rendered, profile) = (self.0.render(Some(boot))?.into_output(), &boot.revision.profile);
        let words = words_of(&rendered)?;
        // Under iPXE, a UEFI kernel finds only the initrds that its command line names.
        let initrds = boot.initrds().filter(|_| !boot.is_by_grub).map(|role| format!("initrd={role}"));
        // Releases of cloud-init before 24 take a URL only under this name.
        let source = (profile.is_nocloud_source() && !words.iter().any(|word| word.starts_with("ds=")))
            .then(|| format!("ds=nocloud-net;s={}", boot.documents_url()));
        let line =
            initrds.chain(words.into_iter().map(String::from)).chain(source).collect::<Vec<_>>().join(" ");
        if line.len() > MAX_LEN {
            return Err(format!("has {} bytes, and the kernel keeps only {MAX_LEN}", line.len()));
        }
        if boot.is_by_grub {
            grub_arguments(&line)?;
        }
        Ok(line)
    }
}

/// The words from which GRUB makes `line` again. It puts a backslash before each quote or backslash in a word, and
/// quotes around a word with a space. The kernel reads `"a=b c"` as it does `a="b c"`.
pub fn grub_arguments(line: &str) -> Result<String, String> {
    let mut is_quoted = false;
    let words = line.split(|letter| {
        is_quoted ^= letter == '"';
        letter == ' ' && !is_quoted
    });
    let argument = |word: &str| {
        let (key, value) =
            word.split_once("=\"").map_or(("", word.strip_prefix('"')), |(key, rest)| (key, Some(rest)));
        let bare = match value.and_then(|value| value.strip_suffix('"')) {
            Some(value) if key.is_empty() => value.into(),
            Some(value) => format!("{key}={value}"),
            None => word.to_owned(),
        };
        match bare.contains(['"', '\'', '\\']) {
            true => Err(format!("has {word:?}, in which GRUB would change a quote or backslash")),
            false => Ok(format!(" '{bare}'")),
        }
    };
    words.filter(|word| !word.is_empty()).map(argument).collect()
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

/// The hosts from which a command line has the initrd fetch a root image, an installer or its configuration.
pub fn root_hosts(line: &str) -> impl Iterator<Item = &str> {
    const KEYS: [&str; 11] = [
        "root",
        "ds",
        "netroot",
        "fetch",
        "url",
        "inst.repo",
        "inst.stage2",
        "inst.ks",
        "coreos.live.rootfs_url",
        "httproot",
        "metal.server",
    ];
    line.split(' ').filter_map(|word| {
        let (_, value) = word.split_once('=').filter(|(key, _)| KEYS.contains(key))?;
        let (scheme, rest) = value.split_once("://")?;
        let authority = if scheme.ends_with("s3") { "s3.amazonaws.com" } else { rest.split('/').next()? };
        let host = authority.rsplit('@').next()?;
        if host.starts_with('[') { host.split_inclusive(']').next() } else { host.split(':').next() }
    })
}
