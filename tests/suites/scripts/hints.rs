//! Python's types and processes, where its versions differ.

use super::*;

fn served(source: &str, toml: &str) -> (Sandbox, Host, Peer) {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.configure(toml).save("plugins/typed.plugin.py", source);
    let (sandbox, host, mut peer) = sandbox.served();
    wait_until("it has loaded or failed", || peer.plugin("typed")["state"] != "starting");
    (sandbox, host, peer)
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_dict_may_have_any_key_that_has_a_form_in_text() {
    let source = "import enum
from datetime import date
from typing import Literal
from uuid import UUID
from hotplate import command

class Size(enum.Enum):
    SMALL = 's'

class Rank(enum.Enum):
    FIRST = 1

@command
def tally(sizes: dict[Size, int], ranks: dict[Rank, int], days: dict[date, list[dict[Literal[2, 'x'], bool]]], ids: dict[UUID, int], halves: dict[float, int]):
    assert list(sizes) == [Size.SMALL] and list(ranks) == [Rank.FIRST] and days[date(2030, 1, 2)] == [{2: True}] and halves == {0.5: 1}
    return dict(sizes=sizes, ranks=ranks, days=days, ids=ids, halves=halves)

@command
def twins():
    return {Size.SMALL: 1, 's': 2}
";
    let (sandbox, _host, mut peer) = served(source, "");
    let mut data = json!({
        "sizes": { "s": 1 }, "ranks": { "1": 1 }, "days": { "2030-01-02": [{ "2": true }] },
        "ids": { "00000000-0000-0000-0000-000000000001": 1 }, "halves": { "0.5": 1 },
    });
    assert_eq!(peer.ok("Tally", data.clone()), data);
    data["sizes"] = json!({ "huge": 1 });
    assert_eq!(peer.fails("Tally", data, "invalid_data"), r#"sizes.huge: expected one of "s""#);
    assert_contains(peer.fails("Twins", json!({}), "failed"), "two keys");
    sandbox.save("plugins/typed.plugin.py", source.replace("dict[float,", "dict[tuple[int, int],"));
    peer.await_error("typed", "`halves`: a key in JSON is text");
}

const POSTPONED: &str = "from __future__ import annotations
from dataclasses import dataclass
from typing import TYPE_CHECKING
from hotplate import command, on, workflow

if TYPE_CHECKING:
    from decimal import Decimal
    from hotplate import Context, Event, Run

@command
def order(caller: Context, item: Item) -> Item:
    assert caller.caller.directory.is_absolute() and isinstance(item.part, Part)
    return item

@on('never')
def hear(event: Event) -> None: ...

@workflow
def ship(run: Run, item: Item) -> None: ...

@dataclass
class Item:
    part: Part

@dataclass
class Part:
    name: str
";

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_hint_may_name_a_type_below_it_or_one_of_ours_that_only_a_type_checker_imports() {
    let (sandbox, _host, mut peer) = served(POSTPONED, "");
    let item = json!({ "part": { "name": "bolt" } });
    assert_eq!(peer.ok("Order", json!({ "item": item })), item);
    sandbox.save("plugins/typed.plugin.py", POSTPONED.replace("name: str", "name: Decimal"));
    let error = peer.await_error("typed", "'Decimal' is not defined");
    ["typed.plugin.py:10: ", "`order`", "outside `TYPE_CHECKING`"]
        .iter()
        .for_each(|part| assert_contains(&error, part));

    // From 3.14 all hints are postponed.
    if sandbox.sh("python3 -c 'import sys; print(sys.version_info >= (3, 14))'").trim() == "True" {
        sandbox.save(
            "plugins/typed.plugin.py",
            POSTPONED.replace("from __future__ import annotations", "__version__ = 'lazy'"),
        );
        wait_until("it has loaded", || peer.plugin("typed")["version"] == "lazy");
        assert_eq!(peer.ok("Order", json!({ "item": item })), item);
    }
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_process_pool_has_the_settings_however_it_starts_its_processes() {
    let source = "import multiprocessing, os, sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from hotplate import Secret, command, settings

@dataclass
class Settings:
    factor: int
    key: Secret

SETTINGS = settings(Settings)

def scale(number: int) -> str:
    assert not any(SETTINGS.key.expose() in text for text in [*sys.orig_argv, *os.environ.values()])
    return f'{number * SETTINGS.factor} {SETTINGS.key.expose()}'

@command
def pooled(method: str | None = None) -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context(method), initializer=scale, initargs=(1,)) as pool:
        return pool.submit(scale, 2).result()
";
    let (_sandbox, _host, mut peer) =
        served(source, "[plugins.typed]\nfactor = 3\nkey = { command = ['echo', 'sesame'] }");
    for method in [None, Some("spawn"), Some("forkserver")] {
        assert_eq!(peer.ok("Pooled", json!({ "method": method })), "6 sesame");
    }
}
