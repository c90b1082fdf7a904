//! Reading histories of format 1.

use std::collections::BTreeMap;

use hotplate_sdk::prelude::*;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    before: Value,
    after: Option<Value>,
    is_late: bool,
    is_undone: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FirstFormat {
    directory: String,
    turns: BTreeMap<u64, Step>,
    /// An undo that no recorded turn has followed, and the turns that it took back or brought back.
    last_undo: Option<(Step, Vec<u64>)>,
}

/// Format 1 had one span for each turn, and of the undos only the last.
pub fn from_format_1(stored: Value) -> Result<Value> {
    let FirstFormat { directory, turns, last_undo } = serde_json::from_value(stored)?;
    let end_of = |step: &Step| step.after.clone().unwrap_or_else(|| step.before.clone());
    let of_last_undo = |number: &u64| last_undo.as_ref().is_some_and(|(_, turns)| turns.contains(number));
    // An undo that was forgotten is its turn, backwards.
    let forgotten = turns.iter().rev().filter(|(number, step)| step.is_undone && !of_last_undo(number));
    let mut log = Vec::from_iter(forgotten.map(|(number, step)| {
        json!({ "before": end_of(step), "after": step.before, "turns": [number], "isRedo": false, "afterTurn": 0 })
    }));
    if let Some((step, numbers)) = &last_undo {
        let is_redo = numbers.iter().any(|number| turns.get(number).is_some_and(|turn| !turn.is_undone));
        let after_turn = turns.keys().next_back().unwrap_or(&0);
        log.push(json!({
            "before": step.before, "after": end_of(step), "turns": numbers, "isRedo": is_redo, "afterTurn": after_turn,
        }));
    }
    let converted = |step: &Step| {
        let state = match (&step.after, step.is_late) {
            (None, _) => "working",
            (Some(_), true) => "endedLate",
            (Some(_), false) => "ended",
        };
        let spans =
            Vec::from_iter(step.after.iter().map(|after| json!({ "before": step.before, "after": after })));
        json!({ "start": step.before, "last": end_of(step), "state": state, "spans": spans })
    };
    let turns = BTreeMap::from_iter(turns.iter().map(|(number, step)| (number, converted(step))));
    Ok(json!({ "format": 2, "directory": directory, "turns": turns, "log": log }))
}
