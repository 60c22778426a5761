//! The C interface of RFC 2744, with MIT's stores of credentials, loaded at run time.

use std::ffi::{c_char, c_int, c_void};
use std::sync::LazyLock;

use downpour_engine::Error;
use libloading::Library;

use crate::Failure;

const FILE: &str = "libgssapi_krb5.so.2";

/// A name, a credential or a context. Null is none, or the default.
pub type Handle = *mut c_void;

#[repr(C)]
pub struct Buffer {
    pub length: usize,
    pub bytes: *const u8,
}

#[repr(C)]
pub struct Oid {
    pub length: u32,
    pub bytes: *const u8,
}

#[repr(C)]
pub struct Set<T> {
    pub count: usize,
    pub elements: *const T,
}

#[repr(C)]
pub struct Settings {
    pub count: u32,
    pub keys_and_values: *const [*const c_char; 2],
}

/// Every function returns a major status, and takes the place for a minor one first.
macro_rules! functions {
    ($($name:ident($($parameter:ident: $kind:ty),*);)*) => {
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn(minor: *mut u32, $($parameter: $kind),*) -> u32,)*
            _library: Library,
        }

        fn load() -> Result<Functions, libloading::Error> {
            // SAFETY: the library has no initialiser that asks anything of its caller, each type is that of the
            // function in gssapi.h, and the pointers live beside the library that they point into.
            unsafe {
                let library = Library::new(FILE)?;
                Ok(Functions { $($name: *library.get(stringify!($name))?,)* _library: library })
            }
        }
    };
}

functions! {
    gss_import_name(text: *const Buffer, kind: *const Oid, name: *mut Handle);
    gss_display_name(name: Handle, text: *mut Buffer, kind: *mut *const Oid);
    gss_release_name(name: *mut Handle);
    gss_acquire_cred_from(
        name: Handle, seconds: u32, mechanisms: *const Set<Oid>, usage: c_int, store: *const Settings,
        credential: *mut Handle, actual_mechanisms: *mut c_void, actual_seconds: *mut u32
    );
    gss_release_cred(credential: *mut Handle);
    gss_init_sec_context(
        credential: Handle, context: *mut Handle, target: Handle, mechanism: *const Oid, flags: u32, seconds: u32,
        bindings: *const c_void, input: *const Buffer, actual_mechanism: *mut *const Oid, output: *mut Buffer,
        actual_flags: *mut u32, actual_seconds: *mut u32
    );
    gss_accept_sec_context(
        context: *mut Handle, credential: Handle, input: *const Buffer, bindings: *const c_void, client: *mut Handle,
        mechanism: *mut *const Oid, output: *mut Buffer, flags: *mut u32, seconds: *mut u32, delegated: *mut Handle
    );
    gss_delete_sec_context(context: *mut Handle, output: *mut Buffer);
    gss_wrap(
        context: Handle, encrypts: c_int, quality: u32, input: *const Buffer, encrypted: *mut c_int, output: *mut Buffer
    );
    gss_unwrap(context: Handle, input: *const Buffer, output: *mut Buffer, encrypted: *mut c_int, quality: *mut u32);
    gss_release_buffer(buffer: *mut Buffer);
    gss_display_status(status: u32, kind: c_int, mechanism: *const Oid, more: *mut u32, text: *mut Buffer);
}

pub fn functions() -> Result<&'static Functions, Failure> {
    static LOADED: LazyLock<Option<Functions>> = LazyLock::new(|| load().ok());
    LOADED.as_ref().ok_or_else(|| {
        let error = Error::new(format!("Kerberos needs MIT's library {FILE}, which cannot be loaded"));
        error.hint("install libgssapi-krb5-2 on Debian, or krb5-libs on Fedora").into()
    })
}
