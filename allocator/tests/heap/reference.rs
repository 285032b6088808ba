//! The reference of settings in the docs is the table in the code.

use std::fs;

use tapmalloc::internal::SETTINGS;

#[test]
fn the_docs_list_every_setting() {
    let (mut own, mut glibc) = (String::new(), String::new());
    for setting in &SETTINGS {
        let (name, kind) = (setting.name, setting.kind);
        let (default, summary) = (setting.default, setting.summary);
        own += &format!("| `{name}` | {kind} | {default} | {summary} |\n");
        if let Some(names) = &setting.glibc {
            let mallopt = if names.parameter.is_some() {
                "yes"
            } else {
                "no"
            };
            let (variable, tunable) = (names.variable, names.tunable);
            glibc += &format!("| `{name}` | `{variable}` | `{tunable}` | {mallopt} |\n");
        }
    }
    let page = fs::read_to_string(tapmalloc_harness::root().join("docs/configuration.md")).unwrap();
    for rows in [own, glibc] {
        let table = format!("---|\n{rows}\n");
        assert!(
            page.contains(&table),
            "docs/configuration.md needs these rows:\n{rows}"
        );
    }
}
