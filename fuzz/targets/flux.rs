//! Flux files and their variables. Loading one starts nothing.

use downpour_topology::flux::{Options, Variables, load};

pub fn file(input: &[u8]) {
    // An include would name another file, and an escape could spell the key.
    if memchr::memmem::find(input, b"includes").is_some() || input.contains(&b'\\') {
        return;
    }
    let (file, mut options) = (tempfile::NamedTempFile::new().unwrap(), Options::default());
    std::fs::write(&file, input).unwrap();
    options.variables.add_properties("name = words\nlist = [a, b]");
    if let Err(error) = load(file.path(), &options, &mut |_| {}) {
        assert!(error.message.contains(file.path().to_str().unwrap()), "no place in: {}", error.message);
    }
}

/// The kind of line end changes nothing.
pub fn properties(input: &[u8]) {
    let text = String::from_utf8_lossy(input).replace('\r', "");
    let [unix, windows] = [text.clone(), text.replace('\n', "\r\n")].map(|text| {
        let mut variables = Variables::default();
        variables.add_properties(&text);
        variables.values
    });
    assert_eq!(unix, windows);
}
