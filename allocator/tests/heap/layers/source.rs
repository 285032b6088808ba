//! Reads one crate's `src/`: what each module defines, imports and mentions, test code aside.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, Meta, UseTree, Visibility};

/// A path, name by name. That of a module starts below the crate's root.
pub type Names = Vec<String>;

#[derive(Default)]
pub struct Module {
    /// The module whose file holds this one: itself, unless it is inline.
    pub file: Names,
    pub defines: BTreeSet<String>,
    /// The words in the macro calls among its items, any of which may be an item's name.
    pub may_define: BTreeSet<String>,
    /// Each imported name with its path. A glob has the name `*`.
    pub imports: Vec<(String, Names)>,
    /// Every path in its code and its private imports.
    pub mentions: Vec<Names>,
    pub re_exports: Vec<Names>,
}

pub type Modules = BTreeMap<Names, Module>;

/// The files under `path`, each folder's own module before its children.
pub fn files_in(path: &Path) -> Vec<PathBuf> {
    let mut files = match fs::read_dir(path) {
        Ok(entries) => Vec::from_iter(entries.flat_map(|it| files_in(&it.unwrap().path()))),
        Err(_) => vec![path.to_owned()],
    };
    files.sort_by_cached_key(|file| module_of(file));
    files
}

pub fn module_of(file: &Path) -> Names {
    let stem = file.with_extension("");
    let mut names = Vec::from_iter(stem.iter().map(|it| it.to_str().unwrap().to_owned()));
    names.pop_if(|last| matches!(last.as_str(), "mod" | "lib" | "main"));
    names
}

pub fn read(source: &Path) -> Modules {
    let mut reader = Reader::default();
    for file in files_in(source) {
        let names = module_of(file.strip_prefix(source).unwrap());
        let is_test = reader.tests.iter().any(|it| names.starts_with(it));
        if is_test || file.extension().is_none_or(|it| it != "rs") {
            continue;
        }
        let parsed = syn::parse_file(&fs::read_to_string(&file).unwrap());
        let parsed = parsed.unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        reader.current = names.clone();
        reader.module().file = names;
        reader.visit_file(&parsed);
    }
    reader.modules
}

#[derive(Default)]
struct Reader {
    modules: Modules,
    current: Names,
    tests: Vec<Names>,
}

impl Reader {
    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.current.clone()).or_default()
    }

    fn child(&self, name: &syn::Ident) -> Names {
        [&self.current[..], &[name.to_string()]].concat()
    }

    fn import(&mut self, mut path: Names, tree: &UseTree, is_private: bool) {
        let (last, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree, is_private);
            }
            UseTree::Group(group) => {
                let each = |tree| self.import(path.clone(), tree, is_private);
                return group.items.iter().for_each(each);
            }
            UseTree::Name(it) => (Some(&it.ident), None),
            UseTree::Rename(it) => (Some(&it.ident), Some(it.rename.to_string())),
            UseTree::Glob(_) => (None, Some("*".to_owned())),
        };
        path.extend(last.filter(|&it| it != "self").map(ToString::to_string));
        let name = name.unwrap_or_else(|| path.last().unwrap().clone());
        let module = self.module();
        module.imports.push((name, path.clone()));
        // With `self::`, a lone name is known to be a path and not a variable.
        if let [_] = path[..] {
            path.insert(0, "self".to_owned());
        }
        if is_private {
            module.mentions.push(path);
        } else {
            module.re_exports.push(path);
        }
    }

    /// A module with a `path` attribute is another name for the child that it leads to, if any.
    fn alias(&mut self, item: &syn::ItemMod) {
        for attribute in &item.attrs {
            let text = match &attribute.meta {
                Meta::List(list) if list.path.is_ident("cfg_attr") => list.tokens.to_string(),
                Meta::NameValue(pair) if pair.path.is_ident("path") => match &pair.value {
                    syn::Expr::Lit(syn::ExprLit {
                        lit: syn::Lit::Str(file),
                        ..
                    }) => format!("path = {}", file.token()),
                    _ => continue,
                },
                _ => continue,
            };
            if let Some((_, file)) = text.split_once("path = ") {
                let target = module_of(Path::new(file.trim_matches('"')));
                self.module().imports.push((item.ident.to_string(), target));
            }
        }
    }
}

