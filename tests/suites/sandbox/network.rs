//! What a sandboxed task reaches. Every server here is the test's own, on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::sync::mpsc;

use super::*;

/// It answers every request with `hello`. As a proxy it opens any tunnel, and does the same in that.
struct Server {
    port: u16,
    heads: mpsc::Receiver<String>,
}

impl Server {
    fn start() -> Self {
        let (listener, (sender, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut lines = BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok);
                loop {
                    let head = Vec::from_iter(lines.by_ref().take_while(|line| !line.is_empty())).join("\n");
                    let is_tunnel = head.starts_with("CONNECT");
                    let _ = sender.send(head);
                    let _ = write!(
                        stream,
                        "HTTP/1.1 200 OK\r\n{}",
                        if is_tunnel { "\r\n" } else { "content-length: 5\r\n\r\nhello" }
                    );
                    if !is_tunnel {
                        break;
                    }
                }
            }
        });
        Self { port, heads }
    }

    fn heard(&self) -> Vec<String> {
        self.heads.try_iter().collect()
    }
}

/// Through the proxy, even for loopback.
fn fetch(url: &str) -> String {
    format!("curl -sS --fail-with-body --noproxy '' {url}")
}

fn allowing(hosts: &[&str]) -> Value {
    json!({ "runner": "shell", "sandbox": "workspace-write", "allowedHosts": hosts })
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_program_that_ignores_the_proxy_reaches_only_what_the_task_listens_on() {
    on_each_kernel(|| {
        let (sandbox, server) = (Sandbox::with_tasks(), Server::start());
        let (port, datagrams) = (server.port, UdpSocket::bind("127.0.0.1:0").unwrap());
        let name = sandbox.directory("abstract");
        let _others = (
            ["other.sock", "work/other.sock"].map(|name| UnixListener::bind(sandbox.path(name)).unwrap()),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
            UnixDatagram::bind(sandbox.path("log.sock")).unwrap(),
        );
        let host = sandbox.serve();
        let to_itself = |family: &str, bound: &str, dialled: &str| {
            python(&format!(
                "a = socket({family}); a.bind({bound}); a.listen(); b = socket({family}); b.connect({dialled}); b.send(b'x'); assert a.accept()[0].recv(1)"
            ))
        };
        let own = [
            to_itself("AF_INET", "('127.0.0.1', 0)", "a.getsockname()"),
            to_itself("AF_INET", "('', 0)", "('localhost', a.getsockname()[1])"),
            to_itself("AF_UNIX", "'own.sock'", "'own.sock'"),
            to_itself("AF_UNIX", "os.environ['TMPDIR'] + '/a socket'", "a.getsockname()"),
            to_itself("AF_UNIX", "''", "a.getsockname()"),
            python(
                "a = create_server(('', 0)); assert a.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16) == b'lo\\0'",
            ),
            python("a = socket(); a.bind(('', 0)); assert socket().connect_ex(a.getsockname()) == 111"),
        ];
        let others = [
        format!("create_connection(('127.0.0.1', {port}))"),
        format!("create_connection(('0.0.0.0', {port}))"),
        format!("a = create_server(('127.0.0.2', {port})); create_connection(('127.0.0.1', {port}))"),
        format!("socket().sendto(b'GET /\\n\\n', MSG_FASTOPEN, ('127.0.0.1', {port}))"),
        format!("socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {}))", datagrams.local_addr().unwrap().port()),
        format!("socket(AF_UNIX).connect('\\0{name}')"),
        "socket(AF_UNIX).connect('../other.sock')".to_owned(),
        "socket(AF_UNIX).connect('other.sock')".to_owned(),
        "os.chdir(os.environ['TMPDIR']); a = socket(AF_UNIX); a.bind('other.sock'); a.listen(); socket(AF_UNIX).connect(os.environ['PWD'] + '/other.sock')".to_owned(),
        "socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '../log.sock')".to_owned(),
    ]
    .map(|program| python(&format!("os.environ.setdefault('TMPDIR', os.environ['HOME'])\n{program}")));
        let (own, others) = (own.each_ref().map(String::as_str), others.each_ref().map(String::as_str));
        let mut peer = host.connect();
        assert_eq!(that_work(&mut peer, "workspace-write", &[&own[..], &others].concat()), own);
        assert_eq!(server.heard(), [""; 0]);
        let id = peer.start_task(others[0], confined("read-only"));
        assert_contains(notices(&mut peer, &id), &format!("--allow-host localhost:{port}"));

        output_of(&mut peer, others[0], allowing(&[&format!("localhost:{port}")]));
        for script in [others[0], others[4]] {
            output_of(
                &mut peer,
                script,
                json!({ "runner": "shell", "sandbox": "read-only", "network": "open" }),
            );
        }
        assert_eq!(that_work(&mut peer, "off", &others), others);
    });
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn the_proxy_passes_on_what_is_allowed_through_the_users_own_proxy() {
    on_each_kernel(|| {
        let (sandbox, theirs, local) = (Sandbox::with_tasks(), Server::start(), Server::start());
        sandbox.configure("sandbox.hosts = ['*.team.test']\nplugins.tasks.host_timeout = '1ms'");
        let url = format!("http://me:secret@127.0.0.1:{}", theirs.port);
        let host =
            sandbox.serve_with(sandbox.command(&["serve"]).env("HTTP_PROXY", &url).env("https_proxy", &url));
        let mut peer = host.connect();
        let (port, allowed) =
            (local.port, allowing(&["own.test:8080", &format!("127.0.0.1:{}", local.port)]));
        let both = format!(
            "{}; {}",
            fetch("-H 'Host: other.test' http://A.team.test/a?b"),
            fetch("-p http://own.test:8080/c")
        );
        assert_eq!(
            output_of(&mut peer, &format!("{both}; env | grep -c secret || true"), allowed.clone()),
            "hellohello0\n"
        );
        let heard = theirs.heard();
        let first_lines = Vec::from_iter(heard.iter().filter_map(|head| head.lines().next()));
        assert_eq!(
            first_lines,
            ["GET http://a.team.test/a?b HTTP/1.1", "CONNECT own.test:8080 HTTP/1.1", "GET /c HTTP/1.1"]
        );
        assert_contains(&heard[0], "host: a.team.test\n");
        assert_eq!(
            Vec::from_iter(heard.iter().map(|head| head.contains("Basic bWU6c2VjcmV0"))),
            [true, true, false]
        );

        let both = format!(
            "{}; {}",
            fetch(&format!("http://localhost:{port}/d")),
            fetch(&format!("-p http://127.0.0.1:{port}/e"))
        );
        assert_eq!(output_of(&mut peer, &both, allowed.clone()), "hellohello");
        assert_eq!(local.heard().len(), 2);
        for url in [
            "http://team.test",
            "http://own.test",
            "-p http://a.team.test:8080",
            &format!("http://localhost:{}", theirs.port),
        ] {
            assert!(peer.run_task(&fetch(url), allowed.clone()).is_err(), "{url}");
        }
        assert_eq!(theirs.heard(), [""; 0]);
    });
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn an_allowed_name_does_not_lead_to_a_private_address_and_the_proxy_serves_only_its_task() {
    let (sandbox, server) = (Sandbox::with_tasks(), Server::start());
    let host = sandbox.serve();
    let (mut peer, port) = (host.connect(), server.port);
    // The C library resolves this name to loopback, and asks no server.
    let by_name = python(&format!(
        "p = create_connection(('127.0.0.1', int(os.environ['http_proxy'].split(':')[2])))\n\
         p.send(b'GET http://127.1:{port}/ HTTP/1.1\\r\\n\\r\\n'); print(p.recv(12).decode())"
    ));
    let id = peer.start_task(&by_name, allowing(&["*:*"]));
    assert_contains(
        notices(&mut peer, &id),
        &format!("its address is private. To allow it, also pass --allow-host 127.0.0.1:{port}"),
    );
    assert_eq!((peer.ending(&id).unwrap(), server.heard().len()), ("HTTP/1.1 403\n".to_owned(), 0));
    let local = format!("127.0.0.1:{port}");
    assert_eq!(output_of(&mut peer, &by_name, allowing(&["*:*", &local])), "HTTP/1.1 200\n");

    peer.start_task("echo $http_proxy > new; mv new proxy; sleep 600", allowing(&[&local]));
    let proxy = wait_for("the task has started", || fs::read_to_string(sandbox.path("work/proxy")).ok());
    assert_eq!(sandbox.sh(&format!("curl -s -x {} http://{local} || echo closed", proxy.trim())), "closed\n");
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn an_unknown_host_is_asked_about_once_and_refused_if_nobody_answers() {
    let (sandbox, server) = (Sandbox::with_tasks(), Server::start());
    let (host, named) = (sandbox.serve(), format!("localhost:{}", server.port));
    let (mut peer, flag) = (host.connect(), format!("--allow-host {named}"));
    let twice = format!("{0} || true; {0}", fetch(&format!("http://{named}")));
    for approves in [true, false] {
        let id = peer.start_task(&twice, confined("read-only"));
        assert_eq!(body_of(&peer.pending_ask(&id))["host"], *named);
        peer.decide(&id, approves);
        assert_eq!(
            (peer.ending(&id).is_ok(), server.heard().len()),
            (approves, if approves { 2 } else { 0 })
        );
        assert_eq!(notices(&mut peer, &id).matches(&flag).count(), usize::from(!approves));
    }
    let id = peer.start_task(
        &format!("{twice} & {}", until_exists("enough")).replace("|| true;", "&"),
        confined("read-only"),
    );
    peer.pending_ask(&id);
    sandbox.write("work/enough", "");
    assert_eq!(peer.task_at_rest(&id)["status"], "completed");

    let run = |more: &[&str]| {
        sandbox.run(&[&["run", "--yes", "--runner=shell", "--sandbox=read-only", &twice], more].concat())
    };
    run(&[]).failed_with(&[&flag]);
    assert_eq!(server.heard(), [""; 0]);
    assert_eq!(run(&["--allow-host", &named]).succeeded().trim(), "hellohello");
    let (mut terminal, child) =
        Terminal::run(&sandbox, &["--yes", "--runner=shell", "--sandbox=read-only", &twice]);
    assert_contains(terminal.until("Allow it?"), &format!("connect to {named}"));
    terminal.types("y");
    Finished::wait(child).succeeded();
    assert_contains(run(&["--allow-host", "https://a.test"]).stderr, "is a URL");

    let impatient = Sandbox::with_tasks();
    let host = impatient.configure("plugins.tasks.host_timeout = '50ms'").serve();
    let mut peer = host.connect();
    let id = peer.start_task(&twice, confined("read-only"));
    assert_contains(notices(&mut peer, &id), &flag);
    assert!(peer.ending(&id).is_err());
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_network_client_widens_the_policy_only_with_the_grant() {
    let (sandbox, server) = (Sandbox::with_tasks(), Server::start());
    let host = sandbox.configure("plugins.tasks.sandbox = 'read-only'\nlisteners.tcp.address = 0").serve();
    let mut plain = host.connect_with(&sandbox.token(&["plain", "--grant", "shell"]));
    let mut trusted =
        host.connect_with(&sandbox.token(&["trusted", "--grant", "shell", "--grant", "network"]));
    for (key, value) in [
        ("allowedHosts", json!(["a.test"])),
        ("network", json!("open")),
        ("openAiBaseUrl", json!("http://a.test")),
    ] {
        let task = json!({ "text": "true", "configuration": { "runner": "shell", key: value } });
        assert_contains(plain.fails("StartNewTask", task.clone(), "forbidden"), "needs the grant `network`");
        trusted.ok("StartNewTask", task);
    }
    let id = plain.start_task(&fetch(&format!("http://localhost:{}", server.port)), confined("read-only"));
    plain.pending_ask(&id);
    assert_contains(
        plain.fails("PressPrimaryButton", json!({ "taskId": id }), "forbidden"),
        "needs the grant `network`",
    );
    trusted.decide(&id, true);
    assert_eq!(plain.ending(&id).unwrap(), "hello");

    let direct = format!("curl -s http://localhost:{}", server.port);
    let id = trusted.start_task(&direct, json!({ "runner": "shell", "network": "open" }));
    assert_eq!(trusted.ending(&id).unwrap(), "hello");
    plain.ok("ResumeTask", json!({ "taskId": id, "text": direct }));
    assert!(plain.ending(&id).is_err());
    // Clients send their whole form.
    let unused = json!({ "runner": "shell", "apiProvider": "gemini", "ollamaBaseUrl": "http://a.test" });
    plain.run_task("true", unused).unwrap();
}
