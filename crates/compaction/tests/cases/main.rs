//! The pickers and the rules of retention, tested with no database, on cases that are written as text.
//!
//! [`script`] gives the form of a case. [`pick`] and [`retention`] give the words of theirs.

mod family;
mod pick;
mod retention;
mod script;

/// One test for each file of cases in a directory. The calling module's `run` gives each case's output.
macro_rules! case_files {
    ($directory:ident: $($file:ident),+ $(,)?) => {$(
        #[test]
        fn $file() {
            let text = include_str!(concat!(stringify!($directory), "/", stringify!($file), ".txt"));
            crate::script::check(concat!(stringify!($directory), "/", stringify!($file), ".txt"), text, run);
        }
    )+};
}
use case_files;
