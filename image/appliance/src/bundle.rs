//! An update is a tar file: a manifest, its SSH signature, and then the files whose sums it lists.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rackboot_admin::artifacts::{self, Artifacts};
use rackboot_contract::api::Artifact;
use serde::Deserialize;

use crate::machine::feed;

const MANIFEST: &str = "manifest.toml";
const SIGNATURE: &str = "manifest.toml.sig";
/// What is signed for another purpose with the same key does not count.
const PURPOSE: &str = "rackboot-update";
const MAX_TEXT_LEN: u64 = 64 << 10;

#[derive(Deserialize)]
pub struct Manifest {
    pub version: String,
    files: BTreeMap<String, Artifact>,
}

fn small_member<R: Read>(members: &mut tar::Entries<'_, R>, name: &str) -> Option<Vec<u8>> {
    let (member, mut bytes) = (members.next()?.ok()?, Vec::new());
    (*member.path_bytes() == *name.as_bytes()).then_some(())?;
    member.take(MAX_TEXT_LEN).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// Reads no further than the signature unless one of `signers` made it and `accepts` passes the manifest.
pub fn unpack(
    bundle: impl Read,
    signers: &Path,
    folder: &Path,
    accepts: impl FnOnce(&Manifest) -> Result<()>,
) -> Result<Manifest> {
    let mut archive = tar::Archive::new(bundle);
    // Raw, so that nothing unsigned can ask for memory with a long name.
    let mut members = archive.entries()?.raw(true);
    let text = small_member(&mut members, MANIFEST).context("it is not an update for this appliance")?;
    let signature = tempfile::NamedTempFile::new()?;
    fs::write(&signature, small_member(&mut members, SIGNATURE).context("it is not signed")?)?;
    let [signers, signature] = [signers, signature.path()].map(Path::to_string_lossy);
    feed(
        &["ssh-keygen", "-Y", "verify", "-I", PURPOSE, "-n", PURPOSE, "-f", &signers, "-s", &signature],
        &text,
    )
    .context("it was altered, or is signed with a key that this image does not trust")?;
    let mut manifest: Manifest = toml::from_slice(&text)?;
    accepts(&manifest)?;
    Artifacts::at(folder.into()).check_room_for(manifest.files.values().map(|file| file.size).sum())?;

    for member in members {
        let member = member.context("it is cut short or damaged")?;
        let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        let signed = manifest
            .files
            .remove(&name)
            .with_context(|| format!("it holds {name:?}, which is not signed"))?;
        let mut file = File::create_new(folder.join(&name))?;
        let found = artifacts::hash(member.take(signed.size), |piece| file.write_all(piece))?;
        ensure!(found.size == signed.size, "it is cut short, in {name}");
        ensure!(found.sha256 == signed.sha256, "it was altered or damaged, in {name}");
    }
    match manifest.files.keys().next() {
        Some(name) => bail!("it is cut short, before {name}"),
        None => Ok(manifest),
    }
}

#[cfg(test)]
mod tests {
    use rackboot_admin::disk::append;
    use rackboot_admin::secret::digest_of;

    use super::*;
    use crate::machine::run;

    #[test]
    fn only_what_a_trusted_key_signed_as_an_update_is_unpacked() {
        let keys = tempfile::tempdir().unwrap();
        let place = |name: &str| keys.path().join(name).display().to_string();
        for key in ["own", "other"] {
            run(&["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", &place(key)]).unwrap();
        }
        fs::write(place("signers"), format!("{PURPOSE} {}", fs::read_to_string(place("own.pub")).unwrap()))
            .unwrap();
        let manifest =
            &*format!("version = '2'\nfiles.root = {{ size = 4, sha256 = '{}' }}", digest_of("good"));
        let sign = |key, purpose| {
            feed(&["ssh-keygen", "-Y", "sign", "-f", &place(key), "-n", purpose], manifest.as_bytes())
                .unwrap()
        };
        let (own, other, for_mail) = (sign("own", PURPOSE), sign("other", PURPOSE), sign("own", "mail"));
        let outcome = |members: &[(&str, &str)]| {
            let (mut archive, folder) = (tar::Builder::new(Vec::new()), tempfile::tempdir().unwrap());
            members.iter().for_each(|(name, text)| {
                append(&mut archive, name, text.len() as u64, text.as_bytes()).unwrap()
            });
            match unpack(
                &*archive.into_inner().unwrap(),
                place("signers").as_ref(),
                folder.path(),
                |_| Ok(()),
            ) {
                Ok(manifest) => manifest.version + &fs::read_to_string(folder.path().join("root")).unwrap(),
                Err(error) => error.to_string(),
            }
        };
        let (listed, signed, root) = ((MANIFEST, manifest), (SIGNATURE, &*own), ("root", "good"));
        let newer = manifest.replace("'2'", "'3'");
        for (members, expected) in [
            (&[listed, signed, root][..], "2good"),
            (&[root], "it is not an update"),
            (&[listed, root], "it is not signed"),
            (&[listed, (SIGNATURE, &other), root], "it was altered, or is signed with a key"),
            (&[listed, (SIGNATURE, &for_mail), root], "it was altered, or"),
            (&[(MANIFEST, &newer), signed, root], "it was altered, or"),
            (&[listed, signed, ("root", "evil")], "it was altered or damaged, in root"),
            (&[listed, signed, ("root", "go")], "it is cut short, in root"),
            (&[listed, signed], "it is cut short, before root"),
            (&[listed, signed, root, ("more", "")], "it holds \"more\", which is not signed"),
            (&[listed, signed, root, ("root", "evil")], "it holds \"root\", which is not signed"),
        ] {
            assert!(outcome(members).starts_with(expected), "{expected}: {}", outcome(members));
        }
    }
}
