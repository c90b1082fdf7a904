//! The scripts' test hosts.

use super::*;

const PYTHON_TEST: &str = r#"
import base64, hmac, json, time
from datetime import timedelta
from urllib.request import Request, urlopen
from hotplate import Error
from hotplate.testing import Host

def agent(turn):
    return {"plan": turn.prompt.upper()} if turn.prompt == "study" else "mended"

def deliver(host, id, body):
    now = str(int(time.time()))
    signature = base64.b64encode(hmac.digest(b"a key", f"{id}.{now}.{body}".encode(), "sha256")).decode()
    headers = {"webhook-id": id, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}", "x-github-event": "none"}
    return json.load(urlopen(Request(f"{host.url}/webhooks/push", body.encode(), headers)))

with Host("flows.plugin.py", config="plugins.flows.key = 'whsec_YSBrZXk='", agent=agent) as host:
    assert host.wait(host.call("Work", {"study": "study", "again": "again"}))["result"] == ["STUDY", "mended"]
    review, nap = host.with_token(commands=["Review"]).call("Review", {}), host.call("Nap", {"ms": 86_400_000})
    assert host.wait(nap)["status"] == "waiting"
    host.restart(crash=True, downtime=timedelta(hours=23))
    assert host.answer(review, approve=True)["question"] == "Merge?"
    assert (host.wait(review)["result"], host.wait(nap)["status"]) == ("owner", "waiting")
    host.advance(3600)
    assert host.wait(nap)["result"] == 1

    leaps = lambda: (host.workspace / "marks").read_text().count("leap")
    host.advance(timedelta(days=1461))
    assert leaps() == 1
    host.restart(downtime=timedelta(days=3 * 1461))
    host.advance(1)
    assert leaps() == 2

    (host.workspace / "gate").touch()
    assert deliver(host, "one", "first") == deliver(host, "one", "second") != deliver(host, "two", "first")
    assert host.wait(deliver(host, "one", "third"))["result"] == ["one", "none", "first"]

    host.stand_in("Double", lambda number: number * 2)
    assert host.in_directory("other").call("Double", 4) == 8
    try:
        host.with_token(commands=["Nap"]).call("Double", 4)
    except Error as error:
        print(error.code)
"#;

const JAVASCRIPT_TEST: &str = r#"
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { Host } from "hotplate/testing";

const [HOUR, agent] = [3_600_000, ({ prompt }) => (prompt === "study" ? { plan: prompt.toUpperCase() } : "mended")];
const host = await Host.start(["flows.plugin.mjs"], { config: "plugins.flows.key = 'not a real key'", agent });
assert.deepEqual((await host.wait(await host.call("Work", { study: "study", again: "again" }))).result, ["STUDY", "mended"]);
const review = await (await host.withToken({ commands: ["Review"] })).call("Review", {});
const nap = await host.call("Nap", { ms: 24 * HOUR });
assert.equal((await host.wait(nap)).status, "waiting");
await host.restart({ crash: true, downtimeMs: 23 * HOUR });
assert.equal((await host.answer(review, { approve: true })).question, "Merge?");
assert.deepEqual([(await host.wait(review)).result, (await host.wait(nap)).status], ["owner", "waiting"]);
await host.advance(HOUR);
assert.equal((await host.wait(nap)).result, 1);

const leaps = () => readFileSync(`${host.workspace}/marks`, "utf8").match(/leap/g).length;
await host.advance(1461 * 24 * HOUR);
assert.equal(leaps(), 1);
await host.restart({ downtimeMs: 3 * 1461 * 24 * HOUR });
await host.advance(1);
assert.equal(leaps(), 2);

await host.standIn("Double", (number) => number * 2);
assert.equal(await host.inDirectory("other").call("Double", 4), 8);
await (await host.withToken({ commands: ["Nap"] })).call("Double", 4).catch(({ code }) => console.log(code));
await host.close();
"#;

fn passes(flows: &str, interpreter: &str, file: &str, test: &str) {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.provide("hotplate", &artifact("hotplate"));
    sandbox.write(&format!("work/{file}"), test);
    let source = checkout().join("tests/releases").join(flows);
    assert_eq!(
        sandbox.sh(&format!("cp {source:?} .; hotplate plugin sdk >&2; {interpreter} {file}")),
        "forbidden\n"
    );
    wait_until("nothing is left", || sandbox.processes().is_empty());
}

#[test]
#[ignore = "run by `tests/run workflows`"]
fn pythons_restarts_moves_time_and_stands_in_for_people_agents_and_plugins() {
    passes(PYTHON, "python3", "check.py", PYTHON_TEST);
}

#[test]
#[ignore = "run by `tests/run workflows`"]
fn javascripts_does_the_same() {
    passes(JAVASCRIPT, "node", "check.mjs", JAVASCRIPT_TEST);
}

#[test]
#[ignore = "run by `tests/run workflows`"]
fn the_guides_listing_in_javascript_works() {
    let (sandbox, guide) = (
        Sandbox::for_scripts(&LIBRARIES),
        std::fs::read_to_string(checkout().join("docs/workflows.md")).unwrap(),
    );
    sandbox.save(
        "plugins/flows.plugin.mjs",
        guide.split("```js\n").nth(1).unwrap().split("```").next().unwrap(),
    );
    let mut stage = Stage::serve(sandbox);
    let run = stage.sandbox.run(&["call", "Release", "--version", "1.2"]).json();
    stage.peer.answer_run(&run, true);
    assert_eq!(stage.peer.result_of(&run), "1.2");
}
