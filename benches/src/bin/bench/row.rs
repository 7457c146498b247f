/// A line of the report. Rows that share a database run in this order, so those that change it come last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Row {
    PutLogged,
    PutUnlogged,
    Disk,
    GetUniform,
    GetSkewed,
    GetMissing,
    Seek,
    Scan,
    ReadModifyWrite,
    TimersFromLast,
    TimersFromStart,
}

impl Row {
    pub fn title(self) -> &'static str {
        match self {
            Self::PutLogged => "put, logged",
            Self::PutUnlogged => "put, unlogged",
            Self::Disk => "disk, MiB",
            Self::GetUniform => "get, uniform",
            Self::GetSkewed => "get, skewed",
            Self::GetMissing => "get, missing",
            Self::Seek => "seek and 10",
            Self::Scan => "scan, an entry",
            Self::ReadModifyWrite => "read-modify-write, skewed",
            Self::TimersFromLast => "seeking from the last key",
            Self::TimersFromStart => "seeking from the start, 15k rounds",
        }
    }

    pub fn needs_dataset(self) -> bool {
        !matches!(self, Self::TimersFromLast | Self::TimersFromStart)
    }
}
