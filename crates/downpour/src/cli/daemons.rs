//! `downpour server`, `nimbus` and `supervisor`: the first is the other two in one process, with a store of its own.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use downpour_cluster::nimbus::HOST_TIMEOUT;
use downpour_cluster::store::{self, Embedded, Store};
use downpour_cluster::supervisor::Offer;
use downpour_cluster::tls::TlsFiles;
use downpour_cluster::{Control, Nimbus, Setup, SharedStorage, Supervisor, make_data_folder};
use downpour_engine::Error;
use downpour_gateway::{Backend, Gateway, Listener, Role};

use super::execute::{address, duration, place, remote, shared_storage};
use super::failure::Failure;
use super::interrupt::Interrupt;
use super::running::{self, Announcement};
use super::{UserCode, print, security};

const SERVER_SLOTS: usize = 16;
const SUPERVISOR_SLOTS: usize = 4;
/// Beats come every second.
const HOST_TIMEOUT_MIN: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct ServerArguments {
    /// The folder for its store, its token, and jobs' files, logs and checkpoints [default: ~/.local/state/downpour/server]
    #[arg(long, value_name = "FOLDER", env = "DOWNPOUR_DATA")]
    data: Option<PathBuf>,

    /// Keep artifacts, checkpoints and savepoints in this folder, or at this s3:// or hdfs:// URL [default: `storage` in the data folder]
    #[arg(long, value_name = "PLACE", value_parser = place)]
    storage: Option<PathBuf>,

    #[command(flatten)]
    host: HostOptions,

    /// At Ctrl-C or SIGTERM leave the jobs running, for the next server on this data folder to adopt
    #[arg(long)]
    keep_workers: bool,

    #[command(flatten)]
    gateway: GatewayOptions,
}

#[derive(clap::Args)]
pub struct NimbusArguments {
    #[command(flatten)]
    cluster: ClusterOptions,

    /// Move the workers of a host that has been silent for this long [default: 5s]
    #[arg(long, value_name = "TIME", value_parser = host_timeout)]
    host_timeout: Option<Duration>,

    #[command(flatten)]
    gateway: GatewayOptions,
}

#[derive(clap::Args)]
pub struct SupervisorArguments {
    #[command(flatten)]
    cluster: ClusterOptions,

    #[command(flatten)]
    host: HostOptions,

    /// At Ctrl-C or SIGTERM stop the workers and have their jobs move, rather than leave them to be adopted
    #[arg(long)]
    stop_workers: bool,

    #[command(flatten)]
    tls: security::TlsOptions,
}

#[derive(clap::Args)]
struct ClusterOptions {
    /// The cluster's store: etcd://HOST:PORT,HOST:PORT/PREFIX or zk://…
    #[arg(long, value_name = "URL", env = "DOWNPOUR_STORE", hide_env_values = true)]
    store: String,

    /// Where all hosts keep artifacts, checkpoints and savepoints: a shared folder, or an s3:// or hdfs:// URL
    #[arg(long, value_name = "PLACE", env = "DOWNPOUR_STORAGE", hide_env_values = true, value_parser = place)]
    storage: PathBuf,

    /// This daemon's own folder [default: ~/.local/state/downpour/nimbus or …/supervisor]
    #[arg(long, value_name = "FOLDER", env = "DOWNPOUR_DATA")]
    data: Option<PathBuf>,
}

#[derive(clap::Args)]
struct HostOptions {
    /// The name or address of this machine on which workers listen, and by which other hosts reach them
    #[arg(long, value_name = "NAME", env = "DOWNPOUR_HOST", default_value = "127.0.0.1")]
    host: String,

    /// How many workers this host can have [default: 4 for a supervisor, 16 for a server]
    #[arg(long, value_name = "N", env = "DOWNPOUR_SLOTS")]
    slots: Option<usize>,

    /// The first of its ports there: one for logs, and two for each slot [default: 6700, or the next run that is free]
    #[arg(long, value_name = "PORT", env = "DOWNPOUR_FIRST_PORT")]
    port: Option<u16>,
}

#[derive(clap::Args)]
struct GatewayOptions {
    /// Serve the web UI and HTTP at HOST:PORT [default: 127.0.0.1:8080 or the next free port]
    #[arg(long, value_name = "ADDRESS", env = "DOWNPOUR_LISTEN", value_parser = address)]
    listen: Option<String>,

