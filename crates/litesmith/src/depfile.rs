//! Tells Make and Ninja which files a conversion has read.

use std::io::Write;
use std::path::Path;

use crate::destination::Destination;
use crate::error::{Error, ErrorKind, Result, quoted};

/// A file that says that `product` depends on `sources`, and that has yet to be finished.
pub(crate) fn draft<'a>(
    path: &Path,
    product: &Path,
    sources: impl Iterator<Item = &'a Path>,
) -> Result<Destination> {
    let mut rule = escaped(product)? + ":";
    for source in sources {
        rule = rule + " \\\n  " + &escaped(source)?;
    }
    let mut file = Destination::create(path)?;
    writeln!(file.writer(), "{rule}").map_err(|cause| file.failure(cause))?;
    Ok(file)
}

/// A path as both programs read it. They have no spelling in common for some characters.
fn escaped(path: &Path) -> Result<String> {
    let is_unspeakable = |c: char| c.is_control() || ";=|%*?[\\".contains(c);
    let text = path
        .to_str()
        .map(|text| text.replace(std::path::MAIN_SEPARATOR, "/"));
    // Make takes `a(b)` for a member of an archive.
    let Some(text) = text.filter(|text| !text.contains(is_unspeakable) && !text.ends_with(')'))
    else {
        let message = format!(
            "Make and Ninja would misread the path {} in a depfile",
            quoted(path)
        );
        let help = "rename it without ; = | % * ? [ \\ and control characters, and not to end in )";
        return Err(Error::new(ErrorKind::Options, message).with_help(help));
    };
    let has_drive = cfg!(windows) && text.get(1..2) == Some(":");
    let (drive, rest) = text.split_at(if has_drive { 2 } else { 0 });
    let rest = rest
        .replace('$', "$$")
        .replace(' ', "\\ ")
        .replace('#', "\\#")
        .replace(':', "\\:");
    Ok(format!("{drive}{rest}"))
}
