//! What takes a shell.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::{EBB, Outcome, Sandbox, assert_has, numbered_lines};

fn run_script(ebb: &Sandbox, script: &str) -> Outcome {
    let path = format!("{}:{}", Path::new(EBB).parent().unwrap().display(), env::var("PATH").unwrap());
    let mut shell = Command::new("bash");
    shell.args(["-eo", "pipefail", "-c", script]).env("PATH", path).current_dir(ebb.path("")).output().unwrap().into()
}

#[test]
fn every_command_of_the_reference_runs_as_written() {
    let blocks = include_str!("../../../../docs/cli.md").split("```sh\n").skip(1);
    let script: String = blocks.map(|block| block.split_once("```").unwrap().0).collect();
    assert_has(&run_script(&Sandbox::new(), &script).expect(0, ""), "u/17\tInes\n");
}

#[test]
fn a_load_that_cannot_be_written_says_so() {
    for lines in [numbered_lines(0..20_000), numbered_lines((0..20_000).rev())] {
        let ebb = Sandbox::new();
        fs::write(ebb.path("input"), lines).unwrap();
        let outcome = run_script(&ebb, "trap '' XFSZ; ulimit -f 16; ebb load db input");
        assert_eq!(outcome.expect(2, "the load is incomplete"), "");
        ebb.ok("verify db");
    }
}
