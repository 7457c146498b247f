//! The code and the options that stored names stand for.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebbdb_base::{Comparator, Error, KeyOrder, Result};
use ebbdb_manifest::FamilyRecord;
use ebbdb_tree::{Append, Counter, MergeOperator};

use super::FamilyOptions;

type FindComparator = dyn Fn(&str) -> Option<Arc<dyn Comparator>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Registry {
    pub(crate) comparators: Vec<Arc<dyn Comparator>>,
    /// Takes a family's name, and is asked before `comparators`.
    pub(crate) find_comparator: Option<Arc<FindComparator>>,
    pub(crate) operators: Vec<Arc<dyn MergeOperator>>,
    /// From a file of options, by the family's name.
    pub(crate) family_options: BTreeMap<String, FamilyOptions>,
}

impl Default for Registry {
    fn default() -> Self {
        Self {
            comparators: Vec::new(),
            find_comparator: None,
            operators: vec![Arc::new(Append), Arc::new(Counter)],
            family_options: BTreeMap::new(),
        }
    }
}

impl Registry {
    pub(crate) fn order(&self, family: &FamilyRecord) -> Result<KeyOrder> {
        let FamilyRecord { name, comparator, .. } = family;
        if comparator == KeyOrder::BYTEWISE_NAME {
            return Ok(KeyOrder::default());
        }
        let own = self.find_comparator.as_ref().and_then(|find| find(name));
        let found = self.comparators.iter().chain(&own).rfind(|known| known.name() == comparator);
        found.cloned().map(KeyOrder::custom).ok_or_else(|| {
            Error::unsupported(format!(
                "the family {name:?} needs the comparator {comparator:?}: pass it to `DbBuilder::comparator`"
            ))
        })
    }

    pub(crate) fn operator(&self, family: &FamilyRecord) -> Option<Arc<dyn MergeOperator>> {
        let name = family.settings.merge_operator.as_deref()?;
        self.operators.iter().rfind(|known| known.name() == name).cloned()
    }
}
