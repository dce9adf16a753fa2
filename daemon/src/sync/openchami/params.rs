//! A boot record's parameters as a command line of ours, pointing at local copies.

use std::collections::BTreeMap;

use rackboot_contract::model::Key;
use rackboot_netboot::boot::COPIES_FOLDER;
use rackboot_netboot::config::OpenchamiConfig;
use url::Url;

use super::lists::{BootList, BootRecord};

/// The parameters whose URL is an image that the initrd loads.
const IMAGE_KEYS: [&str; 4] = ["root", "fetch", "metal.server", "coreos.live.rootfs_url"];
const SCHEMES: [&str; 3] = ["http://", "https://", "s3://"];
const CLOUD_INIT_PORT: u16 = 27777;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    Text(String),
    /// A template's expression.
    Value(String),
}

/// The URLs of a profile's files.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Images {
    pub kernel: String,
    pub initrd: Option<String>,
    pub files: BTreeMap<Key, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Line(Vec<Piece>);

pub(super) struct Boot {
    pub images: Images,
    pub line: Line,
    /// If the node is sent to our copies of its documents: the address that the record had for them, if any.
    pub seed: Option<Option<String>>,
}

impl Line {
    fn text(&mut self, text: &str) {
        self.0.push(Piece::Text(text.into()));
    }

    fn value(&mut self, expression: &str) {
        self.0.push(Piece::Value(expression.into()));
    }

    /// Fills in what iPXE would have.
    fn with_settings(&mut self, mut text: &str) -> Result<(), String> {
        while let Some((before, rest)) = text.split_once("${") {
            let (setting, after) = rest.split_once('}').unwrap_or((rest, ""));
            self.text(before);
            self.value(match setting.rsplit('/').next().unwrap_or_default() {
                "mac" => "mac",
                "mac:hexhyp" => "mac | replace(':', '-')",
                "ip" => "ip",
                "netmask" => "netmask",
                "gateway" => "router | default('')",
                "hostname" => "name",
                _ => return Err(format!("${{{setting:.60}}} cannot be filled in without the boot service")),
            });
            text = after;
        }
        self.text(text);
        Ok(())
    }

    fn seed(&mut self) {
        self.value("server_url");
        self.text(&format!("/{COPIES_FOLDER}"));
    }

    fn joined(&self, mut piece: impl FnMut(&Piece) -> String) -> String {
        self.0.iter().map(&mut piece).collect::<String>().trim().into()
    }

    pub fn template(&self) -> String {
        self.joined(|piece| match piece {
            Piece::Text(text) => text.replace('{', "{{ '{' }}"),
            Piece::Value(expression) => format!("{{{{ {expression} }}}}"),
        })
    }

    /// For many nodes that each have their own: the text of a variable, and then [`Line::template_over`].
    pub fn variable(&self, expressions: &mut Vec<String>) -> String {
        self.joined(|piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Value(expression) => {
                let known = expressions.iter().position(|other| other == expression);
                expressions.extend(known.is_none().then(|| expression.clone()));
                format!("@value{}@", known.unwrap_or(expressions.len() - 1))
            }
        })
    }

    pub fn template_over(variable: &str, expressions: &[String]) -> String {
        let steps = expressions
            .iter()
            .enumerate()
            .map(|(number, value)| format!(" | replace('@value{number}@', {value})"));
        format!("{{{{ vars.{variable}{} }}}}", steps.collect::<String>())
    }
}

fn file_url(text: &str, list: &BootList) -> Result<String, String> {
    let text = text.trim();
    let from_path =
        || Url::parse(&list.url).ok()?.join(text).ok().filter(|_| text.starts_with('/')).map(String::from);
    let whole = SCHEMES.iter().any(|scheme| text.starts_with(scheme)).then(|| text.to_owned());
    let url = whole.or_else(from_path).filter(|url| !url.contains("${"));
    url.ok_or_else(|| {
        format!(
            "{:?} is not an http, https or s3 URL that can be copied",
            rackboot_admin::s3::without_secrets(text)
        )
    })
}

/// It keeps the file's own name, by whose ending some initrds tell its kind.
fn key_for(url: &str, taken: &BTreeMap<Key, String>) -> Key {
    let name = url.split('?').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    let own = name.parse().ok().filter(|key| is_plain && !taken.contains_key(key));
    own.unwrap_or_else(|| format!("image-{}", taken.len()).parse().expect("that is a key"))
}

/// Nodes reach the server by another address than we do, so it is known by its looks too.
fn is_sites_server(seed: &str, config: &OpenchamiConfig) -> bool {
    let Ok(seed) = Url::parse(seed) else { return false };
    let configured = [Some(&config.url), config.cloud_init_url.as_ref()]
        .into_iter()
        .flatten()
        .filter_map(|url| Url::parse(url).ok());
    ["cloud-init", "metadata-service"].contains(&seed.path().trim_matches('/'))
        || seed.port() == Some(CLOUD_INIT_PORT)
        || configured.into_iter().any(|own| own.origin() == seed.origin())
}

impl Boot {
    pub fn of(record: &BootRecord, list: &BootList, config: &OpenchamiConfig) -> Result<Self, String> {
        let initrd = Some(&record.initrd).filter(|url| !url.trim().is_empty()).map(|url| file_url(url, list));
        let mut images = Images {
            kernel: file_url(&record.kernel, list)?,
            initrd: initrd.transpose()?,
            files: BTreeMap::new(),
        };
        let (mut line, mut seed) = (Line(Vec::new()), None);
        for word in record.params.split_whitespace().filter(|word| !word.starts_with("initrd=")) {
            let (key, value) = word.split_once('=').unwrap_or((word, ""));
            let url = value.strip_prefix("live:").unwrap_or(value);
            let source = [";s=", ";seedfrom="].into_iter().find_map(|mark| Some(value.split_once(mark)?.1));
            let source = source.map(|rest| rest.split_at(rest.find(';').unwrap_or(rest.len())));
            line.text(" ");
            if IMAGE_KEYS.contains(&key)
                && SCHEMES.iter().any(|scheme| url.starts_with(scheme))
                && !url.ends_with('/')
            {
                let file = key_for(url, &images.files);
                line.text(&word[..word.len() - url.len()]);
                line.value(&format!("files['{file}']"));
                images.files.insert(file, file_url(url, list)?);
            } else if let Some((url, rest)) =
                source.filter(|(url, _)| key == "ds" && config.cloud_init && is_sites_server(url, config))
            {
                line.with_settings(&word[..word.len() - url.len() - rest.len()])?;
                line.seed();
                line.with_settings(rest)?;
                seed = Some(Some(url.trim_end_matches('/').to_owned()));
            } else {
                line.with_settings(word)?;
            }
        }
        let lacks = |key: &str| !record.params.split_whitespace().any(|word| word.starts_with(key));
        let additions = [
            ("xname=", "", "labels.xname", list.is_bss),
            ("nid=", "", "labels.nid | default('')", list.is_bss),
            ("BOOTIF=", "01-", "mac | replace(':', '-')", true),
        ];
        for (key, start, value, _) in
            additions.into_iter().filter(|(key, .., is_added)| *is_added && lacks(key))
        {
            line.text(&format!(" {key}{start}"));
            line.value(value);
        }
        if list.is_bss && config.cloud_init && lacks("ds=") {
            line.text(" ds=nocloud-net;s=");
            line.seed();
            seed = Some(None);
        }
        Ok(Self { images, line, seed })
    }
}