    /// Also answer Storm's DRPC clients, over Thrift, at HOST:PORT; they expect the port 3772
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    drpc: Option<String>,

    /// Also answer Storm's Nimbus clients, over Thrift, at HOST:PORT; they expect the port 6627
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    thrift: Option<String>,

    /// Give Thrift clients that do not log in this role: read, operate or admin
    #[arg(long, value_name = "ROLE", requires = "thrift")]
    thrift_anonymous: Option<Role>,

    #[command(flatten)]
    security: security::Options,
}

fn host_timeout(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|time| *time >= HOST_TIMEOUT_MIN).ok_or("give 3s or more")
}

pub fn server(arguments: &ServerArguments, user_code: &UserCode) -> Result<(), Failure> {
    let (interrupt, data) = (Interrupt::watch(), data_folder(arguments.data.as_deref(), "server")?);
    let store = Embedded::open(data.join("store")).map_err(|error| Error::new(error.to_string()))?;
    let storage = arguments.storage.clone().unwrap_or_else(|| data.join("storage"));
    let setup = setup(Arc::new(store), &storage, data, arguments.gateway.security.tls.files()?)?;
    let listeners = arguments.gateway.bind()?;
    let supervisor = arguments.host.start(&setup, SERVER_SLOTS)?;
    // Its only host is silent only if the machine is very busy.
    let nimbus = arguments.gateway.start(listeners, setup, Duration::from_secs(60), user_code)?;
    wait(&interrupt);
    drop(nimbus);
    end(supervisor, !arguments.keep_workers);
    Ok(())
}

pub fn nimbus(arguments: &NimbusArguments, user_code: &UserCode) -> Result<(), Failure> {
    let interrupt = Interrupt::watch();
    let setup = arguments.cluster.setup("nimbus", arguments.gateway.security.tls.files()?)?;
    let host_timeout = arguments.host_timeout.unwrap_or(HOST_TIMEOUT);
    let _nimbus = arguments.gateway.start(arguments.gateway.bind()?, setup, host_timeout, user_code)?;
    wait(&interrupt);
    Ok(())
}

pub fn supervisor(arguments: &SupervisorArguments) -> Result<(), Failure> {
    let interrupt = Interrupt::watch();
    let setup = arguments.cluster.setup("supervisor", arguments.tls.files()?)?;
    let supervisor = arguments.host.start(&setup, SUPERVISOR_SLOTS)?;
    if arguments.host.is_loopback() {
        print::note("only this machine can reach its workers; in a cluster of several, give it --host");
    }
    wait(&interrupt);
    end(supervisor, arguments.stop_workers);
    Ok(())
}

fn data_folder(given: Option<&Path>, role: &str) -> Result<PathBuf, Failure> {
    let folder = given.map_or_else(|| Ok(running::state_folder()?.join(role)), std::path::absolute);
    let folder = folder.map_err(|error| Error::new(format!("there is no data folder: {error}")).hint("give --data"))?;
    make_data_folder(&folder)?;
    Ok(folder)
}

fn setup(store: Arc<dyn Store>, storage: &Path, data: PathBuf, tls: Option<TlsFiles>) -> Result<Setup, Failure> {
    // A daemon's many short-lived threads would leave more and more of them resident.
    downpour_engine::allow_huge_pages(false);
    let open = |url: &str| {
        // Workers wait an outage out. A daemon has somebody to tell.
        let separator = if url.contains('?') { '&' } else { '?' };
        let patience =
            if url.contains("retryTimeout=") { String::new() } else { format!("{separator}retryTimeout=10s") };
        shared_storage(Path::new(&format!("{url}{patience}"))).map_err(|failure| match failure {
            Failure::Failed(error) | Failure::Usage(error) => error,
            other => Error::new(format!("cannot open the storage: {other:?}")),
        })
    };
    let storage = match remote(storage)? {
        Some(url) => SharedStorage::url(&url.to_string(), Arc::new(open)),
        None => SharedStorage::folder(storage),
    };
    let executable = std::env::current_exe().map_err(|error| Error::new(format!("cannot find downpour: {error}")))?;
    Ok(Setup { store, storage, data, executable, tls })
}

/// Nimbuses that listen on all addresses would otherwise all be listed as 127.0.0.1.
fn url_for_others(gateway: &Gateway) -> String {
    match host_name().filter(|_| gateway.address().ip().is_unspecified()) {
        Some(name) => gateway.url().replacen("127.0.0.1", &name, 1).replacen("[::1]", &name, 1),
        None => gateway.url(),
    }
}

