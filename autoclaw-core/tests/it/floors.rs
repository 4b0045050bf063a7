use std::{collections::BTreeMap, fs, path::PathBuf};

use regex::Regex;

/// The floor of each module, from the table in the docs.
fn floors() -> BTreeMap<String, u8> {
    let rows = Regex::new(r"(?m)^\| (\d) \| (.+?) \|").unwrap();
    let modules = rows.captures_iter(include_str!("../../docs/architecture.md")).flat_map(|row| {
        let (_, [floor, names]) = row.extract();
        names.split(", ").map(|name| (name.replace('`', ""), floor.parse().unwrap()))
    });
    modules.collect()
}

#[test]
fn no_module_uses_one_on_a_higher_floor() {
    let floors = floors();
    let mut paths = vec![PathBuf::from("src")];
    let imports = Regex::new(r"\bcrate::(?:\{[^;]*;|\w+::)").unwrap();
    let first_names = Regex::new(r"(?:crate::\{?|\n    |,\s*)(\w+)::").unwrap();
    while let Some(path) = paths.pop() {
        paths.extend(path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()));
        if path.extension().is_none_or(|extension| extension != "rs") || path.ends_with("lib.rs") {
            continue;
        }
        let module = path.iter().nth(1).unwrap().to_str().unwrap().trim_end_matches(".rs");
        let source = fs::read_to_string(&path).unwrap();
        let code: Vec<_> = source.lines().filter(|line| !line.trim().starts_with("//")).collect();
        for import in imports.find_iter(&code.join("\n")) {
            for used in first_names.captures_iter(import.as_str()) {
                let floor = floors.get(&used[1]).copied().unwrap_or(0);
                assert!(floor <= floors[module], "{} uses `{}`", path.display(), &used[1]);
            }
        }
    }
}

#[test]
fn every_function_that_the_architecture_page_follows_is_where_it_says() {
    let places = Regex::new(r"(?m)^\| `([\w/]+\.rs)`, `(\w+)` \|").unwrap();
    let mut count = 0;
    for place in places.captures_iter(include_str!("../../docs/architecture.md")) {
        let (_, [file, function]) = place.extract();
        let source = fs::read_to_string(format!("src/{file}")).unwrap();
        assert!(source.contains(&format!("fn {function}(")), "{file} has no `{function}`");
        count += 1;
    }
    assert!(count > 10);
}
