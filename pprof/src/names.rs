//! Finds the functions at an address in a module's file. It goes by files, not by what is loaded now, so
//! the frames of a library that was closed keep their names.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use blazesym::helper::read_elf_build_id;
use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Symbolizer};
use tapmalloc_trace::Module;
use tapmalloc_trace::live::Line;

#[derive(Default)]
pub struct Names {
    symbolizer: Symbolizer,
    /// By path and build id.
    files: HashMap<(Vec<u8>, Vec<u8>), Option<PathBuf>>,
}

impl Names {
    /// Passes on the functions at `address`, the innermost first.
    pub fn look_up(&mut self, module: &Module<'_>, address: u64, each: &mut dyn FnMut(Line<'_>)) {
        let key = (module.path.into(), module.build_id.into());
        let Some(file) = self.files.entry(key).or_insert_with(|| file_of(module)) else {
            return;
        };
        let find = |debug_syms| {
            let source = Source::Elf(Elf {
                debug_syms,
                ..Elf::new(&*file)
            });
            let found = self
                .symbolizer
                .symbolize_single(&source, Input::VirtOffset(address));
            // On aarch64, symbols such as `$d` only mark data and code.
            found
                .ok()?
                .into_sym()
                .filter(|it| !it.name.starts_with('$'))
        };
        let (plain, debug) = (find(false), find(true));
        let Some(found) = debug.as_ref().or(plain.as_ref()) else {
            return;
        };
        let mut pass = |name: &str, place: Option<&CodeInfo<'_>>| {
            let file = place.map(CodeInfo::to_path).unwrap_or_default();
            each(Line {
                function: &format!("{:#}", rustc_demangle::demangle(name)),
                file: &file.to_string_lossy(),
                line: place.and_then(|place| place.line).unwrap_or(0),
            });
        };
        for inner in found.inlined.iter().rev() {
            pass(&inner.name, inner.code_info.as_ref());
        }
        // Debug information that has only lines gives a bare name; a symbol table has the full one.
        pass(
            &plain.as_ref().unwrap_or(found).name,
            found.code_info.as_deref(),
        );
    }
}

/// The very build that was loaded. The program's own file can still be read after an upgrade replaced it.
fn file_of(module: &Module<'_>) -> Option<PathBuf> {
    let program = (!module.build_id.is_empty()).then(|| Path::new("/proc/self/exe"));
    let is_same = |file: &&Path| {
        let is_known = module.build_id.is_empty() && file.is_file();
        is_known || read_elf_build_id(file).ok().flatten().as_deref() == Some(module.build_id)
    };
    let files = [Path::new(OsStr::from_bytes(module.path))]
        .into_iter()
        .chain(program);
    files
        .filter(|file| file.is_absolute())
        .find(is_same)
        .map(Path::to_owned)
}
