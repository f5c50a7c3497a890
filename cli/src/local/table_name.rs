//! Names tables after files.

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// Each table with its files, in the order given. A path that is given twice counts once.
pub fn group(paths: &[PathBuf]) -> Result<Vec<(String, Vec<PathBuf>)>> {
    let mut tables: Vec<(String, Vec<PathBuf>)> = Vec::new();
    for path in paths {
        let name = table_name(path)?;
        match tables.iter_mut().find(|(table, _)| *table == name) {
            Some((_, files)) if files.contains(path) => {}
            Some((_, files)) => files.push(path.clone()),
            None => tables.push((name, vec![path.clone()])),
        }
    }
    Ok(tables)
}

fn table_name(path: &Path) -> Result<String> {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = crate::read::stem(&file_name).to_ascii_lowercase();
    ensure!(
        stem.contains(|character: char| character.is_ascii_alphanumeric()),
        "{}: the name has no ASCII letter or digit to name a table after; use `tamis load`",
        path.display()
    );
    let name = stem.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    // SQL would read a leading digit as the start of a number.
    let starts_with_digit = name.starts_with(|character: char| character.is_ascii_digit());
    Ok(if starts_with_digit { format!("_{name}") } else { name })
}
