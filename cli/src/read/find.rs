//! Turns the files, folders, globs and URLs of a command line into sources, in name order.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, path::Path as ObjectPath};
use tokio::task;
use url::Url;

use super::{file, source::Source};
use crate::terminal::count;

const WILDCARDS: [char; 3] = ['*', '?', '['];
/// As in a shell.
const MATCHING: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

pub async fn sources(arguments: &[PathBuf], notes: &mut Vec<String>) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for argument in arguments {
        let found = match argument.to_str().filter(|text| text.contains("://")) {
            Some(url) if !url.starts_with("file:") => in_store(url).await?,
            _ => {
                let path = argument.clone();
                let found = task::spawn_blocking(move || on_this_machine(&path)).await?;
                found.with_context(|| argument.display().to_string())?
            }
        };
        notes.extend(found.notes(argument));
        sources.extend(found.sources);
    }
    Ok(sources)
}

#[derive(Default)]
struct Found {
    sources: Vec<Source>,
    passed_over: Vec<String>,
    /// Such as `day=2025-01-31`.
    partition: Option<String>,
}

impl Found {
    fn one(source: Source) -> Self {
        Self { sources: vec![source], ..Self::default() }
    }

    /// Whether a file at this path within a folder is to be loaded.
    fn admits(&mut self, within_folder: &str) -> Result<bool> {
        let mut steps = within_folder.split('/');
        ensure!(
            !steps.clone().any(|step| step == "_delta_log"),
            "a Delta Lake folder also holds deleted rows; export the table as Parquet first"
        );
        // Tools keep their own files under such names.
        if steps.clone().any(|step| step.starts_with(['.', '_'])) {
            return Ok(false);
        }
        if file::format_by_name(within_folder).is_none() {
            self.passed_over.push(within_folder.to_owned());
            return Ok(false);
        }
        if let Some(partition) = steps.find(|step| step.contains('=')) {
            self.partition.get_or_insert_with(|| partition.to_owned());
        }
        Ok(true)
    }

    fn not_empty(self) -> Result<Self> {
        ensure!(!self.sources.is_empty(), "found no Parquet, CSV, TSV, JSON or Arrow file");
        Ok(self)
    }

    fn notes(&self, argument: &Path) -> impl Iterator<Item = String> {
        let folder = argument.display();
        let passed_over = self.passed_over.first().map(|first| {
            let files = count(self.passed_over.len() as u64, "file");
            format!("{folder}: passed over {files} of no known format, such as {first}")
        });
        let partition = (self.partition.as_ref())
            .map(|name| format!("{folder}: names such as {name} do not become columns"));
        passed_over.into_iter().chain(partition)
    }
}

fn on_this_machine(path: &Path) -> Result<Found> {
    let text = path.to_string_lossy();
    if text == "-" {
        ensure!(!io::stdin().is_terminal(), "standard input is a terminal; pipe a file in");
        return Ok(Found::one(Source::spool("standard input", io::stdin())?));
    }
    if text.starts_with("file://") {
        let path = Url::parse(&text)?.to_file_path().ok().context("not a path on this machine")?;
        return on_this_machine(&path);
    }
    let mut found = Found::default();
    if path.is_dir() {
        for inner in files_matching(&format!("{}/**/*", Pattern::escape(&text)))? {
            // A pattern's leading "./" is not in the paths that match it.
            let folder = path.strip_prefix(".").unwrap_or(path);
            let relative = inner.strip_prefix(".").unwrap_or(&inner);
            if found.admits(&relative.strip_prefix(folder)?.to_string_lossy())? {
                found.sources.push(Source::local(&inner)?);
            }
        }
    } else if !path.exists() && text.contains(WILDCARDS) {
        for path in files_matching(&text)? {
            found.sources.push(Source::local(&path)?);
        }
    } else {
        found.sources.push(Source::local(path)?);
    }
    found.not_empty()
}

fn files_matching(pattern: &str) -> Result<Vec<PathBuf>> {
    let mut paths = glob::glob_with(pattern, MATCHING)?.collect::<Result<Vec<_>, _>>()?;
    paths.retain(|path| !path.is_dir());
    Ok(paths)
}

async fn in_store(url: &str) -> Result<Found> {
    let before_wildcard = url.find(WILDCARDS).and_then(|wildcard| url[..wildcard].rfind('/'));
    let (base, pattern) = match before_wildcard {
        Some(slash) => (&url[..slash], Some(Pattern::new(&url[slash + 1..])?)),
        None => (url, None),
    };
    let (store, prefix) = tamis_common::catalog::connect(&Url::parse(base)?)?;
    // Only now is the URL known to hold no password.
    list(store, &prefix, base, pattern).await.with_context(|| url.to_owned())
}

async fn list(
    store: Arc<dyn ObjectStore>,
    prefix: &ObjectPath,
    base: &str,
    pattern: Option<Pattern>,
) -> Result<Found> {
    if pattern.is_none() && !base.ends_with('/') && !prefix.as_ref().is_empty() {
        match store.head(prefix).await {
            Ok(object) => return Ok(Found::one(Source::object(base, store, object))),
            Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => bail!(error),
        }
    }
    let mut objects: Vec<ObjectMeta> = store.list(Some(prefix)).try_collect().await?;
    objects.sort_by(|first, second| first.location.cmp(&second.location));
    let mut found = Found::default();
    for object in objects {
        let within = object.location.as_ref().strip_prefix(prefix.as_ref()).unwrap_or_default();
        let within = within.trim_start_matches('/');
        let is_wanted = match &pattern {
            Some(pattern) => pattern.matches_with(within, MATCHING),
            None => found.admits(within)?,
        };
        if is_wanted {
            let name = format!("{}/{within}", base.trim_end_matches('/'));
            found.sources.push(Source::object(&name, store.clone(), object));
        }
    }
    found.not_empty()
}
