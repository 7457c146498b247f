//! Progress on standard error, shown only if that is a terminal, and erased when it is dropped.

use std::time::Duration;

use ebbdb::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Work that is measured in bytes, of which the total may be unknown.
pub fn of_bytes(activity: &'static str, total: Option<u64>) -> ProgressBar {
    match total {
        Some(total) => {
            styled(ProgressBar::new(total), activity, "{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left")
        }
        None => styled(ProgressBar::no_length(), activity, "{msg} {bytes}, {bytes_per_sec}"),
    }
}

/// Work that is measured in entries, of which the total is an estimate.
pub fn of_entries(activity: &'static str, total: u64) -> ProgressBar {
    styled(ProgressBar::new(total), activity, "{msg} {wide_bar} {human_pos} of about {human_len} entries")
}

/// A callback for the engine's long calls.
pub fn reporter(activity: &'static str) -> impl FnMut(Progress) {
    let bar = of_bytes(activity, Some(0));
    move |progress| {
        bar.set_length(progress.total_bytes);
        bar.set_position(progress.done_bytes);
    }
}

/// Does work that cannot say how far it is.
pub fn during<T>(activity: &'static str, work: impl FnOnce() -> T) -> T {
    let spinner = styled(ProgressBar::new_spinner(), activity, "{msg} {spinner} {elapsed}");
    spinner.enable_steady_tick(Duration::from_millis(100));
    work()
}

fn styled(bar: ProgressBar, activity: &'static str, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are constants");
    bar.with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear)
}
