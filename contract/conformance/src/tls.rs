//! TLS as a controller speaks it: it trusts one key, and ignores names and dates.

use std::net::TcpStream;
use std::sync::Arc;

use anyhow::{Context, Result};
use reqwest::Url;
use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme, SupportedProtocolVersion,
};
use sha2::{Digest, Sha256};

use crate::expect::PATIENCE;

pub const PINNED_ALPN: &str = "rackboot-pinned";

#[derive(Debug)]
struct Pinned {
    pin: [u8; 32],
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let key = Sha256::digest(ParsedCertificate::try_from(certificate)?.subject_public_key_info());
        if key[..] == self.pin {
            return Ok(ServerCertVerified::assertion());
        }
        Err(Error::General(format!("expected the key {}, got {}", hex::encode(self.pin), hex::encode(key))))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

pub fn config(pin: [u8; 32], versions: &[&'static SupportedProtocolVersion]) -> Result<ClientConfig> {
    let provider = aws_lc_rs::default_provider();
    let verifier = Pinned { pin, algorithms: provider.signature_verification_algorithms };
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(versions)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec!["http/1.1".into(), PINNED_ALPN.into()];
    // A resumed session would prove no key.
    config.resumption = Resumption::disabled();
    Ok(config)
}

/// Makes one handshake, and gives the ALPN name that the plane chose.
pub fn handshake(url: &str, config: ClientConfig) -> Result<Option<String>> {
    let url = Url::parse(url)?;
    let host = url.host_str().context("the URL has no host")?.trim_matches(['[', ']']).to_owned();
    let mut socket = TcpStream::connect(&*url.socket_addrs(|| None)?)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let mut connection = ClientConnection::new(config.into(), host.try_into()?)?;
    while connection.is_handshaking() {
        connection.complete_io(&mut socket)?;
    }
    Ok(connection.alpn_protocol().map(|name| String::from_utf8_lossy(name).into_owned()))
}

/// Whether a handshake failed because the plane turned it down, and not over the plane's key.
pub fn was_declined(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref()?.downcast_ref());
    matches!(cause, None | Some(Error::AlertReceived(_) | Error::PeerIncompatible(_)))
}
