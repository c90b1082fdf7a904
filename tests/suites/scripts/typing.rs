//! From types to schemas, and to errors that name a field.

use super::*;

const HINTS: &str = r#"from __future__ import annotations
import enum
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal, TypedDict
from hotplate import command

class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"

class Address(TypedDict):
    city: str

@dataclass
class Item:
    size: Size
    count: Annotated[int, "How many."] = 1
    parts: list[Item] = field(default_factory=list)

@command
def place_order(items: list[Item], to: Address, speed: Literal["slow", "fast"] = "slow", at: datetime | None = None) -> Item:
    """Orders things.

    Args:
        to: Where they
            should go.
    """
    assert isinstance(items[0].size, Size) and (at is None or at.year == 2030)
    return items[0]

@command
def unsendable():
    return object()

@command
def divide(by: float) -> float:
    return 1 / by
"#;

const PYDANTIC: &str = "from typing import Annotated
from pydantic import BaseModel, Field
from hotplate import command

class Item(BaseModel):
    count: int = Field(gt=0, description='How many.')
    size: int | list[int] = Field(1, serialization_alias='bulk')

@command
def place_order(items: list[Item], note: Annotated[str, Field(max_length=3)] = '') -> Item:
    return items[0]
";

const ZOD: &str = "import { command } from 'hotplate';
import { z } from 'zod';

const item = z.object({ count: z.number().int().positive().default(1).describe('How many.') });
const input = z.object({ items: z.array(item) }).describe('Orders things.');
command('PlaceOrder', { input, output: item }, ({ items }) => items[0]);
command('Divide', ({ by }) => 1n / BigInt(by));
";

fn copy_zod(sandbox: &Sandbox, into: &str) {
    let zod = checkout().join("tests/node/node_modules/zod");
    sandbox.sh(&format!("cp -r {zod:?} {}", sandbox.directory(into)));
}

fn described(peer: &mut Peer, name: &str) -> Value {
    let commands = peer.ok("Describe", json!(null))["commands"].clone();
    commands.as_array().unwrap().iter().find(|command| command["name"] == name).unwrap().clone()
}

