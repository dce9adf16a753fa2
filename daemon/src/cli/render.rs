//! `rackboot render`.

use std::fmt::Write;
use std::io::IsTerminal;

use anyhow::Result;
use clap::Args;
use rackboot_contract::api::Rendering;
use rackboot_contract::model::{Architecture, Name};

use super::client::Client;
use super::edits::target;
use super::output::{Format, plain};

#[derive(Args)]
pub struct Request {
    /// Its name, or one of its aliases or addresses
    node: String,
    /// Such as user-data. Without it: the boot script, and the names of the documents
    document: Option<String>,
    /// Preview this profile, in place of the node's own
    #[arg(long, value_name = "NAME")]
    profile: Option<Name>,
    /// Render a document for this architecture: x86_64 or arm64
    #[arg(long, value_name = "NAME")]
    arch: Option<Architecture>,
    #[command(flatten)]
    format: Format,
}

pub fn run(
    client: &Client,
    Request { node, document, profile, arch, format }: Request,
    out: &mut String,
) -> Result<()> {
    let arch = arch.map(|named| named.to_string());
    let query = [
        ("arch", arch.as_deref()),
        ("of", Some(&*node)),
        ("document", document.as_deref()),
        ("profile", profile.as_deref()),
    ];
    let query: Vec<_> = query.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    format.show(client.get("render", &query)?, describe, out)
}

fn describe(rendering: Rendering, out: &mut String) -> Result<()> {
    match (rendering.content, rendering.script) {
        // Anywhere else it is byte for byte what the node gets.
        (Some(content), _) if std::io::stdout().is_terminal() => {
            let shown =
                |line: &str| line.split('\t').map(|part| plain(part.into())).collect::<Vec<_>>().join("\t");
            return Ok(content.lines().try_for_each(|line| writeln!(out, "{}", shown(line)))?);
        }
        (Some(content), _) => return Ok(out.write_str(&content)?),
        (None, Some(script)) => out.push_str(&script),
        (None, None) => {
            writeln!(out, "# {}", target(rendering.profile.as_ref(), rendering.revision))?;
            rendering.cmdline.into_iter().try_for_each(|line| writeln!(out, "{line}"))?;
        }
    }
    if !rendering.documents.is_empty() {
        writeln!(out, "# documents: {}", plain(rendering.documents.join(", ")))?;
    }
    Ok(())
}
