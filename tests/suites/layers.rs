//! Imports point one way: between crates, between the files of a crate, and between the modules that share a parent.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use syn::buffer::{Cursor, TokenBuffer};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

use crate::support::{Finished, checkout, text};

/// A path from the crate's root, such as `["job", "turn"]`.
type ModulePath = Vec<String>;
/// What each module imports.
type Graph = BTreeMap<ModulePath, BTreeSet<ModulePath>>;

/// Gathers the paths that a crate's files name, leaving out tests.
#[derive(Default)]
struct Reader {
    files: BTreeSet<ModulePath>,
    /// For each module, including those written inline, the paths in it as they are written.
    paths: BTreeMap<ModulePath, Vec<Vec<String>>>,
    /// What a module's `use` items bring into scope, and the path of each as it is written.
    aliases: BTreeMap<(ModulePath, String), Vec<String>>,
    current: ModulePath,
    /// File modules that have been declared, and not yet read.
    unread: Vec<ModulePath>,
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.filter_map(|cfg| cfg.meta.require_list().ok()).any(|list| {
        let condition = list.tokens.to_string().replace(' ', "");
        condition == "test" || condition.starts_with("all(test,")
    })
}

impl Reader {
    fn of(source: &Path) -> Self {
        let mut reader = Self { unread: vec![Vec::new()], ..Self::default() };
        while let Some(module) = reader.unread.pop() {
            let stem = source.join(module.join("/"));
            let candidates = if module.is_empty() {
                [stem.join("lib.rs"), stem.join("main.rs")]
            } else {
                [stem.with_extension("rs"), stem.join("mod.rs")]
            };
            let text = candidates.iter().find_map(|file| fs::read_to_string(file).ok());
            let file =
                syn::parse_file(&text.unwrap_or_else(|| panic!("none of {candidates:?} exists"))).unwrap();
            if !is_for_tests(&file.attrs) {
                reader.files.insert(module.clone());
                reader.current = module;
                reader.visit_file(&file);
            }
        }
        reader
    }

    fn note(&mut self, path: Vec<String>) {
        self.paths.entry(self.current.clone()).or_default().push(path);
    }

    fn note_use(&mut self, mut path: Vec<String>, tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.note_use(path, &step.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.note_use(path.clone(), tree));
            }
            UseTree::Glob(_) => return self.note(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        path.extend((name != "self").then(|| name.to_string()));
        let alias = alias.or(path.last().cloned()).unwrap_or_default();
        self.aliases.insert((self.current.clone(), alias), path.clone());
        self.note(path);
    }

    /// A macro's arguments need not be Rust, so this looks for names that are joined by `::`.
    fn note_tokens(&mut self, mut cursor: Cursor<'_>) {
        fn after_colon(cursor: Cursor<'_>) -> Option<Cursor<'_>> {
            cursor.punct().filter(|(mark, _)| mark.as_char() == ':').map(|(_, rest)| rest)
        }
        let mut path = Vec::new();
        while let Some((_, next)) = cursor.token_tree() {
            if let Some((inside, ..)) = cursor.any_group() {
                self.note_tokens(inside);
            }
            path.extend(cursor.ident().map(|(name, _)| name.to_string()));
            let after_separator = after_colon(next).and_then(after_colon);
            if after_separator.is_none() {
                let ended = std::mem::take(&mut path);
                if ended.len() > 1 {
                    self.note(ended);
                }
            }
            cursor = after_separator.unwrap_or(next);
        }
    }

    /// The deepest file on the way to `path`.
    fn file_of(&self, path: &[String]) -> ModulePath {
        let mut prefixes = (0..=path.len()).rev().map(|length| &path[..length]);
        prefixes.find(|prefix| self.files.contains(*prefix)).unwrap_or_default().to_vec()
    }

    /// A path into another crate ends at no other file, so it counts as one to `module` itself.
    fn resolve(&self, module: &ModulePath, written: &[String]) -> ModulePath {
        let alias = written.first().and_then(|first| self.aliases.get(&(module.clone(), first.clone())));
        let expanded = alias.map_or(written.to_vec(), |alias| [alias, &written[1..]].concat());
        let mut path = module.clone();
        for segment in expanded {
            match &*segment {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" => {}
                _ => path.push(segment),
            }
        }
        self.file_of(&path)
    }
}

impl Visit<'_> for Reader {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(syn::ItemMod { attrs, .. })
            | Item::Use(syn::ItemUse { attrs, .. })
            | Item::Fn(syn::ItemFn { attrs, .. })
            | Item::Impl(syn::ItemImpl { attrs, .. })
                if is_for_tests(attrs) => {}
            Item::Use(import) => self.note_use(Vec::new(), &import.tree),
            Item::Mod(module) => {
                self.current.push(module.ident.to_string());
                self.unread.extend(module.content.is_none().then(|| self.current.clone()));
                visit::visit_item_mod(self, module);
                self.current.pop();
            }
            _ => visit::visit_item(self, item),
        }
    }

    /// `pub(in crate::job)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 && path.leading_colon.is_none() {
            self.note(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.note_tokens(TokenBuffer::new2(call.tokens.clone()).begin());
    }
}

