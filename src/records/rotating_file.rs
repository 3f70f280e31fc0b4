//! A file of lines that is set aside when it is full, and that others may move or delete.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use crate::site::private_file;

/// Tells a file from the next one at the same path, where the system can.
pub type FileId = Option<u64>;

pub struct RotatingFile {
    path: PathBuf,
    full_bytes: u64,
    kept_files: u32,
    open: Option<(File, FileId)>,
}

impl RotatingFile {
    pub fn new(path: PathBuf, full_bytes: u64, kept_files: u32) -> Self {
        Self {
            path,
            full_bytes,
            kept_files,
            open: None,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes with one call. After a failure the file stays closed, so that the next line opens it
    /// and ends a torn one.
    pub fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let metadata = fs::metadata(&self.path).ok();
        let is_full = metadata
            .as_ref()
            .is_some_and(|metadata| metadata.len() >= self.full_bytes);
        // This goes by the path, because a server that shares the folder may have rotated it.
        if is_full {
            self.open = None;
            self.rotate()?;
        }
        let present_id = metadata.as_ref().map(file_id);
        let (mut file, id) = match self.open.take() {
            Some((file, id)) if Some(id) == present_id => (file, id),
            _ => self.reopen()?,
        };
        file.write_all(line)?;
        self.open = Some((file, id));
        Ok(())
    }

    pub fn sync(&self) {
        if let Some((file, _)) = &self.open {
            _ = file.sync_data();
        }
    }

    /// Makes the file if it is missing, and writes nothing.
    pub fn create(&self) -> io::Result<File> {
        private_file().append(true).open(&self.path)
    }

    fn reopen(&self) -> io::Result<(File, FileId)> {
        let mut file = self.create()?;
        let metadata = file.metadata()?;
        if metadata.len() > 0 {
            let mut last = [0];
            file.seek(SeekFrom::End(-1))?;
            file.read_exact(&mut last)?;
            if last != *b"\n" {
                file.write_all(b"\n")?;
            }
        }
        Ok((file, file_id(&metadata)))
    }

    fn rotate(&self) -> io::Result<()> {
        let numbered = |number: u32| self.path.with_added_extension(number.to_string());
        for number in (1..self.kept_files).rev() {
            _ = fs::rename(numbered(number), numbered(number + 1));
        }
        fs::rename(&self.path, numbered(1))
    }
}

#[cfg(unix)]
pub fn file_id(metadata: &Metadata) -> FileId {
    Some(std::os::unix::fs::MetadataExt::ino(metadata))
}

#[cfg(not(unix))]
pub fn file_id(_: &Metadata) -> FileId {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotation_keeps_the_newest_files_in_order() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = RotatingFile::new(folder.path().join("log"), 1, 7);
        for number in 0..20 {
            file.append(format!("{number}\n").as_bytes()).unwrap();
        }
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 8);
        assert_eq!([read("log"), read("log.7")], ["19\n", "12\n"]);
    }

    #[test]
    fn a_torn_line_does_not_swallow_the_next() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        fs::write(&path, "tor").unwrap();
        let mut file = RotatingFile::new(path.clone(), 100, 1);
        file.append(b"next\n").unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), "tor\nnext\n");
    }
}
