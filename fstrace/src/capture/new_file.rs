//! A file that appears under its name only once it has contents, so that a run which is killed
//! leaves no empty one. Where the file system cannot do that, it appears at once.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::linkat;

pub struct NewFile {
    file: File,
    path: PathBuf,
    is_named: bool,
}

impl NewFile {
    /// The file gets mode 0600. Nothing that is at `path` is ever followed or replaced.
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.write(true).mode(0o600);
        let unnamed = unnamed_beside(path, options.clone());
        Ok(Self {
            is_named: unnamed.is_none(),
            file: unnamed.map_or_else(|| options.create_new(true).open(path), Ok)?,
            path: path.to_owned(),
        })
    }

    pub fn discard(&self) -> io::Result<()> {
        match self.is_named {
            true => fs::remove_file(&self.path),
            false => Ok(()),
        }
    }

    pub fn close(mut self) -> io::Result<()> {
        self.flush()?;
        self.file.sync_data()
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    /// The first flush gives the file its name.
    fn flush(&mut self) -> io::Result<()> {
        if !self.is_named {
            let follow = AtFlags::AT_SYMLINK_FOLLOW;
            linkat(AT_FDCWD, &in_proc(&self.file), AT_FDCWD, &self.path, follow)?;
            self.is_named = true;
        }
        Ok(())
    }
}

/// A file without a name in the folder of `path`. None if the file system has no such files, or
/// if `path` is taken or unusable: creating it by name then tells why at once.
fn unnamed_beside(path: &Path, mut options: OpenOptions) -> Option<File> {
    let is_free = fs::symlink_metadata(path).is_err_and(|it| it.kind() == io::ErrorKind::NotFound);
    let names_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
    let folder = Path::new(".").join(path.parent().filter(|_| is_free && !names_folder)?);
    let file = options.custom_flags(libc::O_TMPFILE).open(folder).ok()?;
    in_proc(&file).exists().then_some(file)
}

fn in_proc(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a tmpfs, which always has unnamed files.
    fn folder() -> tempfile::TempDir {
        tempfile::tempdir_in("/dev/shm").unwrap()
    }

    #[test]
    fn it_is_never_there_without_its_first_contents() {
        let folder = folder();
        let path = folder.path().join("run.json");
        let mut file = NewFile::create(&path).unwrap();
        file.write_all(b"header").unwrap();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
        file.flush().unwrap();
        file.write_all(b", rest").unwrap();
        file.close().unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"header, rest");
    }

    #[test]
    fn what_takes_its_name_meanwhile_is_left_alone() {
        let folder = folder();
        let [path, victim] = ["run.json", "victim"].map(|name| folder.path().join(name));
        let mut file = NewFile::create(&path).unwrap();
        std::os::unix::fs::symlink(&victim, &path).unwrap();
        assert_eq!(
            file.flush().unwrap_err().kind(),
            io::ErrorKind::AlreadyExists
        );
        file.discard().unwrap();
        assert!(path.is_symlink() && !victim.exists());
        let again = NewFile::create(&path).map(drop);
        assert_eq!(again.unwrap_err().kind(), io::ErrorKind::AlreadyExists);
    }

    #[test]
    fn a_name_that_no_file_can_have_is_refused_at_once() {
        let folder = folder();
        for name in ["run.json/", "missing/run.json", &"n".repeat(300)] {
            assert!(
                NewFile::create(&folder.path().join(name)).is_err(),
                "{name}"
            );
        }
    }
}
