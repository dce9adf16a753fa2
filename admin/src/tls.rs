//! Trusting a server by its key. Names and dates play no part, so no clock and no renewal can lock a client out.

use std::sync::Arc;

use rackboot_contract::model::Digest;
use rackboot_contract::sync::PINNED_ALPN;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use crate::secret::digest_of;

/// The message of the handshake's error when the key is another.
pub const WRONG_KEY: &str = "its key is not the one in the token";

/// Which servers a client accepts.
#[derive(Debug, Clone, Copy)]
pub enum Trust {
    Pin(Digest),
    /// Also a certificate for the server's name from one of the system's roots.
    PinOrRoots(Digest),
    Roots,
    /// The connection is private, but to whoever answers.
    Anyone,
}

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

pub fn pin_of(certificate: &CertificateDer<'_>) -> Result<Digest, Error> {
    Ok(digest_of(ParsedCertificate::try_from(certificate)?.subject_public_key_info()))
}

pub fn client_config(trust: Trust) -> ClientConfig {
    let provider = provider();
    let mut config = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .expect("the provider has both versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { trust, provider }))
        .with_no_client_auth();
    if let Trust::Pin(_) = trust {
        config.alpn_protocols = vec![b"http/1.1".into(), PINNED_ALPN.into()];
    }
    config
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    provider: Arc<CryptoProvider>,
}

impl Verifier {
    /// Anyone can show a copy of the pinned certificate.
    fn unproven(&self, error: Error) -> Error {
        if let Trust::Pin(_) = self.trust { Error::General(WRONG_KEY.into()) } else { error }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.trust {
            Trust::Anyone => Ok(ServerCertVerified::assertion()),
            Trust::Pin(pin) | Trust::PinOrRoots(pin) if pin_of(certificate)? == pin => {
                Ok(ServerCertVerified::assertion())
            }
            Trust::Pin(_) => Err(Error::General(WRONG_KEY.into())),
            // Loading the roots takes longer than most commands do, so it waits until here.
            Trust::PinOrRoots(_) | Trust::Roots => rustls_platform_verifier::Verifier::new(
                self.provider.clone(),
            )?
            .verify_server_cert(certificate, chain, name, ocsp, now),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, &self.provider.signature_verification_algorithms)
            .map_err(|error| self.unproven(error))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &self.provider.signature_verification_algorithms)
            .map_err(|error| self.unproven(error))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
