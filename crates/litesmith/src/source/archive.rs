//! Unpacks a zip or tar archive into a temporary folder, and finds the model in it.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use litesmith_keras::is_keras_folder;
use litesmith_tensor::{folder, limits};
use litesmith_tensorflow::saved_model_file;
use tempfile::TempDir;
use walkdir::WalkDir;
use zip::ZipArchive;

use super::content::{Content, Packing};
use super::map;
use crate::error::{Error, ErrorKind, Result, abridged, quoted};
use crate::scratch::Scratch;

/// An archive's files, which last as long as this does.
pub(crate) struct Unpacked {
    pub archive: PathBuf,
    /// The folder that holds them, which is named after the archive.
    root: PathBuf,
    _temporary: (TempDir, Scratch),
}

/// How much more may be unpacked.
struct Allowance {
    bytes: u64,
    members: usize,
}

impl Unpacked {
    pub(super) fn new(archive: &Path, contents: &[u8], packing: Packing) -> Result<Self> {
        let temporary = tempfile::Builder::new().prefix("litesmith-").tempdir();
        let temporary = temporary.map_err(|cause| Error::io("unpack", archive, cause))?;
        let stem = Path::new(archive.file_stem().unwrap_or_default());
        let name = stem.file_stem().filter(|_| packing == Packing::GzippedTar);
        let name = folder::relative(&name.unwrap_or(stem.as_os_str()).to_string_lossy());
        let listed = Scratch::new(temporary.path());
        let this = Self {
            archive: archive.to_owned(),
            root: temporary.path().join(name.unwrap_or_default()),
            _temporary: (temporary, listed),
        };
        let mut allowance = Allowance {
            bytes: limits::unpacked(contents.len()),
            members: limits::MEMBERS,
        };
        match packing {
            Packing::Zip => this.unzip(contents, &mut allowance),
            Packing::Tar => this.untar(contents, &mut allowance),
            Packing::GzippedTar => this.untar(MultiGzDecoder::new(contents), &mut allowance),
        }?;
        Ok(this)
    }

    fn unzip(&self, contents: &[u8], allowance: &mut Allowance) -> Result<()> {
        let mut zip = ZipArchive::new(Cursor::new(contents)).map_err(|c| self.damaged(c))?;
        for index in 0..zip.len() {
            let member = zip.by_index(index).map_err(|cause| self.damaged(cause))?;
            let name = String::from_utf8_lossy(member.name_raw()).into_owned();
            if member.is_symlink() {
                return Err(self.link(&name));
            }
            if !name.ends_with(['/', '\\']) {
                self.store(&name, member.size(), member, allowance)?;
            }
        }
        Ok(())
    }

    fn untar(&self, stream: impl Read, allowance: &mut Allowance) -> Result<()> {
        // This bounds long names and skipped members too, which are never stored.
        let mut tar = tar::Archive::new(stream.take(allowance.bytes));
        for member in tar.entries().map_err(|cause| self.damaged(cause))? {
            let member = member.map_err(|cause| self.damaged(cause))?;
            let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
            let kind = member.header().entry_type();
            if kind.is_symlink() || kind.is_hard_link() {
                return Err(self.link(&name));
            }
            if kind.is_file() || kind.is_gnu_sparse() {
                self.store(&name, member.size(), member, allowance)?;
            }
        }
        // Gzip's checksum comes last.
        let rest = io::copy(&mut tar.into_inner(), &mut io::sink());
        rest.map(drop).map_err(|cause| self.damaged(cause))
    }

    fn store(
        &self,
        name: &str,
        size: u64,
        member: impl Read,
        allowance: &mut Allowance,
    ) -> Result<()> {
        let Some(relative) = folder::relative(name) else {
            let fault = format!("has a member, {name:?}, whose path leads outside it");
            return Err(self.refusal(ErrorKind::Damaged, &fault));
        };
        let left = (allowance.bytes.checked_sub(size)).zip(allowance.members.checked_sub(1));
        (allowance.bytes, allowance.members) = left.ok_or_else(|| {
            let error = self.refusal(ErrorKind::Unsupported, "unpacks to more than the limit");
            error.with_help("if you trust it, unpack it yourself, and give the model inside")
        })?;
        let path = self.root.join(relative);
        let created =
            fs::create_dir_all(super::folder_of(&path)).and_then(|()| File::create(&path));
        let mut file = created.map_err(|cause| Error::io("unpack", &self.archive, cause))?;
        // One more byte reaches the member's end, which is where its checksum is compared.
        match io::copy(&mut member.take(size + 1), &mut file) {
            Ok(copied) if copied == size => Ok(()),
            Ok(_) => Err(self.damaged(format!("{name:?} does not have its stated size"))),
            Err(cause) if cause.raw_os_error().is_some() => Err(Error::io("write", &path, cause)),
            Err(cause) => Err(self.damaged(cause)),
        }
    }

    /// The one model that lies nearest to the top.
    pub(super) fn model(&self) -> Result<PathBuf> {
        let is_model = |path: &Path| match map(path) {
            Ok(contents) => Content::of(&contents).format().is_some(),
            Err(_) => saved_model_file(path).is_some() || is_keras_folder(path),
        };
        let entries = WalkDir::new(&self.root).sort_by_file_name().into_iter();
        let models = Vec::from_iter(entries.flatten().filter(|entry| is_model(entry.path())));
        let least = models.iter().map(|entry| entry.depth()).min();
        let nearest = models.iter().filter(|entry| Some(entry.depth()) == least);
        match Vec::from_iter(nearest.map(|entry| entry.path()))[..] {
            [only] => Ok(only.to_owned()),
            [] => Err(self
                .refusal(ErrorKind::Format, "holds no model that litesmith reads")
                .with_help("unpack it, and give the folder, to learn what is in it")),
            ref several => {
                let inside = several
                    .iter()
                    .flat_map(|path| path.strip_prefix(&self.root));
                Err(self
                    .refusal(ErrorKind::Format, "holds several models")
                    .with_detail(abridged(inside.map(quoted)))
                    .with_help("unpack it, and give one of them"))
            }
        }
    }

    fn refusal(&self, kind: ErrorKind, fault: &str) -> Error {
        Error::new(
            kind,
            format!("the archive {} {fault}", quoted(&self.archive)),
        )
    }

    fn damaged(&self, cause: impl ToString) -> Error {
        self.refusal(ErrorKind::Damaged, "is truncated or damaged")
            .with_detail(cause.to_string())
            .with_help("copy or download it again")
    }

    fn link(&self, name: &str) -> Error {
        self.refusal(ErrorKind::Unsupported, &format!("holds a link, {name:?}"))
            .with_help("pack the files themselves, as `tar --dereference` does")
    }
}
