//! Holds the shapes that a state has recorded against the values that it has.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use ebbdb::{Error, ErrorKind, Result};

use super::{Backend, Elements, row};
use crate::Kind;

impl Backend {
    /// Forgets the earlier shapes of a state's values that no value has any more, and returns how many others remain.
    /// Declarations need no [upgrade](crate::Declaration::upgrade) for a shape that is forgotten.
    ///
    /// This reads the whole state. It may come before the state is declared.
    pub fn forget_unused_shapes(&mut self, name: &str) -> Result<usize> {
        let unknown = || Error::new(ErrorKind::NotFound, format!("there is no state named {name:?}"));
        let mut history = self.metadata.states.get(name).ok_or_else(unknown)?.shapes.values.clone();
        let mut used = BTreeSet::new();
        self.visit_values(name, |group, value| {
            used.extend(history.version_of(group, value).map(|(at, _)| at));
            Ok(ControlFlow::Continue(()))
        })?;
        // A handle may write its own shape at any time.
        let declared = self.states.find(name).and_then(|(_, declared)| declared.types.value.as_ref());
        let is_declared = |shape: &_| declared.is_some_and(|declared| declared.is_same(shape));
        history.retain(|at, shape| used.contains(&at) || is_declared(shape));
        let remaining = history.versions().iter().filter(|version| !is_declared(&version.shape)).count();
        self.metadata.states.get_mut(name).ok_or_else(unknown)?.shapes.values = history;
        Ok(remaining)
    }

    /// Shows each stored value or list element of a state to `visit`, with its key group.
    pub(crate) fn visit_values(
        &self,
        name: &str,
        mut visit: impl FnMut(u16, &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let is_list = self.metadata.states.get(name).is_some_and(|schema| schema.kind == Kind::List);
        let mut cursor = match self.db.existing_family(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            family => family?.cursor(..),
        };
        while let Some((row, stored)) = cursor.next()? {
            let group = row::parse_scope(row)?.0.group;
            let elements = Elements(if is_list { stored } else { &[] });
            for value in elements.chain((!is_list).then_some(Ok(stored))) {
                if visit(group, value?)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
