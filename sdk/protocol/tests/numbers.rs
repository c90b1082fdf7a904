//! A number is read and written as it is, or refused by the name of its field.

use std::collections::BTreeMap;

use hotplate_protocol::{decode, json};
use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

const WIDE: &str = "18446744073709551616";

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Fields {
    typed: Vec<u128>,
    float: f64,
    raw: Option<Box<RawValue>>,
    any: Value,
}

fn read(json: &str) -> Result<Fields, Option<String>> {
    decode(json.replace('#', WIDE).as_bytes()).map_err(|error| error.path)
}

#[test]
fn a_wide_integer_is_refused_only_where_it_would_be_rounded_unasked() {
    let fields =
        read(r##"{"typed":[#,#],"float":#,"raw":#,"unknown":#,"any":["\\","\"#",#.0,0.#]}"##).unwrap();
    assert_eq!(fields.typed, [1 << 64; 2]);
    assert_eq!(fields.float, 2_f64.powi(64));
    assert_eq!(fields.raw.unwrap().get(), WIDE);
    assert_eq!(fields.any[1], format!("\"{WIDE}"));

    let refused = read(r#"{"typed":[#],"any":{"a,[":[{},[1],{"b\"":-#}]}}"#).unwrap_err();
    assert_eq!(refused.as_deref(), Some("any.a,[[2].b\""));
    let refused = read(r#"{"unknown":[#,#,#,#,#,#,#,#],"any":#}"#).unwrap_err();
    assert_eq!(refused.as_deref(), Some("any"));
}

#[derive(Serialize)]
enum Shape {
    Point(Option<f32>),
    Line { ends: (f64, f64) },
}

#[test]
fn nan_and_the_infinities_are_refused_by_their_fields() {
    let refusal = |shape| {
        let shapes = BTreeMap::from([("shapes", [Shape::Point(None), shape])]);
        json::to_raw(&shapes).unwrap_err().to_string()
    };
    assert_eq!(refusal(Shape::Point(Some(f32::NAN))), "shapes[1].Point: NaN cannot be sent as JSON");
    assert_eq!(
        refusal(Shape::Line { ends: (0.0, f64::NEG_INFINITY) }),
        "shapes[1].Line.ends[1]: -inf cannot be sent as JSON"
    );
}

proptest! {
    #[test]
    fn an_integer_is_exact_or_refused(number: i128, shift in 0..127, indent in 0_usize..40) {
        let number = number >> shift;
        let fits = (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(&number);
        let read = decode::<Value>(format!("{:indent$}{number}", "").as_bytes());
        prop_assert_eq!(read.ok().map(|value| value.to_string()), fits.then(|| number.to_string()));
    }

    #[test]
    fn a_float_keeps_its_last_digit(number in proptest::num::f64::NORMAL) {
        let written = json::to_raw(&number).unwrap();
        prop_assert_eq!(decode::<f64>(written.get().as_bytes()).unwrap(), number);
    }
}
