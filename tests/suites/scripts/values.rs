//! A script's values arrive as they were sent, or are refused by the names of their fields.

use super::*;

const PYTHON: &str = r#"from typing import Any
from pydantic import BaseModel
from hotplate import Attempt, Context, command, event, hook, job, settings

SETTINGS = settings(dict[str, int])
event("sent")

class Model(BaseModel):
    field: Any

MADE = {"nan": float("nan"), "infinity": float("-inf"), "wide": 10**20, "huge": 10**5000, "name": "caf\udce9", "model": Model(field=float("nan"))}

@job
def relay(value):
    return value

@command
def send(context: Context, route: str, value: Any = None, made: str = ""):
    value = {"items": [MADE[made] if made else value]}
    match route:
        case "progress": context.progress(value)
        case "event": context.publish("sent", value)
        case "store": context.store.put("a", value); return context.store.get("a")
        case "memory": return context.memory.update("a", lambda _: value) and context.memory.get("a")
        case "call": return context.call("Same", {"value": value})
        case "job": return context.job("relay", "a").run(value=value)
        case "result": return value

@command
def same(value): return value

@command
def setting(): return SETTINGS["id"]

@command
def typed(whole: int = 0, real: float = 0): return [whole, real]

class Numbers(BaseModel):
    whole: int = 0
    real: float = 0

class Tag(BaseModel, frozen=True):
    name: str

class Tagged(BaseModel):
    tags: set[Tag]

@command
def tagged(): return Tagged(tags={Tag(name="a")})

@command
def modelled(model: Numbers): return model

@hook
def check(attempt: Attempt):
    return Attempt("Same", {"value": attempt.data["value"]})
"#;

const JAVASCRIPT: &str = r#"import { command, event, hook, job, settings } from "hotplate";

const { id } = await settings();
event("sent");

const MADE = { nan: NaN, infinity: -Infinity, wide: 10n ** 20n, date: new Date("soon"), promise: Promise.resolve(), map: new Map([[{}, 1]]) };

job("relay", ({ value }) => value);
command("Settle", () => Promise.allSettled([Promise.reject(new RangeError("no"))]));
command("Send", async ({ route, value, made }, context) => {
  value = { items: [made ? MADE[made] : value] };
  switch (route) {
    case "progress": return context.progress(value);
    case "event": return context.publish("sent", value);
    case "store": await context.store.put("a", value); return context.store.get("a");
    case "memory": await context.memory.update("a", () => value); return context.memory.get("a");
    case "call": return context.call("Same", { value });
    case "job": return context.job("relay", "a").run({ value });
    case "result": return value;
  }
});
command("Same", ({ value }) => value);
command("Setting", () => id);
command("Types", ({ value }) => [value].flat().map((item) => `${typeof item} ${item}`));
command("KeepsFloats", async (_, { store }) => {
  const floats = [2 ** 60 + 256, 1e20, -1e19, 1e300];
  await store.put("floats", floats);
  return (await store.get("floats")).every((float, at) => float === floats[at]);
});
hook(({ data }) => ({ rewrite: { command: "Same", data: { value: data.value } } }));
"#;

const ROUTES: [&str; 7] = ["result", "store", "memory", "call", "job", "progress", "event"];

fn serve(file: &str, source: &str) -> (Sandbox, Host) {
    let sandbox = Sandbox::for_scripts(&[ECHO]);
    sandbox.write(&format!("plugins/{file}"), source);
    let interpreter =
        if file.ends_with("py") { format!("interpreter = {:?}", tool("python3")) } else { String::new() };
    let hooks = "hooks = [{ plugin = 'a', commands = ['Echo'] }]";
    sandbox.configure(&format!(
        "{hooks}\nlisteners.http.address = 0\n[plugins.a]\nid = 9007199254740993\n{interpreter}"
    ));
    let host = sandbox.serve_with(sandbox.command(&["serve"]).env("HOTPLATE_TOKEN", "secret"));
    (sandbox, host)
}

fn check_every_route(host: &Host, unsendable: &[(&str, &str)]) {
    let mut peer = host.subscribe(&["sent"]);
    let value = json!([
        9007199254740993_u64,
        u64::MAX,
        i64::MIN,
        0.9999999999999999,
        1e300,
        "\\\"9007199254740993",
        null
    ]);
    for route in ROUTES {
        let call = peer.send("Send", json!({ "route": route, "value": value }));
        let arrived = match route {
            "progress" => peer.progress(call),
            "event" => peer.next_event().payload,
            _ => peer.result(call),
        };
        assert_eq!(arrived, json!({ "items": [value] }), "{route}");
        for (made, problem) in unsendable {
            let refusal = peer.fails("Send", json!({ "route": route, "made": made }), "failed");
            assert_contains(refusal, &format!("items[0]{problem}"));
        }
    }
    assert_eq!(peer.ok("Echo", json!({ "value": value })), value);
    assert_eq!(peer.ok("Setting", json!(null)), 9007199254740993_u64);
    let wide = host.http("secret").request("POST /commands/Same", r#"{"value":[18446744073709551617]}"#);
    assert_contains(wide.failed(400, "invalid_data"), "value[0]: this integer does not fit");
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn pythons_values_are_exact_or_refused() {
    let (_sandbox, host) = serve("a.plugin.py", PYTHON);
    let wide = ": this integer does not fit";
    let unsendable = [
        ("nan", ": nan"),
        ("infinity", ": -inf"),
        ("wide", wide),
        ("huge", wide),
        ("name", ": 'caf"),
        ("model", ".field: nan"),
    ];
    check_every_route(&host, &unsendable);
    let mut peer = host.connect();
    assert_eq!(peer.ok("Typed", json!({ "whole": 2.0, "real": 3 })), json!([2, 3.0]));
    assert_eq!(peer.ok("Tagged", json!(null)), json!({ "tags": [{ "name": "a" }] }));
    let exact = json!({ "whole": u64::MAX, "real": 1e17 });
    assert_eq!(peer.ok("Modelled", json!({ "model": exact })), exact);
    for (field, value) in [("whole", json!(1e17)), ("real", json!(9007199254740993_u64))] {
        let data = json!({ field: value });
        assert_contains(
            peer.fails("Modelled", json!({ "model": data }), "invalid_data"),
            &format!("model.{field}: "),
        );
        assert_contains(peer.fails("Typed", data, "invalid_data"), &format!("{field}: "));
    }
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn javascripts_values_are_exact_or_refused() {
    let (sandbox, host) = serve("a.plugin.mjs", JAVASCRIPT);
    let unsendable = [
        ("nan", ": NaN"),
        ("infinity", ": -Infinity"),
        ("wide", ": this integer does not fit"),
        ("date", ": an invalid Date"),
        ("promise", ": a value of the type Promise"),
        ("map", ": a Map"),
    ];
    check_every_route(&host, &unsendable);
    let reason = json!({ "name": "RangeError", "message": "no" });
    assert_eq!(host.connect().ok("Settle", json!(null))[0]["reason"], reason);
    assert_eq!(host.connect().ok("KeepsFloats", json!(null)), true);
    for (typed, arrived) in [
        ("9007199254740993", "bigint 9007199254740993"),
        ("1234567890123456800", "bigint 1234567890123456800"),
        ("9007199254740991", "number 9007199254740991"),
        ("1.5", "number 1.5"),
        ("1.10", "string 1.10"),
        ("1.0", "string 1.0"),
    ] {
        assert_eq!(sandbox.run(&["call", "Types", "--value", typed]).json(), json!([arrived]));
    }
}
