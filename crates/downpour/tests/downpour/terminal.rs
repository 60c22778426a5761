//! Runs a command on a real pseudo-terminal, types into it, and reads an emulated screen.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::support::wait_for;

pub const CTRL_C: &str = "\x03";
pub const COLUMNS: u16 = 160;
const ROWS: u16 = 200;
const CURSOR_QUERY: &[u8] = b"\x1b[6n";

/// A process on a terminal of its own, killed when dropped.
pub struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<vt100::Parser>>,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let (mut ours, mut theirs) = (0, 0);
        let mut size = libc::winsize { ws_row: ROWS, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the pointers are to live locals, and the two new descriptors have no other owner.
        let ends = unsafe {
            assert_eq!(libc::openpty(&raw mut ours, &raw mut theirs, null_mut(), null_mut(), &raw mut size), 0);
            [File::from_raw_fd(ours), File::from_raw_fd(theirs)]
        };
        // Copies are closed on exec, so that other tests' processes do not hold this terminal open.
        let [keyboard, device] = ends.map(|end| end.try_clone().unwrap());
        command.env("TERM", "xterm").env_remove("NO_COLOR");
        command.stdin(device.try_clone().unwrap()).stdout(device.try_clone().unwrap()).stderr(device);
        // SAFETY: both calls are safe between fork and exec. They make Ctrl-C a signal, as on any terminal.
        unsafe {
            command.pre_exec(|| match libc::setsid() >= 0 && libc::ioctl(0, libc::TIOCSCTTY as _, 0) == 0 {
                true => Ok(()),
                false => Err(io::Error::last_os_error()),
            });
        }
        let screen = Arc::new(Mutex::new(vt100::Parser::new(ROWS.try_into().unwrap(), COLUMNS.try_into().unwrap(), 0)));
        let (line, shared) = (keyboard.try_clone().unwrap(), Arc::clone(&screen));
        std::thread::spawn(move || emulate(&line, &shared));
        Self { child: command.spawn().unwrap(), keyboard, screen }
    }

    pub fn press(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn until(&self, what: &str, is_there: impl Fn(&str) -> bool) -> String {
        let started = Instant::now();
        wait_for(what, || {
            let contents = self.screen.lock().screen().contents();
            assert!(started.elapsed() < Duration::from_secs(60), "no {what:?} on the screen:\n{contents}");
            is_there(contents.trim_end()).then_some(contents)
        })
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        self.until(text, |screen| screen.contains(text))
    }

    #[track_caller]
    pub fn shows_last(&self, text: &str) -> String {
        self.until(text, |screen| screen.ends_with(text))
    }

    pub fn screen(&self) -> vt100::Screen {
        self.screen.lock().screen().clone()
    }

    /// Presses keys that must end the process well.
    #[track_caller]
    pub fn leave(mut self, keys: &str) {
        self.press(keys);
        assert!(wait_for("the process to end", || self.child.try_wait().unwrap()).success());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Draws what the process writes, and tells it where the cursor is when it asks.
fn emulate(mut line: &File, screen: &Mutex<vt100::Parser>) {
    let (mut buffer, mut recent) = ([0; 4096], [0; CURSOR_QUERY.len()]);
    while let Ok(length @ 1..) = line.read(&mut buffer) {
        let mut screen = screen.lock();
        for &byte in &buffer[..length] {
            screen.process(&[byte]);
            recent.rotate_left(1);
            recent[CURSOR_QUERY.len() - 1] = byte;
            if recent == CURSOR_QUERY {
                let (row, column) = screen.screen().cursor_position();
                let _ = line.write_all(format!("\x1b[{};{}R", row + 1, column + 1).as_bytes());
            }
        }
    }
}
