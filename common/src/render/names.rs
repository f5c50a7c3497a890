//! Tells apart columns that share a name.

use std::collections::HashSet;

/// Renames each repeat of `a` to `a_2`, `a_3` and so on, passing over names that are in use.
pub fn distinct_names<'a>(names: impl Iterator<Item = &'a String> + Clone) -> Vec<String> {
    let mut in_use: HashSet<String> = names.clone().cloned().collect();
    let mut seen = HashSet::new();
    let rename = |name: &'a String| {
        if seen.insert(name) {
            return name.clone();
        }
        let mut numbered = (2..).map(|number| format!("{name}_{number}"));
        numbered.find(|numbered| in_use.insert(numbered.clone())).unwrap_or_default()
    };
    names.map(rename).collect()
}