/// The imports between files, and those between siblings, each of which stands for all that is below it.
fn graphs(source: &Path) -> [Graph; 2] {
    let (reader, mut files, mut siblings) = (Reader::of(source), Graph::new(), Graph::new());
    for (module, paths) in &reader.paths {
        let from = reader.file_of(module);
        for to in paths.iter().map(|path| reader.resolve(module, path)).filter(|to| *to != from) {
            if let Some(fork) = from.iter().zip(&to).position(|(ours, theirs)| ours != theirs) {
                siblings.entry(from[..=fork].to_vec()).or_default().insert(to[..=fork].to_vec());
            }
            files.entry(from.clone()).or_default().insert(to);
        }
    }
    [files, siblings]
}

/// The shortest way from `start` back to it.
fn circle_through<'a>(graph: &'a Graph, start: &'a ModulePath) -> Option<Vec<&'a ModulePath>> {
    let (mut ways, mut seen) = (std::collections::VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(way) = ways.pop_front() {
        for next in graph.get(*way.last()?).into_iter().flatten().filter(|next| seen.insert(*next)) {
            let longer = [&way[..], &[next]].concat();
            if next == start {
                return Some(longer);
            }
            ways.push_back(longer);
        }
    }
    None
}

/// Such as `a -> b::c -> a`. Every module that is in a circle is in at least one of them.
fn circles(source: &Path) -> BTreeSet<String> {
    let name = |module: &ModulePath| if module.is_empty() { "crate".to_owned() } else { module.join("::") };
    let mut circles = BTreeSet::new();
    for graph in &graphs(source) {
        let mut named = BTreeSet::new();
        for start in graph.keys() {
            if let Some(circle) = circle_through(graph, start).filter(|_| !named.contains(start)) {
                named.extend(circle.iter().copied());
                circles.insert(circle.into_iter().map(name).collect::<Vec<_>>().join(" -> "));
            }
        }
    }
    circles
}

/// Each crate of the product by its directory, such as `host/core`, and its name.
fn crates() -> BTreeMap<String, String> {
    let metadata: serde_json::Value =
        serde_json::from_str(&cargo("metadata --no-deps --format-version 1")).unwrap();
    let entry = |package: &serde_json::Value| {
        let manifest = Path::new(package["manifest_path"].as_str()?);
        let directory = manifest.parent()?.strip_prefix(checkout()).ok()?.to_str()?;
        let is_product = ["host/", "plugins/", "sdk/"].iter().any(|top| directory.starts_with(top));
        is_product.then(|| (directory.to_owned(), text(&package["name"])))
    };
    metadata["packages"].as_array().unwrap().iter().filter_map(entry).collect()
}

fn cargo(args: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    Finished::of(cargo.args(args.split(' ')).args(["--offline", "--locked"]).current_dir(checkout()))
        .succeeded()
}

/// The directories of the crates that `cargo tree` lists with these arguments.
fn tree(args: &str) -> BTreeSet<String> {
    let listing = cargo(&format!("tree --edges normal,build --prefix none {args}"));
    let top = format!("({}/", checkout().display());
    listing.lines().filter_map(|line| Some(line.split_once(&top)?.1.split_once(')')?.0.to_owned())).collect()
}

#[test]
fn no_crate_has_a_circle() {
    let of_crate = |directory: String| (circles(&checkout().join(&directory).join("src")), directory);
    let mut found: Vec<_> = crates().into_keys().map(of_crate).collect();
    assert!(found.len() > 20);
    found.retain(|(circles, _)| !circles.is_empty());
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn the_sdk_and_the_plugins_depend_only_on_the_sdk() {
    for (directory, name) in crates().into_iter().filter(|(directory, _)| !directory.starts_with("host/")) {
        let mut others = tree(&format!("--package {name}"));
        assert!(others.remove(&directory));
        assert!(others.iter().all(|other| other.starts_with("sdk/")), "{directory}: {others:?}");
    }
}

#[test]
fn a_change_to_the_standard_plugins_types_rebuilds_nothing_of_the_host_but_the_executable() {
    let rebuilt = tree("--package hotplate --package hotplate-testing --invert hotplate-standard");
    assert_eq!(
        Vec::from_iter(rebuilt.iter().filter(|directory| directory.starts_with("host/"))),
        ["host/cli"]
    );
}

#[test]
fn without_its_default_features_the_executable_has_nothing_of_the_standard_plugins() {
    let is_theirs = |directory: &String| directory.starts_with("plugins/") || directory == "sdk/standard";
    assert!(tree("--package hotplate").iter().any(is_theirs));
    let linked = tree("--package hotplate --no-default-features");
    assert!(linked.contains("host/core") && !linked.iter().any(is_theirs), "{linked:?}");
}

#[test]
fn every_way_of_importing_can_close_a_circle() {
    // `a` imports `b`. Each case adds to one file.
    let base = [
        ("lib.rs", "mod a; mod b;"),
        ("a/mod.rs", "mod x; use crate::b::B;"),
        ("a/x.rs", ""),
        ("b/mod.rs", "mod y;"),
        ("b/y.rs", ""),
    ];
    type Additions<'a> = &'a [(&'a str, &'a str)];
    let cases: [(Additions<'_>, &[&str]); 10] = [
        (&[], &[]),
        (&[("b/mod.rs", "use crate::{a::{self as other}};")], &["a -> b -> a"]),
        (&[("b/mod.rs", "fn f() { super::a::f() }")], &["a -> b -> a"]),
        (&[("b/mod.rs", "fn f() { m!(x => [crate::a::N]) }")], &["a -> b -> a"]),
        (&[("b/mod.rs", "mod inline { use super::super::a::*; }")], &["a -> b -> a"]),
        (&[("b/mod.rs", "#[cfg(test)] mod tests { use crate::a; }")], &[]),
        (&[("b/y.rs", "use crate::a::x::X;")], &["a -> b -> a"]),
        (&[("a/x.rs", "use super::A;")], &[]),
        (&[("a/x.rs", "use super::A;"), ("a/mod.rs", "fn f(_: x::X) {}")], &["a -> a::x -> a"]),
        (&[("lib.rs", "pub use a::A;"), ("b/mod.rs", "use crate::A;")], &["crate -> a -> b -> crate"]),
    ];
    for (additions, expected) in cases {
        let source = tempfile::tempdir().unwrap();
        for (name, text) in base {
            let added = additions.iter().find(|(file, _)| *file == name).map_or("", |(_, added)| added);
            let file = source.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{text} {added}")).unwrap();
        }
        assert_eq!(Vec::from_iter(circles(source.path())), expected, "{additions:?}");
    }
}