fn path_at_fault(peer: &mut Peer, data: Value) -> String {
    let error = peer.call("PlaceOrder", data)["error"].clone();
    assert_eq!(error["code"], "invalid_data", "{error}");
    text(&error["path"])
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn pythons_hints_and_docstring_are_the_schemas_and_the_help() {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.write("plugins/shop.plugin.py", HINTS);
    let host = sandbox.serve();
    let mut peer = host.connect();
    let order = |changes: Value| {
        let mut data =
            json!({ "items": [{ "size": "l" }], "to": { "city": "Oslo" }, "at": "2030-01-02T03:04:05Z" });
        data.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        data
    };
    assert_eq!(peer.ok("PlaceOrder", order(json!({}))), json!({ "size": "l", "count": 1, "parts": [] }));
    let faults = [
        (json!({ "items": [{ "size": "m" }] }), "items[0].size"),
        (
            json!({ "items": [{ "size": "s", "parts": [{ "size": "s", "count": true }] }] }),
            "items[0].parts[0].count",
        ),
        (json!({ "to": {} }), "to.city"),
        (json!({ "speed": "warp" }), "speed"),
        (json!({ "at": "soon" }), "at"),
        (json!({ "sped": "fast" }), "sped"),
    ];
    for (changes, path) in faults {
        assert_eq!(path_at_fault(&mut peer, order(changes)), path);
    }
    let command = described(&mut peer, "PlaceOrder");
    assert_eq!(command["input"]["required"], json!(["items", "to"]));
    assert_eq!(
        command["output"]["properties"]["count"],
        json!({ "type": "integer", "description": "How many.", "default": 1 })
    );
    let help = sandbox.run(&["call", "PlaceOrder", "--help"]).succeeded();
    ["Orders things.", "Where they should go.", "slow|fast"]
        .iter()
        .for_each(|part| assert_contains(&help, part));

    assert_contains(peer.fails("Unsendable", json!(null), "failed"), "cannot be sent as JSON");
    assert_contains(peer.fails("Divide", json!({ "by": 0 }), "failed"), "ZeroDivisionError");
    assert_contains(host.log(), r#"File "shop.plugin.py", line 38, in divide"#);
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn pydantic_checks_and_describes_its_own_types() {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.write("plugins/shop.plugin.py", PYDANTIC);
    let host = sandbox.configure(&format!("plugins.shop.interpreter = {:?}", tool("python3"))).serve();
    let mut peer = host.connect();
    assert_eq!(peer.ok("PlaceOrder", json!({ "items": [{ "count": 2 }] })), json!({ "count": 2, "bulk": 1 }));
    assert!(described(&mut peer, "PlaceOrder")["output"]["properties"]["bulk"].is_object());
    assert_eq!(path_at_fault(&mut peer, json!({ "items": [{ "count": 1, "size": "x" }] })), "items[0].size");
    assert_eq!(path_at_fault(&mut peer, json!({ "items": [{}] })), "items[0].count");
    assert_eq!(
        path_at_fault(&mut peer, json!({ "items": [{ "count": 1 }, { "count": 0 }] })),
        "items[1].count"
    );
    assert_eq!(path_at_fault(&mut peer, json!({ "items": [], "note": "long" })), "note");
    assert_eq!(described(&mut peer, "PlaceOrder")["output"]["properties"]["count"]["exclusiveMinimum"], 0);
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn zod_checks_and_describes_from_the_folders_own_packages() {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.write("plugins/shop/shop.plugin.mjs", ZOD);
    let host = sandbox.serve();
    let mut peer = host.connect();
    peer.await_error("shop", "`npm install zod`");
    // As pnpm lays them out.
    copy_zod(&sandbox, "packages/.pnpm");
    std::os::unix::fs::symlink(".pnpm/zod", sandbox.path("packages/zod")).unwrap();
    std::fs::rename(sandbox.path("packages"), sandbox.path("plugins/shop/node_modules")).unwrap();
    wait_until("it has loaded", || peer.plugin("shop")["state"] == "active");

    assert_eq!(peer.ok("PlaceOrder", json!({ "items": [{}] })), json!({ "count": 1 }));
    assert_eq!(path_at_fault(&mut peer, json!({ "items": [{}, { "count": 0 }] })), "items[1].count");
    let command = described(&mut peer, "PlaceOrder");
    assert_eq!(command["description"], "Orders things.");
    assert_eq!(command["output"]["properties"]["count"]["description"], "How many.");
    assert_eq!(peer.ok("Divide", json!({ "by": 1 })), 1);
    assert_contains(peer.fails("Divide", json!({ "by": 0 }), "failed"), "RangeError");
    assert_contains(host.log(), "shop.plugin.mjs:7");
    assert_eq!(peer.ok("ReloadPlugin", json!({ "name": "shop" }))["generation"], 2);
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn the_manuals_larger_plugin_works_in_both_languages() {
    let manual = std::fs::read_to_string(checkout().join("docs/scripts.md")).unwrap();
    for (fence, extension) in [("```python\n", "py"), ("```js\n", "mjs")] {
        let (sandbox, listing) = (Sandbox::for_scripts(&[]), manual.split(fence).nth(1).unwrap());
        sandbox.write(&format!("plugins/ship/ship.plugin.{extension}"), listing.split("```").next().unwrap());
        copy_zod(&sandbox, "plugins/ship/node_modules");
        sandbox.write_program("work/ship", r#"[ "$1 $TOKEN" = "staging hunter2" ]"#);
        let host = sandbox.configure("plugins.ship.token = 'hunter2'").serve();
        let mut peer = host.subscribe(&["shipped"]);
        let call = peer.send("Ship", json!({ "target": "staging" }));
        assert_eq!((peer.progress(call), peer.result(call)), (json!("shipping"), json!(1)));
        assert_eq!(peer.next_event().payload, "staging");
        peer.fails("Ship", json!({ "target": "live" }), "conflict");
    }
}
