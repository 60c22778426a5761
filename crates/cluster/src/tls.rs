//! TLS settings from PEM files, for servers and clients alike.
//!
//! The files are read when a setting is made, so a renewed certificate counts from the next start. Every error names
//! the file at fault.

use std::fmt::Display;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use downpour_engine::{Error, Result};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use ureq::config::ConfigBuilder;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

pub use crate::worker::TlsFiles;

impl TlsFiles {
    /// For a server whose clients prove who they are in another way, as with a token. It does not read `authority`.
    pub fn server(&self) -> Result<Arc<ServerConfig>> {
        self.server_with(WebPkiClientVerifier::no_client_auth())
    }

    /// For a server that admits only clients with a certificate from `authority`.
    pub fn mutual_server(&self) -> Result<Arc<ServerConfig>> {
        let verifier = WebPkiClientVerifier::builder_with_provider(roots(&self.authority)?.into(), provider()).build();
        self.server_with(verifier.map_err(|error| unusable("authority", &self.authority, error))?)
    }

    /// For a client that trusts `authority` alone, and shows its certificate to servers that ask for one.
    pub fn client(&self) -> Result<Arc<ClientConfig>> {
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.expect("the provider has both versions").with_root_certificates(roots(&self.authority)?);
        Ok(Arc::new(builder.with_client_cert_resolver(self.identity()?)))
    }

    /// Reads all three files, so that a wrong one is found at the start and not at the first connection.
    pub fn check(&self) -> Result<()> {
        self.client().map(drop)
    }

    fn server_with(&self, clients: Arc<dyn ClientCertVerifier>) -> Result<Arc<ServerConfig>> {
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.expect("the provider has both versions").with_client_cert_verifier(clients);
        Ok(Arc::new(builder.with_cert_resolver(self.identity()?)))
    }

    fn identity(&self) -> Result<Arc<SingleCertAndKey>> {
        let chain = certificates("certificate", &self.certificate)?;
        let key = PrivateKeyDer::from_pem_slice(&read("key", &self.key)?).map_err(|_| self.no_key())?;
        match CertifiedKey::from_der(chain, key, &provider()) {
            Ok(identity) => Ok(Arc::new(identity.into())),
            Err(rustls::Error::InconsistentKeys(_)) => {
                Err(unusable("key", &self.key, format_args!("it does not belong to {}", self.certificate.display())))
            }
            Err(error @ rustls::Error::InvalidCertificate(_)) => Err(unusable("certificate", &self.certificate, error)),
            Err(error) => Err(unusable("key", &self.key, error)),
        }
    }

    /// The parser's own error could quote the key.
    fn no_key(&self) -> Error {
        unusable("key", &self.key, "it holds no private key in PEM form without a passphrase")
    }

    /// For tests and trials: has the `openssl` command make `NAME.pem` and `NAME.key` in a folder, valid for 30 days
    /// for these host names and IP addresses. All in one folder share its authority, `ca.pem`, made by the first call.
    pub fn make_for_trial(folder: &Path, name: &str, hosts: &[&str]) -> Result<Self> {
        let new = |name: &str, options: &[&str]| {
            let mut openssl = Command::new("openssl");
            openssl.current_dir(folder).args(options);
            openssl.args("-x509 -nodes -days 30 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1".split(' '));
            openssl.args(["-subj", &format!("/CN={name}"), "-keyout", &format!("{name}.key")]);
            match openssl.args(["-out", &format!("{name}.pem")]).output() {
                Ok(made) if made.status.success() => Ok(()),
                Ok(made) => Err(Error::new(format!("openssl failed: {}", String::from_utf8_lossy(&made.stderr)))),
                Err(error) => Err(Error::new(format!("cannot run openssl in {}: {error}", folder.display()))),
            }
        };
        let authority = folder.join("ca.pem");
        if !authority.exists() {
            new("ca", &["req"])?;
        }
        let kind = |host: &str| if host.parse::<std::net::IpAddr>().is_ok() { "IP" } else { "DNS" };
        let names: Vec<_> = hosts.iter().map(|host| format!("{}:{host}", kind(host))).collect();
        let (names, leaf) = (format!("subjectAltName={}", names.join(",")), "basicConstraints=critical,CA:FALSE");
        new(name, &["req", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", &names, "-addext", leaf])?;
        Ok(Self { certificate: folder.join(format!("{name}.pem")), key: folder.join(format!("{name}.key")), authority })
    }
}

/// The beginning of an HTTP client for the cluster's own servers; add time limits, then `.build().new_agent()`.
///
/// With `files` it is as [`TlsFiles::client`]. It carries secrets, so it follows no redirect and uses no proxy. A
/// status such as 404 is an answer, not an error.
pub fn agent(files: Option<&TlsFiles>) -> Result<ConfigBuilder<AgentScope>> {
    let Some(files) = files else { return agent_trusting(None) };
    files.check()?;
    let key = PrivateKey::from_pem(&read("key", &files.key)?).map_err(|_| files.no_key())?;
    let identity = ClientCert::new_with_certs(&for_agent("certificate", &files.certificate)?, key);
    agent_with(Some(&files.authority), Some(identity))
}

/// As [`agent`], for a client that has no certificate. It trusts `authority`, or else those that the system does.
pub fn agent_trusting(authority: Option<&Path>) -> Result<ConfigBuilder<AgentScope>> {
    agent_with(authority, None)
}

fn agent_with(authority: Option<&Path>, identity: Option<ClientCert>) -> Result<ConfigBuilder<AgentScope>> {
    let trusted = match authority {
        Some(authority) => roots(authority).and_then(|_| for_agent("authority", authority))?.into(),
        None => RootCerts::PlatformVerifier,
    };
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider());
    let tls = tls.root_certs(trusted).client_cert(identity).build();
    Ok(ureq::Agent::config_builder().tls_config(tls).proxy(None).max_redirects(0).http_status_as_error(false))
}

/// The name that the certificate of the server at `HOST:PORT` must bear.
pub fn server_name(address: &str) -> Result<ServerName<'static>> {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    ServerName::try_from(host.to_owned())
        .map_err(|_| Error::new(format!("\"{host}\" is neither a host name nor an IP address, which TLS needs")))
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn roots(path: &Path) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates("authority", path)? {
        roots.add(certificate).map_err(|error| unusable("authority", path, error))?;
    }
    Ok(roots)
}

fn for_agent(role: &str, path: &Path) -> Result<Vec<Certificate<'static>>> {
    Ok(certificates(role, path)?.iter().map(|der| Certificate::from_der(der).to_owned()).collect())
}

fn certificates(role: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(&read(role, path)?).collect::<Result<Vec<_>, pem::Error>>() {
        Ok(all) if all.is_empty() => Err(unusable(role, path, "it holds no certificate in PEM form")),
        Ok(all) => Ok(all),
        Err(_) => Err(unusable(role, path, "its PEM form is damaged")),
    }
}

fn read(role: &str, path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| unusable(role, path, error))
}

fn unusable(role: &str, path: &Path, why: impl Display) -> Error {
    Error::new(format!("cannot use {} as the TLS {role}: {why}", path.display()))
}
