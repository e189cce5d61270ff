//! The rules for imports in `src/`: they point down the layers, and no modules form a cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// From the top down. A layer may use only those after it.
const LAYERS: [&str; 9] = ["internals", "cli", "server", "api", "service", "dispatch", "infra", "model", "base"];

/// A path from the crate's root, such as `["model", "tool"]`.
type Module = Vec<String>;

#[test]
fn imports_point_down_and_form_no_cycle() {
    let mut sources = BTreeMap::new();
    read_sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut sources);
    let layers: BTreeSet<_> = sources.keys().filter_map(|module| module.first()).map(String::as_str).collect();
    assert_eq!(layers, LAYERS.into(), "every module belongs in a layer's folder");
    assert_eq!(faults(&sources), [""; 0]);
}

#[test]
fn an_import_that_points_up_is_found_however_it_is_written() {
    for source in [
        "use crate::api::http::Reply;",
        "use crate::{base::json, api::{self, http}};",
        "use super::super::api;",
        "fn f() { let _ = vec![crate::api::http::reply()]; }",
        "mod tests { use super::super::super::api::http; }",
        "macro_rules! m { () => { $crate::api::f() }; }",
    ] {
        assert_eq!(faults_of(&[("model/tool", source)]), ["model::tool imports api, which is above it"], "{source}");
    }
    assert_eq!(faults_of(&[("model/tool", "use crate::base::json; // crate::api\npub(crate) struct S;")]), [""; 0]);
}

#[test]
fn a_cycle_is_found_through_submodules_and_third_parties() {
    let mut sources = vec![
        ("infra/store/jobs", "use crate::infra::egress::Client;"),
        ("infra/egress", "use super::config::Config;"),
        ("infra/config", ""),
    ];
    assert_eq!(faults_of(&sources), [""; 0]);
    sources[2].1 = "use super::store::jobs;";
    assert_eq!(faults_of(&sources), ["these modules lie on a cycle: infra::config, infra::egress, infra::store"]);
}

fn faults_of(sources: &[(&str, &str)]) -> Vec<String> {
    let owned = |&(path, source): &(&str, &str)| (path.split('/').map(str::to_owned).collect(), source.to_owned());
    faults(&sources.iter().map(owned).collect())
}

fn faults(sources: &BTreeMap<Module, String>) -> Vec<String> {
    let rank = |layer: &str| LAYERS.iter().position(|known| *known == layer);
    let is_module = |path: &[String]| sources.keys().any(|module| module.starts_with(path));
    let mut faults = BTreeSet::new();
    let mut uses: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (from, source) in sources {
        for to in paths_in(source.parse().unwrap(), from) {
            // A module and its submodules are one unit, so an import counts where the two paths part.
            let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) else { continue };
            if fork == 0 && rank(&to[0]).is_some_and(|imported| Some(imported) < rank(&from[0])) {
                faults.insert(format!("{} imports {}, which is above it", from.join("::"), to[0]));
            } else if is_module(&to[..=fork]) {
                uses.entry(from[..=fork].join("::")).or_default().insert(to[..=fork].join("::"));
            }
        }
    }
    let on_cycle: Vec<_> = uses.keys().filter(|module| reaches_itself(module, &uses)).cloned().collect();
    if !on_cycle.is_empty() {
        faults.insert(format!("these modules lie on a cycle: {}", on_cycle.join(", ")));
    }
    faults.into_iter().collect()
}

fn reaches_itself(start: &String, uses: &BTreeMap<String, BTreeSet<String>>) -> bool {
    let (mut reached, mut next) = (BTreeSet::new(), vec![start]);
    while let Some(module) = next.pop() {
        next.extend(uses.get(module).into_iter().flatten().filter(|used| reached.insert(*used)));
    }
    reached.contains(start)
}

/// Every path that begins with `crate` or `super`, whether in a `use`, an expression or a macro.
fn paths_in(tokens: TokenStream, module: &[String]) -> Vec<Module> {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let mut paths = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        match (token, &tokens[..at]) {
            (TokenTree::Group(body), [.., TokenTree::Ident(keyword), name]) if keyword == "mod" => {
                paths.extend(paths_in(body.stream(), &[module, &[name.to_string()]].concat()));
            }
            (TokenTree::Group(group), _) => paths.extend(paths_in(group.stream(), module)),
            (TokenTree::Ident(word), before) if (word == "crate" || word == "super") && !continues_a_path(before) => {
                paths.extend(resolve(&tokens[at..], module.to_vec()));
            }
            _ => {}
        }
    }
    paths
}

fn continues_a_path(before: &[TokenTree]) -> bool {
    matches!(before, [.., first, second] if is(first, ':') && is(second, ':'))
}

/// Follows one path from `base`. It gives several where it ends in braces.
fn resolve(tokens: &[TokenTree], mut base: Module) -> Vec<Module> {
    match tokens.first() {
        Some(TokenTree::Ident(word)) if word == "crate" => base.clear(),
        Some(TokenTree::Ident(word)) if word == "super" => drop(base.pop()),
        Some(TokenTree::Ident(word)) => base.push(word.to_string()),
        Some(TokenTree::Group(list)) if list.delimiter() == Delimiter::Brace => {
            let list: Vec<_> = list.stream().into_iter().collect();
            return list.split(|token| is(token, ',')).flat_map(|item| resolve(item, base.clone())).collect();
        }
        _ => {}
    }
    match tokens {
        [_, first, second, rest @ ..] if is(first, ':') && is(second, ':') => resolve(rest, base),
        _ => vec![base],
    }
}

fn is(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

fn read_sources(folder: &Path, module: &[String], sources: &mut BTreeMap<Module, String>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let child = [module, std::slice::from_ref(&name)].concat();
        if path.is_dir() {
            read_sources(&path, &child, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let is_root = name == "mod" || (module.is_empty() && ["lib", "main"].contains(&name.as_str()));
            let source = sources.entry(if is_root { module.to_vec() } else { child }).or_default();
            source.push_str(&fs::read_to_string(&path).unwrap());
        }
    }
}
