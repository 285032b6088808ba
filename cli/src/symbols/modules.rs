//! Pairs the programs and libraries of one trace with those of another, whatever they are called.
//!
//! At worst two unrelated modules are paired. Then only their functions of the same name are compared.

use std::collections::{BTreeMap, BTreeSet};

use crate::reader::{Catalog, ModuleFile};

/// The fewest hexadecimal digits that are taken for a hash, as in `libstd-1f2e3d4c5b6a7988.so`.
const SHORTEST_HASH: usize = 7;

/// By its file name, each module that only `old` has, with the one that takes its place in `new`.
pub type Successors<'a> = BTreeMap<&'a str, &'a ModuleFile>;

type Named<'a> = (&'a str, &'a ModuleFile);
/// What two modules have in common if they are paired.
type Key = fn(Named<'_>) -> Option<Vec<u8>>;

pub fn successors<'a>(old: &'a Catalog, new: &'a Catalog) -> Successors<'a> {
    let (mut old, mut new) = (only_in(old, new), only_in(new, old));
    let mut successors = Successors::new();
    let keys: [Key; 3] = [
        |(_, module)| (!module.build_id.is_empty()).then(|| module.build_id.clone()),
        |(name, _)| Some(without_version(name).into()),
        |(name, _)| (!is_library(name)).then(Vec::new),
    ];
    for key in keys {
        let mut alike = BTreeMap::<_, [Vec<Named<'_>>; 2]>::new();
        for (side, modules) in [&old, &new].into_iter().enumerate() {
            for (key, module) in modules.iter().filter_map(|&it| Some((key(it)?, it))) {
                alike.entry(key).or_default()[side].push(module);
            }
        }
        // Several of a kind are paired in the order in which they first allocated.
        let mut taken = BTreeSet::new();
        for [old, new] in alike.into_values().filter(|it| it[0].len() == it[1].len()) {
            for ((name, _), (new_name, module)) in old.into_iter().zip(new) {
                successors.insert(name, module);
                taken.extend([name, new_name]);
            }
        }
        old.retain(|(name, _)| !taken.contains(name));
        new.retain(|(name, _)| !taken.contains(name));
    }
    successors
}

/// One module of each file name that `catalog` has and `other` has not.
fn only_in<'a>(catalog: &'a Catalog, other: &'a Catalog) -> Vec<Named<'a>> {
    let named = |catalog: &'a Catalog| {
        let modules = catalog.modules.values().iter();
        modules.filter_map(|it| Some((it.path.file_name()?.to_str()?, it)))
    };
    let mut seen: BTreeSet<_> = named(other).map(|(name, _)| name).collect();
    named(catalog).filter(|it| seen.insert(it.0)).collect()
}

fn is_library(name: &str) -> bool {
    name.split('.').skip(1).any(|part| part == "so")
}

/// The name without its hashes and digits, and without what follows `.so`.
fn without_version(name: &str) -> String {
    let is_hash = |part: &str| {
        part.len() >= SHORTEST_HASH && part.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let parts = name.split(['.', '-', '_']).take_while(|&part| part != "so");
    let letters = parts.filter(|part| !is_hash(part)).flat_map(str::chars);
    let mut stem: String = letters.filter(|it| !it.is_ascii_digit()).collect();
    stem.extend(is_library(name).then_some(".so"));
    stem
}
