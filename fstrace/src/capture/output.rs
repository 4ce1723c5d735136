//! A private file to write to, which root can safely make in a folder that others can write to.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Result, bail};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::new_file::NewFile;

/// Where output goes. Its errors name the place and the remedy, and keep their kind.
pub struct Output {
    name: String,
    destination: Destination,
}

enum Destination {
    Stream(Box<dyn Write + Send>),
    File(NewFile),
    Gzip(Box<GzEncoder<NewFile>>),
}

impl Output {
    /// Makes `path` with mode 0600, compressed if it ends in `.gz`. `-` is standard output.
    pub fn create(path: &Path, force: bool) -> Result<Self> {
        if path == Path::new("-") || path == Path::new("/dev/stdout") {
            return Ok(Self::stream("standard output", io::stdout()));
        }
        let name = path.display().to_string();
        let cannot_create = |error| explain("create", &name, &error);
        if let Ok(existing) = fs::symlink_metadata(path) {
            let kind = existing.file_type();
            if kind.is_char_device() {
                let mut options = OpenOptions::new();
                options.write(true).custom_flags(libc::O_NOFOLLOW);
                let device = options.open(path).map_err(cannot_create)?;
                return Ok(Self::stream(&name, device));
            } else if kind.is_symlink() {
                bail!(
                    "{name} is a symbolic link, which fstrace does not write through; \
                     name the file itself, or use `-o -` for standard output"
                );
            } else if kind.is_dir() {
                bail!("{name} is a folder; name a file in it");
            } else if !kind.is_file() {
                bail!("{name} is not a regular file; to write into a pipe, use `-o -`");
            } else if force {
                // Truncating would keep its owner and mode, and spoil its other hard links.
                fs::remove_file(path).map_err(|error| explain("replace", &name, &error))?;
            }
        }
        let file = NewFile::create(path).map_err(cannot_create)?;
        let destination = if path.extension().is_some_and(|ending| ending == "gz") {
            Destination::Gzip(Box::new(GzEncoder::new(file, Compression::fast())))
        } else {
            Destination::File(file)
        };
        Ok(Self { name, destination })
    }

    fn stream(name: &str, stream: impl Write + Send + 'static) -> Self {
        Self {
            name: name.to_owned(),
            destination: Destination::Stream(Box::new(stream)),
        }
    }

    /// Leaves no file behind, even on a disk that is full.
    pub fn discard(self) -> io::Result<()> {
        match self.destination {
            Destination::Stream(_) => Ok(()),
            Destination::File(file) => file.discard(),
            Destination::Gzip(encoder) => encoder.get_ref().discard(),
        }
        .map_err(|error| explain("write", &self.name, &error))
    }

    /// Syncs a file, since network file systems may report a full disk or quota only then.
    pub fn close(self) -> io::Result<()> {
        match self.destination {
            Destination::Stream(mut stream) => stream.flush(),
            Destination::File(file) => file.close(),
            Destination::Gzip(encoder) => encoder.finish().and_then(NewFile::close),
        }
        .map_err(|error| explain("write", &self.name, &error))
    }

    fn destination(&mut self) -> &mut dyn Write {
        match &mut self.destination {
            Destination::Stream(stream) => stream,
            Destination::File(file) => file,
            Destination::Gzip(encoder) => encoder,
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.destination().write(bytes);
        written.map_err(|error| explain("write", &self.name, &error))
    }

    fn flush(&mut self) -> io::Result<()> {
        let flushed = self.destination().flush();
        flushed.map_err(|error| explain("write", &self.name, &error))
    }
}

fn explain(action: &str, name: &str, error: &io::Error) -> io::Error {
    use io::ErrorKind as Kind;
    let remedy = match error.kind() {
        Kind::AlreadyExists => {
            let text = format!("{name} already exists; choose another name, or add --force");
            return io::Error::new(error.kind(), text);
        }
        Kind::NotFound | Kind::NotADirectory => "make its folder first, or choose another with -o",
        Kind::PermissionDenied | Kind::ReadOnlyFilesystem => {
            "choose a folder that you can write to with -o"
        }
        Kind::StorageFull | Kind::QuotaExceeded | Kind::FileTooLarge => {
            "make room there, or choose another disk with -o (a name ending in .gz is compressed)"
        }
        Kind::BrokenPipe => "the program that read it has ended",
        _ => "choose another place with -o",
    };
    let text = format!("cannot {action} {name}: {error}; {remedy}");
    io::Error::new(error.kind(), text)
}
