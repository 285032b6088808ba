//! The links in the manual.

use tapmalloc_harness::root;

use super::pages::pages;
use crate::support::read;

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        let links = page.prose.split("](").skip(1);
        let links = links.map(|tail| tail.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let mut file = root().join(&page.path);
            if !path.is_empty() {
                file.set_file_name(path);
            }
            if !file.exists() || !anchor.is_empty() && !has_heading(&read(file), anchor) {
                broken.push(format!("{}: {link}", page.path));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

fn has_heading(text: &str, anchor: &str) -> bool {
    let headings = text.lines().filter(|line| line.starts_with('#'));
    headings.into_iter().any(|heading| {
        let mut words = heading.trim_start_matches(['#', ' ']).to_lowercase();
        words.retain(|c| c.is_alphanumeric() || " -_".contains(c));
        words.replace(' ', "-") == anchor
    })
}

#[test]
fn the_readme_lists_every_page() {
    let readme = read(root().join("README.md"));
    for page in pages().iter().filter(|page| page.path.starts_with("docs/")) {
        let row = format!("]({}) |", page.path);
        assert!(
            readme.contains(&row),
            "README.md's table lacks {}",
            page.path
        );
    }
}
