//! What users choose, and what the engine derives from that.

mod registry;
mod tuning;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ebbdb_base::{Error, Result, Timestamp};
use ebbdb_compaction::{CompactionFilter, FilterContext, FilterFactory};
use ebbdb_manifest::{FamilyRecord, Settings, Style};
use ebbdb_tree::MergeOperator;

pub(crate) use self::registry::Registry;
pub use self::tuning::Tuning;

/// What a commit survives once its call has returned.
///
/// After any crash the database holds whole batches only. Those that were logged are a prefix of the logged commits,
/// and the others a prefix of the unlogged ones. A logged batch may outlive an earlier unlogged one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Durability {
    /// A power cut. Commits from several threads share one sync.
    Synced,
    /// A crash of the process: it has been handed to the kernel.
    #[default]
    Logged,
    /// Nothing, until the next flush or a clean close. For jobs that can replay their source.
    Unlogged,
}

/// How gets and cursors read tables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableReads {
    /// Through memory mappings, which is fastest. Bursts of logged commits are then written through a mapping too.
    ///
    /// A failure under a mapping is an error like any other. For that, ebbdb installs a handler for `SIGBUS`, which
    /// passes on every signal that is not its own. Where it cannot map safely, it uses `pread`.
    #[default]
    Mapped,
    /// With `pread`. No file is mapped and no signal handler is installed. Each table then holds a file descriptor.
    Pread,
}

/// The options of a family.
///
/// They are stored, and a family opens with them by itself. For a family that exists, an option that is set here
/// changes the stored one, and one that is not set leaves it alone.
///
/// ```
/// use std::time::Duration;
/// use ebbdb::{Counter, FamilyOptions};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
/// let sessions = db.family("sessions", FamilyOptions::default().ttl(Duration::from_secs(1800)))?;
/// let clicks = db.family("clicks", FamilyOptions::default().merge_operator(Counter))?;
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct FamilyOptions {
    pub(crate) ttl: Option<Option<Duration>>,
    jitter: Option<Duration>,
    style: Option<Option<Style>>,
    compaction_period: Option<Option<Duration>>,
    pub(crate) comparator: Option<String>,
    pub(crate) merge_operator: Option<Arc<dyn MergeOperator>>,
    pub(crate) filter: Option<Arc<FilterFactory>>,
    pub(crate) pauses_compaction: Option<bool>,
}

/// Cuts a duration to what the manifest stores, so that the same options given again are not a change.
fn stored(duration: Duration) -> Duration {
    Timestamp::ZERO.plus(duration).since(Timestamp::ZERO)
}

impl FamilyOptions {
    /// Entries expire this long after they are written, to the millisecond. `None` removes a stored TTL.
    ///
    /// A change applies to stored entries too, but brings back nothing that has expired. Entries written while the
    /// family had no TTL count as written when it gets one.
    pub fn ttl(self, ttl: impl Into<Option<Duration>>) -> Self {
        Self { ttl: Some(ttl.into().map(stored)), ..self }
    }

    /// Each entry lives up to this much longer than the TTL, by an amount that its key decides, so that entries
    /// written together do not expire together.
    pub fn jitter(self, jitter: Duration) -> Self {
        Self { jitter: Some(stored(jitter)), ..self }
    }

    /// How tables are merged. With `None`, the default, it is universal while the family expires, and otherwise
    /// leveled.
    pub fn style(self, style: impl Into<Option<Style>>) -> Self {
        let style = style.into().map(|style| match style {
            Style::Fifo { max_bytes, max_age } => {
                Style::Fifo { max_bytes: max_bytes.filter(|&bytes| bytes != u64::MAX), max_age: max_age.map(stored) }
            }
            other => other,
        });
        Self { style: Some(style), ..self }
    }

    /// Every table is compacted at least this often, with all that is under it, even when the database is idle.
    ///
    /// With `None`, the default, the period is twice the TTL or else 30 days, and tables that could not shrink are
    /// left alone.
    pub fn compaction_period(self, period: impl Into<Option<Duration>>) -> Self {
        Self { compaction_period: Some(period.into().map(stored)), ..self }
    }

    /// Orders keys by the [`Comparator`](crate::Comparator) of this name, which must have been given to
    /// [`DbBuilder::comparator`](crate::DbBuilder::comparator). It cannot be changed later.
    pub fn comparator(self, name: impl Into<String>) -> Self {
        Self { comparator: Some(name.into()), ..self }
    }

    /// Allows [`Family::merge`](crate::Family::merge). It cannot be changed for one of another name later.
    ///
    /// [`Append`](crate::Append) and [`Counter`](crate::Counter) come back by themselves when the database is
    /// reopened. Any other must be given again; until then, reads that need it fail and its operands are kept.
    pub fn merge_operator(self, operator: impl MergeOperator) -> Self {
        Self { merge_operator: Some(Arc::new(operator)), ..self }
    }

