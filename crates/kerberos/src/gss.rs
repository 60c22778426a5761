//! Safe wrappers of GSSAPI's names, credentials and contexts, which free what they hold.

use std::ffi::{CString, c_int};
use std::ptr::{null, null_mut};

use downpour_engine::Error;

use crate::Failure;
use crate::library::{Buffer, Functions, Handle, Oid, Set, Settings, functions};

/// 1.2.840.113554.1.2.2
pub const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
/// 1.2.840.48018.1.2.2, which Windows has for it.
const KERBEROS_OF_WINDOWS: &[u8] = b"\x2a\x86\x48\x82\xf7\x12\x01\x02\x02";
/// 1.3.6.1.5.5.2
pub const SPNEGO: &[u8] = b"\x2b\x06\x01\x05\x05\x02";
/// 1.2.840.113554.1.2.2.1: a name such as `ann@EXAMPLE.COM`.
pub const PRINCIPAL: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
/// 1.2.840.113554.1.2.1.4: a name such as `HTTP@host`.
pub const SERVICE_AT_HOST: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";

/// Mutual authentication, ordered messages and their integrity, which SASL asks for.
const FLAGS: u32 = 2 | 8 | 32;
const CONTINUE_NEEDED: u32 = 1;
const FOREVER: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub enum Usage {
    Initiate = 1,
    Accept = 2,
}

fn oid(bytes: &'static [u8]) -> Oid {
    Oid { length: bytes.len() as u32, bytes: bytes.as_ptr() }
}

fn lend(bytes: &[u8]) -> Buffer {
    Buffer { length: bytes.len(), bytes: bytes.as_ptr() }
}

/// Makes a call that may fill a buffer. Gives its status, and a copy of the buffer.
fn invoke(gss: &Functions, function: impl FnOnce(&mut u32, &mut Buffer) -> u32) -> (u32, u32, Vec<u8>) {
    let (mut minor, mut output) = (0, Buffer { length: 0, bytes: null() });
    let major = function(&mut minor, &mut output);
    if output.bytes.is_null() {
        return (major, minor, Vec::new());
    }
    // SAFETY: the library has allocated so many bytes, and they are freed once, after the copy.
    unsafe {
        let copy = std::slice::from_raw_parts(output.bytes, output.length).to_vec();
        (gss.gss_release_buffer)(&mut 0, &mut output);
        (major, minor, copy)
    }
}

/// As [`invoke`]. Gives whether the exchange is complete, and the buffer.
fn call(gss: &Functions, function: impl FnOnce(&mut u32, &mut Buffer) -> u32) -> Result<(bool, Vec<u8>), Failure> {
    let (major, minor, output) = invoke(gss, function);
    if major <= CONTINUE_NEEDED {
        return Ok((major != CONTINUE_NEEDED, output));
    }
    let describe = |status, kind| {
        // SAFETY: every pointer is to a live local.
        let display = |minor: &mut _, text: &mut _| unsafe {
            (gss.gss_display_status)(minor, status, kind, null(), &mut 0, text)
        };
        String::from_utf8_lossy(&invoke(gss, display).2).replace(char::is_control, "")
    };
    let detail =
        Some(describe(minor, 2)).filter(|text| minor != 0 && !matches!(&text[..], "" | "Success" | "Unknown error"));
    Err(Failure::of_status(major, minor, detail.unwrap_or_else(|| describe(major, 1))))
}

