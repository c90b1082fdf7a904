//! `configuration.outputSchema`: checking a schema, and a value against it.

use std::time::Duration;

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use hotplate_sdk::prelude::*;

const LONGEST_SCHEMA: usize = 64 * 1024;
/// A schema can be written so that checking takes for ever.
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
/// The checker recurses along the schema for each level of the value.
const CHECK_STACK: usize = 64 * 1024 * 1024;
const MOST_PROBLEMS: usize = 10;
const LOCATION: &str = "hotplate:/outputSchema";

fn compile(schema: &Value) -> Result<(Schemas, SchemaIndex), String> {
    let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
    // By default a `$ref` could read any of the host's files.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let unusable = |error| format!("it is not a usable JSON Schema: {:.1000}", format!("{error:#}"));
    compiler.add_resource(LOCATION, schema.clone()).map_err(unusable)?;
    let index = compiler.compile(LOCATION, &mut schemas).map_err(unusable)?;
    Ok((schemas, index))
}

pub fn read(schema: &Value) -> Result<Value, hotplate_protocol::Error> {
    let compiled = match schema.to_string().len() {
        ..=LONGEST_SCHEMA => compile(schema).map(|_| schema.clone()),
        _ => Err(format!("it may have {} KiB", LONGEST_SCHEMA / 1024)),
    };
    compiled.map_err(|problem| hotplate_protocol::Error::new(ErrorCode::InvalidData, problem))
}

fn add_problems(error: &ValidationError<'_, '_>, problems: &mut Vec<String>) {
    if error.causes.is_empty() && problems.len() < MOST_PROBLEMS {
        let (place, what) = (error.instance_location.to_string(), error.kind.to_string());
        problems.push(if place.is_empty() {
            format!("{what:.300}")
        } else {
            format!("{place:.200}: {what:.300}")
        });
    }
    error.causes.iter().for_each(|cause| add_problems(cause, problems));
}

/// Says what is wrong with `value`, if anything is.
pub async fn check(schema: &Value, value: &Value) -> Result<(), String> {
    let (schema, value) = (schema.clone(), value.clone());
    let validate = move || {
        let (schemas, index) = compile(&schema)?;
        schemas.validate(&value, index).map_err(|error| {
            let mut problems = Vec::new();
            add_problems(&error, &mut problems);
            problems.join("; ")
        })
    };
    let (sender, outcome) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().stack_size(CHECK_STACK).spawn(move || sender.send(validate()));
    thread.map_err(|error| format!("it could not be checked: {error}"))?;
    let outcome = tokio::time::timeout(CHECK_TIMEOUT, outcome).await.ok().and_then(Result::ok);
    outcome.unwrap_or_else(|| Err(format!("it could not be checked in {} s", CHECK_TIMEOUT.as_secs())))
}
