//! Package tools and other ordinary programs, with no setting but the port of the test's own registry.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use super::*;

/// Serves `registry`, with a package called `greeting` for each tool.
const REGISTRY: &str = r#"
import hashlib, http.server, io, json, pathlib, tarfile, zipfile
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), lambda *a: http.server.SimpleHTTPRequestHandler(*a, directory="../registry"))
def put(name, content):
    path = pathlib.Path("../registry", name); path.parent.mkdir(parents=True, exist_ok=True); path.write_bytes(content); return content
def zipped(files):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, text in files.items(): archive.writestr(name, text)
    return out.getvalue()
def tarred(files):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items(): entry = tarfile.TarInfo(name); entry.size = len(text); archive.addfile(entry, io.BytesIO(text.encode()))
    return out.getvalue()
put("wheels/greeting-1-py3-none-any.whl", zipped({"greeting.py": "print('hello')", "greeting-1.dist-info/RECORD": "",
    "greeting-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n",
    "greeting-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"}))
put("greeting.tgz", tarred({"package/package.json": '{"name": "greeting", "version": "1.0.0"}', "package/index.js": "console.log('hello')"}))
crate = put("crates/greeting/1.0.0/download", tarred({"greeting-1.0.0/Cargo.toml": '[package]\nname = "greeting"\nversion = "1.0.0"',
    "greeting-1.0.0/src/lib.rs": 'pub const TEXT: &str = "hello";'}))
