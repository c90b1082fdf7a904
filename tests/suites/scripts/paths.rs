//! A Python `Path` in a call's data is the caller's.

use std::os::unix::fs::symlink;

use super::*;

const PLUGIN: &str = r#"from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Literal
from pydantic import BaseModel, FilePath, field_validator
from hotplate import Context, command, job

@command
def file_size(path: Path) -> int:
    return path.stat().st_size

@dataclass(frozen=True)
class Group:
    files: list[Path]
    output: Path = field(default_factory=lambda: Path("out"))

class Existing(BaseModel):
    kind: Literal["file"]
    value: FilePath

class Word(BaseModel):
    kind: Literal["word"]
    value: str

class Model(BaseModel, frozen=True):
    items: list[Existing | Word] = []
    resolved: Path | None = None
    keys: dict[Path, int] = {}
    name: PurePath | None = None
    output: Path = Path("out")
    own: Path = Path("/own/file")

    @field_validator("resolved")
    @classmethod
    def resolve(cls, path): return path.resolve()

@command
async def nested(groups: dict[str, Group] | None = None, model: Model | None = None, either: Path | str = "", name: PurePath | None = None):
    return groups or model or either or name

@command
def defaults(here: Path = Path("."), own: Path = Path("/own/file")):
    return [here, own]

@job
def measure(path: Path) -> int:
    return path.stat().st_size

@command
def in_a_job(context: Context, path: str):
    return context.job("measure", "a").run(path=path)
"#;

/// The host starts in `work`, which has a `cart.py` of its own.
fn serve() -> (Sandbox, Host, String) {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.write("plugins/files.plugin.py", PLUGIN);
    sandbox.write("work/cart.py", "the host's");
    sandbox.write("work/shop/cart.py", "own");
    sandbox.write("work/shop/only-here.py", "");
    sandbox
        .configure(&format!("listeners.tcp.address = 0\nplugins.files.interpreter = {:?}", tool("python3")));
    let (host, shop) = (sandbox.serve(), sandbox.directory("work/shop"));
    (sandbox, host, shop)
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn a_path_starts_from_the_callers_directory_wherever_it_is() {
    let (sandbox, host, shop) = serve();
    let call = ["call", "FileSize", "--path", "cart.py"];
    assert_eq!(Finished::of(sandbox.command(&call).current_dir(&shop)).json(), 3);
    let within = |name: &str| format!("{shop}/{name}");
    for mut peer in [host.connect(), host.connect_with(&sandbox.token(&["shop", "--directory", &shop]))] {
        peer.directory = Some(shop.clone());
        assert_eq!(peer.ok("InAJob", json!({ "path": "cart.py" })), 3);
        assert_eq!(peer.ok("Defaults", json!(null)), json!([shop, "/own/file"]));
        assert_eq!(peer.ok("Nested", json!({ "name": "../a" })), "../a");
        assert_eq!(
            peer.ok("Nested", json!({ "groups": { "a": { "files": ["new/file"] } } })),
            json!({ "a": { "files": [within("new/file")], "output": within("out") } })
        );
        let items =
            |file: &str| json!([{ "kind": "file", "value": file }, { "kind": "word", "value": "../a" }]);
        let model =
            json!({ "items": items("only-here.py"), "resolved": "a", "keys": { "a": 1 }, "name": "../a" });
        assert_eq!(
            peer.ok("Nested", json!({ "model": model })),
            json!({
                "items": items(&within("only-here.py")), "resolved": within("a"), "keys": { within("a"): 1 },
                "name": "../a", "output": within("out"), "own": "/own/file",
            })
        );
        assert_contains(peer.fails("FileSize", json!({ "path": "a\0" }), "invalid_data"), "path: ");
    }
    sandbox.write("home/note", "12345");
    assert_eq!(host.connect().ok("FileSize", json!({ "path": "~/note" })), 5);
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn a_path_must_be_within_the_tokens_directories() {
    let (sandbox, host, shop) = serve();
    let links =
        [("shop/out", ".."), ("shop/dangling", "../new"), ("shop/loop", "loop"), ("back", "shop/cart.py")];
    for (link, target) in links {
        symlink(target, sandbox.path("work").join(link)).unwrap();
    }
    let mut peer = host.connect_with(&sandbox.token(&["shop", "--directory", &shop]));
    let absolute = sandbox.directory("work") + "/cart.py";
    let outside = [
        "../cart.py",
        &absolute,
        "..",
        "out/cart.py",
        "dangling",
        "../back",
        "none/../out/cart.py",
        "loop/../out/cart.py",
        "../shop2/a",
        "~/a",
    ];
    for path in outside {
        for (command, data, field) in [
            ("FileSize", json!({ "path": path }), "path"),
            ("InAJob", json!({ "path": path }), "path"),
            ("Nested", json!({ "either": path }), "either"),
            ("Nested", json!({ "groups": { "a": { "files": ["cart.py", path] } } }), "groups.a.files[1]"),
            (
                "Nested",
                json!({ "model": { "items": [{ "kind": "file", "value": path }] } }),
                "model.items[0].value",
            ),
            ("Nested", json!({ "model": { "keys": { path: 1 } } }), "model.keys."),
        ] {
            let refusal = peer.fails(command, data, "forbidden");
            assert!(refusal.starts_with(field) && refusal.contains("the token `shop`"), "{refusal}");
        }
    }
    assert_eq!(peer.ok("FileSize", json!({ "path": "out/shop/cart.py" })), 3);
}