#[cfg(unix)]
fn host_name() -> Option<String> {
    let mut name = [0_u8; 256];
    // SAFETY: it writes no more bytes than it is told that the buffer has.
    let is_known = unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) } == 0;
    Some(std::ffi::CStr::from_bytes_until_nul(&name).ok().filter(|_| is_known)?.to_string_lossy().into())
}

#[cfg(not(unix))]
fn host_name() -> Option<String> {
    std::env::var("COMPUTERNAME").ok()
}

fn wait(interrupt: &Interrupt) {
    let (sender, receiver) = mpsc::channel();
    interrupt.then(move || sender.send(()).unwrap_or_default());
    let _ = receiver.recv();
}

fn end(supervisor: Supervisor, stops_workers: bool) {
    if stops_workers {
        supervisor.leave();
        print::note("its workers have stopped; their jobs resume from their checkpoints");
    } else {
        print::note("its workers go on; started again on the same data folder, it adopts them");
    }
}

impl ClusterOptions {
    fn setup(&self, role: &str, tls: Option<TlsFiles>) -> Result<Setup, Failure> {
        let store = store::open(&self.store, tls.as_ref());
        let store = store.map_err(|error| Failure::Usage(Error::new(error.to_string())))?;
        setup(store, &self.storage, data_folder(self.data.as_deref(), role)?, tls)
    }
}

impl HostOptions {
    fn is_loopback(&self) -> bool {
        self.host.parse().map_or(self.host == "localhost", |address: IpAddr| address.is_loopback())
    }

    fn start(&self, setup: &Setup, slots: usize) -> Result<Supervisor, Failure> {
        let offer = Offer { host: self.host.clone(), port: self.port, slots: self.slots.unwrap_or(slots) };
        offer.check().map_err(Failure::Usage)?;
        let supervisor = Supervisor::start(setup.clone(), &offer)?;
        print::note(supervisor.describe());
        if !self.is_loopback() && setup.tls.is_none() {
            print::note("warning: records and logs cross the network unencrypted; --tls-certificate turns TLS on");
        }
        Ok(supervisor)
    }
}

/// Bound first, so that a busy port starts nothing.
struct Listeners {
    http: Listener,
    drpc: Option<Listener>,
    thrift: Option<Listener>,
}

/// A nimbus and its gateway, which end in this order.
struct Serving {
    _announcement: Option<Announcement>,
    _gateway: Gateway,
    _nimbus: Nimbus,
}

impl GatewayOptions {
    fn bind(&self) -> Result<Listeners, Error> {
        Ok(Listeners {
            http: self.listen.as_deref().map_or_else(Listener::bind_default, Listener::bind)?,
            drpc: self.drpc.as_ref().map(|address| Listener::bind_for("--drpc", address)).transpose()?,
            thrift: self.thrift.as_ref().map(|address| Listener::bind_for("--thrift", address)).transpose()?,
        })
    }

    fn start(
        &self,
        listeners: Listeners,
        setup: Setup,
        timeout: Duration,
        code: &UserCode,
    ) -> Result<Serving, Failure> {
        let (http, keys) =
            self.security.guard_server(listeners.http, &setup.data, Arc::clone(&setup.store), self.thrift_anonymous)?;
        let control = Control::new(setup).map_err(Error::from)?;
        let gateway = Gateway::start(http, Backend::from(control.clone()).with_scripts(code.scripts()))?;
        let nimbus = Nimbus::start(&control, url_for_others(&gateway), timeout)?;
        if let Some(drpc) = listeners.drpc {
            print::note(format!("answering DRPC over Thrift at {}", gateway.serve_drpc(drpc)?));
        }
        if let Some(thrift) = listeners.thrift {
            print::note(format!("answering Storm's Nimbus clients over Thrift at {}", gateway.serve_nimbus(thrift)?));
        }
        keys.token_file.iter().for_each(|file| print::note(format!("the token of admin is in {}", file.display())));
        let announcement = Announcement::server(&gateway.url(), keys).inspect_err(|error| {
            print::note(format!("warning: other commands will need --server, as this one cannot be listed: {error}"));
        });
        print::note(format!("taking jobs at {}", gateway.url()));
        Ok(Serving { _announcement: announcement.ok(), _gateway: gateway, _nimbus: nimbus })
    }
}
