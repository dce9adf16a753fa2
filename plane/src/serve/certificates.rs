//! The plane's own key, for controllers, and the site's certificate, for people.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rackboot_admin::tls;
use rackboot_contract::sync::PINNED_ALPN;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use crate::fleet::Identity;
use crate::plane::State;

const OWN: &str = "own";

#[derive(Debug)]
pub struct Certificates {
    own: Arc<CertifiedKey>,
    /// The site's chain and key.
    paths: Option<(PathBuf, PathBuf)>,
    site: Mutex<Option<Arc<CertifiedKey>>>,
}

fn certified(chain: &[u8], key: &[u8]) -> Result<CertifiedKey> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>()?;
    ensure!(!chain.is_empty(), "there is no PEM certificate");
    let key = PrivateKeyDer::from_pem_slice(key).context("there is no PEM key without a password")?;
    CertifiedKey::from_der(chain, key, &tls::provider()).context("the key does not fit the certificate")
}

/// The first start makes it. It is in the database, so all replicas and every restore have the same.
pub fn own(state: &State) -> Result<CertifiedKey> {
    let mut change = state.change()?;
    let identity = match change.draft.identities.get(OWN) {
        Some(identity) => identity.clone(),
        None => {
            let made = rcgen::generate_simple_self_signed(["rackboot-plane".into()])?;
            let identity = Identity { key: made.signing_key.serialize_pem(), certificate: made.cert.pem() };
            change.draft.put(OWN, identity.clone());
            change.commit("the plane", "made its key")?;
            identity
        }
    };
    certified(identity.certificate.as_bytes(), identity.key.as_bytes())
}

impl Certificates {
    pub fn new(own: CertifiedKey, paths: Option<(PathBuf, PathBuf)>) -> Result<Self> {
        let certificates = Self { own: Arc::new(own), paths, site: Mutex::default() };
        certificates.read_site().map(|()| certificates)
    }

    fn read_site(&self) -> Result<()> {
        let Some((chain, key)) = &self.paths else { return Ok(()) };
        let read =
            |path: &PathBuf| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let site = certified(&read(chain)?, &read(key)?)
            .with_context(|| format!("cannot use {} with {}", chain.display(), key.display()))?;
        *self.site.lock() = Some(Arc::new(site));
        Ok(())
    }

    pub fn reload(&self) {
        if let Err(error) = self.read_site() {
            tracing::warn!("{error:#}; the previous certificate stays in use");
        }
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let wants_pinned = hello.alpn().is_some_and(|mut names| names.any(|name| name == PINNED_ALPN));
        self.site.lock().clone().filter(|_| !wants_pinned).or_else(|| Some(self.own.clone()))
    }
}
