//! A progress bar on standard error, on a terminal only.

use std::ops::ControlFlow;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use litesmith::{Options, Progress};

/// Does some work with options that show its progress, and clears the bar afterwards.
pub fn shown<T>(options: Options, work: impl FnOnce(&Options) -> T) -> T {
    let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr());
    if bar.is_hidden() {
        return work(&options);
    }
    let moved = bar.clone();
    let outcome = work(&options.progress(move |progress| {
        draw(&moved, progress);
        ControlFlow::Continue(())
    }));
    bar.finish_and_clear();
    outcome
}

fn draw(bar: &ProgressBar, progress: Progress) {
    if bar.message() != progress.stage || bar.length() != progress.total || progress.done == 1 {
        let template = match progress.total {
            Some(_) => "{msg} {wide_bar} {pos}/{len}, {eta} left",
            None if progress.done == 0 => "{msg}",
            None => "{msg} {pos}",
        };
        bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
        match progress.total {
            Some(total) => bar.set_length(total),
            None => bar.unset_length(),
        }
        bar.reset();
        bar.set_message(progress.stage);
    }
    bar.set_position(progress.done);
}