pub struct Name(Handle, &'static Functions);

// SAFETY: GSSAPI's objects may be used by any thread, one at a time. None of these types is `Sync`.
unsafe impl Send for Name {}

impl Name {
    pub fn new(text: &str, kind: &'static [u8]) -> Result<Self, Failure> {
        let gss = functions()?;
        let mut name = Self(null_mut(), gss);
        // SAFETY: every pointer is to a live local.
        call(gss, |minor, _| unsafe { (gss.gss_import_name)(minor, &lend(text.as_bytes()), &oid(kind), &mut name.0) })?;
        Ok(name)
    }

    fn text(&self) -> Result<String, Failure> {
        // SAFETY: the name is live, and its kind is not asked for.
        let (_, text) =
            call(self.1, |minor, text| unsafe { (self.1.gss_display_name)(minor, self.0, text, null_mut()) })?;
        String::from_utf8(text).map_err(|_| Error::new("the principal's name is not UTF-8 text").into())
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, or null.
        unsafe { (self.1.gss_release_name)(&mut 0, &mut self.0) };
    }
}

pub struct Credential(Handle, &'static Functions);

// SAFETY: as for `Name`.
unsafe impl Send for Credential {}

impl Credential {
    /// `store` says where to look, with keys such as `keytab`. With none, the library's defaults apply.
    pub fn new(
        name: Option<&Name>,
        usage: Usage,
        mechanisms: &[&'static [u8]],
        store: &[(&str, &str)],
    ) -> Result<Self, Failure> {
        let gss = functions()?;
        let terminated = |text| CString::new(text).map_err(|_| Error::new("the keytab's name holds a zero byte"));
        let texts = store.iter().map(|&(key, value)| Ok([terminated(key)?, terminated(value)?]));
        let texts: Vec<_> = texts.collect::<Result<_, Error>>()?;
        let pairs: Vec<_> = texts.iter().map(|[key, value]| [key.as_ptr(), value.as_ptr()]).collect();
        let settings = Settings { count: pairs.len() as u32, keys_and_values: pairs.as_ptr() };
        let store = if pairs.is_empty() { null() } else { &raw const settings };
        let mechanisms: Vec<_> = mechanisms.iter().map(|mechanism| oid(mechanism)).collect();
        let mechanisms = Set { count: mechanisms.len(), elements: mechanisms.as_ptr() };
        let (name, usage) = (name.map_or(null_mut(), |name| name.0), usage as c_int);
        let mut made = Self(null_mut(), gss);
        // SAFETY: every pointer is to a live local, or null where that is allowed.
        call(gss, |minor, _| unsafe {
            (gss.gss_acquire_cred_from)(
                minor,
                name,
                FOREVER,
                &mechanisms,
                usage,
                store,
                &mut made.0,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(made)
    }
}

impl Drop for Credential {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, or null.
        unsafe { (self.1.gss_release_cred)(&mut 0, &mut self.0) };
    }
}

/// One login, on either side.
pub struct Context {
    handle: Handle,
    credential: Credential,
}

// SAFETY: as for `Name`.
unsafe impl Send for Context {}

impl Context {
    pub fn new(credential: Credential) -> Self {
        Self { handle: null_mut(), credential }
    }

    /// Takes the server's last token. Gives whether the login is complete, and the token to send.
    pub fn initiate(
        &mut self,
        server: &Name,
        mechanism: &'static [u8],
        token: &[u8],
    ) -> Result<(bool, Vec<u8>), Failure> {
        let (Credential(credential, gss), context) = (&self.credential, &mut self.handle);
        let (mechanism, token) = (oid(mechanism), lend(token));
        // SAFETY: the handles are live, and every other pointer is to a live local, or null where that is allowed.
        call(gss, |minor, output| unsafe {
            let (init, unasked) = (gss.gss_init_sec_context, null_mut());
            init(
                minor,
                *credential,
                context,
                server.0,
                &mechanism,
                FLAGS,
                0,
                null(),
                &token,
                null_mut(),
                output,
                unasked,
                unasked,
            )
        })
    }

    /// Takes the client's token. Gives its principal once the login is complete, and the token to send.
    pub fn accept(&mut self, token: &[u8]) -> Result<(Option<String>, Vec<u8>), Failure> {
        let (Credential(credential, gss), context) = (&self.credential, &mut self.handle);
        let (mut client, mut mechanism, token) = (Name(null_mut(), gss), null::<Oid>(), lend(token));
        // SAFETY: as in `initiate`.
        let (is_complete, reply) = call(gss, |minor, output| unsafe {
            let (accept, name, unasked) = (gss.gss_accept_sec_context, &mut client.0, null_mut());
            accept(
                minor,
                context,
                *credential,
                &token,
                null(),
                name,
                &mut mechanism,
                output,
                unasked,
                unasked,
                null_mut(),
            )
        })?;
        if !is_complete {
            return Ok((None, reply));
        }
        // SAFETY: the library points to an identifier that lives at least as long as the context.
        let mechanism =
            unsafe { mechanism.as_ref().map(|oid| std::slice::from_raw_parts(oid.bytes, oid.length as usize)) };
        // SPNEGO could settle on any mechanism that is installed, whose names would mean something else.
        if !matches!(mechanism, Some(KERBEROS | KERBEROS_OF_WINDOWS)) {
            return Err(Error::new("the client used another mechanism than Kerberos").into());
        }
        Ok((Some(client.text()?), reply))
    }

    /// Signs a message, without encrypting it.
    pub fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, Failure> {
        let (gss, message) = (self.credential.1, lend(message));
        // SAFETY: as in `initiate`. The library refuses a context that is not complete.
        Ok(call(gss, |minor, output| unsafe {
            (gss.gss_wrap)(minor, self.handle, 0, 0, &message, null_mut(), output)
        })?
        .1)
    }

    /// Checks a message of the other side.
    pub fn open(&mut self, token: &[u8]) -> Result<Vec<u8>, Failure> {
        let (gss, token) = (self.credential.1, lend(token));
        // SAFETY: as in `wrap`.
        Ok(call(gss, |minor, output| unsafe {
            (gss.gss_unwrap)(minor, self.handle, &token, output, null_mut(), null_mut())
        })?
        .1)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, or null.
        unsafe { (self.credential.1.gss_delete_sec_context)(&mut 0, &mut self.handle, null_mut()) };
    }
}
