//! Whom the client trusts, and what it shows.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use downpour_engine::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

/// It may hold a key, so there is no `Debug`.
pub enum Pem {
    File(PathBuf),
    Text(String),
}

/// How much of a broker's certificate is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verify {
    Nothing,
    Authority,
    AuthorityAndHost,
}

pub struct Tls {
    /// By default the system's.
    pub authorities: Option<Pem>,
    /// A certificate and its key.
    pub identity: Option<(Pem, Pem)>,
    pub verify: Verify,
}

impl Pem {
    fn unusable(&self, what: &str, why: impl Display) -> Error {
        let name = match self {
            Self::File(path) => format!("kafka.ssl.{what}.location ({})", path.display()),
            Self::Text(_) => format!("kafka.ssl.{what}.pem"),
        };
        Error::new(format!("cannot use {name}: {why}"))
    }

    fn read(&self, what: &str) -> Result<Vec<u8>> {
        match self {
            Self::File(path) => std::fs::read(path).map_err(|error| self.unusable(what, error)),
            Self::Text(text) => Ok(text.clone().into()),
        }
    }

    fn certificates(&self, what: &str) -> Result<Vec<CertificateDer<'static>>> {
        let found = match self {
            Self::File(path) if path.is_dir() => rustls_native_certs::load_certs_from_paths(None, Some(path)).certs,
            _ => CertificateDer::pem_slice_iter(&self.read(what)?).collect::<Result<_, _>>().unwrap_or_default(),
        };
        if found.is_empty() { Err(self.unusable(what, "it holds no certificate in PEM form")) } else { Ok(found) }
    }
}

impl Tls {
    /// Reads the files.
    pub fn config(&self) -> Result<Arc<ClientConfig>> {
        let trusted = match &self.authorities {
            Some(authorities) => authorities.certificates("ca")?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let (provider, mut roots) = (rustls::crypto::aws_lc_rs::default_provider(), RootCertStore::empty());
        roots.add_parsable_certificates(trusted.iter().cloned());
        let pinned = if self.authorities.is_some() { trusted } else { Vec::new() };
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Arc::new(Verifier { roots, pinned, verify: self.verify, algorithms });
        let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
        let builder = builder.expect("the provider has both").dangerous().with_custom_certificate_verifier(verifier);
        let Some((certificate, key)) = &self.identity else { return Ok(builder.with_no_client_auth().into()) };
        // The parser's own error could quote the key.
        let secret = PrivateKeyDer::from_pem_slice(&key.read("key")?)
            .map_err(|_| key.unusable("key", "it holds no private key in PEM form without a passphrase"))?;
        let config = builder.with_client_auth_cert(certificate.certificates("certificate")?, secret);
        config.map(Arc::new).map_err(|error| certificate.unusable("certificate", error))
    }
}

#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    /// Those that the user has named. A broker may show one of them itself, as a self-signed one does.
    pinned: Vec<CertificateDer<'static>>,
    verify: Verify,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(shown)?;
        if self.verify != Verify::Nothing {
            match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, self.algorithms.all) {
                // That it calls itself an authority is found only once its dates have passed the check.
                Err(rustls::Error::InvalidCertificate(rustls::CertificateError::Other(_)))
                    if self.pinned.iter().any(|pinned| pinned == shown) => {}
                outcome => outcome?,
            }
        }
        if self.verify == Verify::AuthorityAndHost {
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, shown, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, shown, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
