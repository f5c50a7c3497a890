//! `--output`: a file that holds a whole result or is left as it was.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};

use super::{Session, until_interrupted};

/// What a shell's `>` asks for, and the umask then narrows.
const NEW_FILE_MODE: u32 = 0o666;

pub async fn save(session: &Session, sql: &str, path: &Path) -> Result<()> {
    let cannot_write = || format!("cannot write {}", path.display());
    let earlier = fs::symlink_metadata(path).ok();
    ensure!(
        earlier.as_ref().is_none_or(|earlier| earlier.is_file()),
        "{} is not a regular file; redirect stdout to it instead",
        path.display()
    );
    let permissions =
        earlier.map_or(Permissions::from_mode(NEW_FILE_MODE), |earlier| earlier.permissions());
    let mut scratch = tempfile::Builder::new()
        .permissions(permissions)
        .tempfile_in(path.parent().with_context(cannot_write)?)
        .with_context(cannot_write)?;
    until_interrupted(session.write(sql.to_owned(), usize::MAX, &mut scratch)).await?;
    scratch.persist(path).with_context(cannot_write)?;
    Ok(())
}
