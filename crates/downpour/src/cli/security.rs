//! The options that say who may reach a server, for `run` and the daemons alike.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use downpour_cluster::store::Store;
use downpour_cluster::tls::TlsFiles;
use downpour_engine::Error;
use downpour_gateway::auth::{Access, Digest, Grant, Kerberos, read_or_make_token};
use downpour_gateway::{Listener, Role};
use downpour_kerberos::Acceptor;
use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::{print, running};

const HEADING: &str = "Security";
const TOKEN_FILE: &str = "token";
const AUDIT_FILE: &str = "audit.log";

#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None)]
#[group(skip)]
pub struct TlsOptions {
    /// Use TLS, with this host's certificate chain in PEM form
    #[arg(long, value_name = "FILE", help_heading = HEADING, requires_all = ["tls_key", "tls_authority"])]
    tls_certificate: Option<PathBuf>,

    /// The certificate's private key
    #[arg(long, value_name = "FILE", help_heading = HEADING, requires = "tls_certificate")]
    tls_key: Option<PathBuf>,

    /// The authority that signs this host's certificate, and those of a cluster's other hosts
    #[arg(long, value_name = "FILE", help_heading = HEADING, requires = "tls_certificate")]
    tls_authority: Option<PathBuf>,
}

impl TlsOptions {
    /// Checks the files. Their paths hold in any working directory.
    pub fn files(&self) -> Result<Option<TlsFiles>, Failure> {
        let paths =
            [&self.tls_certificate, &self.tls_key, &self.tls_authority].map(|path| path.as_deref().map(absolute));
        let [Some(certificate), Some(key), Some(authority)] = paths else { return Ok(None) };
        let files = TlsFiles { certificate, key, authority };
        files.check().map(|()| Some(files)).map_err(Failure::Usage)
    }
}

#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None)]
#[group(skip)]
pub struct Options {
    /// The file with the token of admin, which is made if it is missing [default: `token` in the data folder, or for a job in ~/.local/state/downpour]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    token_file: Option<PathBuf>,

    /// Ask for a credential to read, even on loopback
    #[arg(long, help_heading = HEADING)]
    private_reads: bool,

    /// Let anyone call this DRPC function or view, with no credential; may be repeated
    #[arg(long, value_name = "FUNCTION", help_heading = HEADING)]
    open_drpc: Vec<String>,

    /// Another name by which clients address this host; may be repeated
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    allow_host: Vec<String>,

    #[command(flatten)]
    pub tls: TlsOptions,

    /// Accept Kerberos tickets for the principals in this keytab, such as HTTP/HOST
    #[arg(long, value_name = "FILE", help_heading = HEADING, requires = "kerberos_role")]
    kerberos_keytab: Option<PathBuf>,

    /// Give principals a role, as in ann@EXAMPLE.COM=admin or *@EXAMPLE.COM=read; may be repeated
    #[arg(long, value_name = "PRINCIPAL=ROLE", help_heading = HEADING, requires = "kerberos_keytab")]
    kerberos_role: Vec<Grant>,
}

/// The files with which this user's other commands get in.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LocalKeys {
    pub token_file: Option<PathBuf>,
    pub authority: Option<PathBuf>,
}

/// The token of all the jobs that this user runs by themselves.
pub fn jobs_token_file() -> Result<PathBuf, Error> {
    let folder = running::state_folder().map_err(|error| Error::new(format!("cannot keep a token: {error}")))?;
    Ok(folder.join(TOKEN_FILE))
}

fn absolute(path: &Path) -> PathBuf {
    path::absolute(path).unwrap_or_else(|_| path.into())
}

impl Options {
    /// For a job that runs by itself. It also runs for a user who has no place for a token.
    pub fn guard_job(&self, listener: Listener) -> Result<(Listener, LocalKeys), Failure> {
        let by_default = || {
            let made = jobs_token_file().and_then(|file| read_or_make_token(&file).map(|_| file));
            let warn = |error: &_| print::note(format!("warning: this job has no token; give --token-file: {error}"));
            made.inspect_err(warn).ok()
        };
        self.guard(listener, self.token_file.clone().or_else(by_default), Access::default())
    }

    /// For a nimbus, which keeps its token and its audit log in the folder `data`.
    pub fn guard_server(
        &self,
        listener: Listener,
        data: &Path,
        store: Arc<dyn Store>,
        thrift_anonymous: Option<Role>,
    ) -> Result<(Listener, LocalKeys), Failure> {
        let token_file = self.token_file.clone().unwrap_or_else(|| data.join(TOKEN_FILE));
        let audit_file = Some(absolute(&data.join(AUDIT_FILE)));
        self.guard(
            listener,
            Some(token_file),
            Access { store: Some(store), audit_file, thrift_anonymous, ..Access::default() },
        )
    }

    fn guard(
        &self,
        listener: Listener,
        token_file: Option<PathBuf>,
        base: Access,
    ) -> Result<(Listener, LocalKeys), Failure> {
        let (tls, token_file) = (self.tls.files()?, token_file.as_deref().map(absolute));
        let acceptor = self.kerberos_keytab.as_deref().map(Acceptor::new).transpose().map_err(Failure::Usage)?;
        let access = Access {
            admin_token: token_file.as_deref().map(read_or_make_token).transpose()?.as_deref().map(Digest::of),
            is_private: self.private_reads,
            hosts: self.allow_host.clone(),
            open_functions: self.open_drpc.clone(),
            kerberos: acceptor.map(|acceptor| Kerberos { acceptor, grants: self.kerberos_role.clone() }),
            ..base
        };
        if let Some(address) = listener.address_off_loopback() {
            let place = token_file.as_ref().map(|file| format!(", such as the token in {}", file.display()));
            print::note(format!("requests to {address} need a credential{}", place.unwrap_or_default()));
            if tls.is_none() {
                print::note("warning: tokens and data cross the network unencrypted; --tls-certificate turns TLS on");
            }
        }
        let listener = listener.tls(tls.as_ref())?.access(access);
        Ok((listener, LocalKeys { token_file, authority: tls.map(|files| files.authority) }))
    }
}
