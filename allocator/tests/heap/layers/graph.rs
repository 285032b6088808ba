//! Which child of each folder uses which other child.
//!
//! A folder's children are its files, its subfolders and its own `mod.rs`. A path counts against
//! the first child that it enters; the imports of the `mod.rs` files above the user are followed.
//! Method calls name no path, and are not seen.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::source::{self, Modules, Names};

/// Stands for a folder's own module, be it in `mod.rs`, `lib.rs` or `main.rs`.
pub const OWN_FILE: &str = "mod.rs";

#[derive(Default)]
pub struct Folder {
    pub children: BTreeSet<String>,
    /// For each user and what it uses, the places that do.
    pub uses: BTreeMap<(String, String), BTreeSet<String>>,
}

/// The folders of the crate in `source`, by their paths below it.
pub fn folders(source: &Path) -> BTreeMap<Names, Folder> {
    let modules = source::read(source);
    let mut folders = BTreeMap::<Names, Folder>::new();
    for (names, module) in &modules {
        let file = &module.file;
        if let Some((name, parent)) = file.split_last() {
            let folder = folders.entry(parent.to_vec()).or_default();
            folder.children.insert(name.clone());
        }
        let search = Search {
            modules: &modules,
            user: file,
        };
        let mentions = module.mentions.iter().map(|path| (path, false));
        for (path, is_re_export) in mentions.chain(module.re_exports.iter().map(|it| (it, true))) {
            for found in search.resolve(names, path, 0) {
                let used = match &found {
                    Found::Item(holder) => &modules[holder].file,
                    // A lone name like a module's is a variable; and a parent is only a way to items.
                    Found::Module(it) if path.len() == 1 || search.is_above(it) => continue,
                    Found::Module(it) => &modules[it].file,
                };
                if used == file || (is_re_export && used.starts_with(file)) {
                    continue;
                }
                let depth = file.iter().zip(used).take_while(|(a, b)| a == b).count();
                let child = |it: &Names| it.get(depth).map_or(OWN_FILE, |it| it).to_owned();
                let folder = folders.entry(file[..depth].to_vec()).or_default();
                let place = format!("{}: {}", file.join("/"), path.join("::"));
                let places = folder.uses.entry((child(file), child(used))).or_default();
                places.insert(place);
            }
        }
    }
    folders
}

impl Folder {
    /// The uses that are part of a cycle.
    pub fn cyclic_uses(&self) -> Vec<&(String, String)> {
        let closes_cycle = |(user, used): &&(String, String)| self.reach(used).contains(&**user);
        self.uses.keys().filter(closes_cycle).collect()
    }

    /// The uses of a child that is not earlier in `order`.
    pub fn upward_uses(&self, order: &[&str]) -> Vec<&(String, String)> {
        let rank = |name: &str| order.iter().position(|&it| it == name);
        let is_upward =
            |(user, used): &&(String, String)| rank(user).is_some_and(|it| rank(used) > Some(it));
        self.uses.keys().filter(is_upward).collect()
    }

    fn reach<'a>(&'a self, start: &'a str) -> BTreeSet<&'a str> {
        let mut reached = BTreeSet::new();
        let mut pending = vec![start];
        while let Some(next) = pending.pop() {
            if reached.insert(next) {
                let uses = self.uses.keys().filter(|(user, _)| user == next);
                pending.extend(uses.map(|(_, used)| used.as_str()));
            }
        }
        reached
    }
}

enum Found {
    Module(Names),
    /// Something in this module, or below it.
    Item(Names),
}

/// Resolves the paths that the file of the module `user` mentions.
struct Search<'a> {
    modules: &'a Modules,
    user: &'a Names,
}

impl Search<'_> {
    /// Globs may import each other, so a search follows only so many imports in a row.
    const MOST_HOPS: usize = 6;

    fn is_above(&self, module: &Names) -> bool {
        self.user.starts_with(&self.modules[module].file)
    }

    /// Finds nothing for a path into another crate, and several for one that depends on `cfg`.
    fn resolve(&self, from: &Names, path: &[String], hops: usize) -> Vec<Found> {
        let mut found = vec![Found::Module(from.clone())];
        for name in path {
            let step = |so_far| match (so_far, name.as_str()) {
                (Found::Module(_), "crate") => vec![Found::Module(Vec::new())],
                (Found::Module(it), "self") => vec![Found::Module(it)],
                (Found::Module(mut it), "super") => {
                    Vec::from_iter(it.pop().map(|_| Found::Module(it)))
                }
                (Found::Module(it), _) if self.is_above(&it) => self.look_up(&it, name, hops),
                (Found::Module(it) | Found::Item(it), _) => vec![Found::Item(it)],
            };
            found = found.into_iter().flat_map(step).collect();
        }
        found
    }

    fn look_up(&self, within: &Names, name: &str, hops: usize) -> Vec<Found> {
        let module = &self.modules[within];
        let imported = |wanted: &str| {
            let imports = module.imports.iter().filter(|it| it.0 == wanted);
            let imports = imports.filter(|_| hops < Self::MOST_HOPS);
            Vec::from_iter(imports.flat_map(|(_, path)| self.resolve(within, path, hops + 1)))
        };
        let child = [&within[..], &[name.to_owned()]].concat();
        if self.modules.contains_key(&child) {
            return vec![Found::Module(child)];
        }
        if module.defines.contains(name) {
            return vec![Found::Item(within.clone())];
        }
        if module.imports.iter().any(|it| it.0 == name) {
            return imported(name);
        }
        let mut found = Vec::new();
        let globs = module.imports.iter().filter(|it| it.0 == "*");
        for (_, path) in globs.filter(|it| hops < Self::MOST_HOPS && it.1[0] != name) {
            for source in self.resolve(within, path, hops + 2) {
                let Found::Module(source) = source else {
                    continue;
                };
                let inside = self.look_up(&source, name, hops + 2);
                if self.is_above(&source) {
                    found.extend(inside);
                } else if !inside.is_empty() {
                    found.push(Found::Item(source));
                }
            }
        }
        if found.is_empty() && module.may_define.contains(name) {
            found.push(Found::Item(within.clone()));
        }
        found
    }
}
