//! Starts a process, and sees that neither it nor what it starts outlives the host.
//!
//! On Unix the child runs in a process group of its own, so Ctrl-C reaches only the host, which then stops cleanly.
//! A small shell leads the group and waits on a pipe from the host. However the host ends, the pipe closes and the
//! shell kills the group. On Windows a job object does the same, as the host holds its only handle.

use std::io;
#[cfg(windows)]
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
#[cfg(windows)]
use windows_sys::Win32::System::JobObjects as jobs;

use crate::Program;

pub struct Process {
    pub child: Child,
    group: Group,
    pub pid_folder: TempDir,
}

impl Process {
    /// On Linux the child dies with the calling thread, which must therefore last as long as the child.
    pub fn start(program: &Program) -> io::Result<Self> {
        let (name, arguments) = program.arguments.split_first().ok_or_else(|| io::Error::other("it has no name"))?;
        let mut command = match &program.folder {
            Some(folder) if Path::new(name).components().count() > 1 => {
                Command::new(std::path::absolute(folder.join(name))?)
            }
            // A virtual environment there has no python3.exe, and the system's only opens the app store.
            _ if cfg!(windows) && name == "python3" => Command::new("python"),
            _ => Command::new(name),
        };
        command.args(arguments).envs(&program.environment);
        if let (Some(added), Some(own)) = (program.environment.get("PATH"), std::env::var_os("PATH")) {
            let folders = std::env::split_paths(&own).chain(std::env::split_paths(added));
            command.env("PATH", std::env::join_paths(folders).map_err(io::Error::other)?);
        }
        if let Some(folder) = &program.folder {
            command.current_dir(folder);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let pid_folder = tempfile::Builder::new().prefix("downpour-pids-").tempdir()?;
        let (child, group) = Group::spawn(&mut command, pid_folder.path())?;
        Ok(Self { child, group, pid_folder })
    }

    /// Its exit status, if it ends within `patience`.
    pub fn wait(&mut self, patience: Duration) -> Option<ExitStatus> {
        let deadline = Instant::now() + patience;
        loop {
            match self.child.try_wait() {
                Ok(None) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(2)),
                status => return status.ok().flatten(),
            }
        }
    }

    /// Asks it to end.
    pub fn terminate(&mut self) {
        self.group.terminate();
    }

    pub fn kill(&mut self) {
        self.group.kill();
        let _ = self.child.kill();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let _ = self.child.wait();
    }
}

/// The shell that leads the group. Until it is reaped, no other group can get its id. A system without a shell has
/// no group, and relies on the child's parent-death signal.
#[cfg(unix)]
struct Group(Option<Child>);

#[cfg(unix)]
impl Group {
    const WATCH: &str = r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$1"; kill -s KILL 0"#;

    fn spawn(command: &mut Command, pid_folder: &Path) -> io::Result<(Child, Self)> {
        use std::os::unix::process::CommandExt;

        let mut watch = Command::new("/bin/sh");
        watch.args(["-c", Self::WATCH, "downpour-watch"]).arg(pid_folder).process_group(0);
        let group = match watch.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Self(None),
            leader => Self(Some(leader?)),
        };
        command.process_group(group.0.as_ref().map_or(0, |leader| leader.id() as i32));
        // This also covers a child that leaves the group.
        #[cfg(target_os = "linux")]
        // SAFETY: `prctl` is safe to call between fork and exec.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
                Ok(())
            })
        };
        Ok((command.spawn()?, group))
    }

    fn signal(&self, signal: i32) {
        if let Some(leader) = &self.0 {
            // SAFETY: `killpg` touches no memory, and the id is that of our own child, which has not been reaped.
            unsafe { libc::killpg(leader.id() as i32, signal) };
        }
    }

    fn terminate(&self) {
        self.signal(libc::SIGTERM);
    }

    fn kill(&self) {
        self.signal(libc::SIGKILL);
    }
}

#[cfg(unix)]
impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        let _ = self.0.as_mut().map(Child::wait);
    }
}

/// A job object, whose processes are killed when it is closed.
#[cfg(windows)]
struct Group(OwnedHandle);

#[cfg(windows)]
impl Group {
    fn spawn(command: &mut Command, _: &Path) -> io::Result<(Child, Self)> {
        use std::os::windows::process::CommandExt;

        use windows_sys::Win32::System::Threading::CREATE_NEW_PROCESS_GROUP;

        let group = Self::new()?;
        let mut child = command.creation_flags(CREATE_NEW_PROCESS_GROUP).spawn()?;
        // SAFETY: both handles are open.
        if unsafe { jobs::AssignProcessToJobObject(group.0.as_raw_handle(), child.as_raw_handle()) } == 0 {
            let error = io::Error::last_os_error();
            // One that has ended already cannot join, and its last words will say more.
            if !matches!(child.try_wait(), Ok(Some(_))) {
                let _ = child.kill();
                return Err(error);
            }
        }
        Ok((child, group))
    }

    fn new() -> io::Result<Self> {
        // SAFETY: both arguments may be null, and nothing else owns the result, which is null or an open handle.
        let job = unsafe { HandleOrNull::from_raw_handle(jobs::CreateJobObjectW(std::ptr::null(), std::ptr::null())) };
        let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;
        let mut limits = jobs::JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = jobs::JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        let (kind, bytes) = (jobs::JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the handle is open, and `limits` is of that kind and size.
        match unsafe { jobs::SetInformationJobObject(job.as_raw_handle(), kind, (&raw const limits).cast(), bytes) } {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(Self(job)),
        }
    }

    /// Windows has no request to end, beyond the end of the child's input.
    fn terminate(&self) {}

    fn kill(&self) {
        // SAFETY: the handle is open.
        unsafe { jobs::TerminateJobObject(self.0.as_raw_handle(), 1) };
    }
}