impl Visit<'_> for Reader {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(it) => (&it.attrs, Some(&it.ident)),
            Item::Enum(it) => (&it.attrs, Some(&it.ident)),
            Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
            Item::Impl(it) => (&it.attrs, None),
            Item::Macro(it) => (&it.attrs, it.ident.as_ref()),
            Item::Static(it) => (&it.attrs, Some(&it.ident)),
            Item::Struct(it) => (&it.attrs, Some(&it.ident)),
            Item::Trait(it) => (&it.attrs, Some(&it.ident)),
            Item::Type(it) => (&it.attrs, Some(&it.ident)),
            Item::Union(it) => (&it.attrs, Some(&it.ident)),
            Item::Use(it) => (&it.attrs, None),
            _ => return visit::visit_item(self, item),
        };
        if !is_for_tests(attributes) {
            self.module().defines.extend(name.map(ToString::to_string));
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, item: &syn::ImplItemFn) {
        if !is_for_tests(&item.attrs) {
            visit::visit_impl_item_fn(self, item);
        }
    }

    fn visit_foreign_item(&mut self, item: &syn::ForeignItem) {
        let name = match item {
            syn::ForeignItem::Fn(it) => Some(it.sig.ident.to_string()),
            syn::ForeignItem::Static(it) => Some(it.ident.to_string()),
            _ => None,
        };
        self.module().defines.extend(name);
        visit::visit_foreign_item(self, item);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if is_for_tests(&item.attrs) {
            return self.tests.push(self.child(&item.ident));
        }
        let Some((_, items)) = &item.content else {
            return self.alias(item);
        };
        let file = self.module().file.clone();
        self.current = self.child(&item.ident);
        self.module().file = file;
        items.iter().for_each(|item| self.visit_item(item));
        self.current.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let is_private = matches!(item.vis, Visibility::Inherited);
        self.import(Vec::new(), &item.tree, is_private);
    }

    fn visit_item_macro(&mut self, item: &syn::ItemMacro) {
        let is_exported = |it: &Attribute| it.path().is_ident("macro_export");
        match &item.ident {
            Some(name) if item.attrs.iter().any(is_exported) => {
                let path = [vec!["crate".to_owned()], self.child(name)].concat();
                let root = self.modules.entry(Vec::new()).or_default();
                // Its body is code of the crates that call it.
                return root.imports.push((name.to_string(), path));
            }
            Some(_) => {}
            None => {
                let paths = paths_in(item.mac.tokens.clone()).into_iter();
                let words = paths.filter(|it| it.len() == 1).flatten();
                self.module().may_define.extend(words);
            }
        }
        self.visit_macro(&item.mac);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.module().mentions.extend(paths_in(call.tokens.clone()));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let names = path.segments.iter().map(|it| it.ident.to_string());
        self.module().mentions.push(names.collect());
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_attribute(&mut self, _: &Attribute) {}
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let lists = attributes.iter().flat_map(|it| it.meta.require_list());
    lists.filter(|it| it.path.is_ident("cfg")).any(|it| {
        let condition = it.tokens.to_string().replace(' ', "");
        condition == "test" || condition.starts_with("all(test,")
    })
}

/// What looks like a path among a macro's tokens, which have no grammar to parse them by.
fn paths_in(tokens: TokenStream) -> Vec<Names> {
    let mut paths = Vec::<Names>::new();
    let mut open = Names::new();
    let mut marks = String::new();
    for token in tokens {
        if let TokenTree::Punct(mark) = &token {
            marks.push(mark.as_char());
            continue;
        }
        if marks != "::" {
            paths.push(std::mem::take(&mut open));
        }
        match token {
            TokenTree::Ident(name)
                if marks != "." && !(marks.ends_with('$') && name != "crate") =>
            {
                open.push(name.to_string());
            }
            // Braces after `::` are a `use` tree.
            TokenTree::Group(group) => {
                let prefix = std::mem::take(&mut open);
                let inner = paths_in(group.stream()).into_iter();
                paths.extend(inner.map(|path| [&prefix[..], &path].concat()));
            }
            _ => {}
        }
        marks.clear();
    }
    paths.push(open);
    paths.retain(|path| !path.is_empty());
    paths
}