    /// Has `factory` make a filter for each compaction. It is not stored, so give it again after reopening.
    ///
    /// ```
    /// use ebbdb::{Decision, FamilyOptions};
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
    /// let drop_done = |_: &[u8], value: &[u8]| if value == b"done" { Decision::Remove } else { Decision::Keep };
    /// let jobs = db.family("jobs", FamilyOptions::default().compaction_filter(move |_| drop_done))?;
    /// jobs.put("17", "done")?;
    /// jobs.compact()?;
    /// assert_eq!(jobs.get("17")?, None);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn compaction_filter<F: CompactionFilter + 'static>(
        self,
        factory: impl Fn(FilterContext<'_>) -> F + Send + Sync + 'static,
    ) -> Self {
        Self { filter: Some(Arc::new(move |context: FilterContext<'_>| Box::new(factory(context)) as _)), ..self }
    }

    /// Stops or resumes background compaction, and with it the removal of what has expired. Writers are not slowed
    /// meanwhile, and reads are. It is not stored, so a reopened family is compacted again.
    pub fn pause_compaction(self, is_paused: bool) -> Self {
        Self { pauses_compaction: Some(is_paused), ..self }
    }

    /// Whether these would make a family with this TTL and style lose data sooner: by a first or shorter TTL, or a
    /// tighter FIFO.
    pub(crate) fn would_destroy_data_under(&self, ttl: Option<Duration>, style: Style) -> bool {
        fn is_tighter<T: Ord>(new: Option<T>, old: Option<T>) -> bool {
            new.is_some_and(|new| old.is_none_or(|old| new < old))
        }
        let limits = |style| match style {
            Some(Style::Fifo { max_bytes, max_age }) => (max_bytes, max_age),
            _ => (None, None),
        };
        let (new, old) = (limits(self.style.flatten()), limits(Some(style)));
        is_tighter(self.ttl.flatten(), ttl) || is_tighter(new.0, old.0) || is_tighter(new.1, old.1)
    }

    /// These, with whatever a file of options sets in place of their own.
    pub(crate) fn overridden_by(&self, file: &Self) -> Self {
        Self {
            ttl: file.ttl.or(self.ttl),
            jitter: file.jitter.or(self.jitter),
            style: file.style.or(self.style),
            compaction_period: file.compaction_period.or(self.compaction_period),
            ..self.clone()
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.ttl == Some(Some(Duration::ZERO)) {
            return Err(Error::invalid("a TTL must be at least a millisecond; `None` means no TTL"));
        }
        if self.compaction_period.flatten().is_some_and(|period| period < Duration::from_secs(1)) {
            return Err(Error::invalid("a compaction period must be at least a second"));
        }
        if let Some(Some(Style::Fifo { max_bytes, max_age })) = self.style
            && (max_bytes == Some(0) || max_age == Some(Duration::ZERO))
        {
            return Err(Error::invalid("a FIFO limit of zero would drop everything; `None` means no limit"));
        }
        if self.merge_operator.as_ref().is_some_and(|operator| operator.name().is_empty()) {
            return Err(Error::invalid("a merge operator needs a name"));
        }
        Ok(())
    }

    /// Refuses code that would misread what the family holds.
    pub(crate) fn check_against(&self, family: &FamilyRecord) -> Result<()> {
        let operator = self.merge_operator.as_ref().map(|operator| operator.name());
        let pairs = [
            ("comparator", Some(&*family.comparator), self.comparator.as_deref()),
            ("merge operator", family.settings.merge_operator.as_deref(), operator),
        ];
        for (what, stored, given) in pairs {
            if let Some((stored, given)) = stored.zip(given).filter(|(stored, given)| stored != given) {
                return Err(Error::invalid(format!(
                    "the family {:?} has the {what} {stored:?}, not {given:?}",
                    family.name
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn settings_over(&self, stored: &Settings) -> Settings {
        Settings {
            merge_operator: self
                .merge_operator
                .as_ref()
                .map(|operator| operator.name().to_owned())
                .or(stored.merge_operator.clone()),
            style: self.style.unwrap_or(stored.style),
            jitter: self.jitter.or(stored.jitter).filter(|jitter| !jitter.is_zero()),
            compaction_period: self.compaction_period.unwrap_or(stored.compaction_period),
        }
    }
}

impl fmt::Debug for FamilyOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FamilyOptions")
            .field("ttl", &self.ttl)
            .field("jitter", &self.jitter)
            .field("style", &self.style)
            .field("compaction_period", &self.compaction_period)
            .field("comparator", &self.comparator)
            .field("merge_operator", &self.merge_operator.as_ref().map(|operator| operator.name()))
            .finish_non_exhaustive()
    }
}
