//! Looks one address up in a module's symbol tables and debug information.

use std::path::Path;

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Sym, Symbolizer};
use cpp_demangle::DemangleOptions;

use super::symbol::Symbol;
use crate::reader::ModuleFile;

pub struct Resolver(Symbolizer);

impl Default for Resolver {
    fn default() -> Self {
        Self(Symbolizer::builder().enable_auto_reload(false).build())
    }
}

impl Resolver {
    /// The function at `address` of `module`, whose code is in `file`, and those inlined there.
    pub fn outermost_first(
        &self,
        module: &ModuleFile,
        file: Option<&Path>,
        address: u64,
    ) -> Vec<Symbol> {
        let path = module.path.to_string_lossy();
        let symbol = |name: &str, place: Option<&CodeInfo<'_>>, inlined| Symbol {
            function: demangle(name),
            signature: signature(name),
            debug_name: None,
            file: place.map(|place| place.to_path().to_string_lossy().into_owned()),
            line: place.and_then(|place| place.line).filter(|&line| line != 0),
            module: (!path.is_empty()).then(|| path.to_string()),
            inlined,
        };
        let plain = file.and_then(|file| self.in_symbol_table(file, address));
        let debug = file.and_then(|file| self.look_up(file, address, true));
        let Some(found) = debug.as_ref().or(plain.as_ref()) else {
            return vec![symbol(&format!("{address:#x}"), None, false)];
        };
        // Debug information that has only lines gives a bare name; a symbol table has the full one.
        let name = &plain.as_ref().unwrap_or(found).name;
        let inlined =
            (found.inlined.iter()).map(|inner| symbol(&inner.name, inner.code_info.as_ref(), true));
        let mut outermost = symbol(name, found.code_info.as_deref(), false);
        outermost.debug_name = (found.name != *name).then(|| demangle(&found.name));
        [outermost].into_iter().chain(inlined).collect()
    }

    /// On aarch64, symbols named `$d` and `$x` mark data and code. Those of the debugging sections
    /// seem to lie inside functions, so the search goes on below them.
    fn in_symbol_table(&self, file: &Path, address: u64) -> Option<Sym<'_>> {
        let mut found = self.look_up(file, address, false)?;
        while matches!(found.name.split('.').next(), Some("$d" | "$x")) {
            found = self.look_up(file, found.addr.checked_sub(1)?, false)?;
            let ends_before = |size| size > 0 && found.addr + size as u64 <= address;
            if found.size.is_some_and(ends_before) {
                return None;
            }
        }
        Some(found)
    }

    fn look_up(&self, file: &Path, address: u64, debug_syms: bool) -> Option<Sym<'_>> {
        let source = Source::Elf(Elf {
            debug_syms,
            ..Elf::new(file)
        });
        self.0
            .symbolize_single(&source, Input::VirtOffset(address))
            .ok()?
            .into_sym()
    }
}

/// The name of a C++ template with its return type, as sanitizers print it.
fn signature(name: &str) -> Option<String> {
    // A template's arguments start with `I`.
    let base = name
        .split(['.', '@'])
        .next()
        .filter(|it| it.starts_with("_Z") && it.contains('I'))?;
    let symbol = cpp_demangle::Symbol::new(base)
        .ok()
        .filter(|_| rustc_demangle::try_demangle(name).is_err())?;
    symbol
        .demangle()
        .ok()
        .filter(|whole| *whole != demangle(name))
}

fn demangle(name: &str) -> String {
    // glibc calls its own functions by aliases, which a full symbol table may give first.
    let name = name.strip_prefix("__GI_").unwrap_or(name);
    // Compilers mark clones and cold parts with suffixes such as `.constprop.0`, and linkers mark
    // versions with `@`. A Rust name may have dots of its own.
    let base = name
        .split(['.', '@'])
        .next()
        .filter(|base| !base.is_empty())
        .unwrap_or(name);
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    let options = DemangleOptions::new().no_return_type();
    let cpp = base
        .starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(base).ok())
        .flatten();
    match cpp.and_then(|symbol| symbol.demangle_with_options(&options).ok()) {
        Some(cpp) => cpp,
        None if [".cold", ".constprop", ".isra", ".part", ".lto_priv", "@"]
            .iter()
            .any(|suffix| name[base.len()..].starts_with(suffix)) =>
        {
            base.to_owned()
        }
        None => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn glibcs_internal_aliases_have_their_public_names() {
        assert_eq!(super::demangle("__GI_setlocale"), "setlocale");
        assert_eq!(super::demangle("__GI_setlocale.cold"), "setlocale");
    }
}
