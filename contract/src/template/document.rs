//! A profile's documents, in which a node's values stay text.
//!
//! A template is rendered with a marker in place of each value. That skeleton holds only what its author wrote, so it
//! shows what kind of document this is and where each value stands. Then the values go in, each as its place demands.

use std::cell::RefCell;

use minijinja::Environment;
use minijinja::syntax::SyntaxConfig;

use super::slots::{self, Slot, Slots};
use super::yaml::Outline;
use super::{Boot, Template};
use crate::model::Profile;

const MAX_STEPS: u64 = 100_000;
const MAX_LEN: usize = 1 << 20;

/// What cloud-init asks for, each with what stands in if a profile has only the others. It would wait on a missing one.
const NOCLOUD: [(&str, &str); 4] = [
    ("meta-data", "instance-id: {{ id }}\nlocal-hostname: {{ name }}\n"),
    ("user-data", "#cloud-config\n{}\n"),
    ("vendor-data", ""),
    ("network-config", ""),
];

/// Slurm's list of a node's healthy accelerators. Every profile has it.
const GRES_CONF: (&str, &str) = (
    "gres.conf",
    "{% for one in gres %}Name={{ one.name }} \
     {% if one.file is defined %}File={{ one.file }}{% else %}Count={{ one.count }} Flags=CountOnly{% endif %}\n{% endfor %}",
);

impl Profile {
    pub(super) fn is_nocloud_source(&self) -> bool {
        NOCLOUD.iter().any(|(name, _)| self.templates.contains_key(*name))
    }

