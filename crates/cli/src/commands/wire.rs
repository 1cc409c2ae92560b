//! `litesmith inspect --wire`.

use litesmith::Wire;

use crate::page::{Page, Report};

/// One cut in a flatbuffer breaks every table behind it.
const LISTED_BREAKS: usize = 5;

impl Report for Wire {
    fn write(&self, page: &mut Page) {
        page.line(format!("{} bytes, read as {}", self.bytes, self.read_as));
        page.heading(format!("{:>10} {:>10}  field", "byte", "length"));
        for field in &self.fields {
            let (offset, length, indent) = (field.offset, field.length, 2 * field.depth);
            let colon = if field.value.is_empty() { "" } else { ":" };
            let (name, value) = (&field.name, &field.value);
            page.line(format!(
                "{offset:10} {length:10}  {:indent$}{name}{colon} {value}",
                ""
            ));
        }
        page.line("");
        if self.is_abridged {
            page.line("the rest is left out, past the limit on fields");
        } else if self.breaks.is_empty() {
            page.line("every field is whole");
        }
        for at in self.breaks.iter().take(LISTED_BREAKS) {
            let place = if at.path.is_empty() {
                "its top level"
            } else {
                &at.path
            };
            page.line(format!(
                "it breaks at byte {}, in {place}: {}",
                at.offset, at.reason
            ));
        }
        if self.breaks.len() > LISTED_BREAKS {
            page.line(format!(
                "and in {} more places",
                self.breaks.len() - LISTED_BREAKS
            ));
        }
    }
}
