//! The figures as JSON.

use serde_json::{Map, Value, json};

use super::exports::{SPLITS, Split, WHOLE};
use super::{Amounts, FamilyStats, Stats};
use crate::events::{AMOUNTS, RATIOS};

impl Stats {
    /// The figures as one line of JSON, named as in Prometheus but for the prefix and `_total`. A ratio with nothing to
    /// divide by is `null`.
    pub fn to_json(&self) -> String {
        let mut object: Map<_, _> =
            WHOLE.iter().map(|field| (field.name.to_owned(), number((field.read)(self)))).collect();
        for Split { field, .. } in SPLITS {
            let parts = (field.read)(self).into_iter().map(|(part, value)| (part.to_owned(), number(Some(value))));
            object.insert(field.name.to_owned(), parts.collect());
        }
        object.extend(members(json!({
            "path": self.path.to_string_lossy(),
            "has_event_time": self.has_event_time,
            "total": amounts_json(&self.total),
            "families": self.families.iter().map(family_json).collect::<Vec<_>>(),
        })));
        Value::Object(object).to_string()
    }
}

/// Whole numbers are written without a point, so that readers can take them as integers.
fn number(value: Option<f64>) -> Value {
    match value {
        Some(value) if value.fract() == 0.0 => json!(value as u64),
        value => json!(value),
    }
}

fn members(object: Value) -> Map<String, Value> {
    if let Value::Object(members) = object { members } else { Map::new() }
}

fn amounts_json(amounts: &Amounts) -> Map<String, Value> {
    let ratios = RATIOS.iter().map(|field| (field.name.to_owned(), json!((field.read)(amounts))));
    AMOUNTS.iter().map(|field| (field.name.to_owned(), json!((field.read)(amounts)))).chain(ratios).collect()
}

fn family_json(family: &FamilyStats) -> Map<String, Value> {
    let levels = family.levels().into_iter().map(|(tables, bytes)| json!({ "tables": tables, "bytes": bytes }));
    let mut object = amounts_json(family);
    object.extend(members(json!({
        "name": family.name,
        "style": family.style.name(),
        "ttl_seconds": number(family.ttl.map(|ttl| ttl.as_secs_f64())),
        "comparator": family.comparator,
        "merge_operator": family.merge_operator,
        "backlog": family.backlog,
        "levels": levels.collect::<Vec<_>>(),
    })));
    object
}