    /// Each document's name and template.
    pub fn documents(&self) -> impl Iterator<Item = (&str, &str)> {
        let stand_ins = NOCLOUD
            .into_iter()
            .filter(|_| self.is_nocloud_source())
            .chain([GRES_CONF])
            .filter(|(name, _)| !self.templates.contains_key(*name));
        self.templates.iter().map(|(name, source)| (&**name, &**source)).chain(stand_ins)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Yaml,
    Json,
    Xml,
    Ipxe,
    Script,
    /// What cloud-init takes apart or renders again. It may turn out to be YAML or a script.
    Mixed,
    Text,
}

impl Kind {
    fn of(name: &str, skeleton: &str) -> Self {
        let (first_line, name) =
            (skeleton.trim_start().lines().next().unwrap_or_default(), name.to_ascii_lowercase());
        match name.rsplit_once('.').map_or("", |(_, ending)| ending) {
            ending if ending == "ipxe" || first_line.starts_with("#!ipxe") => Self::Ipxe,
            _ if first_line.starts_with("#!") => Self::Script,
            _ if first_line.replace(' ', "") == "##template:jinja" => Self::Mixed,
            _ if first_line.starts_with("#cloud-config") || first_line.starts_with("---") => Self::Yaml,
            _ if ["meta-data", "network-config", "autoinstall"].contains(&&*name)
                || first_line.starts_with("autoinstall:") =>
            {
                Self::Yaml
            }
            "yaml" | "yml" => Self::Yaml,
            ending if ["json", "ign"].contains(&ending) || is_json(skeleton) => Self::Json,
            ending if ending == "xml" || first_line.starts_with('<') => Self::Xml,
            ending if ending == "sh" || name.starts_with("grub") => Self::Script,
            _ if ["user-data", "vendor-data"].contains(&&*name) => Self::Mixed,
            _ => Self::Text,
        }
    }
}

/// A bracket alone also starts an INI file.
fn is_json(skeleton: &str) -> bool {
    let start = skeleton.trim_start();
    start.starts_with('{')
        || start.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', '[', '"']))
}

/// Inside other quotes, those that `| quote` adds are only letters, or end the others.
fn check_quoting(skeleton: &str, slots: &Slots) -> Result<(), String> {
    let check = |slot: &Slot| match slot {
        Slot::Quoted(text) if !is_word(text.trim_matches('\'')) => {
            Err("has `| quote` inside quotes, where it protects nothing; remove those".to_owned())
        }
        _ => Ok("".into()),
    };
    for line in skeleton.lines() {
        let (mut open, mut letters) = (None, line.char_indices());
        while let Some((at, letter)) = letters.next() {
            match (open, letter) {
                (None | Some((_, '"')), '\\') => drop(letters.next()),
                (None, '"' | '\'') => open = Some((at, letter)),
                // A command's output starts its quoting anew.
                (Some((_, '"')), '(') if line[..at].ends_with('$') => break,
                (Some((start, mark)), _) if mark == letter => {
                    open = slots.replace(&line[start..at], check).map(|_| None)?
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn has_late_header(skeleton: &str) -> bool {
    let is_remark =
        |line: &&str| line.is_empty() || *line == "---" || (line.starts_with('#') && !line.starts_with("#!"));
    let mut remarks = skeleton.trim_start().lines().map(str::trim_end).take_while(is_remark);
    let may_lead = |first: &str| first == "#cloud-config" || first.replace(' ', "") == "##template:jinja";
    remarks.next().is_some_and(|first| !may_lead(first)) && remarks.any(|line| line == "#cloud-config")
}

pub struct Document {
    name: String,
    template: Template,
    /// Most nodes give the same skeleton, which then need not be parsed again.
    last: RefCell<Option<(String, Outline)>>,
}

fn prepare(environment: &mut Environment<'static>) {
    let syntax = SyntaxConfig::builder().keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("the delimiters are the usual ones"));
    slots::install(environment);
}

impl Document {
    pub fn compile(name: &str, source: &str) -> Result<Self, String> {
        let compile = || {
            slots::check_source(source)?;
            let document = Self {
                name: name.into(),
                template: Template::compile(source, MAX_STEPS, prepare)?,
                last: RefCell::default(),
            };
            if document.template.is_constant() {
                document.fill(None)?;
            }
            Ok(document)
        };
        compile().map_err(|cause: String| format!("its template {name} {cause}"))
    }

    /// Whether it is the same for all nodes, and so was checked when it was compiled.
    pub fn is_constant(&self) -> bool {
        self.template.is_constant()
    }

    pub fn render(&self, boot: &Boot<'_>) -> Result<String, String> {
        self.fill(Some(boot)).map_err(|cause| {
            format!("template {} of profile {} {cause}", self.name, boot.revision.profile.name)
        })
    }

    fn fill(&self, boot: Option<&Boot<'_>>) -> Result<String, String> {
        let rendered = self.template.render(boot)?;
        let (skeleton, none) = (rendered.output(), Slots::default());
        let slots = rendered.state().get_extension::<Slots>().unwrap_or(&none);
        if matches!(&*self.name, "user-data" | "vendor-data") && has_late_header(skeleton) {
            return Err(
                "has lines above #cloud-config, so cloud-init would ignore it; put that line first".into()
            );
        }
        let text = match Kind::of(&self.name, skeleton) {
            kind @ (Kind::Yaml | Kind::Json) => {
                let mut last = self.last.borrow_mut();
                let outline = match last.take().filter(|(known, _)| known == skeleton) {
                    Some(known) => last.insert(known),
                    None => last.insert((skeleton.into(), Outline::of(skeleton, kind == Kind::Json)?)),
                };
                outline.1.fill(skeleton, slots)?
            }
            Kind::Xml => slots
                .replace(skeleton, |slot| in_xml(slot, skeleton.contains("<![CDATA[")).map(Into::into))?,
            kind => {
                if matches!(kind, Kind::Script | Kind::Mixed) {
                    check_quoting(skeleton, slots)?;
                }
                slots.replace(skeleton, |slot| in_line(kind, slot).map(Into::into))?
            }
        };
        if text.len() > MAX_LEN { Err(format!("gives more than {} MiB", MAX_LEN >> 20)) } else { Ok(text) }
    }
}

fn is_plain(text: &str) -> bool {
    text.chars().all(|letter| letter.is_alphanumeric() || " _-.:/=,+@%".contains(letter))
}

/// After `NAME=`, a second word is a command.
fn is_word(text: &str) -> bool {
    is_plain(text) && !text.contains(' ')
}

/// Escapes mean nothing in a CDATA section, so a document that has one can take no value that needs them.
fn in_xml(slot: &Slot, has_cdata: bool) -> Result<String, String> {
    const ESCAPES: [(char, &str); 5] =
        [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&apos;")];
    let text = in_line(Kind::Text, slot)?;
    let escaped =
        ESCAPES.iter().fold(text.to_owned(), |text, (letter, escape)| text.replace(*letter, escape));
    let is_safe =
        if matches!(slot, Slot::Quoted(_)) { !text.contains(['&', '<', '>']) } else { escaped == text };
    match has_cdata {
        true if is_safe => Ok(text.into()),
        true => Err(format!(
            "has CDATA, and the value {:?}, which is markup; `| b64encode` could carry it",
            format!("{text:.60}")
        )),
        false => Ok(escaped),
    }
}

/// A value as it may stand in a script or in other text.
fn in_line(kind: Kind, slot: &Slot) -> Result<&str, String> {
    let text = slot.text();
    let refuse = |cause: &str| Err(format!("has the value {:?}, which {cause}", format!("{text:.60}")));
    let (is_plain, is_word) = (is_plain(text), is_word(text));
    match (kind, slot) {
        _ if text.contains(|letter| letter != '\t' && slots::is_special(letter)) => {
            refuse("has a line break or a control character; `| b64encode` could carry it")
        }
        (Kind::Text, _) if text.ends_with('\\') => refuse("would join the next line to its own"),
        (Kind::Ipxe, _) if !is_plain => refuse("iPXE could act on"),
        (Kind::Mixed, _) if ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening)) => {
            refuse("cloud-init would take for a template; `| b64encode` could carry it")
        }
        (Kind::Mixed, Slot::Text(_)) if !is_word || text.contains(',') || text.ends_with(':') => refuse(
            "could add a key or a command; pass it through `| tojson` in YAML, or `| quote` in a script",
        ),
        (Kind::Script, Slot::Text(_) | Slot::Data(_)) if !is_word => {
            refuse("a script could act on; pass it through `| quote`")
        }
        _ => Ok(text),
    }
}