put("index/config.json", json.dumps({"dl": f"http://localhost:{server.server_port}/crates"}).encode())
put("index/gr/ee/greeting", json.dumps({"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}).encode())
put("a.test/greeting/@v/v1.0.0.info", b'{"Version": "v1.0.0"}')
put("a.test/greeting/@v/v1.0.0.mod", b"module a.test/greeting")
put("a.test/greeting/@v/v1.0.0.zip", zipped({"a.test/greeting@v1.0.0/a.go": 'package greeting\nconst Text = "hello"'}))
print(server.server_port, flush=True)
server.serve_forever()
"#;

/// A host that has the test's own programs on its path.
struct Bench {
    sandbox: Sandbox,
    host: Host,
    registry: Child,
    address: String,
}

impl Bench {
    fn new() -> Self {
        let sandbox = Sandbox::with_tasks();
        let mut registry = sandbox.command_of(Path::new("python3"), &["-c", REGISTRY]);
        let mut registry = registry.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(registry.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (toolchain, packages) =
            (Path::new(env!("CARGO")).parent().unwrap(), checkout().join("target/scripts/bin"));
        let path = format!(
            "{}:/usr/bin:/bin:{}:{}",
            toolchain.display(),
            packages.display(),
            std::env::var("PATH").unwrap()
        );
        let host = sandbox.serve_with(sandbox.command(&["serve"]).env("PATH", path));
        Self { sandbox, host, registry, address: format!("localhost:{port}") }
    }

    /// It must print `hello` last, and be refused nothing.
    #[track_caller]
    fn greets(&self, script: &str, hosts: &[&str]) {
        let (mut peer, script) =
            (self.host.connect(), format!("set -e; URL=http://{}\n{script}", self.address));
        let output = output_of(
            &mut peer,
            &script,
            json!({ "runner": "shell", "sandbox": "workspace-write", "allowedHosts": hosts }),
        );
        assert_eq!(output.lines().last(), Some("hello"), "{output}");
        let id = text(&peer.ok("GetTask", json!({}))["taskId"]);
        assert_eq!(notices(&mut peer, &id), "");
    }

    /// As its user would, in another directory.
    fn run_outside(&self, script: &str) {
        let there = json!({ "runner": "shell", "workingDirectory": self.sandbox.directory("outside") });
        output_of(&mut self.host.connect(), &format!("set -e; URL=http://{}\n{script}", self.address), there);
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        let _ = self.registry.kill().and_then(|()| self.registry.wait());
        // Go's cache is read-only.
        self.sandbox.sh("chmod -R u+w ~");
    }
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn pip_uv_and_npm_install_packages() {
    on_each_kernel(|| {
        let bench = Bench::new();
        bench.sandbox.write("home/.npmrc", "fund=false");
        let hosts = [&*bench.address];
        let pip = "python3 -m venv --without-pip plain; pip --python plain/bin/python install -q --disable-pip-version-check";
        bench.greets(
            &format!("{pip} --no-index -f $URL/wheels/ greeting; plain/bin/python -m greeting"),
            &hosts,
        );
        bench.greets("uv init -q --python /usr/bin/python3 --no-package app; cd app; uv run --no-index -f $URL/wheels/ --with greeting -m greeting", &hosts);
        bench.greets("echo {} > package.json; npm install --no-audit --no-update-notifier $URL/greeting.tgz; node -r greeting -e 0", &hosts);
    });
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn cargo_and_go_download_and_build_and_use_what_the_user_has_downloaded() {
    on_each_kernel(|| {
        const CARGO: &str = r#"cargo init -q --name app; echo 'greeting = "1"' >> Cargo.toml
        echo 'fn main() { println!("{}", greeting::TEXT) }' > src/main.rs; cargo run -q"#;
        const GO: &str = r#"export GOPROXY=$URL GOSUMDB=off GOFLAGS=-mod=mod GOTOOLCHAIN=local
        printf 'module app\nrequire a.test/greeting v1.0.0\n' > go.mod
        echo 'package main; import "a.test/greeting"; func main() { println(greeting.Text) }' > main.go; go run ."#;
        let bench = Bench::new();
        let mirror = format!(
            "source.crates-io.replace-with = 'own'\nsource.own.registry = 'sparse+http://{}/index/'",
            bench.address
        );
        bench.sandbox.write("home/.cargo/config.toml", mirror);
        bench.sandbox.write("home/.cargo/credentials.toml", "");
        [CARGO, GO].iter().for_each(|script| bench.greets(script, &[&bench.address]));
        assert_eq!(bench.sandbox.sh("ls ~/.cargo; ls ~"), "config.toml\ncredentials.toml\n");

        bench.run_outside(&format!("{CARGO}\n{GO}"));
        bench.sandbox.sh("chmod -R u+w ~; rm -r target ~/.cache/hotplate/sandboxes");
        ["cargo run -q", "GOSUMDB=off GOPROXY=off go run ."]
            .iter()
            .for_each(|script| bench.greets(script, &[]));
    });
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn process_pools_here_documents_and_servers_on_loopback_work() {
    on_each_kernel(|| {
        let bench = Bench::new();
        let pools = "import multiprocessing\nif __name__ == '__main__':
        for way in 'fork', 'spawn', 'forkserver':
            with multiprocessing.get_context(way).Pool(2) as pool: print(*pool.map(str.lower, ['HELLO']))";
        bench.sandbox.write("work/pools.py", pools);
        bench.greets("python3 pools.py", &[]);
        bench.greets("zsh -c 'cat <<END\nhello\nEND'", &[]);
        let server = "const server = http.createServer((_, answer) => answer.end('hello')).listen(0, async () => {
        console.log(await (await fetch(`http://localhost:${server.address().port}`)).text()); process.exit() })";
        bench.sandbox.write("work/server.js", format!("const http = require('http'); {server}"));
        bench.greets("node server.js", &[]);
    });
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_cache_that_has_not_been_used_for_a_week_is_deleted() {
    let sandbox = Sandbox::with_tasks();
    sandbox.sh("mkdir -p ~/.cache/hotplate/sandboxes; cd ~/.cache/hotplate/sandboxes; mkdir -p old/a recent; touch -d '8 days ago' old");
    let host = sandbox.serve();
    host.connect().start_task("sleep 600", confined("read-only"));
    let has = |start: &str| {
        sandbox.listing("home/.cache/hotplate/sandboxes").iter().any(|name| name.starts_with(start))
    };
    wait_until("it is deleted", || !has("old"));
    assert!(has("recent"));
}
