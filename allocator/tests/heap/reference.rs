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

#[test]
fn the_docs_name_the_settings_that_can_change() {
    let live = SETTINGS.iter().filter(|setting| setting.is_live);
    let names = live.map(|it| format!("`{}`", it.name["TAPMALLOC_".len()..].to_lowercase()));
    let list = format!("can change: {}.", names.collect::<Vec<_>>().join(", "));
    let page = fs::read_to_string(tapmalloc_harness::root().join("docs/configuration.md")).unwrap();
    let page = page.replace('\n', " ");
    assert!(page.contains(&list), "docs/configuration.md needs: {list}");
}
