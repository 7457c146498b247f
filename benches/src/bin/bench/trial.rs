use std::path::Path;

use anyhow::{Context, Result};
use ebbdb_bench::disk::scratch_dir;
use ebbdb_bench::engine::{Engine, Settings};

use crate::row::Row;
use crate::task::{Sample, Task};

/// The life of one database.
pub struct Trial<'a> {
    pub logged: bool,
    /// A task without a row only prepares or checks the database, and is not reported.
    pub tasks: Vec<(Option<Row>, Task<'a>)>,
}

impl Trial<'_> {
    pub fn run<E: Engine>(&self, settings: Settings, parent: &Path) -> Result<Vec<(Row, Sample)>> {
        let dir = scratch_dir(parent)?;
        let delete_heavy = self.tasks.iter().any(|(_, task)| matches!(task, Task::Timers(..)));
        let engine = E::create(dir.path(), &Settings { logged: self.logged, delete_heavy, ..settings })?;
        let mut samples = Vec::new();
        for (row, task) in &self.tasks {
            let sample = task.run(&engine, dir.path()).context(row.map_or("loading", Row::title))?;
            if let Some(row) = *row {
                eprintln!("  {:<36}{sample}", row.title());
                samples.push((row, sample));
            }
        }
        engine.close()?;
        Ok(samples)
    }
}
